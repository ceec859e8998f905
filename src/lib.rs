//! An in-memory Kafka cluster for tests, that you can break on purpose.

mod config;
mod deadlines;
mod error;
mod group;
mod kafka;
mod outbox;
mod spelling;
mod trace;

pub use error::{Error, ErrorKind};
pub use group::{AssignedPartition, GroupOffset, GroupState, MemberState};
pub use kafka::{Api, ErrorCode};
pub use trace::{Answer, Event, EventKind};
