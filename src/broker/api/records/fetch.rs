//! Fetch. There are no fetch sessions, which Kafka's protocol allows: every reply has session id 0 and every partition.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse, TopicName};
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use crate::broker::api::wire::encode::{Frame, Response};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, Wait, code, text, topic_name};
use crate::broker::engine::{Broker, Engine};
use crate::broker::outbox::Watch;
use crate::broker::partition::{Read, Reading};
use crate::model::kafka::{ErrorCode, Isolation, LeaderEpoch, Refusal, TopicPartition};
use crate::model::request::RequestSummary;
use crate::model::varint;

impl Handler for FetchRequest {
    type Response = Fetched;
    const QUIET: bool = true;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        for topic in &self.topics {
            if let Some(name) = topic_name(
                engine,
                !topic.topic_id.is_nil(),
                &topic.topic,
                topic.topic_id,
            ) {
                summary.add(
                    name,
                    topic.partitions.iter().map(|partition| partition.partition),
                );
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
                Wanted {
                    known: engine.topics.contains(&id),
                    id,
                    topic_id: (call.version >= 13).then_some(topic.topic_id),
                    reading,
                }
            }));
        }
        let max_bytes = (self.max_bytes.max(0) as usize).min(engine.config.fetch_max_bytes);
        let topics = self
            .topics
            .iter()
            .map(|topic| (text(&topic.topic), topic.topic_id, topic.partitions.len()))
            .collect();
        let fetch = Fetch {
            wanted,
            topics,
            min_bytes: (self.min_bytes.max(0) as usize).min(max_bytes),
            max_bytes,
        };
        let deadline = engine.out.now.after(self.max_wait_ms);
        match fetch.poll(engine, call, engine.out.now >= deadline) {
            Some(fetched) => Outcome::Reply(fetched),
            None => Outcome::Wait(Wait {
                watch: fetch
                    .wanted
                    .iter()
                    .map(|wanted| Watch::Partition(wanted.id.clone()))
                    .collect(),
                deadline: Some(deadline),
                poll: Box::new(move |engine, call| {
                    fetch.poll(engine, call, engine.out.now >= deadline)
                }),
            }),
        }
    }
}

struct Wanted {
    id: TopicPartition,
    topic_id: Option<Uuid>,
    /// Whether it existed on arrival. If not, its error does not cut the wait short.
    known: bool,
    reading: Reading,
}

struct Fetch {
    wanted: Vec<Wanted>,
    /// Each topic as it was named, with how many of `wanted` are its partitions.
    topics: Vec<(TopicName, Uuid, usize)>,
    min_bytes: usize,
    max_bytes: usize,
}

impl Fetch {
    fn poll(&self, engine: &Engine, call: &mut Call, timed_out: bool) -> Option<Fetched> {
        let (mut size, mut ready) = (
            0,
            timed_out || !self.wanted.iter().any(|wanted| wanted.known),
        );
        let mut reads = Vec::with_capacity(self.wanted.len());
        for Wanted {
            id,
            topic_id,
            known,
            reading,
        } in &self.wanted
        {
            let read = call
                .before(Some(&id.topic), Some(id.partition))
                .and_then(|()| {
                    if topic_id
                        .is_some_and(|topic_id| engine.topics.by_id(topic_id.as_u128()).is_none())
                    {
                        return Err(ErrorCode::UnknownTopicId.into());
                    }
                    let max_bytes = reading.max_bytes.min(self.max_bytes.saturating_sub(size));
                    engine.topics.partition(id)?.read(Reading {
                        max_bytes,
                        at_least_one: size == 0,
                        ..*reading
                    })
                });
            size += read.as_ref().map_or(0, |read| read.size);
            ready |= read
                .as_ref()
                .map_or(*known, |read| read.complete || read.diverging.is_some());
            reads.push(read);
        }
        if !ready && size < self.min_bytes {
            return None;
        }
        let (mut fetched, mut reads) = (Fetched::default(), self.wanted.iter().zip(reads));
        for (name, topic_id, count) in &self.topics {
            let answers = reads
                .by_ref()
                .take(*count)
                .map(|(wanted, read)| answer(wanted, read, &mut fetched.endpoints, engine, call))
                .collect();
            fetched.topics.push((name.clone(), *topic_id, answers));
        }
        Some(fetched)
    }
}

/// The leader and its epoch, for the errors that send a client elsewhere.
pub(super) fn redirect<'a, T>(
    result: &Result<T, Refusal>,
    id: &TopicPartition,
    engine: &'a Engine,
) -> Option<(&'a Broker, LeaderEpoch)> {
    result.as_ref().err().filter(|refusal| {
        matches!(
            refusal.error,
            ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch
        )
    })?;
    let partition = engine.topics.partition(id).ok()?;
    Some((
        engine.brokers.get(partition.leader()?)?,
        partition.leader_epoch(),
    ))
}

fn answer(
    wanted: &Wanted,
    read: Result<Read, Refusal>,
    endpoints: &mut Vec<NodeEndpoint>,
    engine: &Engine,
    call: &mut Call,
) -> Answer {
    let offset = read
        .as_ref()
        .is_ok_and(|read| read.size > 0)
        .then_some(wanted.reading.offset);
    let read = call.after_partition(&wanted.id, offset, read);
    let mut data = PartitionData::default()
        .with_partition_index(wanted.id.partition)
        .with_error_code(code(&read))
        .with_records(Some(Bytes::new()));
    if let Some((leader, epoch)) =
        redirect(&read, &wanted.id, engine).filter(|_| call.version >= 16)
    {
        (
            data.current_leader.leader_id,
            data.current_leader.leader_epoch,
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
    let Ok(read) = read else {
        // Kafka's replies for partitions that do not exist are built elsewhere, and differ in this.
        return (
            data.with_high_watermark(-1)
                .with_aborted_transactions((!wanted.known).then(Vec::new)),
            Vec::new(),
        );
    };
    (
        data.high_watermark,
        data.last_stable_offset,
        data.log_start_offset,
    ) = (
        read.high_watermark,
        read.last_stable_offset,
        read.log_start_offset,
    );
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
type Answer = (PartitionData, Vec<Bytes>);

/// A FetchResponse whose outer layers are written by hand, because the crate would copy every batch.
#[derive(Default)]
pub(crate) struct Fetched {
    error_code: i16,
    topics: Vec<(TopicName, Uuid, Vec<Answer>)>,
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
        // Where the crate ends a message with an empty array or empty bytes, this takes that end off again.
        let reopen = |frame: &mut Frame| {
            frame
                .tail
                .truncate(frame.tail.len() - if flexible { 2 } else { 4 })
        };
        let put_no_tags = |frame: &mut Frame| frame.tail.put_bytes(0, flexible.into());

        frame.put(
            &FetchResponse::default().with_error_code(self.error_code),
            version,
        )?;
        reopen(frame);
        put_length(frame, self.topics.len());
        for (name, id, answers) in self.topics {
            frame.put(
                &FetchableTopicResponse::default()
                    .with_topic(name)
                    .with_topic_id(id),
                version,
            )?;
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
        let size: usize = self
            .endpoints
            .iter()
            .flat_map(|it| it.compute_size(version))
            .sum();
        varint::write(&mut frame.tail, 1 + size as u64);
        put_length(frame, self.endpoints.len());
        self.endpoints
            .iter()
            .try_for_each(|endpoint| frame.put(endpoint, version))
    }
}
