use bytes::Bytes;
use proptest::prelude::*;

use super::*;

const SESSION_MS: i64 = 10_000;
const REBALANCE_MS: i64 = 30_000;

fn instance<'a>(member_id: &'a str, instance_id: &'a str) -> MemberIdentity<'a> {
    MemberIdentity {
        member_id,
        instance_id: Some(instance_id),
    }
}

fn id_of(join: &AwaitedReply<JoinReply>) -> Name {
    join.get().expect("the join is answered").member_id.clone()
}

fn assignment_of(sync: &AwaitedReply<SyncReply>) -> Bytes {
    sync.get().unwrap().clone().unwrap().assignment
}

impl Rig {
    pub(super) fn join(
        &mut self,
        who: MemberIdentity,
        protocols: &[&str],
        two_steps: bool,
    ) -> AwaitedReply<JoinReply> {
        let subscription_to_t0 = Bytes::from_static(b"\0\0\0\0\0\x01\0\x02t0");
        self.join_with(who, protocols, two_steps, subscription_to_t0)
    }

    pub(super) fn join_with(
        &mut self,
        who: MemberIdentity,
        protocols: &[&str],
        two_steps: bool,
        metadata: Bytes,
    ) -> AwaitedReply<JoinReply> {
        let protocols = protocols.iter().map(|name| Protocol {
            name: (*name).into(),
            metadata: metadata.clone(),
        });
        let join = Join {
            who,
            client: Client {
                id: "client".into(),
                process: 0,
            },
            session_timeout_ms: SESSION_MS as i32,
            rebalance_timeout_ms: REBALANCE_MS as i32,
            protocol_type: "consumer",
            protocols: protocols.collect(),
            two_steps,
            can_skip_assignment: true,
        };
        let (version, topics) = (self.topics_version, self.views());
        self.groups
            .join(GROUP, join, version, topics, &mut self.out)
    }

    fn rejoin(&mut self, who: MemberIdentity) -> AwaitedReply<JoinReply> {
        self.join(who, &["range"], false)
    }

    /// Each member is assigned its own id.
    fn sync(&mut self, who: MemberIdentity, generation: i32) -> AwaitedReply<SyncReply> {
        let groups = self.groups.states();
        let members = groups.into_iter().flat_map(|group| group.members);
        let ids = Vec::from_iter(members.map(|member| member.member_id));
        let sync = Sync {
            who,
            generation,
            protocol_type: None,
            protocol: None,
            assignments: ids.iter().map(|id| (&**id, id.as_bytes())).collect(),
        };
        self.groups.sync(GROUP, &sync, |_| true, &mut self.out)
    }

    pub(super) fn heartbeat(
        &mut self,
        who: MemberIdentity,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.groups
            .classic_heartbeat(GROUP, who, generation, &mut self.out)
    }

    pub(super) fn stable_member(&mut self, who: MemberIdentity) -> Name {
        let id = id_of(&self.rejoin(who));
        self.sync(super::who(&id), 1);
        id
    }

    fn keep_alive(&mut self, id: &str, generation: i32, ms: i64) {
        for _ in 0..ms / 1000 {
            let _ = self.heartbeat(who(id), generation);
            self.pass(1000);
        }
    }
}

#[test]
fn a_newcomer_waits_for_the_others_and_then_for_the_leader() {
    let mut rig = Rig::new();
    let a = rig.stable_member(who(""));
    let b = rig.rejoin(who(""));
    assert!(b.get().is_none());
    assert_eq!(rig.heartbeat(who(&a), 1), Err(RebalanceInProgress));
    assert_eq!(rig.commit((&a, 1), None, 0, 5), Ok(()));

    let led = rig.rejoin(who(&a)).get().unwrap().result.clone().unwrap();
    assert_eq!((led.generation, &led.leader, led.members.len()), (2, &a, 2));
    assert_eq!(rig.commit((&a, 2), None, 0, 6), Err(RebalanceInProgress));
    assert_eq!(rig.commit((&a, 2), Some(1), 0, 6), Ok(()));
    assert_eq!(rig.commit((&a, 1), Some(1), 0, 6), Err(IllegalGeneration));

    let b = id_of(&b);
    let synced = rig.sync(who(&b), 2);
    assert!(synced.get().is_none());
    rig.sync(who(&a), 2);
    assert_eq!(assignment_of(&synced), b.as_bytes());
    assert_eq!(rig.summary(), "Stable 2 2");
}

#[test]
fn a_session_ends_when_due_and_a_parked_join_outlives_its_own() {
    let mut rig = Rig::new();
    let a = rig.stable_member(who(""));
    let b = rig.rejoin(who(""));
    rig.keep_alive(&a, 1, REBALANCE_MS - 1000);
    assert!(b.get().is_none());
    rig.pass(1000);
    assert_eq!(rig.summary(), "CompletingRebalance 2 1");
    assert_eq!(rig.heartbeat(who(&a), 1), Err(UnknownMemberId));
    rig.sync(who(&id_of(&b)), 2);
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.summary(), "Stable 2 1");
    rig.pass(1);
    assert_eq!(rig.summary(), "Empty 3 0");
}

#[test]
fn a_leader_that_never_syncs_is_removed() {
    let mut rig = Rig::new();
    let a = id_of(&rig.rejoin(who("")));
    rig.keep_alive(&a, 1, REBALANCE_MS);
    assert_eq!(rig.summary(), "Empty 2 0");
}

