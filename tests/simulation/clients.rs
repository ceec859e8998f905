//! Clients that follow the protocol, on a network that also repeats old requests. They tell the checker what they were told.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use fastrand::Rng;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, DeleteRecordsRequest, EndTxnRequest, InitProducerIdRequest,
    TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::Request;
use klamm::internals::{Core, Received};
use klamm::{PartitionState, State};

use crate::checker::{Checker, Place, Write, place};
use crate::support::batch::Batch;
use crate::support::requests;
use crate::support::wire::{self, text};
use crate::world::{TRANSACTION_TIMEOUT_MS, pick};

/// Time-outs, moved leaders and coordinators, too few replicas, and CONCURRENT_TRANSACTIONS.
const RETRIABLE: [i16; 7] = [6, 7, 15, 16, 19, 20, 51];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Idempotent,
    Transactional { id: usize, v2: bool },
    Consumer,
    Member,
    Deleter,
}

#[derive(Clone)]
enum Target {
    Leader(Place),
    Transaction(String),
    Group(String),
}

/// Takes a reply, and gives its error code.
type OnReply = Rc<dyn Fn(Bytes, &mut Session, &mut Checker) -> i16>;

#[derive(Clone)]
struct Call {
    target: Target,
    frame: Bytes,
    on_reply: OnReply,
}

/// What a producer holds between two epochs of its own asking.
#[derive(Default)]
struct Session {
    producer: Option<(i64, i16)>,
    /// It met an error that only a new epoch gets it past.
    broken: bool,
    sequences: BTreeMap<Place, i32>,
    transaction: Option<usize>,
    added: BTreeSet<Place>,
}

pub struct Client {
    pub role: Role,
    index: usize,
    rng: Rng,
    session: Session,
    /// Sent again and again until it has an answer that is final.
    call: Option<Call>,
    connection: Option<u64>,
    hung: bool,
    sent: Vec<Call>,
}

fn call<R: Request>(
    target: Target,
    version: i16,
    request: R,
    client_id: &str,
    on_reply: impl Fn(R::Response, &mut Session, &mut Checker) -> i16 + 'static,
) -> Call {
    Call {
        target,
        frame: wire::encode(&request, version, 0, client_id),
        on_reply: Rc::new(move |frame, session, checker| {
            on_reply(wire::decode::<R>(frame, version).1, session, checker)
        }),
    }
}

impl Client {
    pub fn new(index: usize, role: Role, rng: Rng) -> Self {
        Self {
            role,
            index,
            rng,
            session: Session::default(),
            call: None,
            connection: None,
            hung: false,
            sent: Vec::new(),
        }
    }

    pub fn is_owed_a_reply(&self) -> bool {
        self.connection.is_some() && !self.hung
    }

    pub fn step(&mut self, core: &mut Core, checker: &mut Checker, now: i64) {
        if let Some(connection) = self.connection {
            if self.hung || self.rng.u8(..4) == 0 {
                core.disconnect(connection);
                self.connection = None;
            }
        } else if !self.sent.is_empty() && self.rng.u8(..10) == 0 {
            let recent = &self.sent[self.sent.len().saturating_sub(8)..];
            let late = pick(&mut self.rng, recent);
            // A repeated InitProducerId only fences, and there is enough of that.
            if !late
                .frame
                .starts_with(&InitProducerIdRequest::KEY.to_be_bytes())
                && let Some(connection) = self.send(&late, core, &checker.state)
            {
                core.disconnect(connection);
            }
        } else {
            let call = self
                .call
                .take()
                .unwrap_or_else(|| self.next_call(checker, now));
            (self.connection, self.hung) = (self.send(&call, core, &checker.state), false);
            self.sent.push(call.clone());
            self.call = Some(call);
        }
    }

    /// Mostly to the right broker.
    fn send(&mut self, call: &Call, core: &mut Core, state: &State) -> Option<u64> {
        // Where an unused id's coordinator is, only a guess can tell.
        let right = match &call.target {
            Target::Leader((topic, partition)) => state.partition(topic, *partition)?.leader,
            Target::Transaction(id) => state.transaction(id).map(|known| known.coordinator),
            Target::Group(id) => state
                .groups
                .iter()
                .find(|known| known.group == *id)
                .map(|known| known.coordinator),
        };
        let any = self.rng.i32(1..=state.brokers.len() as i32);
        let connection = core.connect(right.filter(|_| self.rng.u8(..20) > 0).unwrap_or(any))?;
        core.request(connection, call.frame.clone());
        Some(connection)
    }

