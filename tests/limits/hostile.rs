//! Input that no client should send, under the cap on address space. The bystander must lose nothing.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::Shutdown;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{
    ApiVersionsRequest, CreatePartitionsRequest, CreateTopicsRequest, DescribeProducersRequest,
    InitProducerIdRequest,
};
use klamm::ErrorCode;

use crate::process::{MIB, Process, http, produce, until_closed, values};
use crate::support::batch::Batch;
use crate::support::wire::text;
use crate::{samples, targets};

/// Sends one frame and hangs up. Gives whether a reply came first.
fn is_answered(klamm: &Process, frame: &[u8]) -> bool {
    let mut client = klamm.connect();
    client.send_frame(frame).unwrap();
    client.stream.shutdown(Shutdown::Write).unwrap();
    !until_closed(&mut client.stream).is_empty()
}

/// Between them they have both encodings of a count.
fn oldest_and_newest(versions: &[Bytes]) -> [&Bytes; 2] {
    [&versions[0], &versions[versions.len() - 1]]
}

#[test]
fn the_samples_cover_every_api_that_is_served() {
    let served = Process::start("")
        .connect()
        .call(0, &ApiVersionsRequest::default())
        .unwrap();
    let served: BTreeSet<i16> = served.api_keys.iter().map(|api| api.api_key).collect();
    let key = |versions: &Vec<Bytes>| i16::from_be_bytes([versions[0][0], versions[0][1]]);
    assert_eq!(served, samples::all().iter().map(key).collect());
}

#[test]
fn a_huge_count_anywhere_in_any_request_harms_nobody() {
    let mut klamm = Process::start("");
    let counts: [&[u8]; 2] = [b"\x7f\xff\xff\xff", b"\xff\xff\xff\xff\x07"];
    for versions in samples::all() {
        for (frame, count) in oldest_and_newest(&versions).into_iter().zip(counts) {
            for at in 11..frame.len() {
                let rest = frame.get(at + count.len()..).unwrap_or_default();
                is_answered(&klamm, &[&frame[..at], count, rest].concat());
            }
        }
        klamm.check_bystander();
    }
    klamm.expect_log("a count exceeds the bytes that follow it");
    assert!(klamm.memory("VmHWM") < 100 * MIB);
}

#[test]
fn a_truncated_frame_closes_only_its_own_connection() {
    let mut klamm = Process::start("");
    for versions in samples::all() {
        let [_, frame] = oldest_and_newest(&versions);
        for length in 0..frame.len() {
            assert!(
                !is_answered(&klamm, &frame[..length]),
                "{frame:?} was answered at {length} bytes"
            );
        }
        // This one ends before the length that it claims.
        let mut stream = klamm.connect().stream;
        stream
            .write_all(&[&(frame.len() as u32 + 1).to_be_bytes(), &frame[..]].concat())
            .unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(until_closed(&mut stream), b"");
        klamm.check_bystander();
    }
    // A frame can be cut short in three ways, and each has its ration of 20.
    let lines = klamm.log().lines().count();
    assert!(
        (60..120).contains(&lines),
        "over a thousand refusals gave {lines} lines"
    );
}

#[test]
fn the_log_says_what_a_stranger_looks_like() {
    let mut klamm = Process::start("");
    let strangers: [(&[u8], &str); 5] = [
        (b"GET / HTTP/1.1\r\n\r\n", "looks like an HTTP request"),
        (
            b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
            "looks like a TLS handshake",
        ),
        (
            b"\x06\x40\x00\x01",
            "a frame of 104857601 bytes exceeds socket.request.max.bytes",
        ),
        (b"\xff\xff\xff\xff", "a frame of 4294967295 bytes exceeds"),
        (
            b"\x00\x40\x00\x01\x00\x03",
            "for requests other than Produce",
        ),
    ];
    for (greeting, said) in strangers {
        let mut stream = klamm.connect().stream;
        stream.write_all(greeting).unwrap();
        assert_eq!(until_closed(&mut stream), b"");
        klamm.expect_log(said);
        klamm.check_bystander();
    }
}

#[test]
fn a_small_request_cannot_ask_for_endless_work() {
    let mut klamm = Process::start("");
    let describe = |name: usize, partitions: i32| {
        let topic = TopicRequest::default()
            .with_name(text(&"n".repeat(name)))
            .with_partition_indexes((0..partitions).collect());
        DescribeProducersRequest::default().with_topics(vec![topic])
    };
    assert!(klamm.connect().call(0, &describe(1, 1_000_000)).is_err());
    klamm.expect_log("more than 1000000 fields");
    assert!(klamm.connect().call(0, &describe(30_000, 10_000)).is_err());
    klamm.expect_log("bytes of names");
    let init = InitProducerIdRequest::default().with_transactional_id(Some(text(&"n".repeat(MIB))));
    assert!(klamm.connect().call(4, &init).is_err());
    klamm.expect_log("a name of more than 32767 bytes");
    klamm.check_bystander();
}

