//! One fault at one point: where Kafka can do it, and the rule that does.

use std::fmt;

use super::census::{Census, Points, Step};
use super::kind::FaultKind::{self, *};
use super::target::{Subject, Target};
use crate::model::fault::{Action, Fault};
use crate::model::kafka::{Api, ErrorCode};
use crate::model::request::GroupProtocol;

/// How long a crashed broker stays down: enough for clients to meet its successor.
const DOWN_MS: u32 = 500;
/// How long a refusal takes: enough for a client to send the requests that follow.
pub(super) const REFUSAL_MS: u32 = 100;

#[derive(Clone)]
pub(in crate::sweep) struct PlannedFault {
    pub target: Target,
    /// Which of the target's requests, from 1.
    pub ordinal: u64,
    pub kind: FaultKind,
    /// For a fault that comes while the program works: how long after the point.
    pub after_ms: Option<u32>,
}

impl FaultKind {
    /// Which of a target's requests Kafka can do this to, as the program has sent them.
    pub(super) fn ordinals(self, target: &Target, points: &Points, census: &Census) -> Vec<u64> {
        let api = target.api;
        let commits_offsets = matches!(api, Api::OffsetCommit | Api::TxnOffsetCommit);
        let is_write = |step: &Step| step.acks.is_some_and(|acks| acks != 0);
        let awaits_followers = |step: &Step| step.acks == Some(-1) && points.has_followers;
        let all = |fits: bool| Vec::from_iter(1..=if fits { points.count() } else { 0 });
        let those = |fits: &dyn Fn(&Step) -> bool| census.ordinals(points, fits);
        match self {
            Rebalance | MemberEvicted => those(&|step| step.member.is_some()),
            KilledWhileWorking => {
                those(&|_| matches!(api, Api::Fetch | Api::OffsetCommit | Api::EndTxn))
            }
            FrozenWhileWorking => those(&|step| {
                census.services.contains(&step.process)
                    && matches!(api, Api::Fetch | Api::OffsetCommit | Api::EndTxn)
            }),
            _ if target.is_delivery() => Vec::new(),
            FrozenBefore => {
                those(&|step| census.services.contains(&step.process) && api != Api::InitProducerId)
            }
            // Only a write that waits for followers can fail once it is in the log.
            Deposed => those(&awaits_followers),
            ErrorAfterApply if api == Api::Produce => those(&awaits_followers),
            RequestLost | ResponseLost | ErrorAfterApply | BrokerCrash | KilledBefore
            | KilledAfter => all(true),
            CommitLate => all(api == Api::EndTxn),
            MarkersLate | KilledMarkersLate => those(&|_| api == Api::EndTxn),
            LoneLeaderLost => those(&|step| is_write(step) && points.has_followers),
            Refused | ResponseLate | Outage => {
                those(&|step| is_write(step) || commits_offsets || api == Api::EndTxn)
            }
            RetryRefused | WriteFails | WriteFailsAfterApply => those(&is_write),
            TransactionExpires => those(&|step| {
                step.is_transactional && !matches!(api, Api::InitProducerId | Api::EndTxn)
            }),
            CommitRefused => those(&|step| {
                api == Api::OffsetCommit && step.member == Some(GroupProtocol::Classic)
            }),
        }
    }
}

impl PlannedFault {
    pub(in crate::sweep) fn rules(&self, stall_ms: u32) -> Vec<Fault> {
        let mut rules = vec![self.aim(self.effect(self.kind, stall_ms), self.ordinal)];
        if self.kind == RetryRefused {
            rules.push(self.aim(self.effect(Refused, stall_ms), self.ordinal + 1));
        }
        rules
    }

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
        }
        fault.delivery = self.target.is_delivery().then_some(true);
        fault.skip = Some(ordinal - 1).filter(|skip| *skip > 0);
        fault
    }

    fn effect(&self, kind: FaultKind, stall_ms: u32) -> Fault {
        let api = self.target.api;
        let later =
            |action: Action| Fault::observe().then(action.after_ms(self.after_ms.unwrap_or(0)));
        // The actions of a delayed request come before it is applied.
        let first = |action| Fault::delay_request().ms(0).then(action);
        let hold_markers = |fault: Fault| {
            let release = Action::release_markers().after_ms(stall_ms);
            fault.then(Action::hold_markers()).then(release)
        };
        match kind {
            RequestLost | RetryRefused => Fault::drop_request(),
            ResponseLost => Fault::drop_response(),
            // What Kafka answers when a write is in the leader's log, and its followers are slow.
            ErrorAfterApply => Fault::error_after_apply().code(match api {
                Api::Produce => ErrorCode::RequestTimedOut,
                // It may have no transactional id, and then no coordinator that a client could look for.
                Api::InitProducerId => ErrorCode::CoordinatorLoadInProgress,
                _ => ErrorCode::CoordinatorNotAvailable,
            }),
            BrokerCrash => Fault::crash_broker().down_ms(DOWN_MS),
            CommitLate | ResponseLate => Fault::delay_response().ms(stall_ms),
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
            WriteFails => Fault::error().code(ErrorCode::UnknownServerError),
            WriteFailsAfterApply => Fault::error_after_apply().code(ErrorCode::UnknownServerError),
            TransactionExpires => Fault::observe().then(Action::expire_transaction()),
            Rebalance if self.after_ms.is_some() => later(Action::rebalance()),
            // The commit is slow, so that the member's next heartbeat comes before the program goes on.
            Rebalance => Fault::delay_request()
                .ms(stall_ms)
                .then(Action::rebalance()),
            MemberEvicted if self.after_ms.is_some() => later(Action::expire_members()),
            // Kafka refuses a commit that is under way only if the group has gone on without its member.
            MemberEvicted | CommitRefused => first(Action::expire_members()),
            KilledBefore => Fault::drop_request().then(Action::crash_client()),
            KilledAfter => Fault::drop_response().then(Action::crash_client()),
            KilledMarkersLate => hold_markers(Fault::drop_response()).then(Action::crash_client()),
            KilledWhileWorking => later(Action::crash_client()),
            FrozenBefore => first(Action::freeze_client().zombie(true)),
            FrozenWhileWorking => later(Action::freeze_client().zombie(true)),
            LoneLeaderLost => first(Action::set_isr())
                .then(Action::elect_leader().unclean(true).after_ms(1))
                .then(Action::resume_follower().after_ms(1)),
        }
    }

    pub(in crate::sweep) fn point(&self) -> String {
        format!("{} #{}", self.target, self.ordinal)
    }

    /// The fault, with its moment if it has one.
    pub(in crate::sweep) fn what(&self) -> String {
        match self.after_ms {
            Some(ms) => format!("{}, {ms} ms later", self.kind),
            None => self.kind.to_string(),
        }
    }
}

impl fmt::Display for PlannedFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.point(), self.what())
    }
}
