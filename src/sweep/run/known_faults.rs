//! Faults in client libraries, by the signs that a broker can see.
//! `tests/clients/test_client_faults.py` shows each one, and its workaround, on real Kafka.

use std::collections::BTreeMap;

use super::activity::{LastStep, Waiting};
use super::recording::Recording;
use crate::model::kafka::{Api, ErrorCode, Name};
use crate::observe::finding::{Finding, FindingKind};
use crate::observe::trace::EventKind;

const REUSED_SEQUENCE: &str = "after an abort that cuts a retry short, it uses that batch's sequence again. \
    Workaround: call flush() before abort_transaction().";
const OVERTAKEN_BATCH: &str = "when the first batch of a new producer is refused and the next are stored, \
    it reports all as delivered. Workaround: set max.in.flight.requests.per.connection=1.";
const SENDING_OFFSETS: &str = "send_offsets_to_transaction ignores its time-out once the group's coordinator has \
    left the cluster, until a connection closes. Workaround: end the process if the call overruns, as with an \
    alarm. A connections.max.idle.ms that is just longer than the slowest response helps in most cases.";
const FETCHING_OFFSETS: &str = "a consumer whose first OffsetFetch gets NOT_COORDINATOR does not ask again. \
    Workaround: on that error, assign it its own partitions again.";
const CLOSING: &str = "if the program is inside close(), a KIP-848 consumer can hang there while a rebalance \
    callback is due. Workaround: unsubscribe and poll before closing.";

type Libraries = BTreeMap<Option<Name>, String>;

/// `None` unless the client is built on librdkafka.
fn advice(libraries: &Libraries, client_id: &Option<Name>, fault: &str) -> Option<String> {
    let software = libraries.get(client_id)?;
    (software.contains("rdkafka") || software.starts_with("confluent-kafka-")).then(|| {
        format!("This has the signature of a known fault in the client library, {software}, on real Kafka too: {fault}")
    })
}

pub(in crate::sweep) fn behind_finding(run: &Recording, finding: &Finding) -> Option<String> {
    let seq = finding.seq.filter(|_| finding.kind == FindingKind::Lost)?;
    let event = run.events.iter().find(|event| event.seq == seq)?;
    let fault = match event.kind {
        EventKind::Duplicate { .. } => REUSED_SEQUENCE,
        EventKind::Reject { .. } => OVERTAKEN_BATCH,
        _ => return None,
    };
    advice(&run.software, &event.client_id, fault)
}

pub(super) fn behind_hang(libraries: &Libraries, waiting: &Waiting) -> Option<String> {
    let refused = |step: &&LastStep| {
        step.answered
            && step.request.api == Api::OffsetFetch
            && step.error == Some(ErrorCode::NotCoordinator)
    };
    let refused = waiting.last_step.as_ref().filter(refused);
    let signatures = [
        (refused.map(|step| &step.request.session), FETCHING_OFFSETS),
        (waiting.unsent_offsets.as_ref(), SENDING_OFFSETS),
        (waiting.unpolled_leave.as_ref(), CLOSING),
    ];
    let mut signatures = signatures.into_iter();
    signatures.find_map(|(session, fault)| advice(libraries, &session?.client_id, fault))
}
