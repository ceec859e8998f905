//! The events of the trace. Their names and fields are the JSON that users read.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Payload;
use crate::model::call::CallOutcome;
use crate::model::fault::Action;
use crate::model::kafka::{Api, ErrorCode};
use crate::model::state::AssignedPartition;
use crate::model::wording::excerpt;

/// One decision of the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the trace, from 1.
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub time_ms: i64,
    /// A number shared by all the events of one request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<u64>,
    /// The client that sent that request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<Arc<str>>,
    /// That client's process, such as `service1/0`, if `run` or `sweep` supervises several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Arc<str>>,
    /// The topic, if the event concerns one partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Arc<str>>,
    /// That partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<i32>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What happened. Fields bear Kafka's names; `offset` is that of a batch's first record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its own fields")]
pub enum EventKind {
    /// The leader appended a batch of `records` records. With `--payloads`, `payloads` shows the first 1,000.
    #[non_exhaustive]
    Append {
        broker: i32,
        leader_epoch: i32,
        offset: i64,
        records: i32,
        acks: i16,
        producer_id: Option<i64>,
        producer_epoch: Option<i16>,
        sequence: Option<i32>,
        transactional: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        payloads: Option<Box<[Payload]>>,
    },
    /// The leader knew a retry, and answered with the first copy's `offset` without appending.
    /// It is `mistaken` if the batch only reused a sequence: the first has other records, or is aborted.
    #[non_exhaustive]
    Duplicate {
        broker: i32,
        offset: i64,
        records: i32,
        producer_id: i64,
        producer_epoch: i16,
        sequence: i32,
        #[serde(default)]
        mistaken: bool,
    },
    /// A batch, or a request about a transaction, was refused.
    #[non_exhaustive]
    Reject { error: ErrorCode, reason: String },
    /// The leader appended a commit or abort marker.
    /// `first_offset` is where the transaction's records begin, if it wrote any here.
    /// It is `forced` if it came by WriteTxnMarkers, and not from a coordinator.
    #[non_exhaustive]
    Marker {
        broker: i32,
        leader_epoch: i32,
        offset: i64,
        producer_id: i64,
        producer_epoch: i16,
        committed: bool,
        first_offset: Option<i64>,
        forced: bool,
    },
    /// A follower copied the leader's log from offset `from`.
    #[non_exhaustive]
    FollowerAppend {
        broker: i32,
        from: i64,
        log_end_offset: i64,
    },
    /// The leader learnt from a follower's fetch how far that follower has copied.
    #[non_exhaustive]
    FollowerProgress { broker: i32, known_to_leader: i64 },
    /// The in-sync replicas changed.
    #[non_exhaustive]
    Isr { isr: Vec<i32>, reason: String },
    /// A reassignment began or ended. The partition is now on these brokers, and a replica that is new is empty.
    #[non_exhaustive]
    Replicas { replicas: Vec<i32>, reason: String },
    /// The high watermark moved, and with it perhaps the last stable offset.
    #[non_exhaustive]
    HighWatermark {
        high_watermark: i64,
        last_stable_offset: i64,
    },
    /// A partition was created, or got a new leader or none. The offsets are the new leader's.
    #[non_exhaustive]
    Leader {
        leader: Option<i32>,
        leader_epoch: i32,
        replicas: Box<[i32]>,
        log_end_offset: i64,
        high_watermark: i64,
        unclean: bool,
        reason: Box<str>,
    },
    /// A follower cut its log back from the end offset `from` to where it agrees with the leader's.
    #[non_exhaustive]
    Truncate {
        broker: i32,
        from: i64,
        log_end_offset: i64,
    },
    /// Records below `log_start_offset` were deleted, on request or by retention.
    #[non_exhaustive]
    DeleteRecords {
        log_start_offset: i64,
        reason: String,
    },
    /// The partition forgot these producers, so it would not know their retries.
    #[non_exhaustive]
    ForgetProducers { producer_ids: Vec<i64> },
    /// A partition was deleted with its topic.
    #[non_exhaustive]
    DeletePartition {},
    /// A transactional id entered `state`, such as `Ongoing` or `PrepareCommit`.
    #[non_exhaustive]
    Transaction {
        transactional_id: Arc<str>,
        producer_id: i64,
        producer_epoch: i16,
        state: Arc<str>,
        reason: String,
    },
    /// The coordinator knew a retry of EndTxn, and answered from the decision that it had stored.
    #[non_exhaustive]
    RepeatedEnd {
        transactional_id: Arc<str>,
        committed: bool,
    },
    /// A group entered `state`, such as `PreparingRebalance` or `Stable`.
    #[non_exhaustive]
    Group {
        group: Arc<str>,
        state: Arc<str>,
        generation: i32,
        members: u32,
        reason: String,
    },
    /// A group's offset for a partition was committed, or is `pending` until its transaction ends.
    /// `generation` is the one that the request named, or its member epoch, or -1. A transaction's end has none.
    /// `member_id` is the one that the request named, if any, and `producer_id` that of its transaction.
    /// For a share group, every record below `offset` is now acknowledged or archived.
    #[non_exhaustive]
    OffsetCommit {
        group: Arc<str>,
        offset: i64,
        pending: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        generation: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        member_id: Option<Arc<str>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        producer_id: Option<i64>,
    },
    /// The rule with the id `fault` fired on a request.
    #[non_exhaustive]
    Fault {
        fault: u64,
        effect: String,
        api: Api,
        broker: i32,
    },
    /// An action was carried out. `words` spells it out in full. One from a rule's `then` may have been `refused`.
    #[non_exhaustive]
    Action {
        action: String,
        words: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        refused: Option<String>,
    },
    /// A request ended. `sent` is true if its reply was handed to a connection not known to be closed.
    /// `error` is the first error in that reply, and `partitions` is what it says of each partition.
    /// A Fetch has the number of its `connection`.
    #[non_exhaustive]
    Response {
        api: Api,
        broker: i32,
        sent: bool,
        error: Option<ErrorCode>,
        #[serde(skip_serializing_if = "Option::is_none")]
        transactional_id: Option<Arc<str>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        group: Option<Arc<str>>,
        partitions: Vec<Answer>,
        #[serde(skip_serializing_if = "Option::is_none")]
        connection: Option<u64>,
    },
    /// A `read_uncommitted` fetch read from `offset` up to `end_offset`, where a transaction is open or aborted.
    #[non_exhaustive]
    UncommittedRead { offset: i64, end_offset: i64 },
    /// The cleaner went over the log below `end_offset`, and `removed` so many records and markers.
    /// `removed_ranges` has the last 1,000 runs of those, each as its first offset and the one after its last.
    #[non_exhaustive]
    Compact {
        end_offset: i64,
        removed: u64,
        #[serde(default)]
        removed_ranges: Vec<[i64; 2]>,
        reason: String,
    },
    /// A member joined its group, or has `left` it, or its `partitions` changed. Those are the first 1,000.
    #[non_exhaustive]
    Member {
        group: Arc<str>,
        member_id: Arc<str>,
        member_client_id: Arc<str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        member_process: Option<Arc<str>>,
        partitions: Box<[AssignedPartition]>,
        left: bool,
    },
    /// The process `name` of `run` or `sweep` is now `started`, `frozen`, `thawed`, `dead` or, for good, `ended`.
    #[non_exhaustive]
    Process {
        name: Arc<str>,
        state: Arc<str>,
        reason: String,
    },
    /// A `connection` asked for this partition for the first time, from `offset`. That is told of its first 1,000.
    #[non_exhaustive]
    FirstFetch { connection: u64, offset: i64 },
    /// The rule with the id `fault` fired on a call to the dependency whose address is in the variable `proxy`.
    #[non_exhaustive]
    CallFault {
        fault: u64,
        effect: String,
        proxy: Arc<str>,
        call: Option<Arc<str>>,
    },
    /// Such a call ended. `call` is its name, such as `COMMIT`, if klamm knows its protocol.
    #[non_exhaustive]
    Call {
        proxy: Arc<str>,
        call: Option<Arc<str>>,
        outcome: CallOutcome,
    },
    /// A request was refused, because `principal` may not do `operation` on a resource from `host`.
    /// It is `explicit` if an ACL denies that. Otherwise one that allows it is lacking.
    #[non_exhaustive]
    Denial {
        api: Api,
        principal: Arc<str>,
        host: Arc<str>,
        operation: Arc<str>,
        resource_type: Arc<str>,
        resource_name: Arc<str>,
        explicit: bool,
    },
    /// A member of a share group no longer holds the records from `offset` up to `end_offset`, which had been delivered
    /// `delivery_count` times. Without `comes_again`, the group is done with them.
    #[non_exhaustive]
    Unlock {
        group: Arc<str>,
        member_id: Arc<str>,
        offset: i64,
        end_offset: i64,
        delivery_count: i16,
        how: Unlocking,
        comes_again: bool,
    },
}

