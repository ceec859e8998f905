//! The points at which a clean run changed state, and the faults to try at each.

use std::collections::BTreeMap;
use std::fmt;

use crate::cli::table::escape;
use crate::fault::Summary;
use crate::kafka::Name;
use crate::{Action, Api, ErrorCode, Fault};

/// How long a crashed broker stays down: enough for clients to meet its successor.
const DOWN_MS: u32 = 500;

/// The requests that one rule counts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    api: Api,
    subject: Subject,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Any,
    Partition(Name, i32),
    Transaction(Name),
    Group(Name),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let api = self.api;
        match &self.subject {
            Subject::Any => write!(f, "{api}"),
            Subject::Partition(topic, partition) => {
                write!(f, "{api} {}/{partition}", escape(topic))
            }
            Subject::Transaction(id) | Subject::Group(id) => write!(f, "{api} {}", escape(id)),
        }
    }
}

/// Counts the requests of a clean run.
#[derive(Default)]
pub(super) struct Census {
    /// Each target's place in the order of first sight, and its count.
    targets: BTreeMap<Target, (usize, u64)>,
}

impl Census {
    pub(super) fn note(&mut self, request: &Summary) {
        let named = |ids: &[Name], subject: fn(Name) -> Subject| {
            vec![ids.first().cloned().map_or(Subject::Any, subject)]
        };
        let mut subjects = match request.api {
            Api::Produce => {
                let partitions = request.partitions.iter().cloned();
                partitions
                    .filter_map(|(topic, partition)| Some(Subject::Partition(topic, partition?)))
                    .collect()
            }
            Api::OffsetCommit => named(&request.groups, Subject::Group),
            Api::InitProducerId
            | Api::AddPartitionsToTxn
            | Api::AddOffsetsToTxn
            | Api::TxnOffsetCommit
            | Api::EndTxn => named(&request.transactional_ids, Subject::Transaction),
            _ => return,
        };
        subjects.sort();
        subjects.dedup();
        for subject in subjects {
            let place = self.targets.len();
            self.targets
                .entry(Target {
                    api: request.api,
                    subject,
                })
                .or_insert((place, 0))
                .1 += 1;
        }
    }

    /// An id is named only where it tells requests apart, since many programs draw a new one in each run.
    pub(super) fn targets(&self) -> Vec<(Target, u64)> {
        let mut merged = BTreeMap::new();
        for (target, &(place, count)) in &self.targets {
            let api = target.api;
            let any = Target {
                api,
                subject: Subject::Any,
            };
            let alone = || {
                self.targets
                    .keys()
                    .filter(|other| other.api == api)
                    .nth(1)
                    .is_none()
            };
            // No selector matches only the requests without an id.
            let unnamed = api != Api::Produce && (self.targets.contains_key(&any) || alone());
            merged
                .entry(if unnamed { any } else { target.clone() })
                .or_insert((place, 0))
                .1 += count;
        }
        let mut targets: Vec<_> = merged.into_iter().collect();
        targets.sort_by_key(|(_, (place, _))| *place);
        targets
            .into_iter()
            .map(|(target, (_, count))| (target, count))
            .collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blow {
    RequestLost,
    ResponseLost,
    ErrorAfterApply,
    BrokerCrash,
    /// Clients retry a lost commit by themselves, so only a slow one shows their caller a time-out.
    ResponseLate(u32),
    KilledBefore,
    KilledAfter,
}

impl fmt::Display for Blow {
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
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub target: &'a Target,
    /// Which of the target's requests, from 1.
    pub ordinal: u64,
    pub blow: Blow,
}

impl Case<'_> {
    pub(super) fn fault(&self) -> Fault {
        let Target { api, subject } = self.target;
        let fault = match self.blow {
            Blow::RequestLost => Fault::drop_request(),
            Blow::ResponseLost => Fault::drop_response(),
            // What Kafka answers when a write is in the leader's log, and its replication falters.
            Blow::ErrorAfterApply => Fault::error_after_apply().code(match api {
                Api::Produce => ErrorCode::NotEnoughReplicasAfterAppend,
                // It may have no transactional id, and then no coordinator that a client could look for.
                Api::InitProducerId => ErrorCode::CoordinatorLoadInProgress,
                _ => ErrorCode::CoordinatorNotAvailable,
            }),
            Blow::BrokerCrash => Fault::crash_broker().down_ms(DOWN_MS),
            Blow::ResponseLate(ms) => Fault::delay_response().ms(ms),
            Blow::KilledBefore => Fault::drop_request().then(Action::crash_client()),
            Blow::KilledAfter => Fault::drop_response().then(Action::crash_client()),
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

impl fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}, {}", self.target, self.ordinal, self.blow)
    }
}

pub(super) fn cases(targets: &[(Target, u64)], stall_ms: u32, crash: bool) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for (target, count) in targets {
        let mut blows = vec![
            Blow::RequestLost,
            Blow::ResponseLost,
            Blow::ErrorAfterApply,
            Blow::BrokerCrash,
        ];
        blows.extend((target.api == Api::EndTxn).then_some(Blow::ResponseLate(stall_ms)));
        if crash {
            blows.extend([Blow::KilledBefore, Blow::KilledAfter]);
        }
        for ordinal in 1..=*count {
            cases.extend(blows.iter().map(|&blow| Case {
                target,
                ordinal,
                blow,
            }));
        }
    }
    cases
}

/// Keeps `size` of them, in their order.
pub(super) fn sample<T>(cases: &mut Vec<T>, size: usize, seed: u64) {
    let (mut chance, mut wanted, mut left) = (
        fastrand::Rng::with_seed(seed),
        size as u64,
        cases.len() as u64,
    );
    cases.retain(|_| {
        let keep = chance.u64(..left) < wanted;
        (wanted, left) = (wanted - u64::from(keep), left - 1);
        keep
    });
}

#[cfg(test)]
mod tests {
    use super::*;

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
            census.note(&Summary {
                api,
                broker: 1,
                client_id: None,
                transactional_ids: id.into_iter().map(Name::from).collect(),
                groups: Vec::new(),
                partitions: Vec::new(),
                acks: None,
            });
        }
        let targets = census.targets();
        let lost = cases(&targets, 1, false)
            .into_iter()
            .filter(|case| case.blow == Blow::RequestLost);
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
