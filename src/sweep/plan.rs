//! The faults to try at each point.

use std::fmt;

use super::census::{Subject, Target};
use crate::model::fault::{Action, Fault};
use crate::model::kafka::{Api, ErrorCode};

/// How long a crashed broker stays down: enough for clients to meet its successor.
const DOWN_MS: u32 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FaultKind {
    RequestLost,
    ResponseLost,
    ErrorAfterApply,
    BrokerCrash,
    /// Clients retry a lost commit by themselves, so only a slow one shows their caller a time-out.
    ResponseLate(u32),
    KilledBefore,
    KilledAfter,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RequestLost => "request lost",
            Self::ResponseLost => "response lost",
            Self::ErrorAfterApply => "error after applying",
            Self::BrokerCrash => "broker crashes",
            Self::ResponseLate(_) => "response late",
            Self::KilledBefore => "client killed before",
            Self::KilledAfter => "client killed after",
        })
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
    pub(crate) fn fault(&self) -> Fault {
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
            FaultKind::ResponseLate(ms) => Fault::delay_response().ms(ms),
            FaultKind::KilledBefore => Fault::drop_request().then(Action::crash_client()),
            FaultKind::KilledAfter => Fault::drop_response().then(Action::crash_client()),
        };
        let mut fault = match subject {
            Subject::Any => fault,
            Subject::Partition(topic, partition) => fault.topic(&**topic).partition(*partition),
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

pub(crate) fn cases(targets: &[(Target, u64)], stall_ms: u32, crash: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for (target, count) in targets {
        let mut kinds = vec![
            FaultKind::RequestLost,
            FaultKind::ResponseLost,
            FaultKind::ErrorAfterApply,
            FaultKind::BrokerCrash,
        ];
        kinds.extend((target.api == Api::EndTxn).then_some(FaultKind::ResponseLate(stall_ms)));
        if crash {
            kinds.extend([FaultKind::KilledBefore, FaultKind::KilledAfter]);
        }
        for ordinal in 1..=*count {
            cases.extend(kinds.iter().map(|&kind| Case {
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
        let lost = cases(&targets, 1, false)
            .into_iter()
            .filter(|case| case.kind == FaultKind::RequestLost);
        assert_eq!(
            lost.map(|case| case.fault().to_string())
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
