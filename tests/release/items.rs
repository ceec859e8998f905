//! The Rust items, with their signatures, fields and traits. The compiler makes these checks.

#![allow(
    clippy::type_complexity,
    reason = "the types are spelt as users see them"
)]

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use klamm::{
    Action, Answer, Api, AssignedPartition, BrokerState, Builder, Cluster, Counts, Error,
    ErrorCode, ErrorKind, Event, EventKind, Fault, Finding, FindingKind, GroupOffset, GroupState,
    Identity, MemberState, OpenTransaction, PartitionState, Payload, Record, ReplicaState, Report,
    Rule, State, Status, TransactionState,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::desk::output;
use crate::http::json;

/// Each type meets the bounds in the brackets.
macro_rules! traits {
    ($([$($bound:tt)+] for $($type:ty),+;)+) => {$(
        const _: () = {
            const fn meets<T: $($bound)+>() {}
            $(meets::<$type>();)+
        };
    )+};
}

/// Each function coerces to this pointer type.
macro_rules! signatures {
    ($($($function:path),+ $(,)? => $type:ty;)+) => {$(
        let _: &[$type] = &[$($function),+];
    )+};
}

/// The fields are moved, since a borrow would also coerce to other types.
macro_rules! fields {
    ($($owner:ident { $($field:ident: $type:ty),* $(,)? })+) => {$($(
        const _: fn($owner) -> $type = |owner| owner.$field;
    )*)+};
}

macro_rules! events {
    ($($variant:ident { $($field:ident: $type:ty),* $(,)? })+) => {$(
        const _: fn(EventKind) = |kind| {
            if let EventKind::$variant { $($field,)* .. } = kind {
                $(let _: $type = $field;)*
            }
        };
    )+};
}

traits! {
    [Debug + Send + Sync + Unpin + 'static] for Cluster;
    [Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static] for
        Action, Answer, Api, AssignedPartition, BrokerState, Builder, Counts, Error, ErrorCode, ErrorKind, Event,
        EventKind, Fault, Finding, FindingKind, GroupOffset, GroupState, Identity, MemberState, OpenTransaction,
        PartitionState, Payload, Record, ReplicaState, Report, Rule, State, Status, TransactionState;
    [PartialEq] for Action, Answer, Event, EventKind, Fault;
    [Eq] for
        Api, AssignedPartition, BrokerState, Counts, Error, ErrorCode, ErrorKind, Finding, FindingKind, GroupOffset,
        GroupState, Identity, MemberState, OpenTransaction, PartitionState, Payload, Record, ReplicaState, Report,
        Status, TransactionState;
    [Ord + Hash] for Api, ErrorCode, FindingKind;
    [Copy] for Api, ErrorCode, ErrorKind, FindingKind, Status;
    [Default] for Counts, Identity;
    [Display] for Action, Api, Counts, Error, ErrorCode, Fault, Finding, FindingKind, Identity, Report;
    [FromStr<Err = Error>] for Action, Api, ErrorCode, Fault, FindingKind, Identity;
    [TryFrom<String, Error = Error>] for Api, ErrorCode, FindingKind;
    [std::error::Error] for Error;
    [Serialize + DeserializeOwned] for
        Answer, Api, AssignedPartition, BrokerState, Counts, ErrorCode, Event, EventKind, Finding, FindingKind,
        GroupOffset, GroupState, MemberState, OpenTransaction, PartitionState, Payload, ReplicaState, Report, State,
        Status, TransactionState;
    [From<Api> + From<ErrorCode> + From<FindingKind>] for String;
}

fields! {
    Rule { id: u64, hits: u64, fault: Arc<Fault> }
    AssignedPartition { topic: String, partition: i32 }
    GroupOffset { topic: String, partition: i32, offset: i64 }
    GroupState {
        group: String, protocol: String, state: String, generation: i32, coordinator: i32,
        members: Vec<MemberState>, offsets: Vec<GroupOffset>, pending_offsets: Vec<GroupOffset>,
    }
    MemberState {
        member_id: String, client_id: String, instance_id: Option<String>, partitions: Vec<AssignedPartition>,
    }
    Counts {
        appends: u64, records: u64, deduplicated: u64, refusals: BTreeMap<ErrorCode, u64>, commits: u64,
        aborts: u64, faults_fired: u64, operations: BTreeMap<String, u64>, unidentified: BTreeMap<String, u64>,
        deleted: BTreeMap<String, u64>, events: u64, dropped_events: u64,
    }
    Finding {
        kind: FindingKind, explanation: String, topic: Option<String>, partition: Option<i32>, offsets: Vec<i64>,
        count: u64, seq: Option<u64>,
    }
    Report { findings: Vec<Finding>, counts: Counts }
    BrokerState { id: i32, address: String, running: bool }
    OpenTransaction { transactional_id: Option<String>, producer_id: i64, first_offset: i64 }
    PartitionState {
        topic: String, partition: i32, leader: Option<i32>, leader_epoch: i32, isr: Vec<i32>, log_start_offset: i64,
        log_end_offset: i64, high_watermark: i64, last_stable_offset: i64, open_transactions: Vec<OpenTransaction>,
        replicas: Vec<ReplicaState>,
    }
    Record {
        offset: i64, key: Option<Vec<u8>>, value: Option<Vec<u8>>, headers: Vec<(String, Option<Vec<u8>>)>,
        timestamp: i64, producer_id: Option<i64>, commits: Option<bool>, visible: bool, status: Status,
    }
    ReplicaState { broker: i32, log_end_offset: i64, known_to_leader: Option<i64>, paused: bool }
    State {
        brokers: Vec<BrokerState>, partitions: Vec<PartitionState>, transactions: Vec<TransactionState>,
        groups: Vec<GroupState>,
    }
    TransactionState {
        transactional_id: String, state: String, producer_id: i64, producer_epoch: i16, coordinator: i32,
        partitions: Vec<String>, markers_held: bool,
    }
    Answer { topic: Arc<str>, partition: i32, error: Option<ErrorCode>, offset: Option<i64> }
    Event {
        seq: u64, time_ms: i64, request: Option<u64>, client_id: Option<Arc<str>>, topic: Option<Arc<str>>,
        partition: Option<i32>, kind: EventKind,
    }
    Payload { key: Option<String>, value: Option<String>, headers: Vec<(String, Option<String>)> }
}

events! {
    Append {
        broker: i32, leader_epoch: i32, offset: i64, records: i32, acks: i16, producer_id: Option<i64>,
        producer_epoch: Option<i16>, sequence: Option<i32>, transactional: bool, payloads: Option<Box<[Payload]>>,
    }
    Duplicate { broker: i32, offset: i64, records: i32, producer_id: i64, producer_epoch: i16, sequence: i32 }
    Reject { error: ErrorCode, reason: String }
    Marker {
        broker: i32, leader_epoch: i32, offset: i64, producer_id: i64, producer_epoch: i16, committed: bool,
        first_offset: Option<i64>, forced: bool,
    }
    FollowerAppend { broker: i32, from: i64, log_end_offset: i64 }
    FollowerProgress { broker: i32, known_to_leader: i64 }
    Isr { isr: Vec<i32>, reason: String }
    HighWatermark { high_watermark: i64, last_stable_offset: i64 }
    Leader {
        leader: Option<i32>, leader_epoch: i32, replicas: Box<[i32]>, log_end_offset: i64, high_watermark: i64,
        unclean: bool, reason: Box<str>,
    }
    Truncate { broker: i32, from: i64, log_end_offset: i64 }
    DeleteRecords { log_start_offset: i64, reason: String }
    ForgetProducers { producer_ids: Vec<i64> }
    DeletePartition {}
    Transaction {
        transactional_id: Arc<str>, producer_id: i64, producer_epoch: i16, state: Arc<str>, reason: String,
    }
    RepeatedEnd { transactional_id: Arc<str>, committed: bool }
    Group { group: Arc<str>, state: Arc<str>, generation: i32, members: u32, reason: String }
    OffsetCommit { group: Arc<str>, offset: i64, pending: bool }
    Fault { fault: u64, effect: String, api: Api, broker: i32 }
    Action { action: String, words: String, refused: Option<String> }
    Response {
        api: Api, broker: i32, sent: bool, error: Option<ErrorCode>, transactional_id: Option<Arc<str>>,
        group: Option<Arc<str>>, partitions: Vec<Answer>,
    }
}

// `names.rs` has the variants of the enums that print.
const _: [ErrorKind; 5] = [
    ErrorKind::Invalid,
    ErrorKind::NotFound,
    ErrorKind::TimedOut,
    ErrorKind::Io,
    ErrorKind::Failed,
];

const _: () = {
    signatures! {
        klamm::cli::main => fn() -> ExitCode;

        Cluster::start => fn() -> Result<Cluster, Error>;
        Cluster::builder => fn() -> Builder;
        Cluster::bootstrap, Cluster::control => fn(&Cluster) -> &str;
        Cluster::add_fault => fn(&Cluster, Fault) -> Result<u64, Error>;
        Cluster::remove_fault => fn(&Cluster, u64) -> Result<(), Error>;
        Cluster::faults => fn(&Cluster) -> Vec<Rule>;
        Cluster::hits => fn(&Cluster, u64) -> Result<u64, Error>;
        Cluster::wait_for_hits => fn(&Cluster, u64, u64, Duration) -> Result<(), Error>;
        Cluster::act => fn(&Cluster, Action) -> Result<(), Error>;
        Cluster::state => fn(&Cluster) -> State;
        Cluster::records => fn(&Cluster, &str, i32) -> Result<Vec<Record>, Error>;
        Cluster::trace => fn(&Cluster, u64) -> Vec<Event>;
        Cluster::report => fn(&Cluster) -> Report;
        Cluster::report_with => fn(&Cluster, Identity) -> Report;

        Builder::brokers => fn(Builder, i32) -> Builder;
        Builder::port, Builder::control_port => fn(Builder, u16) -> Builder;
        Builder::fault => fn(Builder, Fault) -> Builder;
        Builder::seed => fn(Builder, u64) -> Builder;
        Builder::max_memory => fn(Builder, usize) -> Builder;
        Builder::payloads => fn(Builder, bool) -> Builder;
        Builder::start => fn(Builder) -> Result<Cluster, Error>;

        Fault::drop_request, Fault::drop_response, Fault::hold_request, Fault::delay_request, Fault::delay_response,
        Fault::error, Fault::error_after_apply, Fault::crash_broker, Fault::observe => fn() -> Fault;
        Fault::api => fn(Fault, Api) -> Fault;
        Fault::partition, Fault::broker => fn(Fault, i32) -> Fault;
        Fault::skip, Fault::times => fn(Fault, u64) -> Fault;
        Fault::always => fn(Fault) -> Fault;
        Fault::probability => fn(Fault, f64) -> Fault;
        Fault::code => fn(Fault, ErrorCode) -> Fault;
        Fault::ms, Fault::down_ms => fn(Fault, u32) -> Fault;
        Fault::hang => fn(Fault, bool) -> Fault;
        Fault::then => fn(Fault, Action) -> Fault;

        Action::create_topic, Action::stop_broker, Action::start_broker, Action::pause_follower,
        Action::resume_follower, Action::step_follower, Action::set_isr, Action::elect_leader,
        Action::move_coordinator, Action::hold_markers, Action::release_markers, Action::release,
        Action::expire_transaction, Action::expire_members, Action::forget_producers,
        Action::crash_client => fn() -> Action;
        Action::partition, Action::partitions, Action::replicas, Action::broker => fn(Action, i32) -> Action;
        Action::failover, Action::unclean => fn(Action, bool) -> Action;
        Action::fault => fn(Action, u64) -> Action;

        State::partition => for<'a> fn(&'a State, &str, i32) -> Option<&'a PartitionState>;
        State::transaction => for<'a> fn(&'a State, &str) -> Option<&'a TransactionState>;
        Error::kind => fn(&Error) -> ErrorKind;
        ErrorCode::code => fn(ErrorCode) -> i16;
        Identity::Header => fn(String) -> Identity;
    }
};