    pub fn receive(&mut self, connection: u64, received: &Received, checker: &mut Checker) {
        if self.connection != Some(connection) {
            return;
        }
        let error = match received {
            Received::Reply(pieces) => {
                let frame = Bytes::from(pieces.concat()).slice(4..);
                Some((self.call.as_ref().unwrap().on_reply)(
                    frame,
                    &mut self.session,
                    checker,
                ))
            }
            Received::NoReply => Some(0),
            Received::Hang | Received::Close => None,
        };
        self.hung = matches!(received, Received::Hang);
        self.connection.take_if(|_| !self.hung);
        if let Some(error) = error.filter(|error| !RETRIABLE.contains(error)) {
            self.call = None;
            self.session.broken |= error != 0;
        }
    }

    fn next_call(&mut self, checker: &mut Checker, now: i64) -> Call {
        let partition = pick(&mut self.rng, &checker.state.partitions);
        let Session {
            producer, broken, ..
        } = self.session;
        match (self.role, producer.filter(|_| !broken)) {
            (Role::Consumer, _) => self.fetch(&partition),
            (Role::Member, _) => join(),
            (Role::Deleter, _) if self.rng.u8(..3) > 0 => self.fetch(&partition),
            (Role::Deleter, _) => self.delete(&partition),
            (Role::Plain, _) | (Role::Idempotent, Some(_)) => {
                self.produce(place(&partition), checker, now)
            }
            (_, None) => self.init(),
            (Role::Transactional { id, v2 }, Some(producer)) => {
                let (id, place) = (format!("x{id}"), place(&partition));
                match (self.session.transaction, self.rng.u8(..8)) {
                    (Some(transaction), ..3) => self.end(id, producer, transaction, v2, checker),
                    (Some(transaction), 3) if v2 => self.commit_offset(id, producer, transaction),
                    _ if !v2 && !self.session.added.contains(&place) => add(id, producer, place),
                    _ => {
                        self.session
                            .transaction
                            .get_or_insert_with(|| checker.begin(v2));
                        self.produce(place, checker, now)
                    }
                }
            }
        }
    }