/// How a lock on the records of a share group has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Unlocking {
    /// The member has acknowledged them as done.
    Accepted,
    /// It has acknowledged that they cannot be done.
    Rejected,
    /// It has found no records at those offsets, or only markers.
    Gap,
    /// It has given them back.
    Released,
    /// It has not acknowledged them in time.
    TimedOut,
    /// Its share session has ended, or its connection.
    SessionClosed,
}

impl Unlocking {
    /// Whether they come again, unless they have reached the group's limit of deliveries.
    pub(crate) fn gives_back(self) -> bool {
        matches!(self, Self::Released | Self::TimedOut | Self::SessionClosed)
    }
}

impl EventKind {
    pub(crate) fn action(action: &Action, refused: Option<String>) -> Self {
        Self::Action {
            action: action.verb.name().into(),
            words: action.to_string(),
            refused,
        }
    }

    /// In words, if it is a denial.
    pub(crate) fn denial(&self) -> Option<String> {
        let Self::Denial {
            api,
            principal,
            operation,
            resource_type,
            resource_name,
            explicit,
            ..
        } = self
        else {
            return None;
        };
        let acl = if *explicit {
            "an ACL denies"
        } else {
            "no ACL allows"
        };
        let resource = excerpt(resource_name.as_bytes(), 250);
        Some(format!(
            "{api}: {acl} {principal:?} to {operation} the {resource_type} {resource:?}"
        ))
    }
}

/// What a reply says of one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The topic.
    pub topic: Arc<str>,
    /// The partition.
    pub partition: i32,
    /// The error, or `None` for success.
    pub error: Option<ErrorCode>,
    /// Where a Produce put its batch, or where the records of a Fetch begin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    /// Where the records of a Fetch end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_offset: Option<i64>,
}
