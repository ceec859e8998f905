//! The faults that a sweep knows, by family and by name.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::error::Error;
use crate::model::spelling;
use crate::model::wording::joined;

/// Outlasts the 30 s for which programs commonly wait for a write, and an auto-commit after that. A fixed time,
/// since a program's own retries queue behind the request that hangs, and no broker sees them.
pub(super) const LONG_STUCK_MS: u32 = 36_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FaultKind {
    RequestLost,
    ResponseLost,
    ErrorAfterApply,
    BrokerCrash,
    /// `ResponseLate` at an EndTxn, where `broker` is not tried. The program may not give up under it.
    CommitLate,
    Refused,
    /// As in a failover: the request is lost, and its retry reaches a broker that does not yet know that it leads.
    RetryRefused,
    Deposed,
    ResponseLate,
    Outage,
    MarkersLate,
    BrokerLost,
    Election,
    SlowElection,
    NoLeader,
    NoLeaderAfterApply,
    WriteFails,
    WriteFailsAfterApply,
    TransactionExpires,
    /// `MemberEvicted` at an OffsetCommit, where `groups` is not tried.
    CommitRefused,
    Rebalance,
    MemberEvicted,
    RetriableError,
    UnexpectedError,
    SlowReply,
    KilledBefore,
    KilledAfter,
    KilledMarkersLate,
    KilledWhileWorking,
    KilledOutputStuck,
    /// The same for longer than a program waits for a write, whatever it commits meanwhile.
    KilledOutputLongStuck,
    FrozenBefore,
    FrozenAfter,
    FrozenWhileWorking,
    Stopped,
    InstanceJoins,
    InstanceLeaves,
    RollingRestart,
    Backlog,
    PausedAndKilled,
    PartitionAdded,
    CallLost,
    CallReplyLost,
    CallFails,
    CallKeepsFailing,
    CallLate,
    DependencyDown,
    LoneLeaderLost,
    Tombstone,
    EmptyValue,
    GarbageValue,
    MissingField,
}

use FaultKind::*;

/// Each with its family and its name, in the order of their declaration.
const KINDS: [(FaultKind, &str, &str); 52] = [
    (RequestLost, "basic", "request-lost"),
    (ResponseLost, "basic", "response-lost"),
    (ErrorAfterApply, "basic", "error-after-applying"),
    (BrokerCrash, "basic", "broker-crashes"),
    (CommitLate, "basic", "response-late"),
    (Refused, "broker", "refused"),
    (RetryRefused, "broker", "refused"),
    (Deposed, "broker", "deposed"),
    (ResponseLate, "broker", "response-late"),
    (Outage, "broker", "outage"),
    (MarkersLate, "broker", "markers-late"),
    (BrokerLost, "broker", "broker-lost"),
    (Election, "broker", "election"),
    (SlowElection, "broker", "slow-election"),
    (NoLeader, "broker", "no-leader"),
    (NoLeaderAfterApply, "broker", "no-leader-after-applying"),
    (WriteFails, "errors", "write-fails"),
    (WriteFailsAfterApply, "errors", "write-fails-after-applying"),
    (TransactionExpires, "errors", "transaction-expires"),
    (CommitRefused, "errors", "commit-refused"),
    (Rebalance, "groups", "rebalance"),
    (MemberEvicted, "groups", "member-evicted"),
    (RetriableError, "consumer", "retriable-error"),
    (UnexpectedError, "consumer", "unexpected-error"),
    (SlowReply, "consumer", "slow-reply"),
    (KilledBefore, "crash", "client-killed-before"),
    (KilledAfter, "crash", "client-killed-after"),
    (KilledMarkersLate, "crash", "client-killed-markers-late"),
    (KilledWhileWorking, "crash", "client-killed-while-working"),
    (KilledOutputStuck, "crash", "client-killed-output-stuck"),
    (KilledOutputLongStuck, "crash", "client-killed-output-stuck"),
    (FrozenBefore, "zombie", "client-frozen-before"),
    (FrozenAfter, "zombie", "client-frozen-after"),
    (FrozenWhileWorking, "zombie", "client-frozen-while-working"),
    (Stopped, "deploy", "client-stopped"),
    (InstanceJoins, "deploy", "instance-joins"),
    (InstanceLeaves, "deploy", "instance-leaves"),
    (RollingRestart, "deploy", "rolling-restart"),
    (Backlog, "backlog", "backlog"),
    (PausedAndKilled, "backlog", "client-paused-and-killed"),
    (PartitionAdded, "topics", "partition-added"),
    (CallLost, "dependency", "call-lost"),
    (CallReplyLost, "dependency", "call-reply-lost"),
    (CallFails, "dependency", "call-fails"),
    (CallKeepsFailing, "dependency", "call-keeps-failing"),
    (CallLate, "dependency", "call-late"),
    (DependencyDown, "dependency", "dependency-down"),
    (LoneLeaderLost, "replicas", "lone-leader-lost"),
    (Tombstone, "bad-records", "tombstone"),
    (EmptyValue, "bad-records", "empty-value"),
    (GarbageValue, "bad-records", "garbage-value"),
    (MissingField, "bad-records", "missing-field"),
];

