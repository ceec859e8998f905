//! The rules that bring a case about.

use super::Case;
use super::kind::FaultKind::{self, *};
use super::kind::LONG_STUCK_MS;
use super::planned_fault::PlannedFault;
use super::target::Subject;
use crate::model::call::{CALL_API, Callee};
use crate::model::fault::{Action, Fault};
use crate::model::input::Flaw;
use crate::model::kafka::{Api, BrokerId, ErrorCode};
use crate::model::process::GRACE_MS;

/// How long a crashed broker stays down: enough for clients to meet its successor.
const DOWN_MS: u32 = 500;
/// How long a refusal takes: enough for a client to send the requests that follow.
pub(super) const REFUSAL_MS: u32 = 100;
/// Shorter than the retries of any client.
const ELECTION_MS: u32 = 250;
/// How long a new leader, which is busy, takes to confirm a position.
const NEW_LEADER_MS: u32 = 50;
/// Clients auto-commit every 5 s.
const AUTO_COMMIT_MS: u32 = 6000;
/// Records come so long before the news of a rebalance: enough to be polled, and not to be finished.
const TRAFFIC_MS: u32 = 25;
/// A call and five retries: as many as most programs make that give up, however long they wait between.
const TRIES: u64 = 6;
/// How long a program may wait before each of those.
const RETRY_MS: u64 = 60_000;

pub(in crate::sweep) struct PlannedRule {
    pub id: u64,
    pub fault: Fault,
    pub kind: FaultKind,
    /// If not, it only makes the fault tell more, and need not strike.
    pub is_essential: bool,
}

impl PlannedRule {
    pub(in crate::sweep) fn may_go_unheard(&self) -> bool {
        self.kind.may_go_unheard() || self.kind == NoLeader && self.fault.delivery.is_some()
    }
}

impl Case {
    /// For how long klamm may hold up a program of so many processes, beyond what any fault does for `--stall`.
    pub(in crate::sweep) fn waits_ms(&self, stall_ms: u32, processes: usize) -> u64 {
        let commit_ms = u64::from(stall_ms.max(AUTO_COMMIT_MS));
        let waits = self.0.iter().map(|fault| match fault.kind {
            KilledOutputStuck => commit_ms,
            KilledOutputLongStuck => stall_ms.max(LONG_STUCK_MS).into(),
            PausedAndKilled => commit_ms + u64::from(AUTO_COMMIT_MS),
            CallKeepsFailing => (TRIES - 1) * RETRY_MS,
            Stopped | InstanceJoins | InstanceLeaves => GRACE_MS.into(),
            RollingRestart | PartitionAdded => u64::from(GRACE_MS) * processes as u64,
            _ => 0,
        });
        waits.sum()
    }

    /// Their ids count from `first_id`.
    pub(in crate::sweep) fn rules(
        &self,
        stall_ms: u32,
        first_id: u64,
        first_broker: BrokerId,
    ) -> Vec<PlannedRule> {
        let mut rules = Vec::<PlannedRule>::new();
        let mut scene = None;
        for planned in &self.0 {
            let mut add = |fault, is_essential| {
                let (id, kind) = (first_id + rules.len() as u64, planned.kind);
                rules.push(PlannedRule {
                    id,
                    fault,
                    kind,
                    is_essential,
                });
                id
            };
            let aimed = |kind, ordinal| planned.aim(planned.effect(kind, stall_ms), ordinal);
            let (kind, ordinal, target) = (planned.kind, planned.ordinal, &planned.target);
            match (kind, target.subject.name()) {
                (InstanceJoins, _) => _ = add(aimed(InstanceLeaves, ordinal - 1), true),
                // With one leader, a reply has other partitions' records beside its error.
                (UnexpectedError, Some(topic)) if target.is_delivery() => {
                    let gather = Action::elect_leader()
                        .topic(&**topic)
                        .broker(first_broker)
                        .all(true);
                    add(first(gather).api(Api::Metadata), false);
                }
                _ => {}
            }
            let mut fault = aimed(kind, ordinal);
            fault.after = scene;
            if scene.is_some() && target.api == Api::OffsetFetch {
                fault = fault.then(Action::write_input());
            }
            let id = add(fault, true);
            // Over loopback a consumer checks its position so fast that it can slip past its own mistakes there.
            if kind == Election {
                let slow = Fault::delay_response().api(Api::OffsetForLeaderEpoch);
                add(slow.after(id).always().ms(NEW_LEADER_MS), false);
            }
            if kind == RetryRefused {
                add(aimed(Refused, ordinal + 1), true);
            }
            if matches!(kind, InstanceJoins | InstanceLeaves | RollingRestart) && self.0.len() == 1
            {
                let traffic = Fault::observe().rebalance(true).after(id).always();
                add(traffic.ms(TRAFFIC_MS).then(Action::write_input()), false);
            }
            scene = target.is_input().then_some(id);
        }
        rules
    }
}

