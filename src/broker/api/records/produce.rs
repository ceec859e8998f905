//! Produce. Where Kafka retries a V2 add for 100 ms before it answers CONCURRENT_TRANSACTIONS, klamm answers at once.

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::broker::api::wire::decode::Reader;
use crate::broker::api::wire::handler::{
    Call, Handler, Outcome, Wait, code, message, text, topic_name,
};
use crate::broker::engine::{Engine, Verification};
use crate::broker::log::{self, Rejection};
use crate::broker::outbox::Watch;
use crate::broker::partition::Appended;
use crate::model::kafka::{ErrorCode, Offset, Refusal, TopicPartition};
use crate::model::limits;
use crate::model::records::batch::Batch;
use crate::model::records::codec::Compression;
use crate::model::request::RequestSummary;
use crate::observe::trace::EventKind;

/// One partition's share of the request, from its batch to its answer.
struct Write {
    id: TopicPartition,
    batch: Option<Batch>,
    appended: Option<Appended>,
    /// `None` while it is undecided, or waits for replication.
    result: Option<Result<(), Rejection>>,
    log_start_offset: Offset,
}

impl Handler for ProduceRequest {
    type Response = ProduceResponse;

    fn read(body: Bytes, version: i16) -> Result<Self, String> {
        read(&body, version).ok_or_else(|| {
            format!(
                "a field is cut short or invalid, or it names more than {} topics and partitions",
                limits::PRODUCE_ENTRIES
            )
        })
    }

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        summary.acks = Some(self.acks);
        summary
            .transactional_ids
            .extend(self.transactional_id.iter().map(|id| id.as_str().into()));
        for topic in &self.topic_data {
            if let Some(name) = topic_name(
                engine,
                !topic.topic_id.is_nil(),
                &topic.name,
                topic.topic_id,
            ) {
                summary.add(
                    name,
                    topic.partition_data.iter().map(|partition| partition.index),
                );
            }
        }
    }

    fn handle(mut self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut writes = frame(&mut self, engine, call);
        verify(&self, &mut writes, engine, call);
        for write in &mut writes {
            append(write, self.acks, engine, call);
        }
        let deadline = engine.out.now.after(self.timeout_ms);
        if !settle(&mut writes, engine, call, engine.out.now >= deadline) {
            // Nothing may pin the connection's read buffer while it waits.
            self.transactional_id = None;
            self.topic_data
                .iter_mut()
                .for_each(|topic| topic.name = text(&topic.name));
            return Outcome::Wait(Wait {
                watch: writes
                    .iter()
                    .map(|write| Watch::Partition(write.id.clone()))
                    .collect(),
                deadline: Some(deadline),
                poll: Box::new(move |engine, call| {
                    let settled = settle(&mut writes, engine, call, engine.out.now >= deadline);
                    settled.then(|| {
                        respond(
                            std::mem::take(&mut self.topic_data),
                            std::mem::take(&mut writes),
                            engine,
                            call,
                        )
                    })
                }),
            });
        }
        let response = respond(self.topic_data, writes, engine, call);
        match (self.acks, call.error) {
            (0, None) => Outcome::NoReply,
            // Closing is the only way to make such a producer look for new metadata.
            (0, Some(error)) => Outcome::Close(format!("it had acks=0 and failed with {error}")),
            _ => Outcome::Reply(response),
        }
    }
}

/// The crate's decoder would reserve up to 9 GB for the counts that fit in a frame of this size.
fn read(body: &Bytes, version: i16) -> Option<ProduceRequest> {
    let mut reader = Reader {
        input: body,
        flexible: version >= 9,
    };
    let string = |bytes: &[u8]| StrBytes::from_utf8(body.slice_ref(bytes)).ok();
    let mut budget = limits::PRODUCE_ENTRIES;
    let mut count = |reader: &mut Reader<'_>| {
        let count = usize::try_from(reader.length()?).ok()?;
        budget = budget.checked_sub(count)?;
        Some(count)
    };
    let mut request = ProduceRequest::default();
    if let Some(id) = reader.string()? {
        request.transactional_id = Some(string(id)?.into());
    }
    (request.acks, request.timeout_ms) = (reader.i16()?, reader.i32()?);
    for _ in 0..count(&mut reader)? {
        let mut topic = TopicProduceData::default();
        if version >= 13 {
            topic.topic_id = Uuid::from_bytes(reader.array()?);
        } else {
            topic.name = string(reader.string()??)?.into();
        }
        for _ in 0..count(&mut reader)? {
            let (index, records) = (
                reader.i32()?,
                reader.bytes()?.map(|records| body.slice_ref(records)),
            );
            topic.partition_data.push(
                PartitionProduceData::default()
                    .with_index(index)
                    .with_records(records),
            );
            reader.skip_tags()?;
        }
        request.topic_data.push(topic);
        reader.skip_tags()?;
    }
    reader.skip_tags()?;
    Some(request)
}

