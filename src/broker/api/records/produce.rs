//! Produce. Where Kafka retries a V2 add for 100 ms before it answers CONCURRENT_TRANSACTIONS, klamm answers at once.

use std::mem::take;

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::redirect::Redirects;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, Reader, RequestSummary, code, message, partitions_of, text,
    topic_name,
};
use crate::broker::engine::VerificationMode;
use crate::broker::log::{self, Rejection};
use crate::broker::outbox::Watch;
use crate::broker::partition::Appended;
use crate::model::kafka::{ErrorCode, Offset, Refusal, TopicPartition};
use crate::model::limits::{PRODUCE_ENTRIES, RECORD_ERRORS};
use crate::model::records::batch::Batch;
use crate::model::records::codec::Compression;
use crate::model::time::Time;

/// One partition's share of the request, from its batch to its answer.
struct PartitionWrite {
    id: TopicPartition,
    batch: Option<Batch>,
    appended: Option<Appended>,
    /// `None` while it is undecided, or waits for replication.
    result: Option<Result<(), Rejection>>,
    log_start_offset: Offset,
}

impl PartitionWrite {
    fn transactional_batch(&self) -> Option<&Batch> {
        self.batch.as_ref().filter(|batch| batch.is_transactional())
    }
}

impl Handler for ProduceRequest {
    type Response = ProduceResponse;

    fn read(body: Bytes, version: i16) -> Result<(Self, usize), String> {
        read(&body, version).ok_or_else(|| {
            format!(
                "a field is cut short or invalid, \
                 or it names more than {PRODUCE_ENTRIES} topics and partitions"
            )
        })
    }

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        summary.acks = Some(self.acks);
        if let Some(id) = &self.transactional_id {
            summary.add_transactional_id(id);
        }
        for topic in &self.topic_data {
            let by_id = !topic.topic_id.is_nil();
            if let Some(name) = topic_name(engine, by_id, &topic.name, topic.topic_id) {
                let indexes = topic.partition_data.iter().map(|data| &data.index);
                summary.add_partitions(partitions_of(name, indexes));
            }
        }
    }

    fn handle(mut self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let mut writes = find_batches(&mut self, engine, call);
        if let Some(id) = &self.transactional_id {
            verify(id, &mut writes, engine, call);
        }
        let mut errors_left = RECORD_ERRORS;
        for write in &mut writes {
            append(write, self.acks, engine, call);
            if let Some(Err(Rejection { record_errors, .. })) = &mut write.result {
                record_errors.truncate(errors_left);
                record_errors.shrink_to_fit();
                errors_left -= record_errors.len();
            }
        }
        let mut topics = self.topic_data;
        let deadline = engine.now().after(self.timeout_ms);
        if !settle(&mut writes, engine, call, deadline) {
            // Nothing may pin the connection's read buffer while it waits.
            for topic in &mut topics {
                topic.name = text(&topic.name);
            }
            let watch = writes.iter().map(|write| write.id.clone());
            let watch = watch.map(Watch::Partition).collect();
            let memory = memory(&topics, &writes);
            let wait = Outcome::wait(watch, Some(deadline), move |engine, call| {
                let settled = settle(&mut writes, engine, call, deadline);
                settled.then(|| respond(take(&mut topics), take(&mut writes), engine, call))
            });
            return wait.holding(memory);
        }
        let response = respond(topics, writes, engine, call);
        match (self.acks, call.error) {
            (0, None) => Outcome::NoReply,
            // Closing is the only way to make such a producer look for new metadata.
            (0, Some(error)) => Outcome::Close(format!("it had acks=0 and failed with {error}")),
            _ => Outcome::Reply(response),
        }
    }
}

/// What a request keeps once it has handed its batches to the logs.
fn memory(topics: &[TopicProduceData], writes: &[PartitionWrite]) -> usize {
    // The name of a topic that does not exist is copied for its partitions and for the summary too.
    let topic = |topic: &TopicProduceData| {
        let rows = topic.partition_data.capacity() * size_of::<PartitionProduceData>();
        size_of::<TopicProduceData>() + 3 * topic.name.len() + rows
    };
    let rejections = writes
        .iter()
        .filter_map(|it| it.result.as_ref()?.as_ref().err());
    let rejections = rejections.map(|it| {
        size_of_val(&it.record_errors[..]) + it.refusal.reason.as_ref().map_or(0, String::capacity)
    });
    topics.iter().map(topic).chain(rejections).sum::<usize>() + size_of_val(writes)
}