#[test]
fn an_id_that_is_never_used_holds_a_rebalance_for_one_session() {
    let mut rig = Rig::new();
    let a = rig.stable_member(who(""));
    rig.join(who(""), &["range"], true);
    let again = rig.rejoin(who(&a));
    rig.pass(SESSION_MS - 1);
    assert!(again.get().is_none());
    rig.pass(1);
    assert_eq!(rig.summary(), "CompletingRebalance 2 1");
}

#[test]
fn the_initial_delay_repeats_while_members_arrive() {
    let mut rig = Rig::new();
    rig.groups.defaults.initial_rebalance_delay_ms = 3000;
    rig.rejoin(who(""));
    rig.pass(2000);
    rig.rejoin(who(""));
    rig.pass(3999);
    assert_eq!(rig.summary(), "PreparingRebalance 0 2");
    rig.pass(1);
    assert_eq!(rig.summary(), "CompletingRebalance 1 2");
}

#[test]
fn a_restarted_static_member_fences_its_former_self_without_a_rebalance() {
    let mut rig = Rig::new();
    let old = rig.stable_member(instance("", "i"));
    let reply = rig.rejoin(instance("", "i")).get().unwrap().clone();
    assert!(reply.result.unwrap().skip_assignment);
    assert_eq!(rig.summary(), "Stable 1 1");
    assert_eq!(rig.heartbeat(instance(&old, "i"), 1), Err(FencedInstanceId));
    let synced = rig.sync(instance(&reply.member_id, "i"), 1);
    assert_eq!(assignment_of(&synced), old.as_bytes());
    assert_eq!(rig.leave(instance("", "i")), Ok(()));
    assert_eq!(rig.summary(), "Empty 2 0");
}

#[test]
fn a_group_upgrades_to_the_cooperative_protocol_once_all_offer_it() {
    let mut rig = Rig::new();
    let a = rig.stable_member(who(""));
    let result = |join: AwaitedReply<JoinReply>| {
        let joined = join.get().unwrap().result.clone();
        joined.map(|joined| joined.protocol)
    };
    let refused = rig.join(who(""), &["sticky"], false);
    assert_eq!(result(refused), Err(InconsistentGroupProtocol));
    rig.join(who(""), &["sticky", "range"], false);
    assert_eq!(result(rig.rejoin(who(&a))), Ok("range".into()));
    rig.join(who(&a), &["sticky", "range"], false);
    rig.pass(SESSION_MS);
    assert_eq!(rig.groups.classic(GROUP).unwrap().members.len(), 1);
    rig.sync(who(&a), 3);
    let group = rig.groups.classic(GROUP).unwrap();
    assert_eq!(group.stable_protocol(), Some("sticky"));
}

#[test]
fn expiring_an_unknown_group_or_client_changes_nothing() {
    let mut rig = Rig::new();
    rig.stable_member(who(""));
    let mut expire = |group, client| {
        rig.groups
            .expire_members(group, client, None, &mut rig.out)
            .map_err(|error| error.to_string())
    };
    assert_eq!(
        expire("h", None).unwrap_err(),
        r#"unknown group "h"; did you mean "g"?"#
    );
    assert_eq!(
        expire(GROUP, Some("x")).unwrap_err(),
        r#"group "g" has no member with the client id "x""#
    );
    assert_eq!(expire(GROUP, Some("client")), Ok(()));
    assert_eq!(rig.summary(), "Empty 2 0");
}

proptest! {
    #[test]
    fn members_agree_on_each_generation_and_no_request_stays_parked(
        steps in prop::collection::vec((0..9u8, any::<u8>(), any::<u8>()), 0..80),
        delay_ms in prop::sample::select(&[0, 3000][..]),
    ) {
        let mut rig = Rig::new();
        rig.groups.defaults.initial_rebalance_delay_ms = delay_ms;
        rig.groups.defaults.max_size = 4;
        let mut joins = Vec::<AwaitedReply<JoinReply>>::new();
        let mut syncs = Vec::new();
        for (step, x, y) in steps {
            // One of the latest few ids that a client has been told.
            let told = joins.iter().rev().filter_map(|join| join.get()).nth(usize::from(x % 4));
            let id = told.map(|reply| reply.member_id.clone()).unwrap_or_default();
            let generation = rig.groups.states().first().map_or(0, |group| group.generation);
            let protocols: &[&str] = [&["a"][..], &["a", "b"], &["b", "a"], &["b"]][usize::from(y % 4)];
            match step {
                0 => joins.push(rig.join(who(""), protocols, x % 2 == 0)),
                1 => joins.push(rig.join(instance("", ["i", "j"][usize::from(x % 2)]), protocols, true)),
                2 | 3 => joins.push(rig.join(who(&id), protocols, true)),
                4 | 5 => syncs.push(rig.sync(who(&id), generation)),
                6 => drop(rig.heartbeat(who(&id), generation)),
                7 => drop(rig.leave(who(&id))),
                _ => rig.pass(i64::from(x) * 60),
            }
        }
        rig.pass(400_000);
        prop_assert!(syncs.iter().all(|sync| sync.get().is_some()));
        let mut protocols = BTreeMap::new();
        for join in &joins {
            if let Ok(joined) = &join.get().expect("every join is answered").result {
                prop_assert!(!joined.protocol.is_empty());
                let agreed = protocols.entry(joined.generation).or_insert(&joined.protocol);
                prop_assert_eq!(*agreed, &joined.protocol);
            }
        }
        rig.assert_drains();
    }
}
