//! The faults that a sweep knows, by family and by name.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::error::Error;
use crate::model::spelling;
use crate::model::wording::joined;

const DEFAULT_FAMILIES: [&str; 4] = ["basic", "broker", "errors", "groups"];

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
    WriteFails,
    WriteFailsAfterApply,
    TransactionExpires,
    /// `MemberEvicted` at an OffsetCommit, where `groups` is not tried.
    CommitRefused,
    Rebalance,
    MemberEvicted,
    KilledBefore,
    KilledAfter,
    KilledMarkersLate,
    KilledWhileWorking,
    FrozenBefore,
    FrozenWhileWorking,
    LoneLeaderLost,
}

use FaultKind::*;

/// Each with its family and its name, in the order of their declaration.
const KINDS: [(FaultKind, &str, &str); 24] = [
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
    (WriteFails, "errors", "write-fails"),
    (WriteFailsAfterApply, "errors", "write-fails-after-applying"),
    (TransactionExpires, "errors", "transaction-expires"),
    (CommitRefused, "errors", "commit-refused"),
    (Rebalance, "groups", "rebalance"),
    (MemberEvicted, "groups", "member-evicted"),
    (KilledBefore, "crash", "client-killed-before"),
    (KilledAfter, "crash", "client-killed-after"),
    (KilledMarkersLate, "crash", "client-killed-markers-late"),
    (KilledWhileWorking, "crash", "client-killed-while-working"),
    (FrozenBefore, "zombie", "client-frozen-before"),
    (FrozenWhileWorking, "zombie", "client-frozen-while-working"),
    (LoneLeaderLost, "replicas", "lone-leader-lost"),
];

/// Where a sweep may stop early, these come first: each leads the application down another path.
const MOST_TELLING: [FaultKind; 12] = [
    ResponseLost,
    WriteFails,
    KilledBefore,
    KilledAfter,
    FrozenBefore,
    WriteFailsAfterApply,
    KilledWhileWorking,
    FrozenWhileWorking,
    MemberEvicted,
    Refused,
    TransactionExpires,
    Rebalance,
];

impl FaultKind {
    pub(in crate::sweep) fn name(self) -> &'static str {
        KINDS[self as usize].2
    }

    fn family(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// As it goes on from "lost" or "doubled".
    pub(in crate::sweep) fn when(self) -> &'static str {
        match self {
            RequestLost | RetryRefused => "when a request is lost",
            ResponseLost => "when a reply is lost",
            CommitLate | ResponseLate | MarkersLate => "when a broker is slow",
            ErrorAfterApply | Refused | CommitRefused => "after a refusal",
            BrokerCrash | Deposed | Outage | LoneLeaderLost => "when a broker fails",
            WriteFails | WriteFailsAfterApply => "when a write fails",
            TransactionExpires => "when a transaction expires",
            Rebalance | MemberEvicted => "after a rebalance",
            KilledBefore | KilledAfter | KilledMarkersLate | KilledWhileWorking => "after a kill",
            FrozenBefore | FrozenWhileWorking => "after a freeze",
        }
    }

    /// Whether the application may see an error that its library does not retry.
    pub(in crate::sweep) fn allows_giving_up(self) -> bool {
        !matches!(self.family(), "basic" | "crash")
            && !matches!(self, Refused | RetryRefused | Deposed)
    }

    pub(crate) fn strikes_a_process(self) -> bool {
        matches!(self.family(), "crash" | "zombie")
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

    /// The others are tried at only a handful of a point's repeats.
    pub(super) fn strikes_every_repeat(self) -> bool {
        self.family() == "basic" || matches!(self, KilledBefore | KilledAfter)
    }

    /// Whether it lasts for `--stall`, or for a rebalance.
    pub(in crate::sweep) fn is_slow(self) -> bool {
        matches!(
            self,
            CommitLate | ResponseLate | Outage | MarkersLate | Rebalance | KilledMarkersLate
        ) || self.family() == "zombie"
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
        all.filter(move |kind| kind.to_string() == text)
    }

    /// A family, or one fault.
    fn named(text: &str) -> Result<Vec<Self>, Error> {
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

    /// `names` replace the default, except that one with `-` before it is taken out. `crash` adds that family.
    /// `instances` is 0 without services.
    pub(crate) fn chosen(
        names: &[String],
        crash: bool,
        instances: u16,
    ) -> Result<BTreeSet<Self>, Error> {
        let names = names.iter().map(|name| name.trim());
        let mut added = Vec::from_iter(names.clone().filter(|it| !it.starts_with('-')));
        if added.is_empty() {
            added.extend(DEFAULT_FAMILIES);
            added.extend((instances > 0).then_some("crash"));
            added.extend((instances > 1).then_some("zombie"));
        }
        added.extend(crash.then_some("crash"));
        let mut kinds = BTreeSet::new();
        for name in added {
            kinds.extend(Self::named(name)?);
        }
        for name in names.filter_map(|name| name.strip_prefix('-')) {
            let removed = Self::named(name)?;
            kinds.retain(|kind| !removed.contains(kind));
        }
        if instances < 2 && kinds.iter().any(|kind| kind.family() == "zombie") {
            return Err(Error::invalid(
                "a zombie needs another instance to overtake it: give --service and --instances 2",
            ));
        }
        if kinds.is_empty() {
            return Err(Error::invalid("--try leaves no fault to try"));
        }
        Ok(kinds)
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RetryRefused => f.pad("request lost and its retry refused"),
            _ => f.pad(&self.name().replace('-', " ")),
        }
    }
}
