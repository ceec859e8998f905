//! The context in which a request is handled. It is where faults inject their errors.

use kafka_protocol::protocol::StrBytes;

use super::fields::text;
use crate::broker::engine::Broker;
use crate::broker::faults::Injection;
use crate::model::kafka::{
    BrokerId, ErrorCode, ListenerId, Name, ProcessId, Refusal, TopicPartition,
};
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
    pub throttle_ms: i32,
    /// The first error in the reply, and what it says of each partition, for the trace.
    pub error: Option<ErrorCode>,
    pub answers: Vec<Answer>,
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
            throttle_ms: 0,
            error: None,
            answers: Vec::new(),
        }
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
        let result = self.before_partition(id).and_then(|()| work());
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

    pub(crate) fn before_partition(&self, id: &TopicPartition) -> Result<(), Refusal> {
        self.before(Some(&id.topic), Some(id.partition))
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
        });
        result
    }
}