/// The crate's decoder would reserve up to 9 GB for the counts that fit in a frame of this size.
fn read(body: &Bytes, version: i16) -> Option<(ProduceRequest, usize)> {
    let mut reader = Reader::new(body, version >= 9);
    let string = |bytes: &[u8]| StrBytes::from_utf8(body.slice_ref(bytes)).ok();
    let mut budget = PRODUCE_ENTRIES;
    let mut count = |reader: &mut Reader<'_>| {
        let count = usize::try_from(reader.length()?).ok()?;
        budget = budget.checked_sub(count)?;
        Some(count)
    };
    let mut request = ProduceRequest::default();
    if let Some(id) = reader.string()? {
        request.transactional_id = Some(string(id)?.into());
    }
    request.acks = reader.i16()?;
    request.timeout_ms = reader.i32()?;
    for _ in 0..count(&mut reader)? {
        let mut topic = TopicProduceData::default();
        if version >= 13 {
            topic.topic_id = Uuid::from_bytes(reader.array()?);
        } else {
            topic.name = string(reader.string()??)?.into();
        }
        for _ in 0..count(&mut reader)? {
            let mut data = PartitionProduceData::default();
            data.index = reader.i32()?;
            data.records = reader.bytes()?.map(|records| body.slice_ref(records));
            topic.partition_data.push(data);
            reader.skip_tags()?;
        }
        request.topic_data.push(topic);
        reader.skip_tags()?;
    }
    reader.skip_tags()?;
    // Each entry has a name or an index, and partitions or records.
    Some((request, 2 * (PRODUCE_ENTRIES - budget)))
}

/// Finds each partition and its batch.
fn find_batches(request: &mut ProduceRequest, engine: &Engine, call: &Call) -> Vec<PartitionWrite> {
    let topics = request.topic_data.iter();
    let count = topics.map(|topic| topic.partition_data.len()).sum();
    let mut writes = Vec::with_capacity(count);
    let mut fails_all = None;
    for topic in &mut request.topic_data {
        let name = topic_name(engine, call.version >= 13, &topic.name, topic.topic_id);
        for partition in &mut topic.partition_data {
            let id = TopicPartition::new(name.clone().unwrap_or_default(), partition.index);
            let framed = log::frame(partition.records.take().unwrap_or_default())
                .inspect_err(|corrupt| fails_all = Some(corrupt.clone()))
                .flatten();
            let transactional = framed.as_ref().is_ok_and(Batch::is_transactional);
            if transactional && request.transactional_id.is_none() {
                let reason = "a transactional batch came without a transactional id";
                fails_all
                    .get_or_insert(ErrorCode::TransactionalIdAuthorizationFailed.because(reason));
            }
            let checked = || {
                call.before_partition(&id)?;
                name.as_ref().ok_or(ErrorCode::UnknownTopicId)?;
                engine.topics().partition(&id)?;
                let batch = framed.as_ref().map_err(Refusal::clone)?;
                if call.version < 7 && batch.compression() == Some(Compression::Zstd) {
                    return Err(ErrorCode::UnsupportedCompressionType
                        .because("zstd needs Produce v7 or later"));
                }
                Ok(())
            };
            let result = checked().err().map(|refusal| Err(refusal.into()));
            writes.push(PartitionWrite {
                id,
                batch: framed.ok(),
                appended: None,
                result,
                log_start_offset: -1,
            });
        }
    }
    let undecided = writes.iter().filter(|write| write.result.is_none());
    let batches = undecided.filter_map(PartitionWrite::transactional_batch);
    let mut producers = batches.map(Batch::claimed_producer);
    if let Some(first) = producers.next()
        && producers.any(|other| other != first)
    {
        let reason = "the request holds transactional batches of two producers";
        fails_all.get_or_insert(ErrorCode::InvalidProducerIdMapping.because(reason));
    }
    if let Some(refusal) = fails_all {
        for write in &mut writes {
            write.result = Some(Err(refusal.clone().into()));
        }
    }
    writes
}

