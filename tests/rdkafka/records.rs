//! Records come back as they were sent.

use std::time::SystemTime;

use klamm::{Action, Cluster};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::{Message, Offset, Timestamp, TopicPartitionList};

use crate::clients::*;

const CODECS: [&str; 4] = ["gzip", "snappy", "lz4", "zstd"];

#[test]
fn null_and_empty_keys_values_and_repeated_headers_survive_every_codec() {
    let long = "compressible ".repeat(1000);
    let contents = [
        (None, Some(long.as_bytes())),
        (Some(&b""[..]), None),
        (Some(&b"\xff"[..]), Some(&b""[..])),
    ];
    let headers = [
        ("same", Some(&b"1"[..])),
        ("same", None),
        ("", Some(&b""[..])),
    ];
    let cluster = Cluster::start().unwrap();
    for codec in ["none"].into_iter().chain(CODECS) {
        let producer = producer(
            &cluster,
            &[("compression.type", codec), ("linger.ms", "50")],
        );
        let deliveries = contents.map(|(key, payload)| {
            start_record(&producer, codec, |mut record| {
                (record.key, record.payload) = (key, payload);
                record.timestamp(1234).headers(
                    headers
                        .iter()
                        .fold(OwnedHeaders::new(), |all, &(key, value)| {
                            all.insert(Header { key, value })
                        }),
                )
            })
        });
        assert_eq!(
            deliveries.map(|delivery| delivery.offset().unwrap()),
            [0, 1, 2]
        );

        let messages = read_messages(&cluster, codec, "read_committed");
        assert_eq!(
            messages
                .iter()
                .map(|message| (message.key(), message.payload()))
                .collect::<Vec<_>>(),
            contents
        );
        for message in &messages {
            assert_eq!(
                message
                    .headers()
                    .unwrap()
                    .iter()
                    .map(|header| (header.key, header.value))
                    .collect::<Vec<_>>(),
                headers
            );
            assert_eq!(message.timestamp(), Timestamp::CreateTime(1234));
        }
        let stored = cluster.records(codec, 0).unwrap();
        assert_eq!(
            stored
                .iter()
                .map(|record| (record.key.as_deref(), record.value.as_deref()))
                .collect::<Vec<_>>(),
            contents
        );
    }
}

#[test]
fn a_topic_with_its_own_codec_recompresses_so_that_the_client_can_read_it() {
    let (cluster, value) = (Cluster::start().unwrap(), "compressible ".repeat(10_000));
    let producer = producer(&cluster, &[("compression.type", "gzip")]);
    for codec in ["uncompressed"].into_iter().chain(CODECS) {
        cluster
            .act(
                Action::create_topic()
                    .topic(codec)
                    .config("compression.type", codec),
            )
            .unwrap();
        send(&producer, codec, &value);
        assert!(
            read_committed(&cluster, codec) == [value.as_str()],
            "{codec}"
        );
    }
}

#[test]
fn a_log_append_time_topic_stamps_the_brokers_time() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let before = now();
    let cluster = Cluster::builder()
        .set("log.message.timestamp.type", "LogAppendTime")
        .start()
        .unwrap();
    start_record(&producer(&cluster, &[]), "orders", |record| {
        record.payload(&b"x"[..]).timestamp(1234)
    })
    .offset()
    .unwrap();

    let Timestamp::LogAppendTime(stamped) =
        read_messages(&cluster, "orders", "read_committed")[0].timestamp()
    else {
        panic!("CreateTime")
    };
    assert!((before..=now()).contains(&stamped));
}

#[test]
fn a_timestamp_finds_the_first_record_at_or_after_it() {
    let cluster = Cluster::start().unwrap();
    let producer = producer(&cluster, &[]);
    for timestamp in [100, 300, 200] {
        start_record(&producer, "orders", |record| {
            record.payload(&b"x"[..]).timestamp(timestamp)
        })
        .offset()
        .unwrap();
    }
    let consumer = consumer(&cluster, "g", &[]);
    let found = [100, 101, 300, 301].map(|timestamp| {
        let mut wanted = TopicPartitionList::new();
        wanted
            .add_partition_offset("orders", 0, Offset::Offset(timestamp))
            .unwrap();
        consumer
            .offsets_for_times(wanted, PATIENCE)
            .unwrap()
            .elements()[0]
            .offset()
    });
    assert_eq!(
        found,
        [
            Offset::Offset(0),
            Offset::Offset(1),
            Offset::Offset(1),
            Offset::End
        ]
    );
}

#[test]
fn keyed_records_stay_in_the_partition_that_the_client_chose_in_order() {
    let cluster = Cluster::builder().topic("orders", 4).start().unwrap();
    let producer = producer(
        &cluster,
        &[("enable.idempotence", "true"), ("batch.num.messages", "7")],
    );
    let mut sent: Vec<(i32, String, String)> = (0..200)
        .map(|number| {
            (
                number % 10 % 4,
                format!("key {}", number % 10),
                number.to_string(),
            )
        })
        .collect();
    let deliveries: Vec<Delivery> = sent
        .iter()
        .map(|(partition, key, value)| {
            start_record(&producer, "orders", |record| {
                record
                    .partition(*partition)
                    .key(key.as_bytes())
                    .payload(value.as_bytes())
            })
        })
        .collect();
    assert!(
        deliveries
            .into_iter()
            .all(|delivery| delivery.offset().is_ok())
    );

    let messages = read_messages(&cluster, "orders", "read_committed");
    let read = messages.iter().map(|message| {
        (
            message.partition(),
            String::from_utf8_lossy(message.key().unwrap()).into_owned(),
            value(message),
        )
    });
    sent.sort_by_key(|(partition, ..)| *partition);
    assert_eq!(read.collect::<Vec<_>>(), sent);
}

#[test]
fn a_batch_over_the_topics_limit_is_refused_and_appends_nothing() {
    let cluster = Cluster::builder()
        .set("message.max.bytes", 200)
        .start()
        .unwrap();
    let error = start_send(&producer(&cluster, &[]), "orders", &"x".repeat(200))
        .offset()
        .unwrap_err();
    assert_eq!(
        error.rdkafka_error_code(),
        Some(RDKafkaErrorCode::MessageSizeTooLarge)
    );
    assert_eq!(partition(&cluster, "orders").log_end_offset, 0);
}
