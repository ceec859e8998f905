//! Frames in and out, and the vocabulary that the handlers of all requests share.

mod access;
mod call;
mod encode;
mod fields;
mod guard;
mod handler;
pub(crate) mod needs;
mod reader;
mod rows;
mod sizes;
mod throttle;

pub(crate) use access::Access;
pub(crate) use call::Call;
pub(crate) use encode::{Encoded, Frame, Header, Response, encode};
pub(crate) use fields::{code, message, text, topic_name};
pub(crate) use guard::decode_guarded;
pub(crate) use handler::{Decoded, Handler, Job, Outcome, Wait, read_job};
pub(crate) use reader::Reader;
pub(crate) use rows::{by_topic, distinct, partitions_of, repeated};
pub(crate) use sizes::frame_size;
pub(crate) use throttle::{Throttled, throttled};

// Every handler's signatures name these two.
pub(crate) use crate::broker::engine::Engine;
pub(crate) use crate::model::request::RequestSummary;
