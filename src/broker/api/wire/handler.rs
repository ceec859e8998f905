//! What every request implements, and the context in which it is handled.

use bytes::Bytes;
use kafka_protocol::protocol::{Decodable, StrBytes};
use uuid::Uuid;

use super::decode::Header;
use super::encode::{Encoded, Response, encode};
use crate::broker::engine::Engine;
use crate::broker::faults::Injection;
use crate::broker::outbox::Watch;
use crate::model::kafka::{BrokerId, ErrorCode, ListenerId, Name, Refusal, TopicPartition};
use crate::model::request::{RequestSummary, Session};
use crate::model::time::Time;
use crate::observe::trace::Answer;

pub(crate) trait Handler: Decodable + Send + 'static {
    type Response: Response + 'static;

    /// Polls, heartbeats and lookups reach the trace only when they fail or meet a fault.
    const QUIET: bool = false;

    fn read(body: Bytes, version: i16) -> Result<Self, String> {
        super::decode::guarded(body, version)
    }

    /// Notes what fault selectors can match: partitions, transactional ids and groups.
    fn describe(&self, _engine: &Engine, _summary: &mut RequestSummary) {}

    /// Each unit of work goes through [`Call::attempt`] or one of its kin, which is how faults inject errors.
    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response>;
}

/// A decoded request of any type.
pub(crate) trait Job: Send {
    fn describe(&self, engine: &Engine, summary: &mut RequestSummary);
    fn is_quiet(&self) -> bool;
    fn handle(self: Box<Self>, engine: &mut Engine, call: &mut Call) -> Outcome<Encoded>;
}

pub(crate) fn read<H: Handler>(header: Header, body: Bytes) -> Result<Box<dyn Job>, String> {
    Ok(Box::new((header, H::read(body, header.version)?)))
}

impl<H: Handler> Job for (Header, H) {
    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        self.1.describe(engine, summary);
    }

    fn is_quiet(&self) -> bool {
        H::QUIET
    }

    fn handle(self: Box<Self>, engine: &mut Engine, call: &mut Call) -> Outcome<Encoded> {
        let (header, request) = *self;
        match request.handle(engine, call) {
            Outcome::Reply(response) => Outcome::Reply(encode(header, response)),
            Outcome::Wait(Wait {
                watch,
                deadline,
                mut poll,
            }) => Outcome::Wait(Wait {
                watch,
                deadline,
                poll: Box::new(move |engine, call| Some(encode(header, poll(engine, call)?))),
            }),
            Outcome::NoReply => Outcome::NoReply,
            Outcome::Close(reason) => Outcome::Close(reason),
        }
    }
}

pub(crate) enum Outcome<R> {
    Reply(R),
    Wait(Wait<R>),
    /// A Produce with acks=0.
    NoReply,
    Close(String),
}

/// A parked reply. It is polled whenever something that it watches changes, and must answer at its deadline.
pub(crate) struct Wait<R> {
    pub watch: Vec<Watch>,
    pub deadline: Option<Time>,
    pub poll: Poll<R>,
}

type Poll<R> = Box<dyn FnMut(&mut Engine, &mut Call) -> Option<R> + Send>;

/// One request in progress.
pub(crate) struct Call {
    pub version: i16,
    pub broker: BrokerId,
    pub listener: ListenerId,
    pub client_id: Option<Name>,
    pub injection: Option<Injection>,
    /// The first error in the reply, and what it says of each partition, for the trace.
    pub error: Option<ErrorCode>,
    pub answers: Vec<Answer>,
}

impl Call {
    pub(crate) fn new(version: i16, session: &Session) -> Self {
        Self {
            version,
            broker: session.broker,
            listener: session.listener,
            client_id: session.client_id.clone(),
            injection: None,
            error: None,
            answers: Vec::new(),
        }
    }

    /// Does work that concerns the whole request, or one of its groups or transactional ids.
    pub(crate) fn attempt<T>(
        &mut self,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let result = self.before(None, None).and_then(|()| work());
        self.after(None, None, result)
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
        let result = self
            .before(Some(&id.topic), Some(id.partition))
            .and_then(|()| work());
        self.after_partition(id, None, result)
    }

    /// The first half of an attempt, for work that waits between the halves: refuses it under an `error` fault.
    pub(crate) fn before(
        &self,
        topic: Option<&str>,
        partition: Option<i32>,
    ) -> Result<(), Refusal> {
        match &self.injection {
            Some(injection) if !injection.is_after_apply() => injection.strike(topic, partition),
            _ => Ok(()),
        }
    }

    /// The second half: puts an injected error in the result's place, and notes what the client is told.
    pub(crate) fn after<T>(
        &mut self,
        topic: Option<&str>,
        partition: Option<i32>,
        result: Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let injected = self
            .injection
            .as_ref()
            .map_or(Ok(()), |injection| injection.strike(topic, partition));
        let result = injected.and(result);
        self.error = self
            .error
            .or(result.as_ref().err().map(|refusal| refusal.error));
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
        });
        result
    }
}

/// The `error_code` field for a result.
pub(crate) fn code<T>(result: &Result<T, Refusal>) -> i16 {
    result
        .as_ref()
        .err()
        .map_or(0, |refusal| refusal.error.code())
}

/// The `error_message` field for a result.
pub(crate) fn message<T>(result: &Result<T, Refusal>) -> Option<StrBytes> {
    result.as_ref().err()?.reason.as_deref().map(|reason| {
        // A reason may quote the client, and the field holds 32 KiB at most.
        text(&reason.chars().take(1000).collect::<String>())
    })
}

/// A string field, or any of the wire's wrappers around one.
pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// The topic that a request gives by name or, from some version on, by id. `None` for an unknown id.
pub(crate) fn topic_name(engine: &Engine, by_id: bool, name: &str, id: Uuid) -> Option<Name> {
    if by_id {
        engine
            .topics
            .by_id(id.as_u128())
            .map(|topic| topic.name.clone())
    } else {
        Some(engine.topics.name(name))
    }
}
