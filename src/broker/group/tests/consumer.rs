use proptest::prelude::*;

use super::*;

impl Rig {
    pub(super) fn with_topics(sizes: &[i32]) -> Self {
        Self {
            topic_sizes: sizes.into(),
            ..Self::new()
        }
    }
}

/// A well-behaved client, which owns what it was last told and says so in its next heartbeat.
#[derive(Default)]
pub(super) struct Client {
    pub id: String,
    instance_id: Option<&'static str>,
    regex: &'static str,
    assignor: Option<&'static str>,
    epoch: i32,
    owned: BTreeSet<TopicIdPartition>,
}

pub(super) fn client(id: &str) -> Client {
    Client {
        id: id.into(),
        regex: "t.",
        ..Client::default()
    }
}

impl Client {
    fn send(&self, rig: &mut Rig) -> Result<(i32, BTreeSet<TopicIdPartition>), ErrorCode> {
        let beat = Heartbeat {
            who: MemberIdentity {
                member_id: &self.id,
                instance_id: self.instance_id,
            },
            epoch: self.epoch,
            client: crate::broker::group::Client {
                id: "client".into(),
                process: 0,
            },
            rack_id: None,
            rebalance_timeout_ms: Some(20_000),
            topic_names: None,
            regex: Some(self.regex),
            assignor: self.assignor,
            owned: Some(self.owned.clone()),
        };
        let views = rig.views();
        let reply =
            rig.groups
                .consumer_heartbeat(GROUP, beat, rig.topics_version, views, &mut rig.out);
        let reply = reply.map_err(|refusal| refusal.error)?;
        Ok((reply.epoch, reply.assignment.unwrap_or_default()))
    }

    pub(super) fn beat(&mut self, rig: &mut Rig) -> Vec<i32> {
        let reply = self.send(rig).ok().filter(|(epoch, _)| *epoch > 0);
        (self.epoch, self.owned) = reply.unwrap_or_default();
        self.owned.iter().map(|(_, index)| *index).collect()
    }
}

fn settle(clients: &mut [Client], rig: &mut Rig) {
    for _ in 0..6 {
        for client in clients.iter_mut() {
            client.beat(rig);
        }
    }
    assert_eq!(rig.state().state, "Stable");
}

#[test]
fn a_partition_moves_only_after_its_owner_has_let_go() {
    let mut rig = Rig::with_topics(&[4]);
    let mut a = client("a");
    let mut b = client("b");
    assert_eq!(a.beat(&mut rig), [0, 1, 2, 3]);
    assert_eq!(b.beat(&mut rig), [0; 0]);
    assert_eq!(a.beat(&mut rig), [0, 1]);
    assert_eq!(b.beat(&mut rig), [0; 0]);
    assert_eq!(a.epoch, 2);
    assert_eq!(rig.summary(), "Reconciling 3 2");
    a.beat(&mut rig);
    assert_eq!(b.beat(&mut rig), [2, 3]);
    assert_eq!(rig.summary(), "Stable 3 2");

    assert_eq!(rig.commit(("a", 2), None, 0, 1), Ok(()));
    assert_eq!(rig.commit(("a", 2), None, 3, 1), Err(StaleMemberEpoch));
    assert_eq!(rig.commit(("b", 2), Some(1), 3, 1), Err(IllegalGeneration));
}

#[test]
fn a_member_that_keeps_revoked_partitions_is_removed() {
    let mut rig = Rig::with_topics(&[2]);
    let mut a = client("a");
    let mut b = client("b");
    a.beat(&mut rig);
    b.beat(&mut rig);
    for _ in 0..2 {
        a.send(&mut rig).unwrap();
        rig.pass(10_000);
    }
    assert_eq!(a.send(&mut rig).unwrap_err(), UnknownMemberId);
    assert_eq!(b.beat(&mut rig), [0, 1]);
}

#[test]
fn a_static_member_returns_to_its_partitions() {
    let mut rig = Rig::with_topics(&[2]);
    let [mut old, mut new] = ["old", "new"].map(|id| Client {
        instance_id: Some("i"),
        ..client(id)
    });
    old.beat(&mut rig);
    assert_eq!(new.send(&mut rig).unwrap_err(), UnreleasedInstanceId);
    old.epoch = -2;
    old.beat(&mut rig);
    assert_eq!(new.beat(&mut rig), [0, 1]);
    assert_eq!(rig.summary(), "Stable 2 1");
}

