//! The faults to try at each point.

use std::collections::BTreeSet;
use std::fmt;

use super::census::{Points, Subject, Target};
use crate::model::error::Error;
use crate::model::fault::{Action, Fault};
use crate::model::kafka::{Api, ErrorCode};
use crate::model::spelling;
use crate::model::wording::joined;

/// How long a crashed broker stays down: enough for clients to meet its successor.
const DOWN_MS: u32 = 500;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FaultKind {
    RequestLost,
    ResponseLost,
    ErrorAfterApply,
    BrokerCrash,
    /// Clients retry a lost commit by themselves, so only a slow one shows their caller a time-out.
    ResponseLate,
    KilledBefore,
    KilledAfter,
}

/// Each with its family and its name, in the order of their declaration.
const KINDS: [(FaultKind, &str, &str); 7] = [
    (FaultKind::RequestLost, "basic", "request-lost"),
    (FaultKind::ResponseLost, "basic", "response-lost"),
    (FaultKind::ErrorAfterApply, "basic", "error-after-applying"),
    (FaultKind::BrokerCrash, "basic", "broker-crashes"),
    (FaultKind::ResponseLate, "basic", "response-late"),
    (FaultKind::KilledBefore, "crash", "client-killed-before"),
    (FaultKind::KilledAfter, "crash", "client-killed-after"),
];

impl FaultKind {
    pub(super) fn name(self) -> &'static str {
        KINDS[self as usize].2
    }

    /// A family, or one fault.
    fn named(text: &str) -> Result<Vec<Self>, Error> {
        let known = KINDS.map(|(_, family, name)| [family, name]);
        let known = Vec::from_iter(BTreeSet::from_iter(known.concat()));
        let all = |error| Error::invalid(format!("{error} --try takes {}", joined(&known, ", ")));
        let wanted = spelling::choose("fault or family", text, &known).map_err(all)?;
        let kinds = KINDS
            .iter()
            .filter(|(_, family, name)| [*family, *name].contains(&wanted));
        Ok(kinds.map(|(kind, ..)| *kind).collect())
    }

    /// `names` replace the default, except that one with `-` before it is taken out. `crash` adds that family.
    pub(crate) fn chosen(names: &[String], crash: bool) -> Result<BTreeSet<Self>, Error> {
        let mut added = Vec::from_iter(
            names
                .iter()
                .map(String::as_str)
                .filter(|it| !it.starts_with('-')),
        );
        if added.is_empty() {
            added.push("basic");
        }
        added.extend(crash.then_some("crash"));
        let mut kinds = BTreeSet::new();
        for name in added {
            kinds.extend(Self::named(name)?);
        }
        for name in names.iter().filter_map(|name| name.strip_prefix('-')) {
            let removed = Self::named(name)?;
            kinds.retain(|kind| !removed.contains(kind));
        }
        if kinds.is_empty() {
            return Err(Error::invalid("--try leaves no fault to try"));
        }
        Ok(kinds)
    }

    /// At how many of a target's points Kafka can do this.
    fn points(self, target: &Target, points: Points) -> u64 {
        match (self, target.api) {
            // Only a write that waits for the followers can fail once it is in the log.
            (Self::ErrorAfterApply, Api::Produce) => points.replicated,
            (Self::ResponseLate, api) if api != Api::EndTxn => 0,
            _ => points.requests,
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name().replace('-', " "))
    }
}

/// One fault at one point.
#[derive(Clone)]
pub(crate) struct Case {
    pub target: Target,
    /// Which of the target's requests, from 1.
    pub ordinal: u64,
    pub kind: FaultKind,
}

impl Case {
    pub(crate) fn fault(&self, stall_ms: u32) -> Fault {
        let Target { api, subject } = &self.target;
        let fault = match self.kind {
            FaultKind::RequestLost => Fault::drop_request(),
            FaultKind::ResponseLost => Fault::drop_response(),
            // What Kafka answers when a write is in the leader's log, and its replication falters.
            FaultKind::ErrorAfterApply => Fault::error_after_apply().code(match api {
                Api::Produce => ErrorCode::NotEnoughReplicasAfterAppend,
                // It may have no transactional id, and then no coordinator that a client could look for.
                Api::InitProducerId => ErrorCode::CoordinatorLoadInProgress,
                _ => ErrorCode::CoordinatorNotAvailable,
            }),
            FaultKind::BrokerCrash => Fault::crash_broker().down_ms(DOWN_MS),
            FaultKind::ResponseLate => Fault::delay_response().ms(stall_ms),
            FaultKind::KilledBefore => Fault::drop_request().then(Action::crash_client()),
            FaultKind::KilledAfter => Fault::drop_response().then(Action::crash_client()),
        };
        let mut fault = match subject {
            Subject::Any => fault,
            Subject::Partition(topic, index) => {
                let fault = topic
                    .iter()
                    .fold(fault, |fault, topic| fault.topic(&**topic));
                index
                    .iter()
                    .fold(fault, |fault, index| fault.partition(*index))
            }
            Subject::Transaction(id) => fault.transactional_id(&**id),
            Subject::Group(id) => fault.group(&**id),
        };
        fault.skip = Some(self.ordinal - 1).filter(|skip| *skip > 0);
        fault.api(*api)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}, {}", self.target, self.ordinal, self.kind)
    }
}

pub(super) fn cases(targets: &[(Target, Points)], kinds: &BTreeSet<FaultKind>) -> Vec<Case> {
    let mut cases = Vec::new();
    for (target, points) in targets {
        for ordinal in 1..=points.requests {
            let possible = kinds
                .iter()
                .filter(|kind| ordinal <= kind.points(target, *points));
            cases.extend(possible.map(|&kind| Case {
                target: target.clone(),
                ordinal,
                kind,
            }));
        }
    }
    cases
}

/// Keeps `size` of them, in their order.
pub(crate) fn sample<T>(cases: &mut Vec<T>, size: usize, seed: u64) {
    let mut chance = fastrand::Rng::with_seed(seed);
    let mut wanted = size as u64;
    let mut left = cases.len() as u64;
    cases.retain(|_| {
        let keep = chance.u64(..left) < wanted;
        wanted -= u64::from(keep);
        left -= 1;
        keep
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::request::{RequestSummary, Session};
    use crate::sweep::census::Census;

    #[test]
    fn an_id_is_named_only_where_a_rule_can_tell_its_requests_apart() {
        let mut census = Census::default();
        for (api, id) in [
            (Api::InitProducerId, Some("a")),
            (Api::InitProducerId, None),
            (Api::Heartbeat, None),
            (Api::EndTxn, Some("b")),
            (Api::EndTxn, Some("a")),
            (Api::EndTxn, Some("b")),
            (Api::AddOffsetsToTxn, Some("a")),
        ] {
            let mut request = RequestSummary::new(api, Session::new(1, 0));
            request.transactional_ids.extend(id.map(Into::into));
            census.note(&request);
        }
        let targets = census.targets();
        let lost = cases(&targets, &[FaultKind::RequestLost].into());
        assert_eq!(
            lost.iter()
                .map(|case| case.fault(1).to_string())
                .collect::<Vec<_>>(),
            [
                "drop-request api=InitProducerId",
                "drop-request api=InitProducerId skip=1",
                "drop-request api=EndTxn transactional_id=b",
                "drop-request api=EndTxn transactional_id=b skip=1",
                "drop-request api=EndTxn transactional_id=a",
                "drop-request api=AddOffsetsToTxn",
            ]
        );
    }
}
