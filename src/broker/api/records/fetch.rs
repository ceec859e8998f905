//! Fetch. There are no fetch sessions, which Kafka's protocol allows:
//! every reply has session id 0 and every partition.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse, TopicName};
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use super::redirect::Redirects;
use crate::broker::api::wire::{
    Call, Engine, Frame, Handler, Outcome, RequestSummary, Response, code, decode_guarded,
    partitions_of, text, topic_name,
};
use crate::broker::outbox::Watch;
use crate::broker::partition::{Read, Reading};
use crate::model::acl::ResourceType;
use crate::model::kafka::{BrokerId, ErrorCode, Isolation, Refusal, TopicPartition};
use crate::model::limits::ABORTED_TRANSACTIONS;
use crate::model::time::Time;
use crate::model::varint;

impl Handler for FetchRequest {
    type Response = Fetched;
    const QUIET: bool = true;

    fn read(body: Bytes, version: i16) -> Result<(Self, usize), String> {
        let (mut request, fields) = decode_guarded::<Self>(body, version)?;
        merge_repeats(&mut request.topics);
        Ok((request, fields))
    }

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        for topic in &self.topics {
            let by_id = !topic.topic_id.is_nil();
            if let Some(name) = topic_name(engine, by_id, &topic.topic, topic.topic_id) {
                let indexes = topic.partitions.iter().map(|asked| &asked.partition);
                summary.add_partitions(partitions_of(name, indexes));
                summary
                    .offsets
                    .extend(topic.partitions.iter().map(|asked| asked.fetch_offset));
            }
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        if !matches!(self.session_epoch, 0 | -1) {
            let result = call.attempt::<()>(|| Err(ErrorCode::FetchSessionIdNotFound.into()));
            return Outcome::Reply(Fetched {
                error_code: code(&result),
                ..Fetched::default()
            });
        }
        let mut wanted = Vec::new();
        for topic in &self.topics {
            let name = topic_name(engine, call.version >= 13, &topic.topic, topic.topic_id);
            wanted.extend(topic.partitions.iter().map(|partition| {
                let id = TopicPartition::new(name.clone().unwrap_or_default(), partition.partition);
                let reading = Reading {
                    broker: call.broker,
                    follower_may_answer: call.version >= 11,
                    isolation: Isolation::from_wire(self.isolation_level),
                    offset: partition.fetch_offset,
                    current_leader_epoch: partition.current_leader_epoch,
                    last_fetched_epoch: partition.last_fetched_epoch,
                    max_bytes: partition.partition_max_bytes.max(0) as usize,
                    at_least_one: false,
                };
                WantedPartition {
                    known: engine.topics().contains(&id)
                        && call.access.check(ResourceType::Topic, &id.topic).is_ok(),
                    follower: engine.preferred_read_replica(
                        &id,
                        call.broker,
                        &self.rack_id,
                        reading.offset,
                    ),
                    id,
                    topic_id: (call.version >= 13).then_some(topic.topic_id),
                    reading,
                }
            }));
        }
        let max_bytes = (self.max_bytes.max(0) as usize).min(engine.config().fetch_max_bytes);
        let topics = self.topics.iter();
        let topics =
            topics.map(|topic| (text(&topic.topic), topic.topic_id, topic.partitions.len()));
        let fetch = Fetch {
            wanted,
            topics: topics.collect(),
            min_bytes: (self.min_bytes.max(0) as usize).min(max_bytes),
            max_bytes,
            deadline: engine.now().after(self.max_wait_ms),
        };
        if !call.may_be_repeated
            && let Some(fetched) = fetch.poll(engine, call)
        {
            return Outcome::Reply(fetched);
        }
        let watch = fetch.wanted.iter().map(|wanted| wanted.id.clone());
        let watch = watch.map(Watch::Partition).collect();
        let memory = fetch.memory();
        Outcome::wait(watch, Some(fetch.deadline), move |engine, call| {
            fetch.poll(engine, call)
        })
        .holding(memory)
    }
}