// These are generic, so they compile only while a method takes every type that it took.

const fn take_text<T: Into<String>, V: ToString>() {
    signatures! {
        Builder::advertise => fn(Builder, T, Option<u16>) -> Builder;
        Builder::topic => fn(Builder, T, i32) -> Builder;
        Builder::set => fn(Builder, T, V) -> Builder;
        Fault::topic, Fault::client_id, Fault::transactional_id, Fault::group => fn(Fault, T) -> Fault;
        Action::topic, Action::client_id, Action::transactional_id, Action::group => fn(Action, T) -> Action;
        Action::config => fn(Action, T, V) -> Action;
    }
}

const fn take_brokers<T: Into<Vec<i32>>>() {
    signatures! { Action::assignment, Action::isr => fn(Action, T) -> Action; }
}

const fn take_address<T: Into<IpAddr>>() {
    signatures! { Builder::host => fn(Builder, T) -> Builder; }
}

const fn take_paths<Owned: Into<PathBuf>, Borrowed: AsRef<Path>>() {
    signatures! {
        Builder::trace => fn(Builder, Owned) -> Builder;
        Cluster::save_trace => fn(&Cluster, Borrowed) -> Result<(), Error>;
    }
}

const fn take_condition<F: FnMut(&State) -> bool>() {
    signatures! { Cluster::wait_until => fn(&Cluster, Duration, F) -> Result<State, Error>; }
}

