//! An in-memory Kafka cluster for tests, that you can break on purpose.
//!
//! Start a [`Cluster`], point any Kafka client at it, add a [`Fault`] or carry out an [`Action`],
//! and see what ended up in the log.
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
// Only `run` and `sweep`, or only TLS and SCRAM, use a few parts of the core.
#![cfg_attr(
    not(all(unix, feature = "cli", feature = "security")),
    allow(dead_code)
)]

// Each of these uses only those above it.
mod model;

#[cfg(feature = "cli")]
mod registry;

mod observe;

mod broker;

mod shell;

mod sweep;

mod harness;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "__internals")]
#[doc(hidden)]
pub mod internals;

pub use harness::builder::Sweep;
pub use model::call::CallOutcome;
pub use model::config::Timing;
pub use model::error::{Error, ErrorKind};
pub use model::fault::{Action, Fault, Rule};
pub use model::kafka::{Api, ErrorCode};
pub use model::state::{
    AssignedPartition, BrokerState, GroupOffset, GroupState, MemberState, OpenTransaction,
    PartitionState, Record, ReplicaState, State, Status, TransactionState,
};
pub use observe::counts::Counts;
pub use observe::finding::{Finding, FindingKind};
pub use observe::report::{Identity, Report};
pub use observe::trace::{Answer, Event, EventKind, Payload, Unlocking};
pub use shell::cluster::{Builder, Cluster};

/// So that `cargo test` runs the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
