//! What every request implements.

use bytes::Bytes;
use kafka_protocol::protocol::Decodable;

use super::call::Call;
use super::encode::{Encoded, Header, Response, encode, too_large};
use super::guard::decode_guarded;
use crate::broker::engine::Engine;
use crate::broker::outbox::Watch;
use crate::model::request::RequestSummary;
use crate::model::time::Time;

pub(crate) trait Handler: Decodable + Send + 'static {
    type Response: Response + 'static;

    /// Polls, heartbeats and lookups reach the trace only when they fail or meet a fault.
    const QUIET: bool = false;

    /// Also gives how many fields it has.
    fn read(body: Bytes, version: i16) -> Result<(Self, usize), String> {
        decode_guarded(body, version)
    }

    /// Notes what fault selectors can match: partitions, transactional ids and groups.
    fn describe(&self, _engine: &Engine, _summary: &mut RequestSummary) {}

    /// Each unit of work goes through [`Call::attempt`] or one of its kin, which is how faults inject errors.
    /// Each row of the reply that copies something stored goes through [`Call::count`].
    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response>;
}

/// A decoded request of any type.
pub(crate) trait Job: Send {
    fn describe(&self, engine: &Engine, summary: &mut RequestSummary);
    fn is_quiet(&self) -> bool;
    fn handle(self: Box<Self>, engine: &mut Engine, call: &mut Call) -> Outcome<Encoded>;
}

/// A job, and how many fields its request has.
pub(crate) type Decoded = Result<(Box<dyn Job>, usize), String>;

pub(crate) fn read_job<H: Handler>(header: Header, body: Bytes) -> Decoded {
    let (request, fields) = H::read(body, header.version)?;
    Ok((Box::new((header, request)), fields))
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
            Outcome::Reply(response) => Outcome::Reply(reply(header, response, call)),
            Outcome::Wait(mut wait) => {
                Outcome::wait(wait.watch, wait.deadline, move |engine, call| {
                    Some(reply(header, (wait.poll)(engine, call)?, call))
                })
                .holding(wait.memory)
            }
            Outcome::NoReply => Outcome::NoReply,
            Outcome::Close(reason) => Outcome::Close(reason),
        }
    }
}

fn reply(header: Header, mut response: impl Response, call: &Call) -> Encoded {
    if call.is_reply_too_large() {
        return Err(too_large());
    }
    response.set_throttle_time(call.throttle_ms);
    encode(header, response)
}

pub(crate) enum Outcome<R> {
    Reply(R),
    Wait(Wait<R>),
    /// A Produce with acks=0.
    NoReply,
    Close(String),
}

impl<R> Outcome<R> {
    pub(crate) fn wait(
        watch: Vec<Watch>,
        deadline: Option<Time>,
        poll: impl FnMut(&mut Engine, &mut Call) -> Option<R> + Send + 'static,
    ) -> Self {
        Self::Wait(Wait {
            watch,
            deadline,
            poll: Box::new(poll),
            memory: 0,
        })
    }

    /// For a wait that keeps something for each row of its request.
    pub(crate) fn holding(mut self, memory: usize) -> Self {
        if let Self::Wait(wait) = &mut self {
            wait.memory = memory;
        }
        self
    }
}

/// A parked reply. It is polled whenever something that it watches changes, and must answer at its deadline.
pub(crate) struct Wait<R> {
    pub watch: Vec<Watch>,
    pub deadline: Option<Time>,
    pub poll: Poll<R>,
    /// Roughly what `poll` keeps.
    pub memory: usize,
}

type Poll<R> = Box<dyn FnMut(&mut Engine, &mut Call) -> Option<R> + Send>;
