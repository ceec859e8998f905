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
    Action, Answer, Api, AssignedPartition, BrokerState, Builder, CallOutcome, Cluster, Counts,
    Error, ErrorCode, ErrorKind, Event, EventKind, Fault, Finding, FindingKind, GroupOffset,
    GroupState, Identity, MemberState, OpenTransaction, PartitionState, Payload, Record,
    ReplicaState, Report, Rule, State, Status, Sweep, Timing, TransactionState, Unlocking,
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
        partitions: Vec<String>, markers_held: bool, timeout_ms: i32,
    }
    Answer { topic: Arc<str>, partition: i32, error: Option<ErrorCode>, offset: Option<i64>, end_offset: Option<i64> }
    Event {
        seq: u64, time_ms: i64, request: Option<u64>, client_id: Option<Arc<str>>, topic: Option<Arc<str>>,
        partition: Option<i32>, process: Option<Arc<str>>, kind: EventKind,
    }
    Payload { key: Option<String>, value: Option<String>, headers: Vec<(String, Option<String>)> }
}

events! {
    Append {
        broker: i32, leader_epoch: i32, offset: i64, records: i32, acks: i16, producer_id: Option<i64>,
        producer_epoch: Option<i16>, sequence: Option<i32>, transactional: bool, payloads: Option<Box<[Payload]>>,
    }
    Duplicate {
        broker: i32, offset: i64, records: i32, producer_id: i64, producer_epoch: i16, sequence: i32, mistaken: bool,
    }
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
    OffsetCommit {
        group: Arc<str>, offset: i64, pending: bool, generation: Option<i32>, member_id: Option<Arc<str>>,
        producer_id: Option<i64>,
    }
    Fault { fault: u64, effect: String, api: Api, broker: i32 }
    Action { action: String, words: String, refused: Option<String> }
    Response {
        api: Api, broker: i32, sent: bool, error: Option<ErrorCode>, transactional_id: Option<Arc<str>>,
        group: Option<Arc<str>>, partitions: Vec<Answer>, connection: Option<u64>,
    }
    Replicas { replicas: Vec<i32>, reason: String }
    UncommittedRead { offset: i64, end_offset: i64 }
    Compact { end_offset: i64, removed: u64, removed_ranges: Vec<[i64; 2]>, reason: String }
    Member {
        group: Arc<str>, member_id: Arc<str>, member_client_id: Arc<str>, member_process: Option<Arc<str>>,
        partitions: Box<[AssignedPartition]>, left: bool,
    }
    Process { name: Arc<str>, state: Arc<str>, reason: String }
    FirstFetch { connection: u64, offset: i64 }
    CallFault { fault: u64, effect: String, proxy: Arc<str>, call: Option<Arc<str>> }
    Call { proxy: Arc<str>, call: Option<Arc<str>>, outcome: CallOutcome }
    Denial {
        api: Api, principal: Arc<str>, host: Arc<str>, operation: Arc<str>, resource_type: Arc<str>,
        resource_name: Arc<str>, explicit: bool,
    }
    Unlock {
        group: Arc<str>, member_id: Arc<str>, offset: i64, end_offset: i64, delivery_count: i16, how: Unlocking,
        comes_again: bool,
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
const _: [Timing; 2] = [Timing::Prompt, Timing::Kafka];
const _: [CallOutcome; 5] = {
    use CallOutcome::*;
    [Answered, Lost, Refused, Unanswered, ReplyLost]
};
const _: [Unlocking; 6] = {
    use Unlocking::*;
    [Accepted, Rejected, Gap, Released, TimedOut, SessionClosed]
};

type Failure = Box<dyn std::error::Error>;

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
        Cluster::listener => for<'a> fn(&'a Cluster, &str) -> Option<&'a str>;
        Cluster::ca_pem => fn(&Cluster) -> Option<&str>;

        Report::assert_clean => fn(&Report) -> &Report;
        Report::assert_no => fn(&Report, FindingKind) -> &Report;
        Report::assert_operations => for<'a> fn(&'a Report, &str, u64) -> &'a Report;

        Sweep::new => fn() -> Sweep;
        Sweep::cluster => fn(Sweep, Builder) -> Sweep;
        Sweep::before => fn(Sweep, fn(&Cluster) -> Result<(), Failure>) -> Sweep;
        Sweep::faults => fn(Sweep, &str) -> Sweep;
        Sweep::deny => fn(Sweep, [FindingKind; 2]) -> Sweep;
        Sweep::deny_giving_up, Sweep::fail_fast => fn(Sweep) -> Sweep;
        Sweep::identity => fn(Sweep, Identity) -> Sweep;
        Sweep::stall, Sweep::timeout, Sweep::budget => fn(Sweep, Duration) -> Sweep;
        Sweep::depth => fn(Sweep, u8) -> Sweep;
        Sweep::jobs => fn(Sweep, usize) -> Sweep;
        Sweep::run => fn(Sweep, fn(&Cluster) -> Result<(), Failure>);

        Builder::brokers => fn(Builder, i32) -> Builder;
        Builder::port, Builder::control_port => fn(Builder, u16) -> Builder;
        Builder::fault => fn(Builder, Fault) -> Builder;
        Builder::seed => fn(Builder, u64) -> Builder;
        Builder::max_memory => fn(Builder, usize) -> Builder;
        Builder::payloads, Builder::tls => fn(Builder, bool) -> Builder;
        Builder::timing => fn(Builder, Timing) -> Builder;
        Builder::start => fn(Builder) -> Result<Cluster, Error>;

        Fault::drop_request, Fault::drop_response, Fault::hold_request, Fault::delay_request, Fault::delay_response,
        Fault::error, Fault::error_after_apply, Fault::crash_broker, Fault::observe, Fault::throttle => fn() -> Fault;
        Fault::api => fn(Fault, Api) -> Fault;
        Fault::partition, Fault::broker => fn(Fault, i32) -> Fault;
        Fault::after, Fault::skip, Fault::times => fn(Fault, u64) -> Fault;
        Fault::always => fn(Fault) -> Fault;
        Fault::probability => fn(Fault, f64) -> Fault;
        Fault::code => fn(Fault, ErrorCode) -> Fault;
        Fault::ms, Fault::down_ms => fn(Fault, u32) -> Fault;
        Fault::hang, Fault::delivery, Fault::rebalance, Fault::input => fn(Fault, bool) -> Fault;
        Fault::then => fn(Fault, Action) -> Fault;

        Action::create_topic, Action::stop_broker, Action::start_broker, Action::pause_follower,
        Action::resume_follower, Action::step_follower, Action::set_isr, Action::elect_leader,
        Action::move_coordinator, Action::hold_markers, Action::release_markers, Action::release,
        Action::expire_transaction, Action::expire_members, Action::forget_producers, Action::remove_leader,
        Action::restore_leaders, Action::add_partition, Action::rebalance, Action::compact, Action::crash_client,
        Action::stop_client, Action::start_client, Action::freeze_client, Action::thaw_client, Action::write_input,
        Action::write_bad_record, Action::stop_dependency, Action::start_dependency, Action::heal => fn() -> Action;
        Action::partition, Action::partitions, Action::replicas, Action::broker => fn(Action, i32) -> Action;
        Action::failover, Action::unclean, Action::zombie, Action::restart, Action::at_commit, Action::all,
        Action::same => fn(Action, bool) -> Action;
        Action::grace_ms, Action::failover_ms, Action::after_ms => fn(Action, u32) -> Action;
        Action::fault => fn(Action, u64) -> Action;

        State::partition => for<'a> fn(&'a State, &str, i32) -> Option<&'a PartitionState>;
        State::transaction => for<'a> fn(&'a State, &str) -> Option<&'a TransactionState>;
        Error::kind => fn(&Error) -> ErrorKind;
        ErrorCode::code => fn(ErrorCode) -> i16;
        Identity::Header, Identity::Json => fn(String) -> Identity;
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
        Builder::allow_host, Builder::listener => fn(Builder, T) -> Builder;
        Builder::user => fn(Builder, T, T) -> Builder;
        Builder::racks => fn(Builder, Vec<T>) -> Builder;
        Fault::user, Fault::proxy, Fault::call => fn(Fault, T) -> Fault;
        Action::process, Action::proxy => fn(Action, T) -> Action;
        Sweep::promise, Sweep::ignore => fn(Sweep, T) -> Sweep;
        Sweep::output => fn(Sweep, T, fn(&Cluster) -> Result<String, Failure>) -> Sweep;
        Sweep::allow => fn(Sweep, FindingKind, T, u64) -> Sweep;
        Sweep::expect => fn(Sweep, T, u64) -> Sweep;
        Sweep::identity_of => fn(Sweep, T, Identity) -> Sweep;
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
        Builder::trace, Builder::tls_client_ca => fn(Builder, Owned) -> Builder;
        Builder::tls_cert => fn(Builder, Owned, Owned) -> Builder;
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
