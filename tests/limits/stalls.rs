//! Clients that stop halfway, never read, or take every file descriptor.

use std::io::Write;
use std::net::TcpStream;

use kafka_protocol::messages::{ApiVersionsRequest, DescribeGroupsRequest};

use crate::process::{MIB, Process, connect, eventually, http, produce, until_closed};
use crate::stock;
use crate::support::batch::Batch;
use crate::support::wire;

/// The bound on all connections, and room for the rest.
const BOUND: usize = (512 + 256) * MIB;

#[test]
fn clients_that_stall_in_large_frames_hold_bounded_memory() {
    let mut klamm = Process::start("--set message.max.bytes=20000000");
    // It keeps a large buffer, but holds nothing in it, so it is not closed.
    let mut idle = klamm.connect();
    assert_eq!(
        produce(&mut idle, "t", Batch::of([vec![0; MIB]]).encode()).error_code,
        0
    );

    let mut most = vec![0; 60 * MIB];
    most[..4].copy_from_slice(&(100 * MIB as u32).to_be_bytes());
    let stall = |_| {
        let mut stream = klamm.connect().stream;
        stream.write_all(&most).unwrap();
        klamm.check_bystander();
        stream
    };
    let mut stalled: Vec<TcpStream> = (0..16).map(stall).collect();

    assert_eq!(until_closed(&mut stalled[0]), b"");
    klamm.expect_log("closing a stalled connection");
    assert_eq!(
        produce(&mut idle, "t", Batch::of([vec![0; 10 * MIB]]).encode()).error_code,
        0
    );
    assert!(klamm.memory("VmHWM") < BOUND);
}

#[test]
fn clients_that_never_read_hold_bounded_memory() {
    let mut klamm = Process::start("");
    let groups = Vec::from_iter((0..12).map(|number| number.to_string()));
    for group in &groups {
        stock::classic_group(&mut klamm.connect(), group, 3 * MIB);
    }
    let groups = groups.iter().map(|group| wire::text(group)).collect();
    let describe = DescribeGroupsRequest::default().with_groups(groups);
    let never_read = |_| {
        let mut client = klamm.connect();
        (0..3).for_each(|_| client.send(0, &describe).unwrap());
        client.stream.peek(&mut [0]).unwrap();
        klamm.check_bystander();
        client
    };
    let _deaf: Vec<_> = (0..26).map(never_read).collect();
    klamm.expect_log("closing a stalled connection");
    assert!(klamm.memory("VmHWM") < BOUND);
}

#[test]
fn a_client_that_only_sends_is_no_longer_read() {
    let mut klamm = Process::start("");
    let frame = wire::encode(&ApiVersionsRequest::default(), 0, 0, "");
    let burst = [&(frame.len() as u32).to_be_bytes(), &frame[..]]
        .concat()
        .repeat(10_000);
    let mut stream = klamm.connect().stream;
    stream
        .set_write_timeout(Some(std::time::Duration::from_secs(1)))
        .unwrap();
    assert!(
        (0..1000).any(|_| stream.write_all(&burst).is_err()),
        "140 MB of requests were taken"
    );
    klamm.check_bystander();
    assert!(klamm.memory("VmHWM") < 100 * MIB);
}

#[test]
fn the_listeners_outlive_a_lack_of_file_descriptors() {
    let mut klamm = Process::with_files(40, "--brokers 1");
    klamm.check_bystander();
    let crowd: Vec<_> = (0..60).map(|_| klamm.connect()).collect();
    klamm.expect_log("`ulimit -n` may be too low");
    let mut queued = klamm.connect();
    klamm.check_bystander();
    drop(crowd);
    assert_eq!(
        queued
            .call(0, &ApiVersionsRequest::default())
            .unwrap()
            .error_code,
        0
    );
    assert!(http(&klamm.control, "GET /v1/state", "").starts_with("HTTP/1.1 200"));
}

#[test]
fn the_control_port_refuses_a_connection_too_many() {
    let mut klamm = Process::start("");
    let crowd: Vec<_> = (0..1000).map(|_| connect(&klamm.control)).collect();
    let response = http(&klamm.control, "GET /v1/state", "");
    assert!(
        response.starts_with("HTTP/1.1 503") && response.contains("already has 1000 connections"),
        "{response}"
    );
    klamm.check_bystander();
    drop(crowd);
    eventually("a free seat", || {
        http(&klamm.control, "GET /v1/state", "").starts_with("HTTP/1.1 200")
    });
}

#[test]
fn stalled_connections_time_out_and_a_wait_on_a_rule_does_not() {
    let cluster = klamm::Cluster::builder()
        .set("connections.max.idle.ms", 100)
        .fault(klamm::Fault::observe())
        .start()
        .unwrap();
    let control = cluster.control().replace("http://", "");
    let halves: [(&str, &[u8]); 3] = [
        (cluster.bootstrap(), b"\0\0\0\x20\0"),
        (&control, b"GET /v1/sta"),
        (
            &control,
            b"POST /v1/faults HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
        ),
    ];
    let stalled = halves.map(|(address, half)| {
        let mut stream = connect(address).stream;
        // On a busy machine the time may already be up.
        drop(stream.write_all(half));
        stream
    });
    let waited = http(&control, "GET /v1/faults/1?wait_hits=1&timeout_ms=5500", "");
    assert!(waited.starts_with("HTTP/1.1 408"), "{waited}");
    for mut stream in stalled {
        assert_eq!(until_closed(&mut stream), b"");
    }
}