/// Finds each partition and its batch.
fn frame(request: &mut ProduceRequest, engine: &Engine, call: &Call) -> Vec<Write> {
    let topics = request.topic_data.iter();
    let count = topics.map(|topic| topic.partition_data.len()).sum();
    let (mut writes, mut fails_all) = (Vec::with_capacity(count), None);
    for topic in &mut request.topic_data {
        let name = topic_name(engine, call.version >= 13, &topic.name, topic.topic_id);
        for partition in &mut topic.partition_data {
            let id = TopicPartition::new(name.clone().unwrap_or_default(), partition.index);
            let framed = log::frame(partition.records.take().unwrap_or_default())
                .inspect_err(|corrupt| fails_all = Some(corrupt.clone()))
                .flatten();
            if request.transactional_id.is_none()
                && framed.as_ref().is_ok_and(Batch::is_transactional)
            {
                fails_all.get_or_insert(
                    ErrorCode::TransactionalIdAuthorizationFailed
                        .because("a transactional batch came without a transactional id"),
                );
            }
            let checked = || {
                call.before(Some(&id.topic), Some(id.partition))?;
                name.as_ref().ok_or(ErrorCode::UnknownTopicId)?;
                engine.topics.partition(&id)?;
                let batch = framed?;
                if call.version < 7 && batch.compression() == Some(Compression::Zstd) {
                    return Err(ErrorCode::UnsupportedCompressionType
                        .because("zstd needs Produce v7 or later"));
                }
                Ok(batch)
            };
            let (batch, result) = match checked() {
                Ok(batch) => (Some(batch), None),
                Err(refusal) => (None, Some(Err(refusal.into()))),
            };
            writes.push(Write {
                id,
                batch,
                appended: None,
                result,
                log_start_offset: -1,
            });
        }
    }
    let mut producers = writes
        .iter()
        .filter_map(|write| write.batch.as_ref())
        .filter(|batch| batch.is_transactional())
        .map(Batch::claimed_producer);
    if producers
        .next()
        .is_some_and(|first| producers.any(|other| other != first))
    {
        fails_all.get_or_insert(
            ErrorCode::InvalidProducerIdMapping
                .because("the request holds transactional batches of two producers"),
        );
    }
    if let Some(refusal) = fails_all {
        writes
            .iter_mut()
            .for_each(|write| write.result = Some(Err(refusal.clone().into())));
    }
    writes
}

fn verify(request: &ProduceRequest, writes: &mut [Write], engine: &mut Engine, call: &Call) {
    let verification = match call.version {
        ..11 => Verification::Plain,
        11 => Verification::Abortable,
        _ => Verification::Add,
    };
    for write in writes.iter_mut().filter(|write| write.result.is_none()) {
        if let (Some(id), Some(batch)) = (
            &request.transactional_id,
            write
                .batch
                .as_ref()
                .filter(|batch| batch.is_transactional()),
        ) {
            write.result = engine
                .verify_batch(call.broker, &write.id, batch, id, verification)
                .err()
                .map(|refusal| Err(refusal.into()));
        }
    }
}

