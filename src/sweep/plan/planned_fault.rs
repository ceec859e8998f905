//! One fault at one point, and where Kafka can do it.

use std::fmt;

use super::census::{Census, Points, Step};
use super::kind::FaultKind::{self, *};
use super::target::Target;
use crate::model::call::Callee;
use crate::model::kafka::Api;
use crate::model::request::GroupProtocol;

#[derive(Clone)]
pub(in crate::sweep) struct PlannedFault {
    pub target: Target,
    /// Which of the target's requests, from 1.
    pub ordinal: u64,
    pub kind: FaultKind,
    /// For a fault that comes while the program works: how long after the point.
    pub after_ms: Option<u32>,
    /// In a run of several laps: its own, from 0. Its ordinal counts from the start of that.
    pub lap: Option<usize>,
}

impl FaultKind {
    /// Which of a target's requests Kafka can do this to, as the program has sent them.
    pub(super) fn ordinals(self, target: &Target, points: &Points, census: &Census) -> Vec<u64> {
        if let Some(callee) = target.callee() {
            return self.ordinals_of_calls(callee, points, census);
        }
        let api = target.api;
        let commits_offsets = matches!(api, Api::OffsetCommit | Api::TxnOffsetCommit);
        let is_write = |step: &Step| step.acks.is_some_and(|acks| acks != 0);
        let awaits_followers = |step: &Step| step.acks == Some(-1) && points.has_followers;
        let all = |fits: bool| Vec::from_iter(1..=if fits { points.count() } else { 0 });
        let those = |fits: &dyn Fn(&Step) -> bool| census.ordinals(points, fits);
        let (topology, is_delivery) = (&census.topology, target.is_delivery());
        let is_a_services = |step: &Step| census.services.contains_key(&step.process);
        match self {
            BrokerLost => those(&|_| topology.can_lose_a_broker),
            Election => those(&|_| is_delivery && topology.can_lose_a_broker),
            NoLeader => those(&|step| is_delivery || is_write(step)),
            RetriableError | UnexpectedError | SlowReply => those(&|_| is_delivery),
            Stopped => those(&|step| is_a_services(step) && (is_delivery || is_write(step))),
            InstanceLeaves | RollingRestart => those(&|step| {
                is_delivery
                    && is_a_services(step)
                    && step.member.is_some()
                    && topology.shares_its_groups()
            }),
            // These come with the input, and at no request.
            InstanceJoins | Backlog | PausedAndKilled | PartitionAdded | Tombstone | EmptyValue
            | GarbageValue | MissingField => Vec::new(),
            CallLost | CallReplyLost | CallFails | CallKeepsFailing | CallLate | DependencyDown
            | FrozenAfter => Vec::new(),
            // A share group takes no records from a member when it rebalances.
            Rebalance => those(&|step| step.member.is_some_and(|it| it != GroupProtocol::Share)),
            MemberEvicted => those(&|step| step.member.is_some()),
            KilledWhileWorking if census.shows_all_state() => those(&|_| is_delivery),
            KilledWhileWorking => those(&|_| is_delivery || target.is_commit()),
            FrozenWhileWorking => {
                those(&|step| is_a_services(step) && (is_delivery || target.is_commit()))
            }
            // It then holds locks on records that it has not looked at. A timed freeze can come too late for that.
            FrozenBefore if is_delivery => {
                those(&|step| is_a_services(step) && step.member == Some(GroupProtocol::Share))
            }
            _ if is_delivery => Vec::new(),
            FrozenBefore => those(&|step| is_a_services(step) && api != Api::InitProducerId),
            // Only a write that waits for followers can fail once it is in the log.
            Deposed => those(&awaits_followers),
            ErrorAfterApply if api == Api::Produce => those(&awaits_followers),
            // A leader that cannot store an acknowledgement takes it back.
            ErrorAfterApply if api == Api::ShareAcknowledge => Vec::new(),
            // Until a transaction ends, a kill leaves the same behind wherever it comes.
            KilledBefore | KilledAfter if !census.services.is_empty() => {
                those(&|step| !step.is_pending || self == KilledBefore && !step.follows_pending)
            }
            RequestLost | ResponseLost | ErrorAfterApply | BrokerCrash | KilledBefore
            | KilledAfter => all(true),
            CommitLate => all(api == Api::EndTxn),
            MarkersLate | KilledMarkersLate => those(&|_| api == Api::EndTxn),
            LoneLeaderLost => those(&|step| is_write(step) && points.has_followers),
            Refused | ResponseLate | Outage => {
                those(&|step| is_write(step) || commits_offsets || api == Api::EndTxn)
            }
            RetryRefused | WriteFails | WriteFailsAfterApply | SlowElection
            | NoLeaderAfterApply | KilledOutputStuck => those(&is_write),
            // At the last, no later record has to run out of tries too before the commit. No transaction is
            // committed without its writes.
            KilledOutputLongStuck => {
                Vec::from_iter(those(&|step| is_write(step) && !step.is_transactional).pop())
            }
            TransactionExpires => those(&|step| {
                step.is_transactional && !matches!(api, Api::InitProducerId | Api::EndTxn)
            }),
            CommitRefused => those(&|step| {
                api == Api::OffsetCommit && step.member == Some(GroupProtocol::Classic)
            }),
        }
    }

    fn ordinals_of_calls(self, callee: &Callee, points: &Points, census: &Census) -> Vec<u64> {
        let [early, mut later] = census.calls(points);
        match self {
            CallFails if !callee.is_http() => Vec::new(),
            CallLost | CallReplyLost | CallFails | KilledBefore | KilledAfter => {
                [early, later].concat()
            }
            KilledOutputStuck | CallKeepsFailing | CallLate | DependencyDown => later,
            FrozenBefore | FrozenAfter | Stopped => {
                let of_services =
                    census.ordinals(points, |step| census.services.contains_key(&step.process));
                later.retain(|it| of_services.contains(it));
                later
            }
            _ => Vec::new(),
        }
    }
}

impl PlannedFault {
    pub(super) fn new(target: Target, ordinal: u64, kind: FaultKind) -> Self {
        Self {
            target,
            ordinal,
            kind,
            after_ms: None,
            lap: None,
        }
    }

    pub(in crate::sweep) fn point(&self) -> String {
        format!("{} #{}{}", self.target, self.ordinal, self.in_lap())
    }

    /// As it goes on from the ordinal.
    pub(in crate::sweep) fn in_lap(&self) -> String {
        let words = self.lap.map(|lap| format!(" in lap {}", lap + 1));
        words.unwrap_or_default()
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