/// Where a sweep may stop early, these come first. After the calls, those lead that convict most of the corpus.
const MOST_TELLING: [FaultKind; 23] = [
    CallLost,
    CallReplyLost,
    CallFails,
    WriteFails,
    ResponseLost,
    KilledBefore,
    KilledAfter,
    FrozenWhileWorking,
    UnexpectedError,
    MemberEvicted,
    KilledWhileWorking,
    FrozenBefore,
    ResponseLate,
    WriteFailsAfterApply,
    TransactionExpires,
    Stopped,
    KilledOutputStuck,
    Outage,
    Refused,
    Rebalance,
    InstanceJoins,
    Election,
    BrokerLost,
];

impl FaultKind {
    pub(in crate::sweep) fn name(self) -> &'static str {
        KINDS[self as usize].2
    }

    pub(super) fn family(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// As it goes on from "lost" or "doubled".
    pub(in crate::sweep) fn when(self) -> &'static str {
        match self {
            RequestLost | RetryRefused => "when a request is lost",
            ResponseLost => "when a reply is lost",
            CommitLate | ResponseLate | MarkersLate | SlowReply => "when a broker is slow",
            ErrorAfterApply | Refused | CommitRefused => "after a refusal",
            BrokerCrash | Deposed | Outage | BrokerLost | LoneLeaderLost => "when a broker fails",
            Election => "after an election",
            SlowElection | NoLeader | NoLeaderAfterApply => "when a partition has no leader",
            RetriableError | UnexpectedError => "when a consumer gets an error",
            WriteFails | WriteFailsAfterApply => "when a write fails",
            TransactionExpires => "when a transaction expires",
            Rebalance | MemberEvicted => "after a rebalance",
            KilledBefore
            | KilledAfter
            | KilledMarkersLate
            | KilledWhileWorking
            | KilledOutputStuck
            | KilledOutputLongStuck
            | PausedAndKilled => "after a kill",
            Stopped | InstanceJoins | InstanceLeaves | RollingRestart => "in a deploy",
            Backlog => "under a backlog",
            PartitionAdded => "when a partition is added",
            Tombstone | EmptyValue | GarbageValue | MissingField => "after a bad record",
            FrozenBefore | FrozenAfter | FrozenWhileWorking => "after a freeze",
            CallLost | CallFails | CallKeepsFailing => "when a call fails",
            CallReplyLost => "when a call's reply is lost",
            CallLate => "when a call is slow",
            DependencyDown => "when a dependency is down",
        }
    }

    /// Whether the application may see an error that its library does not retry.
    pub(in crate::sweep) fn allows_giving_up(self) -> bool {
        matches!(
            self.family(),
            "errors" | "groups" | "consumer" | "zombie" | "dependency" | "replicas"
        ) || matches!(
            self,
            ResponseLate
                | Outage
                | MarkersLate
                | NoLeader
                | NoLeaderAfterApply
                | KilledOutputStuck
                | KilledOutputLongStuck
        )
    }

    pub(crate) fn strikes_a_process(self) -> bool {
        matches!(self.family(), "crash" | "zombie" | "deploy" | "backlog")
    }

    /// Whether it happens behind the program's back, so that a short one may end without a word of it.
    pub(super) fn may_go_unheard(self) -> bool {
        matches!(
            self,
            Election | TransactionExpires | CommitRefused | Rebalance | MemberEvicted
        )
    }

    /// The wider fault that takes its place, wherever it would have struck, if both are tried.
    pub(super) fn twin(self) -> Option<Self> {
        match self {
            CommitLate => Some(ResponseLate),
            CommitRefused => Some(MemberEvicted),
            _ => None,
        }
    }

    pub(super) fn kills(self) -> bool {
        self.family() == "crash"
    }

    /// Whether it strikes a process between its requests.
    pub(super) fn interrupts_work(self) -> bool {
        matches!(self, KilledWhileWorking | FrozenWhileWorking)
    }

    /// Whether at a delivery it comes a moment later, while the records are worked on.
    pub(super) fn follows_delivery(self) -> bool {
        matches!(self.family(), "groups" | "deploy") || self.interrupts_work()
    }

    /// Whether the cluster, the input or the instances stay as it leaves them, so that no lap can follow.
    pub(super) fn lasts(self) -> bool {
        matches!(self.family(), "topics" | "replicas" | "bad-records")
            || matches!(self, BrokerLost | InstanceLeaves)
    }

    /// Whether it may go otherwise before a group's first commit, or at a client's first use.
    pub(super) fn is_worth_a_start(self) -> bool {
        matches!(
            self,
            ResponseLost
                | Refused
                | WriteFails
                | TransactionExpires
                | MemberEvicted
                | KilledBefore
                | KilledWhileWorking
                | FrozenWhileWorking
                | Stopped
                | CallLost
                | CallReplyLost
        )
    }

    /// Whether it lasts for `--stall`, or for a rebalance.
    pub(in crate::sweep) fn is_slow(self) -> bool {
        matches!(self.family(), "zombie" | "deploy" | "topics")
            || matches!(
                self,
                CommitLate | ResponseLate | Outage | MarkersLate | NoLeader | NoLeaderAfterApply
            )
            || matches!(
                self,
                Rebalance
                    | SlowReply
                    | KilledMarkersLate
                    | KilledOutputStuck
                    | KilledOutputLongStuck
                    | PausedAndKilled
                    | CallKeepsFailing
                    | CallLate
                    | DependencyDown
            )
    }

    /// One quick fault for each way in which a request can end stands for the rest in the second place of a pair.
    pub(super) fn is_good_second(self) -> bool {
        matches!(
            self,
            ResponseLost
                | Refused
                | WriteFails
                | TransactionExpires
                | MemberEvicted
                | KilledBefore
                | KilledAfter
                | CallLost
                | CallReplyLost
        )
    }

    /// Lower is more likely to show a bug.
    pub(super) fn rank(self) -> usize {
        let place = MOST_TELLING.iter().position(|kind| *kind == self);
        place.unwrap_or(MOST_TELLING.len() + self as usize)
    }

    /// Those that are displayed so. A later one is tried in place of an earlier.
    pub(super) fn displayed_as(text: &str) -> impl DoubleEndedIterator<Item = Self> {
        let all = KINDS.into_iter().map(|(kind, ..)| kind);
        all.filter(move |kind| kind.to_string() == text.replace('-', " "))
    }

    /// A family, or one fault.
    pub(super) fn named(text: &str) -> Result<Vec<Self>, Error> {
        let known = KINDS.map(|(_, family, name)| [family, name]);
        let known = Vec::from_iter(BTreeSet::from_iter(known.concat()));
        let wanted = spelling::choose("", text, &known).map_err(|_| {
            let mut families = KINDS.map(|(_, family, _)| family).to_vec();
            families.dedup();
            let faults = known.iter().filter(|name| !families.contains(name));
            Error::invalid(format!(
                "--try does not know {text:?}. Its families are {}, and its faults are {}",
                joined(&families, ", "),
                joined(faults, ", ")
            ))
        })?;
        let kinds = KINDS
            .iter()
            .filter(|(_, family, name)| [*family, *name].contains(&wanted));
        Ok(kinds.map(|(kind, ..)| *kind).collect())
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RetryRefused => f.pad("request lost and its retry refused"),
            KilledOutputLongStuck => f.pad(&format!(
                "{KilledOutputStuck} for {} s",
                LONG_STUCK_MS / 1000
            )),
            _ => f.pad(&self.name().replace('-', " ")),
        }
    }
}
