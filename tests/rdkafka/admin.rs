//! Topics and configs through the admin client, and retention.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use klamm::Cluster;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigSource, NewPartitions, NewTopic,
    ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use tokio::runtime::{Builder, Runtime};

use crate::clients::*;

struct Admin {
    client: AdminClient<DefaultClientContext>,
    options: AdminOptions,
}

fn wait<T>(reply: impl Future<Output = Result<T, KafkaError>>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().build().unwrap());
    RUNTIME.block_on(reply).unwrap()
}

fn only<T, N>(mut results: Vec<Result<T, (N, Code)>>) -> Result<(), Code> {
    assert_eq!(results.len(), 1);
    results.remove(0).map(drop).map_err(|(_, code)| code)
}

impl Admin {
    fn new(cluster: &Cluster) -> Self {
        Self {
            client: config(cluster, &[]).create().unwrap(),
            options: AdminOptions::new().request_timeout(Some(PATIENCE)),
        }
    }

    fn create(
        &self,
        name: &str,
        partitions: i32,
        replication: TopicReplication,
        settings: Settings,
    ) -> Result<(), Code> {
        let mut topic = NewTopic::new(name, partitions, replication);
        topic.config = settings.to_vec();
        only(wait(self.client.create_topics([&topic], &self.options)))
    }

    fn create_plain(&self, name: &str, settings: Settings) -> Result<(), Code> {
        self.create(name, 1, TopicReplication::Fixed(-1), settings)
    }

    fn grow(&self, partitions: NewPartitions) -> Result<(), Code> {
        only(wait(
            self.client.create_partitions([&partitions], &self.options),
        ))
    }

    fn delete(&self, name: &str) -> Result<(), Code> {
        only(wait(self.client.delete_topics(&[name], &self.options)))
    }

    fn alter(&self, resource: ResourceSpecifier, settings: Settings) {
        let mut change = AlterConfig::new(resource);
        change.entries.extend(settings.iter().copied());
        only(wait(self.client.alter_configs([&change], &self.options))).unwrap();
    }

    fn describe(&self, resource: ResourceSpecifier, name: &str) -> (String, ConfigSource) {
        let described = wait(self.client.describe_configs([&resource], &self.options))
            .remove(0)
            .unwrap();
        let entry = described
            .entries
            .into_iter()
            .find(|entry| entry.name == name)
            .unwrap();
        (entry.value.unwrap(), entry.source)
    }
}

fn replicas(cluster: &Cluster, topic: &str) -> Vec<Vec<i32>> {
    let partitions = cluster
        .state()
        .partitions
        .into_iter()
        .filter(|state| state.topic == topic);
    partitions
        .map(|state| {
            state
                .replicas
                .iter()
                .map(|replica| replica.broker)
                .collect()
        })
        .collect()
}

#[test]
fn a_topic_is_created_grown_and_deleted() {
    let cluster = Cluster::start().unwrap();
    let admin = Admin::new(&cluster);
    admin
        .create("t", 2, TopicReplication::Variable(&[&[3, 1], &[2, 3]]), &[])
        .unwrap();
    assert_eq!(admin.create_plain("t", &[]), Err(Code::TopicAlreadyExists));
    admin
        .grow(NewPartitions::new("t", 3).assign(&[&[1, 3]]))
        .unwrap();
    admin.grow(NewPartitions::new("t", 4)).unwrap();
    assert_eq!(
        admin.grow(NewPartitions::new("t", 4)),
        Err(Code::InvalidPartitions)
    );
    assert_eq!(
        admin.grow(NewPartitions::new("t", 5).assign(&[&[1]])),
        Err(Code::InvalidReplicaAssignment)
    );
    assert_eq!(replicas(&cluster, "t"), [[3, 1], [2, 3], [1, 3], [1, 2]]);

    send(&producer(&cluster, &[]), "t", "old");
    admin.delete("t").unwrap();
    assert_eq!(admin.delete("t"), Err(Code::UnknownTopicOrPartition));
    admin.create_plain("t", &[]).unwrap();
    assert_eq!(read_uncommitted(&cluster, "t"), [""; 0]);
}

#[test]
fn a_refused_request_changes_nothing() {
    let cluster = Cluster::builder()
        .topic("kept", 1)
        .set("delete.topic.enable", false)
        .start()
        .unwrap();
    let mut admin = Admin::new(&cluster);
    assert_eq!(admin.delete("kept"), Err(Code::TopicDeletionDisabled));
    assert_eq!(
        admin.create("t", 1, TopicReplication::Fixed(4), &[]),
        Err(Code::InvalidReplicationFactor)
    );
    assert_eq!(
        admin.create("t", 10_001, TopicReplication::Fixed(1), &[]),
        Err(Code::PolicyViolation)
    );
    assert_eq!(
        admin.create_plain("t", &[("retention.msec", "1")]),
        Err(Code::InvalidConfig)
    );
    admin.options = admin.options.validate_only(true);
    admin.create_plain("t", &[]).unwrap();
    admin.grow(NewPartitions::new("kept", 2)).unwrap();
    assert_eq!(cluster.state().partitions.len(), 1);
}