/// As in Kafka, a partition is read once: in the place of its first mention, and as its last one asks.
fn merge_repeats(topics: &mut Vec<FetchTopic>) {
    if topics.iter().map(|it| it.partitions.len()).sum::<usize>() < 2 {
        return;
    }
    let mut places = BTreeMap::<_, BTreeMap<i32, (usize, usize)>>::new();
    let mut merged = Vec::<FetchTopic>::with_capacity(topics.len());
    for mut topic in topics.drain(..) {
        let name = (topic.topic.clone(), topic.topic_id);
        let places = places.entry(name).or_default();
        let mentions = std::mem::take(&mut topic.partitions);
        let was_empty = mentions.is_empty();
        let own = merged.len();
        merged.push(topic);
        for mention in mentions {
            let next = (own, merged[own].partitions.len());
            match *places.entry(mention.partition).or_insert(next) {
                place if place == next => merged[own].partitions.push(mention),
                (topic, row) => merged[topic].partitions[row] = mention,
            }
        }
        merged.pop_if(|topic| topic.partitions.is_empty() && !was_empty);
    }
    *topics = merged;
}

struct WantedPartition {
    id: TopicPartition,
    topic_id: Option<Uuid>,
    /// Whether it existed on arrival, and may be read. If not, its error does not cut the wait short.
    known: bool,
    /// Where the consumer is sent, instead of being given records.
    follower: Option<BrokerId>,
    reading: Reading,
}

struct Fetch {
    wanted: Vec<WantedPartition>,
    /// Each topic as it was named, with how many of `wanted` are its partitions.
    topics: Vec<(TopicName, Uuid, usize)>,
    min_bytes: usize,
    max_bytes: usize,
    deadline: Time,
}

impl Fetch {
    fn memory(&self) -> usize {
        // The name of a topic that does not exist is copied for its partitions and for the summary too.
        let topic = |(name, ..): &(TopicName, _, _)| size_of::<FetchTopic>() + 3 * name.len();
        let topics: usize = self.topics.iter().map(topic).sum();
        topics + self.wanted.capacity() * size_of::<WantedPartition>()
    }

    fn poll(&self, engine: &mut Engine, call: &mut Call) -> Option<Fetched> {
        let timed_out = engine.now() >= self.deadline;
        let mut ready = timed_out || !self.wanted.iter().any(|wanted| wanted.known);
        let mut size = 0;
        let mut aborted = 0;
        let mut reads = Vec::with_capacity(self.wanted.len());
        for wanted in &self.wanted {
            let room = match aborted {
                ..ABORTED_TRANSACTIONS => self.max_bytes.saturating_sub(size),
                _ => 0,
            };
            let read = Self::read(wanted, room, size == 0, engine, call);
            match &read {
                Ok(read) => {
                    size += read.size;
                    aborted += read.aborted.as_ref().map_or(0, Vec::len);
                    ready |= read.complete || read.diverging.is_some() || wanted.follower.is_some();
                }
                Err(_) => ready |= wanted.known,
            }
            reads.push(read);
        }
        if !ready && size < self.min_bytes {
            return None;
        }
        for (wanted, read) in self.wanted.iter().zip(&reads) {
            let Ok(read) = read else { continue };
            if let Some(end) = read.uncommitted_end {
                engine.record_uncommitted_read(&wanted.id, wanted.reading.offset, end);
            }
            // Only now that it has its answer, so that the consumer does meet the stall.
            if read.stalled {
                engine.note_stall(call.process, &wanted.id);
            }
        }
        let mut fetched = Fetched::default();
        let mut redirects = Redirects::new(engine, call.version >= 16);
        let mut reads = self.wanted.iter().zip(reads);
        for (name, id, count) in &self.topics {
            let own = reads.by_ref().take(*count);
            let answers = own.map(|(wanted, read)| answer(wanted, read, &mut redirects, call));
            fetched.topics.push((name.clone(), *id, answers.collect()));
        }
        for leader in redirects.leaders {
            let mut endpoint = NodeEndpoint::default().with_node_id(leader.id.into());
            (endpoint.host, endpoint.port, endpoint.rack) = call.address_of(leader);
            fetched.endpoints.push(endpoint);
        }
        Some(fetched)
    }

    /// The partitions before this one have left `room` for so many bytes of records.
    fn read(
        wanted: &WantedPartition,
        room: usize,
        at_least_one: bool,
        engine: &Engine,
        call: &Call,
    ) -> Result<Read, Refusal> {
        call.before_partition(&wanted.id)?;
        let topics = engine.topics();
        let is_unknown = |id: Uuid| topics.by_id(id.as_u128()).is_none();
        if wanted.topic_id.is_some_and(is_unknown) {
            return Err(ErrorCode::UnknownTopicId.into());
        }
        let partition = topics.partition(&wanted.id)?;
        if wanted.follower.is_some() {
            return partition.read_bounds(wanted.reading);
        }
        let mut read = partition.read(Reading {
            max_bytes: wanted.reading.max_bytes.min(room),
            at_least_one,
            ..wanted.reading
        })?;
        if engine.rations_fetches {
            read.ration(wanted.reading.offset);
        }
        Ok(read)
    }
}