fn verify(id: &str, writes: &mut [PartitionWrite], engine: &mut Engine, call: &Call) {
    let mode = match call.version {
        ..11 => VerificationMode::Plain,
        11 => VerificationMode::Abortable,
        _ => VerificationMode::Add,
    };
    for write in writes.iter_mut().filter(|write| write.result.is_none()) {
        if let Some(batch) = write.transactional_batch()
            && let Err(refusal) = engine.verify_batch(call.broker, &write.id, batch, id, mode)
        {
            write.result = Some(Err(refusal.into()));
        }
    }
}

fn append(write: &mut PartitionWrite, acks: i16, engine: &mut Engine, call: &Call) {
    let batch = write.batch.take();
    if let Some(batch) = &batch
        && write.result.is_none()
    {
        let result = engine.append(call.broker, &write.id, batch.clone(), acks);
        if !result.as_ref().is_err_and(omits_log_start_offset)
            && let Ok(partition) = engine.topics().partition(&write.id)
        {
            write.log_start_offset = partition.log().start_offset();
        }
        write.appended = result.as_ref().ok().copied();
        write.result = (acks != -1 || result.is_err()).then(|| result.map(drop));
    }
    if let Some(Err(rejection)) = &write.result {
        engine.record_rejection(&write.id, &rejection.refusal, batch);
    }
}

fn omits_log_start_offset(rejection: &Rejection) -> bool {
    matches!(
        rejection.refusal.error,
        ErrorCode::InvalidRequiredAcks
            | ErrorCode::NotLeaderOrFollower
            | ErrorCode::CorruptMessage
            | ErrorCode::MessageTooLarge
            | ErrorCode::RecordListTooLarge
    )
}

/// Looks at the writes that wait for replication, and says whether none does any more.
fn settle(writes: &mut [PartitionWrite], engine: &Engine, call: &Call, deadline: Time) -> bool {
    let timed_out = engine.now() >= deadline;
    for write in writes.iter_mut().filter(|write| write.result.is_none()) {
        let outcome = match (engine.topics().partition(&write.id), &write.appended) {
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
    writes: Vec<PartitionWrite>,
    engine: &Engine,
    call: &mut Call,
) -> ProduceResponse {
    let mut response = ProduceResponse::default();
    let mut redirects = Redirects::new(engine, call.version >= 10);
    // The trace keeps these.
    call.answers.reserve_exact(writes.len());
    let mut writes = writes.into_iter();
    for topic in topics {
        let own = writes.by_ref().take(topic.partition_data.len());
        let answers = own.map(|write| answer(write, &mut redirects, call));
        let topic = TopicProduceResponse::default()
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
            .with_partition_responses(answers.collect());
        response.responses.push(topic);
    }
    for leader in redirects.leaders {
        let mut endpoint = NodeEndpoint::default().with_node_id(leader.id.into());
        (endpoint.host, endpoint.port, endpoint.rack) = call.address_of(leader);
        response.node_endpoints.push(endpoint);
    }
    response
}

fn answer(
    write: PartitionWrite,
    redirects: &mut Redirects,
    call: &mut Call,
) -> PartitionProduceResponse {
    let mut answer = PartitionProduceResponse::default()
        .with_index(write.id.partition)
        .with_base_offset(-1);
    let record_error = |(index, flaw)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(index)
            .with_batch_index_error_message(Some(text(flaw)))
    };
    let result = write.result.unwrap_or(Ok(())).map_err(|rejection| {
        let errors = rejection.record_errors.into_iter();
        answer.record_errors = errors.map(record_error).collect();
        rejection.refusal
    });
    let own_error = code(&result);
    let offset = write.appended.map(|appended| appended.base_offset);
    let result = call.after_partition(&write.id, offset, result);
    // A failed wait still gives the offset, but an injected error must look like any refusal.
    if let Some(appended) = write.appended.filter(|_| code(&result) == own_error) {
        answer.base_offset = appended.base_offset;
        answer.log_append_time_ms = appended.log_append_time.unwrap_or(-1);
    }
    if let Some((leader, epoch)) = redirects.current_leader(&write.id, &result) {
        answer.current_leader.leader_id = leader.into();
        answer.current_leader.leader_epoch = epoch;
    }
    answer
        .with_error_code(code(&result))
        .with_error_message(message(&result))
        .with_log_start_offset(write.log_start_offset)
}
