//! The context in which a request is handled. There faults and denials bring their errors, and replies are bounded.

use std::ops::Range;

use kafka_protocol::protocol::{Encodable, StrBytes};

use super::access::Access;
use super::fields::text;
use crate::broker::engine::Broker;
use crate::broker::faults::Injection;
use crate::model::acl::ResourceType;
use crate::model::kafka::{
    BrokerId, ErrorCode, ListenerId, Name, ProcessId, Refusal, TopicPartition,
};
use crate::model::limits::REPLY_BYTES;
use crate::model::request::Session;
use crate::model::security::SecurityProtocol;
use crate::observe::trace::Answer;

/// One request in progress.
pub(crate) struct Call {
    pub version: i16,
    pub broker: BrokerId,
    pub connection: u64,
    pub listener: ListenerId,
    pub protocol: SecurityProtocol,
    pub process: ProcessId,
    pub client_id: Option<Name>,
    pub injection: Option<Injection>,
    pub access: Access,
    pub throttle_ms: i32,
    /// Whether a Fetch must go by way of a wait, which can be polled again for another reply.
    pub may_be_repeated: bool,
    /// Whether the reply tells a member that its partitions change, or that it must join again.
    pub tells_of_a_rebalance: bool,
    /// The first error in the reply, and what it says of each partition, for the trace.
    pub error: Option<ErrorCode>,
    pub answers: Vec<Answer>,
    /// Of the rows that were counted so far.
    reply_bytes: usize,
}

impl Call {
    pub(crate) fn new(version: i16, session: &Session) -> Self {
        Self {
            version,
            broker: session.broker,
            connection: session.connection,
            listener: session.listener,
            protocol: session.protocol,
            process: session.process,
            client_id: session.client_id.clone(),
            injection: None,
            access: Access::default(),
            throttle_ms: 0,
            may_be_repeated: false,
            tells_of_a_rebalance: false,
            error: None,
            answers: Vec::new(),
            reply_bytes: 0,
        }
    }

    /// For each row of a reply that copies something stored. Once they are too many, no attempt does any work.
    pub(crate) fn count<T: Encodable>(&mut self, row: T) -> T {
        // A row that cannot be encoded fails with its reply.
        self.reply_bytes += row.compute_size(self.version).unwrap_or(0);
        row
    }

    /// If so, the reply is never sent.
    pub(crate) fn is_reply_too_large(&self) -> bool {
        self.reply_bytes > REPLY_BYTES
    }

    /// The host and port at which this client reaches a broker, and its rack.
    pub(crate) fn address_of(&self, broker: &Broker) -> (StrBytes, i32, Option<StrBytes>) {
        let address = &broker.addresses[self.listener];
        (
            text(&address.host),
            address.port.into(),
            broker.rack.as_deref().map(text),
        )
    }

    /// Does work that concerns the whole request.
    pub(crate) fn attempt<T>(
        &mut self,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let result = self.before(None, None).and_then(|()| work());
        self.after(None, None, result)
    }

    /// Does work for one of several groups or transactional ids, each of which can be denied by itself.
    pub(crate) fn attempt_on<T>(
        &mut self,
        on: ResourceType,
        id: &str,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let allowed = self.access.check(on, id);
        self.attempt(|| allowed.and_then(|()| work()))
    }

    pub(crate) fn attempt_topic<T>(
        &mut self,
        topic: &str,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let result = self.before(Some(topic), None).and_then(|()| work());
        self.after(Some(topic), None, result)
    }

    pub(crate) fn attempt_partition<T>(
        &mut self,
        id: &TopicPartition,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let result = self.before_partition(id).and_then(|()| work());
        self.after_partition(id, None, result)
    }

    /// The first half of an attempt, for work that waits between the halves: refuses what is denied or struck.
    pub(crate) fn before(
        &self,
        topic: Option<&str>,
        partition: Option<i32>,
    ) -> Result<(), Refusal> {
        match topic {
            Some(topic) => self.access.check(ResourceType::Topic, topic)?,
            None => self.access.check_request()?,
        }
        match &self.injection {
            _ if self.is_reply_too_large() => Err(ErrorCode::PolicyViolation.into()),
            Some(injection) if !injection.is_after_apply() => injection.strike(topic, partition),
            _ => Ok(()),
        }
    }

    pub(crate) fn before_partition(&self, id: &TopicPartition) -> Result<(), Refusal> {
        self.before(Some(&id.topic), Some(id.partition))
    }

    /// Adds to the last partition's answer where its records end.
    pub(crate) fn note_end_offset(&mut self, end: Option<i64>) {
        if let Some(answer) = self.answers.last_mut() {
            answer.end_offset = end;
        }
    }

    /// The last partition's records are these, and its answer is repeated after each gap.
    pub(crate) fn note_ranges(&mut self, ranges: impl Iterator<Item = Range<i64>>) {
        for Range { start, end } in ranges {
            match self.answers.last_mut() {
                Some(last) if last.end_offset.is_none_or(|it| it == start) => {
                    last.end_offset = Some(end)
                }
                last => {
                    let (offset, end_offset) = (Some(start), Some(end));
                    let next = last.map(|it| Answer {
                        offset,
                        end_offset,
                        ..it.clone()
                    });
                    self.answers.extend(next)
                }
            }
        }
    }

    /// The second half: puts an injected error in the result's place, and notes what the client is told.
    pub(crate) fn after<T>(
        &mut self,
        topic: Option<&str>,
        partition: Option<i32>,
        result: Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let result = match &self.injection {
            Some(injection) => injection.strike(topic, partition).and(result),
            None => result,
        };
        if let Err(refusal) = &result {
            self.error.get_or_insert(refusal.error);
            self.reply_bytes += refusal.reason.as_ref().map_or(0, String::len);
        }
        result
    }

    pub(crate) fn after_partition<T>(
        &mut self,
        id: &TopicPartition,
        offset: Option<i64>,
        result: Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let result = self.after(Some(&id.topic), Some(id.partition), result);
        let error = result.as_ref().err().map(|refusal| refusal.error);
        self.answers.push(Answer {
            topic: id.topic.clone(),
            partition: id.partition,
            error,
            offset,
            end_offset: None,
        });
        result
    }
}