fn append(write: &mut Write, acks: i16, engine: &mut Engine, call: &Call) {
    match write.batch.take().filter(|_| write.result.is_none()) {
        None => {}
        Some(_) if !(-1..=1).contains(&acks) => {
            write.result = Some(Err(ErrorCode::InvalidRequiredAcks.into()))
        }
        Some(batch) => {
            use ErrorCode::{
                CorruptMessage, MessageTooLarge, NotLeaderOrFollower, RecordListTooLarge,
            };
            let result = engine.append(call.broker, &write.id, batch, acks);
            let error = result
                .as_ref()
                .err()
                .map(|rejection| rejection.refusal.error);
            if !matches!(
                error,
                Some(NotLeaderOrFollower | CorruptMessage | MessageTooLarge | RecordListTooLarge)
            ) {
                write.log_start_offset = engine
                    .topics
                    .partition(&write.id)
                    .map_or(-1, |partition| partition.log().start_offset());
            }
            write.appended = result.as_ref().ok().copied();
            write.result = (acks != -1 || result.is_err()).then(|| result.map(drop));
        }
    }
    if let Some(Err(Rejection { refusal, .. })) = &write.result {
        engine.out.record_on(
            &write.id,
            EventKind::Reject {
                error: refusal.error,
                reason: refusal.to_string(),
            },
        );
    }
}

/// Looks at the writes that wait for replication, and says whether none does any more.
fn settle(writes: &mut [Write], engine: &Engine, call: &Call, timed_out: bool) -> bool {
    for write in writes.iter_mut().filter(|write| write.result.is_none()) {
        let outcome = match (engine.topics.partition(&write.id), &write.appended) {
            (Ok(partition), Some(appended)) => partition.replicated(call.broker, appended),
            _ => Some(Err(ErrorCode::UnknownTopicOrPartition.into())),
        };
        let outcome = outcome.or_else(|| timed_out.then(|| Err(ErrorCode::RequestTimedOut.into())));
        write.result = outcome.map(|outcome| outcome.map_err(Rejection::from));
    }
    writes.iter().all(|write| write.result.is_some())
}

fn respond(
    topics: Vec<TopicProduceData>,
    writes: Vec<Write>,
    engine: &Engine,
    call: &mut Call,
) -> ProduceResponse {
    let (mut response, mut writes) = (ProduceResponse::default(), writes.into_iter());
    // The trace keeps these.
    call.answers.reserve_exact(writes.len());
    for topic in topics {
        let answers = writes
            .by_ref()
            .take(topic.partition_data.len())
            .map(|write| answer(write, &mut response.node_endpoints, engine, call))
            .collect();
        response.responses.push(
            TopicProduceResponse::default()
                .with_name(topic.name)
                .with_topic_id(topic.topic_id)
                .with_partition_responses(answers),
        );
    }
    response
}

fn answer(
    write: Write,
    endpoints: &mut Vec<NodeEndpoint>,
    engine: &Engine,
    call: &mut Call,
) -> PartitionProduceResponse {
    let mut answer = PartitionProduceResponse::default()
        .with_index(write.id.partition)
        .with_base_offset(-1);
    let result = write.result.unwrap_or(Ok(())).map_err(
        |Rejection {
             refusal,
             record_errors,
         }| {
            let record_error = |(index, flaw)| {
                BatchIndexAndErrorMessage::default()
                    .with_batch_index(index)
                    .with_batch_index_error_message(Some(text(flaw)))
            };
            answer.record_errors = record_errors.into_iter().map(record_error).collect();
            refusal
        },
    );
    let own_error = code(&result);
    let result: Result<(), Refusal> = call.after_partition(
        &write.id,
        write.appended.map(|appended| appended.base_offset),
        result,
    );
    // A failed wait still gives the offset, but an injected error must look like any refusal.
    if let Some(appended) = write.appended.filter(|_| code(&result) == own_error) {
        (answer.base_offset, answer.log_append_time_ms) =
            (appended.base_offset, appended.log_append_time.unwrap_or(-1));
    }
    if let Some((leader, epoch)) =
        super::fetch::redirect(&result, &write.id, engine).filter(|_| call.version >= 10)
    {
        (
            answer.current_leader.leader_id,
            answer.current_leader.leader_epoch,
        ) = (leader.id.into(), epoch);
        if endpoints.iter().all(|known| known.node_id != leader.id) {
            let (host, port) = (
                text(&leader.addresses[call.listener].host),
                leader.addresses[call.listener].port.into(),
            );
            endpoints.push(
                NodeEndpoint::default()
                    .with_node_id(leader.id.into())
                    .with_host(host)
                    .with_port(port),
            );
        }
    }
    answer
        .with_error_code(code(&result))
        .with_error_message(message(&result))
        .with_log_start_offset(write.log_start_offset)
}
