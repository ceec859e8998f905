//! Many connections, partitions and clusters.

use std::process::Command;

use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest, MetadataRequest, ProduceRequest};
use klamm::{Action, Cluster};

use crate::process::{
    MIB, Process, allow_many_files, connect, eventually, http, produce, status, values,
};
use crate::support::batch::Batch;
use crate::support::client::Client;
use crate::support::requests;

#[test]
fn a_thousand_connections_wait_for_a_record_and_each_write_one() {
    let mut klamm =
        Process::start("--topic bell --fault 'observe api=Fetch topic=bell times=always'");
    let mut clients: Vec<Client> = (0..1000).map(|_| klamm.connect()).collect();
    for (number, client) in clients.iter_mut().enumerate() {
        client
            .send(
                12,
                &requests::fetch("bell", 0, 0, 1000)
                    .with_min_bytes(1)
                    .with_max_wait_ms(i32::MAX),
            )
            .unwrap();
        client
            .send(
                9,
                &requests::produce("t", 0, Batch::of([format!("{number:04}")]).encode()),
            )
            .unwrap();
    }
    assert!(
        http(&klamm.control, "GET /v1/faults/1?wait_hits=1000", "").starts_with("HTTP/1.1 200")
    );
    klamm.check_bystander();
    produce(&mut klamm.connect(), "bell", Batch::of(["ring"]).encode());
    for client in &mut clients {
        let fetched = client.receive::<FetchRequest>(12).unwrap();
        assert_eq!(
            Batch::decode_all(fetched.responses[0].partitions[0].records.as_ref().unwrap()).len(),
            1
        );
        assert_eq!(
            client.receive::<ProduceRequest>(9).unwrap().responses[0].partition_responses[0]
                .error_code,
            0
        );
    }
    let mut stored = values(&mut clients[0], "t");
    stored.sort();
    assert!(
        stored
            .into_iter()
            .eq((0..1000).map(|number| format!("{number:04}")))
    );
}

#[test]
fn ten_thousand_partitions_keep_their_records_through_a_failover() {
    let cluster = Cluster::start().unwrap();
    cluster
        .act(
            Action::create_topic()
                .topic("t")
                .partitions(10_000)
                .assignment([1, 2, 3]),
        )
        .unwrap();
    let mut write = requests::produce("t", 0, Default::default());
    let mut fetch = requests::fetch("t", 0, 0, 1000);
    let (data, wanted) = (
        write.topic_data[0].partition_data.remove(0),
        fetch.topics[0].partitions.remove(0),
    );
    for partition in 0..10_000 {
        let batch = Batch::of([partition.to_string()]).encode();
        write.topic_data[0]
            .partition_data
            .push(data.clone().with_index(partition).with_records(Some(batch)));
        fetch.topics[0]
            .partitions
            .push(wanted.clone().with_partition(partition));
    }
    let written = connect(cluster.bootstrap()).call(9, &write).unwrap();
    assert!(
        written.responses[0]
            .partition_responses
            .iter()
            .all(|answer| answer.error_code == 0)
    );

    cluster.act(Action::stop_broker().broker(1)).unwrap();
    let mut client = connect(cluster.bootstrap().split(',').nth(1).unwrap());
    let metadata = client
        .call(12, &MetadataRequest::default().with_topics(None))
        .unwrap();
    assert_eq!(
        metadata.topics[0]
            .partitions
            .iter()
            .filter(|partition| partition.leader_id == 2)
            .count(),
        10_000
    );
    let fetched = client.call(12, &fetch).unwrap();
    let stored = fetched.responses[0].partitions.iter().map(|answer| {
        Batch::decode_all(answer.records.as_ref().unwrap())
            .remove(0)
            .records
            .remove(0)
            .value
    });
    assert!(stored.eq((0..10_000).map(|partition: i32| Some(partition.to_string().into_bytes()))));
}

#[test]
fn two_hundred_clusters_in_one_process_keep_apart() {
    allow_many_files();
    let clusters: Vec<Cluster> = (0..200)
        .map(|_| Cluster::builder().topic("t", 1).start().unwrap())
        .collect();
    for (number, cluster) in clusters.iter().enumerate() {
        produce(
            &mut connect(cluster.bootstrap()),
            "t",
            Batch::of([number.to_string()]).encode(),
        );
    }
    for (number, cluster) in clusters.iter().enumerate() {
        assert_eq!(
            values(&mut connect(cluster.bootstrap()), "t"),
            [number.to_string()]
        );
    }
}

#[test]
fn a_thousand_starts_and_drops_leave_nothing() {
    const ALONE: &str = "KLAMM_TEST_ALONE";
    // It counts what the whole process has, so it needs one to itself.
    if std::env::var_os(ALONE).is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone
            .args(["--exact", "load::a_thousand_starts_and_drops_leave_nothing"])
            .env(ALONE, "1")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        return assert!(said.contains("1 passed"), "{said}");
    }
    let batch = Batch::of([[0; 20_000]]).encode();
    let cycle = |_| {
        let cluster = Cluster::builder().topic("t", 1).start().unwrap();
        let mut client = connect(cluster.bootstrap());
        assert_eq!(produce(&mut client, "t", batch.clone()).error_code, 0);
        drop(cluster);
        assert!(client.call(0, &ApiVersionsRequest::default()).is_err());
    };
    // Every port is a file descriptor.
    let (pid, files) = (std::process::id(), || {
        std::fs::read_dir("/proc/self/fd").unwrap().count()
    });
    let threads = status(pid, "Threads");
    // The first runtime of a process opens a pair of sockets for signals, which stays.
    (0..50).for_each(cycle);
    let (before, warm) = ((threads, files()), status(pid, "VmRSS") << 10);
    (50..1000).for_each(cycle);
    eventually("the threads and files to go", || {
        (status(pid, "Threads"), files()) == before
    });
    let now = status(pid, "VmRSS") << 10;
    assert!(
        now < warm + 2 * MIB,
        "resident memory grew from {warm} to {now} bytes"
    );
}