#[test]
fn a_creation_can_fail_after_it_was_applied() {
    let cluster = Cluster::start().unwrap();
    let admin = Admin::new(&cluster);
    let rule = fault(
        &cluster,
        "error-after-apply api=CreateTopics topic=t error=POLICY_VIOLATION",
    );
    admin.create_plain("other", &[]).unwrap();
    assert_eq!(admin.create_plain("t", &[]), Err(Code::PolicyViolation));
    assert_eq!(cluster.hits(rule), Ok(1));
    assert_eq!(admin.create_plain("t", &[]), Err(Code::TopicAlreadyExists));
}

#[test]
fn altered_configs_take_effect_and_name_their_source() {
    let cluster = Cluster::builder()
        .topic("t", 1)
        .set("message.max.bytes", 5000)
        .start()
        .unwrap();
    let (admin, producer) = (Admin::new(&cluster), producer(&cluster, &[]));
    let limit = || admin.describe(ResourceSpecifier::Topic("t"), "max.message.bytes");
    let fits = || match start_send(&producer, "t", &"x".repeat(1000)).offset() {
        Err(KafkaError::MessageProduction(Code::MessageSizeTooLarge)) => false,
        result => result.map(|_| true).unwrap(),
    };
    assert_eq!(
        (limit(), fits()),
        (("5000".into(), ConfigSource::StaticBroker), true)
    );
    admin.alter(
        ResourceSpecifier::Broker(2),
        &[("message.max.bytes", "500")],
    );
    assert_eq!(
        (limit(), fits()),
        (("500".into(), ConfigSource::DynamicBroker), false)
    );
    admin.alter(
        ResourceSpecifier::Topic("t"),
        &[("max.message.bytes", "2000")],
    );
    assert_eq!(
        (limit(), fits()),
        (("2000".into(), ConfigSource::DynamicTopic), true)
    );
    admin.alter(ResourceSpecifier::Topic("t"), &[("segment.ms", "7")]);
    assert!(!fits());
    assert_eq!(
        admin
            .describe(ResourceSpecifier::Topic("t"), "segment.ms")
            .0,
        "7"
    );
    assert_eq!(
        admin.describe(ResourceSpecifier::Broker(3), "node.id").0,
        "3"
    );
}

#[test]
fn deleted_records_are_gone_for_a_new_consumer() {
    let cluster = Cluster::builder().topic("t", 1).start().unwrap();
    let (admin, producer) = (Admin::new(&cluster), producer(&cluster, &[]));
    for value in ["a", "b", "c"] {
        send(&producer, "t", value);
    }
    let delete_before = |offset| {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset("t", 0, offset).unwrap();
        let results = wait(admin.client.delete_records(&offsets, &admin.options));
        let result = results.find_partition("t", 0).unwrap();
        result.error().map(|()| result.offset()).ok()
    };
    assert_eq!(delete_before(Offset::Offset(4)), None);
    assert_eq!(delete_before(Offset::Offset(2)), Some(Offset::Offset(2)));
    assert_eq!(read_committed(&cluster, "t"), ["c"]);
    assert_eq!(delete_before(Offset::End), Some(Offset::Offset(3)));
}

#[test]
fn old_records_stay_until_retention_ms_is_set() {
    const DAY: i64 = 86_400_000;
    let hurried = Cluster::builder().set("log.retention.check.interval.ms", 1);
    let cluster = hurried.topic("t", 1).start().unwrap();
    let (admin, producer) = (Admin::new(&cluster), producer(&cluster, &[]));
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64;
    for (value, timestamp) in [("old", now - 30 * DAY), ("new", now)] {
        start_record(&producer, "t", |record| {
            record.payload(value.as_bytes()).timestamp(timestamp)
        })
        .offset()
        .unwrap();
    }
    assert_eq!(read_committed(&cluster, "t"), ["old", "new"]);

    let starts_at = |offset| {
        wait_until(&cluster, |state| {
            state.partitions[0].log_start_offset == offset
        })
    };
    admin.alter(
        ResourceSpecifier::Topic("t"),
        &[("retention.ms", &DAY.to_string())],
    );
    starts_at(1);
    assert_eq!(read_committed(&cluster, "t"), ["new"]);

    // This one is not yet due when it is written, so only the clock can delete it.
    admin.alter(
        ResourceSpecifier::Topic("t"),
        &[
            ("retention.ms", "200"),
            ("message.timestamp.type", "LogAppendTime"),
        ],
    );
    send(&producer, "t", "last");
    starts_at(3);
}

#[test]
fn retention_bytes_keeps_the_newest_records_unless_the_topic_is_only_compacted() {
    let cluster = Cluster::builder()
        .set("log.retention.bytes", 1_500_000)
        .set("log.segment.bytes", 1 << 20)
        .set("log.retention.check.interval.ms", 1)
        .start()
        .unwrap();
    let (admin, producer) = (Admin::new(&cluster), producer(&cluster, &[]));
    let values = ["a", "b", "c", "d"].map(|letter| letter.repeat(900_000));
    for policy in ["compact", "delete"] {
        admin
            .create_plain(policy, &[("cleanup.policy", policy)])
            .unwrap();
        for value in &values {
            start_record(&producer, policy, |record| {
                record.key(b"key").payload(value.as_bytes())
            })
            .offset()
            .unwrap();
        }
    }
    wait_until(&cluster, |state| {
        state.partition("delete", 0).unwrap().log_start_offset == 2
    });
    assert_eq!(read_committed(&cluster, "delete"), values[2..]);
    assert_eq!(read_committed(&cluster, "compact"), values);
}