/// Each is one stream that expands far past the limit, built from a block that repeats.
fn bombs() -> [(&'static str, Vec<u8>); 5] {
    let zeros = vec![0; 64 << 10];
    let mut deflated = Vec::with_capacity(1000);
    let mut deflate = flate2::Compress::new(flate2::Compression::best(), false);
    deflate
        .compress_vec(&zeros, &mut deflated, flate2::FlushCompress::Full)
        .unwrap();
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    lz4.write_all(&zeros).unwrap();
    let lz4 = lz4.finish().unwrap();
    let end_mark = vec![0; 4];
    let snappy = snap::raw::Encoder::new().compress_vec(&zeros).unwrap();
    let mut xerial = Vec::new();
    xerial.put_u32(snappy.len() as u32);
    xerial.extend(&snappy);
    let repeat = |head: &[u8], block: &[u8], times| [head, &block.repeat(times)].concat();
    [
        (
            "gzip",
            repeat(b"\x1f\x8b\x08\0\0\0\0\0\0\xff", &deflated, 80_000),
        ),
        (
            "lz4",
            [repeat(&lz4[..7], &lz4[7..lz4.len() - 4], 30_000), end_mark].concat(),
        ),
        // A window of 1 MiB, and blocks that each repeat one byte 131,072 times.
        (
            "zstd",
            repeat(b"\x28\xb5\x2f\xfd\0\x50", b"\x02\0\x10\0", 80_000),
        ),
        (
            "snappy",
            repeat(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", &xerial, 3_000),
        ),
        ("snappy", repeat(b"\xff\xff\xff\xff\x0f", &snappy[3..], 1)),
    ]
}

#[test]
fn a_decompression_bomb_is_refused_without_being_held() {
    let mut klamm = Process::start("--set message.max.bytes=20000000");
    for (codec, bomb) in bombs() {
        let header = Batch::of([""]).compressed(codec).encode().slice(21..61);
        let answer = produce(
            &mut klamm.connect(),
            "t",
            targets::seal(&[&header[..], &bomb].concat()),
        );
        assert_eq!(
            answer.error_code,
            ErrorCode::MessageTooLarge.code(),
            "{codec}: {answer:?}"
        );
        assert!(
            answer
                .error_message
                .unwrap()
                .contains("decompresses to more than")
        );
        assert!(klamm.memory("VmHWM") < 100 * MIB, "{codec}");
        klamm.check_bystander();
    }
    assert!(values(&mut klamm.connect(), "t").is_empty());
}

#[test]
fn a_gzip_batch_is_held_to_its_checksum_and_length() {
    let klamm = Process::start("");
    let good = Batch::of(["v"]).compressed("gzip").encode().slice(21..);
    for from_end in [1, 8] {
        let mut bad = good.to_vec();
        bad[good.len() - from_end] ^= 1;
        assert_ne!(
            produce(&mut klamm.connect(), "t", targets::seal(&bad)).error_code,
            0
        );
    }
    assert_eq!(
        produce(&mut klamm.connect(), "t", targets::seal(&good)).base_offset,
        0
    );
}

#[test]
fn a_topic_of_two_billion_partitions_is_refused_by_every_door() {
    let mut klamm = Process::start("");
    let huge = CreatableTopic::default()
        .with_name(text("huge"))
        .with_num_partitions(i32::MAX)
        .with_replication_factor(1);
    let created = klamm
        .connect()
        .call(7, &CreateTopicsRequest::default().with_topics(vec![huge]))
        .unwrap();
    assert_eq!(
        created.topics[0].error_code,
        ErrorCode::PolicyViolation.code()
    );

    let grow = CreatePartitionsTopic::default()
        .with_name(text("t"))
        .with_count(i32::MAX)
        .with_assignments(None);
    let grown = klamm
        .connect()
        .call(
            3,
            &CreatePartitionsRequest::default()
                .with_timeout_ms(1000)
                .with_topics(vec![grow]),
        )
        .unwrap();
    assert!(
        grown.results[0]
            .error_message
            .as_ref()
            .unwrap()
            .contains("at most")
    );

    for layout in [r#""replicas":1"#, r#""assignment":[1]"#] {
        let action = format!(
            r#"{{"action":"create-topic","topic":"huge","partitions":2147483647,{layout}}}"#
        );
        let response = http(&klamm.control, "POST /v1/actions", &action);
        assert!(
            response.starts_with("HTTP/1.1 400") && response.contains("at most 100000 partitions"),
            "{response}"
        );
    }
    klamm.check_bystander();
}
