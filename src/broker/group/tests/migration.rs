use bytes::{BufMut, Bytes};
use proptest::prelude::*;

use super::consumer::client;
use super::*;

/// A well-behaved classic consumer of `t0`. As a leader it shares out the partitions in turn.
#[derive(Default)]
struct OldClient {
    id: Name,
    is_cooperative: bool,
    generation: i32,
    owned: Vec<TopicPartition>,
    joining: Option<AwaitedReply<JoinReply>>,
    syncing: Option<AwaitedReply<SyncReply>>,
}

fn embed(partitions: &[TopicPartition]) -> Bytes {
    embedded::assign(&[], partitions.iter().map(|it| (&it.topic, it.partition)))
}

impl OldClient {
    fn join(&mut self, rig: &mut Rig) {
        self.owned.retain(|_| self.is_cooperative);
        let owned = embed(&self.owned);
        let mut metadata = b"\0\x01\0\0\0\x01\0\x02t0\0\0\0\0".to_vec();
        metadata.put_slice(&owned[2..owned.len() - 4]);
        self.joining = Some(rig.join_with(who(&self.id), &["range"], false, metadata.into()));
    }

    fn sync(&mut self, joined: super::super::classic::Joined, rig: &mut Rig) {
        let shares = Vec::from_iter((0..joined.members.len()).map(|place| {
            let indexes = (0..rig.topic_sizes[0])
                .skip(place)
                .step_by(joined.members.len());
            embed(&Vec::from_iter(
                indexes.map(|it| TopicPartition::new("t0", it)),
            ))
        }));
        let ids = joined.members.iter().map(|(id, ..)| &**id);
        self.generation = joined.generation;
        let sync = Sync {
            who: who(&self.id),
            generation: self.generation,
            protocol_type: None,
            protocol: None,
            assignments: ids.zip(shares.iter().map(|it| &**it)).collect(),
        };
        self.syncing = Some(rig.groups.sync(GROUP, &sync, |_| true, &mut rig.out));
    }

    fn step(&mut self, rig: &mut Rig) {
        let result = if let Some(joining) = &self.joining {
            let Some(reply) = joining.get().cloned() else {
                return;
            };
            self.joining = None;
            if !reply.member_id.is_empty() {
                self.id = reply.member_id;
            }
            reply.result.map(|joined| self.sync(joined, rig))
        } else if let Some(syncing) = &self.syncing {
            let Some(reply) = syncing.get().cloned() else {
                return;
            };
            self.syncing = None;
            reply.map(|it| self.owned = embedded::assigned(&it.assignment).unwrap_or_default())
        } else {
            rig.heartbeat(who(&self.id), self.generation)
        };
        if result == Err(UnknownMemberId) {
            self.id = Name::default();
            self.owned.clear();
        }
        if result.is_err() {
            self.join(rig);
        }
    }
}

fn shares(rig: &Rig) -> Vec<usize> {
    let members = rig.state().members;
    members.iter().map(|it| it.partitions.len()).collect()
}

/// A classic member and then a consumer, each with two of four partitions.
fn mixed() -> (Rig, OldClient, super::consumer::Client) {
    let mut rig = Rig::with_topics(&[4]);
    let (mut old, mut new) = (OldClient::default(), client("new"));
    (0..3).for_each(|_| old.step(&mut rig));
    for _ in 0..5 {
        new.beat(&mut rig);
        old.step(&mut rig);
    }
    assert_eq!(
        (rig.summary(), shares(&rig)),
        ("Stable 2 2".into(), vec![2, 2])
    );
    (rig, old, new)
}

#[test]
fn the_wait_for_a_services_instances_keeps_no_consumer_out() {
    let mut rig = Rig::with_topics(&[4]);
    (
        rig.groups.instances,
        rig.groups.defaults.initial_rebalance_delay_ms,
    ) = (2, 250);
    let (mut old, mut new) = (OldClient::default(), client("new"));
    (0..3).for_each(|_| old.step(&mut rig));
    assert_eq!(rig.summary(), "PreparingRebalance 0 1");
    new.beat(&mut rig);
    assert_eq!(rig.state().members.len(), 2);
    for _ in 0..8 {
        new.beat(&mut rig);
        old.step(&mut rig);
    }
    assert_eq!(
        (rig.state().state, shares(&rig)),
        ("Stable".into(), vec![2, 2])
    );
}

