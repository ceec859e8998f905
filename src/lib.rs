//! An in-memory Kafka cluster for tests, that you can break on purpose.
//!
//! Start a [`Cluster`], point any Kafka client at it, add a [`Fault`] or carry out an [`Action`], and see what ended up in the log.
//!
//! ```
//! use klamm::{Api, Cluster, Fault};
//!
//! let cluster = Cluster::builder().topic("orders", 1).start()?;
//! let lost_reply = cluster.add_fault(Fault::drop_response().api(Api::Produce))?;
//!
//! // Run the code under test against `cluster.bootstrap()`. Then:
//! let copies = cluster.records("orders", 0)?.iter().filter(|record| record.visible).count();
//! println!("the fault fired {} times, and consumers see {copies} records", cluster.hits(lost_reply)?);
//! # Ok::<(), klamm::Error>(())
//! ```

#![warn(unreachable_pub)]
// Only `run` and `sweep` use a few parts of the core.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod api;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cluster;
mod config;
mod control;
mod deadlines;
mod engine;
mod error;
mod fault;
mod group;
#[cfg(feature = "__internals")]
#[doc(hidden)]
pub mod internals;
mod kafka;
mod limits;
mod log;
mod net;
mod outbox;
mod partition;
mod report;
mod server;
mod spelling;
mod state;
mod trace;
mod txn;
mod warnings;

pub use cluster::{Builder, Cluster};
pub use error::{Error, ErrorKind};
pub use fault::{Action, Fault, Rule};
pub use group::{AssignedPartition, GroupOffset, GroupState, MemberState};
pub use kafka::{Api, ErrorCode};
pub use report::{Counts, Finding, FindingKind, Identity, Report};
pub use state::{
    BrokerState, OpenTransaction, PartitionState, Record, ReplicaState, State, Status,
    TransactionState,
};
pub use trace::{Answer, Event, EventKind, Payload};

/// So that `cargo test` runs the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
