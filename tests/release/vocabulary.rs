//! The names that users type: every flag, fault, action and promise.

use klamm::Action;

use crate::desk::Desk;

const CLUSTER: &str = "brokers port control-port host advertise allow-host listener tls tls-cert tls-key
    tls-client-ca user racks topic input key-separator rounds registry schema properties set fault seed timing
    max-memory trace payloads exit-with-parent";
const PROGRAM: &str =
    "service instances until proxy config before check promise output deny allow expect ignore
    identity timeout expire-orphans restarts";
const RUN: &str = "compare may-give-up";
const SWEEP: &str =
    "try stall depth fail-fast budget shard max-runs only accept junit crash jobs json";
const FAMILIES: &str =
    "basic broker errors groups consumer crash zombie deploy backlog topics dependency
    replicas bad-records";
const FAULTS: &str = "broker-crashes broker-lost call-fails call-keeps-failing call-late call-lost
    call-reply-lost client-frozen-after client-frozen-before client-frozen-while-working client-killed-after
    client-killed-before client-killed-markers-late client-killed-output-stuck client-killed-while-working
    client-paused-and-killed client-stopped commit-refused dependency-down deposed election empty-value
    error-after-applying garbage-value instance-joins instance-leaves lone-leader-lost markers-late
    member-evicted missing-field no-leader no-leader-after-applying outage partition-added rebalance refused
    request-lost response-late response-lost retriable-error rolling-restart slow-election slow-reply tombstone
    transaction-expires unexpected-error write-fails write-fails-after-applying";
const ACTIONS: &str = "create-topic stop-broker start-broker pause-follower resume-follower step-follower
    set-isr elect-leader remove-leader restore-leaders add-partition move-coordinator hold-markers
    release-markers release expire-transaction expire-members rebalance forget-producers compact crash-client
    stop-client start-client freeze-client thaw-client write-input write-bad-record stop-dependency
    start-dependency heal";

#[test]
fn flags() {
    for (subcommand, lists) in [
        ("serve", &[CLUSTER][..]),
        ("run", &[CLUSTER, PROGRAM, RUN]),
        ("sweep", &[CLUSTER, PROGRAM, SWEEP]),
    ] {
        let help = Desk::new().expect(0, &format!("{subcommand} --help"));
        for flag in lists.iter().flat_map(|list| list.split_whitespace()) {
            let starts = |line: &str| line.split_whitespace().next() == Some(&format!("--{flag}"));
            assert!(help.lines().any(starts), "{subcommand} --{flag}");
        }
    }
}

#[test]
fn faults() {
    let output = Desk::new().klamm("sweep --try nonsense -- true").output();
    let refusal = String::from_utf8(output.unwrap().stderr).unwrap();
    let known = Vec::from_iter(refusal.split([' ', ',', '\n']));
    for name in FAMILIES.split_whitespace().chain(FAULTS.split_whitespace()) {
        assert!(known.contains(&name), "{name}");
    }
}

#[test]
fn promises() {
    let desk = Desk::new();
    for promise in [
        "exactly-once,ordered",
        "at-least-once,unordered",
        "last-value",
    ] {
        // The program is started only if the promise is known.
        desk.expect(2, &format!("sweep --promise {promise} -- touch {promise}"));
        assert!(desk.path(promise).exists(), "{promise}");
    }
}

#[test]
fn actions() {
    for name in ACTIONS.split_whitespace() {
        assert_eq!(name.parse::<Action>().unwrap().to_string(), name);
    }
}