const _: () = {
    take_text::<&str, i32>();
    take_text::<String, &str>();
    take_text::<&String, bool>();
    take_brokers::<Vec<i32>>();
    take_brokers::<[i32; 2]>();
    take_brokers::<&[i32]>();
    take_address::<Ipv4Addr>();
    take_address::<Ipv6Addr>();
    take_address::<[u8; 4]>();
    take_paths::<&str, &str>();
    take_paths::<String, String>();
    take_paths::<PathBuf, &Path>();
    take_condition::<fn(&State) -> bool>();
};

#[test]
fn the_feature_cli_is_a_default_and_builds_the_binary() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline"]);
    let metadata = json(&output(0, &mut cargo));
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages
        .iter()
        .find(|package| package["name"] == "klamm")
        .unwrap();
    assert!(package["features"]["cli"].is_array());
    let defaults = package["features"]["default"].as_array().unwrap();
    assert!(defaults.contains(&"cli".into()));

    let targets = package["targets"].as_array().unwrap();
    let binary = targets
        .iter()
        .find(|target| target["name"] == "klamm" && target["kind"][0] == "bin");
    let mut required = binary.unwrap()["required-features"]
        .as_array()
        .into_iter()
        .flatten();
    assert!(required.all(|feature| feature == "cli"));
}