#[test]
fn a_forced_rebalance_takes_the_partitions_of_both_kinds_and_gives_them_back() {
    let (mut rig, mut old, mut new) = mixed();
    rig.groups.rebalance(GROUP, &mut rig.out).unwrap();
    assert_eq!(new.beat(&mut rig), [0; 0]);
    old.step(&mut rig);
    assert_eq!(old.owned, []);
    for _ in 0..8 {
        new.beat(&mut rig);
        old.step(&mut rig);
    }
    assert_eq!(
        (rig.summary(), shares(&rig)),
        ("Stable 4 2".into(), vec![2, 2])
    );
}

#[test]
fn a_forced_rebalance_ends_in_a_consumer_group_of_classic_members() {
    let (mut rig, mut old, _) = mixed();
    rig.groups.defaults.may_downgrade = false;
    rig.leave(who("new")).unwrap();
    rig.groups.rebalance(GROUP, &mut rig.out).unwrap();
    (0..8).for_each(|_| old.step(&mut rig));
    assert_eq!((&*rig.state().protocol, old.owned.len()), ("consumer", 4));
}

#[test]
fn each_kind_has_its_own_session_and_the_last_consumers_end_downgrades() {
    let (mut rig, _, _) = mixed();
    rig.pass(10_000);
    assert_eq!(rig.state().members[0].member_id, "new");
    assert_eq!(rig.summary(), "Assigning 3 1");

    let (mut rig, mut old, _) = mixed();
    for _ in 0..50 {
        old.step(&mut rig);
        rig.pass(1000);
    }
    assert_eq!((&*rig.state().protocol, old.owned.len()), ("classic", 4));
    rig.assert_drains();
}

proptest! {
    #[test]
    fn a_group_that_goes_back_and_forth_settles_with_one_owner_for_each_partition(
        steps in prop::collection::vec((0..20u8, 0..2usize), 0..120),
        stay in 0..3usize,
    ) {
        let mut rig = Rig::with_topics(&[5]);
        let mut old = [false, true].map(|is_cooperative| OldClient { is_cooperative, ..OldClient::default() });
        let mut new = ["x", "y"].map(client);
        for (step, which) in steps {
            match step {
                0 => drop(rig.leave(who(&old[which].id))),
                1 | 2 => drop(rig.leave(who(&new[which].id))),
                3 => drop(rig.groups.rebalance(GROUP, &mut rig.out)),
                4 => rig.pass(7000),
                5..9 => drop(new[which].beat(&mut rig)),
                _ => old[which].step(&mut rig),
            }
            let members = rig.groups.states().into_iter().flat_map(|it| it.members);
            let held = Vec::from_iter(members.flat_map(|it| it.partitions).map(|it| it.partition));
            prop_assert_eq!(BTreeSet::from_iter(&held).len(), held.len());
        }
        for _ in 0..100 {
            old.iter_mut().for_each(|it| it.step(&mut rig));
            new[..stay].iter_mut().for_each(|it| drop(it.beat(&mut rig)));
            rig.pass(1000);
        }
        let of_new = new[..stay].iter_mut().flat_map(|it| it.beat(&mut rig));
        let mut owned = Vec::from_iter(old.iter().flat_map(|it| &it.owned).map(|it| it.partition).chain(of_new));
        owned.sort_unstable();
        prop_assert_eq!(owned, [0, 1, 2, 3, 4]);
        prop_assert_eq!(rig.state().protocol, if stay == 0 { "classic" } else { "consumer" });
        rig.assert_drains();
    }

    #[test]
    fn no_subscription_harms_a_group(version in 0..5u8, rest in prop::collection::vec(0..3u8, 0..40)) {
        let (mut rig, _, mut new) = mixed();
        let metadata = [&[0, version, 0, 0, 0, 1, 0, 2], &b"t0"[..], &rest].concat();
        let reply = rig.join_with(who(""), &["range"], false, metadata.into());
        let members = match &reply.get().unwrap().result {
            Ok(_) => 3,
            Err(error) => {
                prop_assert_eq!(*error, UnknownServerError);
                2
            }
        };
        prop_assert!(!new.beat(&mut rig).is_empty());
        prop_assert_eq!(rig.state().members.len(), members);
    }
}
