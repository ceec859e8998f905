//! The memory of deleted records goes back to the system.

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};

use crate::process::Process;
use crate::support::batch::Batch;
use crate::support::requests;
use crate::support::wire::text;

#[test]
fn delete_records_gives_back_nearly_all_and_does_so_again() {
    const PARTITIONS: i32 = 8;
    let klamm = Process::start(&format!("--topic d:{PARTITIONS}"));
    let mut client = klamm.connect();
    let batch = Batch::of([[1; 50_000]]).encode();
    let all = |index| {
        DeleteRecordsPartition::default()
            .with_partition_index(index)
            .with_offset(-1)
    };
    let topic = DeleteRecordsTopic::default()
        .with_name(text("d"))
        .with_partitions((0..PARTITIONS).map(all).collect());
    let delete = DeleteRecordsRequest::default().with_topics(vec![topic]);
    let idle = klamm.memory("RssAnon");
    // By the second time, the allocator has learnt to keep blocks of these sizes.
    for _ in 0..2 {
        for index in 0..1000 {
            let produce = requests::produce("d", index % PARTITIONS, batch.clone());
            client.call(9, &produce).unwrap();
        }
        let taken = klamm.memory("RssAnon") - idle;
        client.call(2, &delete).unwrap();
        let kept = klamm.memory("RssAnon").saturating_sub(idle);
        assert!(kept < taken / 10, "{kept} of {taken} bytes are kept");
    }
}
