//! The two clocks, when they jump.

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use klamm::internals::{Core, Received};
use klamm::{Cluster, ErrorCode, EventKind};

use crate::support::batch::Batch;
use crate::support::{requests, wire};

const NOON: i64 = 1_800_000_000_000;
const HOUR: i64 = 3_600_000;
/// The default of `log.retention.check.interval.ms`.
const CHECK: i64 = 300_000;

/// The topic `t` has these settings, and broker 1 leads it.
fn core(settings: &str) -> Core {
    let mut core = Core::new(Cluster::builder(), 0).unwrap();
    core.set_clocks(0, NOON);
    let create = format!("create-topic topic=t {settings}");
    core.act(&create.parse().unwrap()).unwrap();
    core
}

fn start(core: &Core) -> i64 {
    core.state().partitions[0].log_start_offset
}

/// Moves both clocks, and gives the log start offset.
fn start_at(core: &mut Core, elapsed: i64) -> i64 {
    core.set_clocks(elapsed, NOON + elapsed);
    start(core)
}

fn write(core: &mut Core, timestamp: i64, timeout_ms: i32) {
    write_value(core, "x", timestamp, timeout_ms);
}

fn write_value(core: &mut Core, value: &str, timestamp: i64, timeout_ms: i32) {
    let batch = Batch::of([value]).at(timestamp).encode();
    let request = requests::produce("t", 0, batch).with_timeout_ms(timeout_ms);
    let connection = core.connect(1).unwrap();
    core.request(connection, wire::encode(&request, 9, 0, "clocks"));
}

/// The error codes of the replies so far.
fn codes(core: &mut Core) -> Vec<i16> {
    let code = |(_, received)| {
        let Received::Reply(pieces) = received else {
            panic!("no reply: {received:?}");
        };
        let frame = Bytes::from(pieces.concat()).slice(4..);
        let (_, response) = wire::decode::<ProduceRequest>(frame, 9);
        response.responses[0].partition_responses[0].error_code
    };
    core.received().map(code).collect()
}

#[test]
fn after_the_machine_has_slept_fresh_records_are_accepted_and_no_deadline_has_passed() {
    let mut core = core("");
    core.act(&"pause-follower broker=3".parse().unwrap())
        .unwrap();
    write(&mut core, NOON, 1000);
    write(&mut core, NOON + 2 * HOUR, 1000);
    assert_eq!(codes(&mut core), [ErrorCode::InvalidTimestamp.code()]);

    core.set_clocks(1, NOON + 2 * HOUR);
    write(&mut core, NOON + 2 * HOUR, 1000);
    core.act(&"resume-follower broker=3".parse().unwrap())
        .unwrap();

    assert_eq!(codes(&mut core), [0, 0]);
    assert_eq!(core.trace(0).last().unwrap().time_ms, NOON + 2 * HOUR);
}

#[test]
fn a_jump_passes_each_deadline_in_order_and_at_its_own_time() {
    let mut core = core("");
    core.act(&"pause-follower broker=3".parse().unwrap())
        .unwrap();
    // The follower leaves the ISR after 30 s, which is too late for one write and in time for the other.
    write(&mut core, NOON, 1000);
    write(&mut core, NOON, 60_000);

    core.set_clocks(HOUR, NOON + HOUR);

    assert_eq!(codes(&mut core), [ErrorCode::RequestTimedOut.code(), 0]);
    let replies = core
        .trace(0)
        .filter(|event| matches!(event.kind, EventKind::Response { .. }));
    let times = Vec::from_iter(replies.map(|event| event.time_ms - NOON));
    assert_eq!(times, [1000, 30_000]);
}

#[test]
fn retention_goes_by_the_wall_clock_whichever_way_it_jumps() {
    let mut core = core(&format!("config.retention.ms={HOUR}"));
    write(&mut core, NOON, 1000);

    core.set_clocks(2 * HOUR, NOON);
    assert_eq!(start(&core), 0);

    // Within ten minutes, it sees that the wall clock has jumped.
    core.set_clocks(2 * HOUR + 600_000, NOON + 2 * HOUR);
    core.set_clocks(2 * HOUR + 600_001, NOON + 2 * HOUR + 1);
    assert_eq!(start(&core), 1);
}

#[test]
fn an_old_record_stays_for_the_shorter_of_its_retention_and_the_check_interval() {
    for (retention, stay) in [(168 * HOUR, CHECK), (2000, 2000)] {
        let mut core = core(&format!("config.retention.ms={retention}"));
        write(&mut core, NOON - 1000 * HOUR, 1000);
        assert_eq!(start_at(&mut core, 1000), 0);
        write(&mut core, NOON - 1000 * HOUR, 1000);

        let times = [stay - 1, stay + 20, stay + 999, stay + 1020];
        assert_eq!(times.map(|it| start_at(&mut core, it)), [0, 1, 1, 2]);
    }
}

#[test]
fn retention_bytes_deletes_only_whole_segments_and_only_at_a_check() {
    for (settings, kept_from) in [
        ("", 0),
        // Three batches fit into one. Without the second segment, too little would be left.
        ("config.segment.bytes=1048576", 3),
        ("config.segment.ms=1500", 4),
    ] {
        let mut core = core(&format!("config.retention.bytes=500000 {settings}"));
        for second in 0..7 {
            write_value(&mut core, &"x".repeat(300_000), NOON + 1000 * second, 1000);
        }
        let starts = [CHECK - 1, CHECK + 20, 9 * CHECK].map(|it| start_at(&mut core, it));
        assert_eq!(starts, [0, kept_from, kept_from], "{settings}");
    }
}

#[test]
fn the_cleaner_runs_by_itself_only_where_it_is_asked_to_and_waits_for_the_least_lag() {
    let records_over_time = |settings: &str| {
        let mut core = core(&format!("config.cleanup.policy=compact {settings}"));
        for timestamp in [NOON - 30 * 24 * HOUR, NOON, NOON + 5000] {
            let mut batch = Batch::of(["x", "y"]).at(timestamp);
            batch
                .records
                .iter_mut()
                .for_each(|it| it.key = Some(b"key".to_vec()));
            let request = requests::produce("t", 0, batch.encode());
            let connection = core.connect(1).unwrap();
            core.request(connection, wire::encode(&request, 9, 0, "clocks"));
        }
        [1000, 60_000].map(|elapsed| {
            core.set_clocks(elapsed, NOON + elapsed);
            core.records("t", 0).unwrap().len()
        })
    };

    assert_eq!(records_over_time(""), [6, 6]);
    assert_eq!(records_over_time("config.segment.ms=1000"), [3, 3]);
    assert_eq!(
        records_over_time("config.max.compaction.lag.ms=1000"),
        [3, 3]
    );
    let lagging = "config.segment.ms=1000 config.min.compaction.lag.ms=30000";
    assert_eq!(records_over_time(lagging), [5, 3]);
}