/// The actions of a delayed request come before it is applied.
fn first(action: Action) -> Fault {
    Fault::delay_request().ms(0).then(action)
}

impl PlannedFault {
    fn aim(&self, effect: Fault, ordinal: u64) -> Fault {
        let mut fault = effect.api(self.target.api);
        match &self.target.subject {
            Subject::Any => {}
            Subject::Partition(topic, index) => {
                fault.topic = topic.as_deref().map(str::to_owned);
                fault.partition = *index;
            }
            Subject::Transaction(id) => fault.transactional_id = Some(id.to_string()),
            Subject::Group(id) => fault.group = Some(id.to_string()),
            Subject::Call(callee) => {
                (fault.api, fault.proxy) = (None, Some(callee.proxy.to_string()));
                fault.call = callee.name.as_deref().map(str::to_owned);
            }
            Subject::Input(topic) => {
                (fault.api, fault.input) = (None, Some(true));
                fault.topic = topic.as_deref().map(str::to_owned);
            }
        }
        fault.delivery = self.target.is_delivery().then_some(true);
        fault.skip = Some(ordinal - 1).filter(|skip| *skip > 0);
        fault
    }

    fn effect(&self, kind: FaultKind, stall_ms: u32) -> Fault {
        let api = self.target.api;
        let now = |action| Fault::observe().then(action);
        let later = |action| {
            now(Action {
                after_ms: self.after_ms,
                ..action
            })
        };
        let leaderless = |fault: Fault, ms| {
            let mut remove = Action::remove_leader();
            // Beside partitions that have a leader, a partitioner may go astray.
            remove.partition = (api == Api::Metadata).then_some(0);
            fault
                .then(remove)
                .then(Action::restore_leaders().after_ms(ms))
        };
        let kill_at_commit = |ms| Action::crash_client().at_commit(true).after_ms(ms);
        let commit_ms = stall_ms.max(AUTO_COMMIT_MS);
        let bad_record = |flaw| {
            let mut action = Action::write_bad_record();
            action.flaw = Some(flaw);
            now(action)
        };
        let hold_markers = |fault: Fault| {
            let release = Action::release_markers().after_ms(stall_ms);
            fault.then(Action::hold_markers()).then(release)
        };
        match kind {
            RequestLost | RetryRefused | CallLost => Fault::drop_request(),
            ResponseLost | CallReplyLost => Fault::drop_response(),
            CallFails => Fault::error(),
            CallKeepsFailing if self.target.callee().is_some_and(Callee::is_http) => {
                Fault::error().times(TRIES)
            }
            CallKeepsFailing => Fault::drop_request().times(TRIES),
            DependencyDown => Fault::drop_request()
                .then(Action::stop_dependency())
                .then(Action::start_dependency().after_ms(stall_ms)),
            // What Kafka answers when a write is in the leader's log, and its followers are slow.
            ErrorAfterApply => Fault::error_after_apply().code(match api {
                Api::Produce => ErrorCode::RequestTimedOut,
                // It may have no transactional id, and then no coordinator that a client could look for.
                Api::InitProducerId => ErrorCode::CoordinatorLoadInProgress,
                _ => ErrorCode::CoordinatorNotAvailable,
            }),
            BrokerCrash => Fault::crash_broker().down_ms(DOWN_MS),
            CommitLate | ResponseLate | SlowReply | CallLate => {
                Fault::delay_response().ms(stall_ms)
            }
            // A broker that does not yet know that it leads. Brokers share one view here, so none can lag by itself.
            Refused if api == Api::Produce => Fault::error()
                .ms(REFUSAL_MS)
                .code(ErrorCode::NotLeaderOrFollower)
                .then(Action::elect_leader().same(true)),
            Refused => Fault::error()
                .ms(REFUSAL_MS)
                .code(ErrorCode::CoordinatorLoadInProgress),
            Deposed => Fault::error_after_apply()
                .code(ErrorCode::NotLeaderOrFollower)
                .then(Action::elect_leader()),
            Outage => Fault::drop_request()
                .then(Action::stop_broker().failover(false))
                .then(Action::start_broker().after_ms(stall_ms)),
            MarkersLate => hold_markers(Fault::observe()),
            BrokerLost if self.target.is_delivery() => {
                Fault::drop_response().then(Action::stop_broker().unclean(true))
            }
            BrokerLost => Fault::drop_request().then(Action::stop_broker().unclean(true)),
            Election => now(Action::elect_leader()),
            SlowElection => leaderless(Fault::delay_request().ms(0), ELECTION_MS),
            NoLeader if self.target.is_delivery() => leaderless(Fault::observe(), stall_ms),
            NoLeader => leaderless(Fault::delay_request().ms(0), stall_ms),
            NoLeaderAfterApply => leaderless(Fault::drop_response(), stall_ms),
            RetriableError => Fault::error().code(match api {
                Api::Fetch | Api::ListOffsets => ErrorCode::KafkaStorageError,
                // That is how Kafka tells a SyncGroup of a coordinator that loads.
                Api::SyncGroup => ErrorCode::RebalanceInProgress,
                _ => ErrorCode::CoordinatorLoadInProgress,
            }),
            WriteFails | UnexpectedError => Fault::error().code(ErrorCode::UnknownServerError),
            WriteFailsAfterApply => Fault::error_after_apply().code(ErrorCode::UnknownServerError),
            TransactionExpires => now(Action::expire_transaction()),
            Rebalance if self.after_ms.is_some() => later(Action::rebalance()),
            // The commit is slow, so that the member's next heartbeat comes before the program goes on.
            Rebalance => Fault::delay_request()
                .ms(stall_ms)
                .then(Action::rebalance()),
            MemberEvicted if self.after_ms.is_some() || self.target.is_input() => {
                later(Action::expire_members())
            }
            // Kafka refuses a commit that is under way only if the group has gone on without its member.
            MemberEvicted | CommitRefused => first(Action::expire_members()),
            KilledBefore => Fault::drop_request().then(Action::crash_client()),
            KilledAfter => Fault::drop_response().then(Action::crash_client()),
            KilledMarkersLate => hold_markers(Fault::drop_response()).then(Action::crash_client()),
            KilledWhileWorking => later(Action::crash_client()),
            KilledOutputStuck => Fault::drop_request()
                .hang(true)
                .then(kill_at_commit(commit_ms)),
            // A timer may commit earlier records while the program still waits for this one.
            KilledOutputLongStuck => Fault::drop_request()
                .hang(true)
                .then(Action::crash_client().after_ms(stall_ms.max(LONG_STUCK_MS))),
            // The write is in flight while the process shuts down.
            Stopped if matches!(api, Api::Produce | CALL_API) => Fault::delay_request()
                .ms(REFUSAL_MS)
                .then(Action::stop_client()),
            Stopped => later(Action::stop_client()),
            InstanceJoins => now(Action::start_client()),
            InstanceLeaves => later(Action::stop_client().restart(false)),
            RollingRestart => later(Action::stop_client().all(true)),
            Backlog => now(Action::write_input().all(true)),
            // The timer of its commits runs out while it still holds the records, as under a longer backlog.
            PausedAndKilled => later(Action::freeze_client())
                .then(Action::thaw_client().after_ms(commit_ms))
                .then(kill_at_commit(commit_ms.saturating_add(AUTO_COMMIT_MS))),
            // The election makes consumers look the topic up.
            PartitionAdded => now(Action::add_partition()).then(Action::elect_leader().all(true)),
            Tombstone => bad_record(Flaw::Tombstone),
            EmptyValue => bad_record(Flaw::EmptyValue),
            GarbageValue => bad_record(Flaw::GarbageValue),
            MissingField => bad_record(Flaw::MissingField),
            // The records must not outrun the signal.
            FrozenBefore if self.target.is_delivery() => Fault::delay_response()
                .ms(REFUSAL_MS)
                .then(Action::freeze_client().zombie(true)),
            FrozenBefore => first(Action::freeze_client().zombie(true)),
            FrozenAfter | FrozenWhileWorking => later(Action::freeze_client().zombie(true)),
            LoneLeaderLost => first(Action::set_isr())
                .then(Action::elect_leader().unclean(true).after_ms(1))
                .then(Action::resume_follower().after_ms(1)),
        }
    }
}