fn answer(
    wanted: &WantedPartition,
    read: Result<Read, Refusal>,
    redirects: &mut Redirects,
    call: &mut Call,
) -> FetchedPartition {
    let has_records = read.as_ref().is_ok_and(|read| read.size > 0);
    let offset = has_records.then_some(wanted.reading.offset);
    let read = call.after_partition(&wanted.id, offset, read);
    let mut data = PartitionData::default()
        .with_partition_index(wanted.id.partition)
        .with_error_code(code(&read))
        .with_records(Some(Bytes::new()));
    if let Some((leader, epoch)) = redirects.current_leader(&wanted.id, &read) {
        data.current_leader.leader_id = leader.into();
        data.current_leader.leader_epoch = epoch;
    }
    let Ok(read) = read else {
        data.high_watermark = -1;
        // Kafka's replies for partitions that do not exist are built elsewhere, and differ in this.
        data.aborted_transactions = (!wanted.known).then(Vec::new);
        return (data, Vec::new());
    };
    call.note_end_offset(read.end_offset);
    data.preferred_read_replica = wanted.follower.unwrap_or(-1).into();
    data.high_watermark = read.high_watermark;
    data.last_stable_offset = read.last_stable_offset;
    data.log_start_offset = read.log_start_offset;
    let aborted = |(id, offset): (i64, i64)| {
        AbortedTransaction::default()
            .with_producer_id(id.into())
            .with_first_offset(offset)
    };
    data.aborted_transactions = read
        .aborted
        .map(|list| list.into_iter().map(aborted).collect());
    if let Some(diverging) = read.diverging {
        (data.diverging_epoch.epoch, data.diverging_epoch.end_offset) = diverging;
    }
    (data, read.batches)
}

/// A partition's answer with empty `records`, and the batches that belong there.
type FetchedPartition = (PartitionData, Vec<Bytes>);

/// A FetchResponse whose outer layers are written by hand, because the crate would copy every batch.
#[derive(Default)]
pub(crate) struct Fetched {
    pub throttle_time_ms: i32,
    error_code: i16,
    topics: Vec<(TopicName, Uuid, Vec<FetchedPartition>)>,
    endpoints: Vec<NodeEndpoint>,
}

impl Response for Fetched {
    fn write(self, frame: &mut Frame, version: i16) -> Result<(), String> {
        let flexible = version >= 12;
        let put_length = |frame: &mut Frame, length: usize| {
            if flexible {
                varint::write(&mut frame.tail, length as u64 + 1)
            } else {
                frame.tail.put_u32(length as u32)
            }
        };
        let empty_end = if flexible { 2 } else { 4 };
        // Where the crate ends a message with an empty array or empty bytes, this takes that end off again.
        let reopen = |frame: &mut Frame| frame.tail.truncate(frame.tail.len() - empty_end);
        let put_no_tags = |frame: &mut Frame| frame.tail.put_bytes(0, flexible.into());

        let response = FetchResponse::default()
            .with_throttle_time_ms(self.throttle_time_ms)
            .with_error_code(self.error_code);
        frame.put(&response, version)?;
        reopen(frame);
        put_length(frame, self.topics.len());
        for (name, id, answers) in self.topics {
            let topic = FetchableTopicResponse::default().with_topic(name);
            frame.put(&topic.with_topic_id(id), version)?;
            reopen(frame);
            put_length(frame, answers.len());
            for (data, batches) in answers {
                frame.put(&data, version)?;
                // An answer with records has no tagged fields.
                if !batches.is_empty() {
                    reopen(frame);
                    put_length(frame, batches.iter().map(Bytes::len).sum());
                    batches.into_iter().for_each(|batch| frame.splice(batch));
                    put_no_tags(frame);
                }
            }
            put_no_tags(frame);
        }
        if self.endpoints.is_empty() {
            put_no_tags(frame);
            return Ok(());
        }
        // One tagged field, with tag 0. There are under 127 brokers, so their count takes one byte.
        frame.tail.put_slice(&[1, 0]);
        let mut endpoints = self.endpoints.iter();
        let sizes = endpoints.clone().flat_map(|one| one.compute_size(version));
        varint::write(&mut frame.tail, 1 + sizes.sum::<usize>() as u64);
        put_length(frame, endpoints.len());
        endpoints.try_for_each(|endpoint| frame.put(endpoint, version))
    }
}