    fn init(&mut self) -> Call {
        let mut request = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS);
        let mut target = Target::Leader(("t0".into(), 0));
        if let Role::Transactional { id, .. } = self.role {
            request.transactional_id = Some(text(&format!("x{id}")));
            target = Target::Transaction(format!("x{id}"));
            // It first tries to recover, and only if that fails starts as a new instance.
            if let Some((id, epoch)) = self.session.producer.take() {
                (request.producer_id, request.producer_epoch) = (id.into(), epoch);
            }
        }
        call(target, 4, request, "init", |response, session, _| {
            if response.error_code == 0 {
                *session = Session {
                    producer: Some((response.producer_id.0, response.producer_epoch)),
                    ..Session::default()
                };
            }
            response.error_code
        })
    }

    fn produce(&mut self, place: Place, checker: &mut Checker, now: i64) -> Call {
        let count = self.rng.i32(1..=3);
        let Session {
            producer,
            transaction,
            ..
        } = self.session;
        let write = checker.write(Write {
            place: place.clone(),
            idempotent: producer.is_some(),
            transaction,
        });
        let mut batch = Batch::of((0..count).map(|index| format!("{write}.{index}"))).at(now);
        if let Some((id, epoch)) = producer {
            let next = self.session.sequences.entry(place.clone()).or_default();
            batch = batch.idempotent(id, epoch, *next);
            *next += count;
        }
        let (id, version) = match self.role {
            Role::Transactional { id, v2 } => {
                batch = batch.transactional();
                (Some(text(&format!("x{id}"))), if v2 { 12 } else { 11 })
            }
            _ => (None, 9),
        };
        let acks = if producer.is_some() {
            -1
        } else {
            self.rng.i16(-1..=1)
        };
        let request = requests::produce(&place.0, place.1, batch.encode())
            .with_acks(acks)
            .with_timeout_ms(500)
            .with_transactional_id(id);
        // The client id is how the checker knows, in the trace, which write an append is.
        call(
            Target::Leader(place),
            version,
            request,
            &write.to_string(),
            move |response, _, checker| {
                let answer = &response.responses[0].partition_responses[0];
                if answer.error_code == 0 && acks == -1 {
                    checker.acknowledged(write, answer.base_offset);
                }
                answer.error_code
            },
        )
    }

    fn end(
        &mut self,
        id: String,
        (producer_id, epoch): (i64, i16),
        transaction: usize,
        v2: bool,
        checker: &mut Checker,
    ) -> Call {
        let commit = self.rng.u8(..3) > 0;
        checker.transactions[transaction].commit_asked = commit;
        let request = EndTxnRequest::default()
            .with_transactional_id(text(&id))
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_committed(commit);
        call(
            Target::Transaction(id),
            if v2 { 5 } else { 3 },
            request,
            "end",
            move |response, session, checker| {
                if response.error_code == 0 {
                    checker.ended(transaction, commit);
                    (session.transaction, session.added) = Default::default();
                    if v2 {
                        session.producer = Some((response.producer_id.0, response.producer_epoch));
                        session.sequences.clear();
                    }
                }
                response.error_code
            },
        )
    }

    /// The offset is the transaction's number, so the checker can tell whose it is.
    fn commit_offset(
        &self,
        id: String,
        (producer_id, epoch): (i64, i16),
        transaction: usize,
    ) -> Call {
        let group = format!("g{}", self.index);
        let partition =
            TxnOffsetCommitRequestPartition::default().with_committed_offset(transaction as i64);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&id))
            .with_group_id(text(&group))
            .with_producer_id(producer_id.into())
            .with_producer_epoch(epoch)
            .with_topics(vec![
                TxnOffsetCommitRequestTopic::default()
                    .with_name(text("t0"))
                    .with_partitions(vec![partition]),
            ]);
        call(
            Target::Group(group.clone()),
            5,
            request,
            "offsets",
            move |response, _, checker| {
                let error = response.topics[0].partitions[0].error_code;
                if error == 0 {
                    checker.transactions[transaction].group = Some(group.clone());
                }
                error
            },
        )
    }

    fn fetch(&mut self, partition: &PartitionState) -> Call {
        let (place, committed) = (place(partition), self.rng.u8(..3) > 0);
        let offset = self
            .rng
            .i64(partition.log_start_offset..=partition.log_end_offset);
        let request = requests::fetch(&place.0, place.1, offset, self.rng.i32(1..1000))
            .with_isolation_level(committed.into())
            .with_max_wait_ms(100)
            .with_min_bytes(1);
        call(
            Target::Leader(place.clone()),
            12,
            request,
            "consumer",
            move |response, _, checker| {
                let answer = &response.responses[0].partitions[0];
                if answer.error_code == 0 {
                    checker.consumed(&place, offset, committed, answer);
                }
                0
            },
        )
    }

    fn delete(&mut self, partition: &PartitionState) -> Call {
        let offset = self
            .rng
            .i64(partition.log_start_offset..=partition.high_watermark);
        let wanted = DeleteRecordsPartition::default()
            .with_partition_index(partition.partition)
            .with_offset(offset);
        let topic = DeleteRecordsTopic::default()
            .with_name(text(&partition.topic))
            .with_partitions(vec![wanted]);
        let request = DeleteRecordsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(500);
        call(
            Target::Leader(place(partition)),
            2,
            request,
            "deleter",
            |_, _, _| 0,
        )
    }
}

fn add(id: String, (producer_id, epoch): (i64, i16), place: Place) -> Call {
    let topic = AddPartitionsToTxnTopic::default()
        .with_name(text(&place.0))
        .with_partitions(vec![place.1]);
    let request = AddPartitionsToTxnRequest::default()
        .with_v3_and_below_transactional_id(text(&id))
        .with_v3_and_below_producer_id(producer_id.into())
        .with_v3_and_below_producer_epoch(epoch)
        .with_v3_and_below_topics(vec![topic]);
    call(
        Target::Transaction(id),
        3,
        request,
        "add",
        move |response, session, _| {
            let error = response.results_by_topic_v3_and_below[0].results_by_partition[0]
                .partition_error_code;
            session.added.extend((error == 0).then(|| place.clone()));
            error
        },
    )
}

fn join() -> Call {
    let request = requests::join("members", "any", "any")
        .with_session_timeout_ms(6000)
        .with_rebalance_timeout_ms(200);
    call(
        Target::Group("members".into()),
        3,
        request,
        "member",
        |response, _, _| response.error_code,
    )
}