#[test]
fn range_shares_out_topics_of_one_size_alike() {
    let mut rig = Rig::with_topics(&[3, 3]);
    let mut clients = ["a", "b"].map(|id| Client {
        assignor: Some("range"),
        ..client(id)
    });
    settle(&mut clients, &mut rig);
    assert_eq!(clients[0].owned, [(0, 0), (0, 1), (1, 0), (1, 1)].into());
    assert_eq!(clients[1].owned, [(0, 2), (1, 2)].into());
}

#[test]
fn uniform_moves_only_what_a_newcomer_needs() {
    let mut rig = Rig::with_topics(&[7, 5]);
    let mut clients = ["a", "b", "c", "d"].map(client);
    settle(&mut clients[..3], &mut rig);
    let before = Vec::from_iter(clients[..3].iter().map(|client| client.owned.clone()));
    settle(&mut clients, &mut rig);
    assert!(clients.iter().all(|client| client.owned.len() == 3));
    for (now, before) in clients.iter().zip(&before) {
        assert!(now.owned.is_subset(before));
    }
}

#[test]
fn a_pattern_matches_whole_names_and_a_bad_one_makes_no_group() {
    let mut rig = Rig::with_topics(&[1]);
    let mut a = client("a");
    for regex in ["[", "a)(b", "(((a{99}){99}){99})"] {
        a.regex = regex;
        assert_eq!(a.send(&mut rig).unwrap_err(), InvalidRegularExpression);
    }
    assert_eq!(rig.groups.states(), []);
    a.regex = "t|0";
    assert_eq!(a.beat(&mut rig), [0; 0]);
}

#[test]
fn without_migration_only_an_empty_group_changes_protocol_and_it_keeps_its_offsets() {
    let mut rig = Rig::with_topics(&[1]);
    rig.groups.defaults.may_upgrade = false;
    rig.groups.defaults.may_downgrade = false;
    let classic = rig.stable_member(who(""));
    rig.commit((&classic, 1), None, 0, 7).unwrap();
    let mut a = client("a");
    assert_eq!(a.send(&mut rig).unwrap_err(), GroupIdNotFound);
    rig.leave(who(&classic)).unwrap();
    assert_eq!(a.beat(&mut rig), [0]);
    let refused = rig.join(who(""), &["range"], false);
    let error = refused.get().unwrap().result.clone().unwrap_err();
    assert_eq!(error, InconsistentGroupProtocol);
    rig.leave(who("a")).unwrap();
    rig.stable_member(who(""));
    assert_eq!(rig.state().protocol, "classic");
    assert_eq!(rig.state().offsets[0].offset, 7);
}

proptest! {
    #[test]
    fn no_partition_has_two_owners_and_the_group_settles_evenly(
        steps in prop::collection::vec((0..12u8, 0..4usize, 0..3usize), 0..100),
        range in any::<bool>(),
    ) {
        let mut rig = Rig::with_topics(&[3, 4]);
        let mut clients = ["a", "b", "c", "d"].map(client);
        clients[0].instance_id = Some("i");
        clients[0].assignor = range.then_some("range");
        for (step, which, x) in steps {
            let client = &mut clients[which];
            match step {
                // The reply is lost.
                0 => drop(client.send(&mut rig)),
                1 => client.regex = ["t0", "t1", "t."][x],
                2 => {
                    client.epoch = if client.instance_id.is_some() { -2 } else { -1 };
                    client.beat(&mut rig);
                    client.id.push('+');
                }
                3 => {
                    rig.topic_sizes[x % 2] += 1;
                    rig.topics_version += 1;
                }
                _ => drop(client.beat(&mut rig)),
            }
            let owned = Vec::from_iter(clients.iter().flat_map(|client| &client.owned));
            prop_assert_eq!(BTreeSet::from_iter(&owned).len(), owned.len());
        }
        // Whoever lost track of its own id times out.
        rig.pass(rig.groups.defaults.consumer_session_timeout_ms);
        settle(&mut clients, &mut rig);
        for (topic, &size) in (0..).zip(&rig.topic_sizes) {
            let reads = |client: &&Client| ["t.", &format!("t{topic}")].contains(&client.regex);
            let Some(least) = clients.iter().filter(reads).map(|client| client.owned.len()).min() else {
                continue;
            };
            for partition in (0..size).map(|index| (topic, index)) {
                let owner = clients.iter().filter(reads).find(|client| client.owned.contains(&partition));
                let share = owner.expect("every partition has an owner").owned.len();
                prop_assert!(range || share <= least + 1);
            }
        }
        rig.assert_drains();
    }
}
