use super::layers::Source;
use super::table::{BROKER, GROUP, TOPIC};
use super::*;
use crate::model::kafka::ErrorCode;
use crate::model::records::codec::Compression;

fn settings<T: FromIterator<(String, String)>>(words: &str) -> T {
    let pairs = words.split_whitespace().filter_map(|it| it.split_once('='));
    pairs.map(|(k, v)| (k.into(), v.into())).collect()
}

fn broker(words: &str) -> BrokerConfig {
    BrokerConfig::new(3, Timing::Prompt, &settings::<Vec<_>>(words)).unwrap()
}

#[test]
fn every_definition_is_found_and_allows_its_default() {
    for table in [BROKER, TOPIC, GROUP] {
        for definition in table.all() {
            assert_eq!(table.get(definition.name).unwrap().name, definition.name);
            if let Some(default) = definition.default {
                assert_eq!(definition.check(default).unwrap(), default);
            }
        }
        for name in ["", "a", "min", "zzz", "é"] {
            assert!(table.get(name).is_none());
        }
    }
}

#[test]
fn defaults_are_kafkas_but_for_those_that_would_slow_a_test() {
    let config = broker("");
    assert_eq!(config.default_replication_factor, 3);
    assert_eq!(config.transaction_max_timeout_ms, 900_000);
    assert_eq!(config.transaction_version, 2);
    assert_eq!(config.max_connections, 10_000);
    assert_eq!(config.group, GroupConfig::default());
    assert_eq!(config.group.initial_rebalance_delay_ms, 0);
    assert_eq!(config.group.consumer_heartbeat_interval_ms, 300);
    assert_eq!(config.group.offsets_retention_ms, 604_800_000);
    let topic = config.topic(Settings::new()).unwrap();
    assert_eq!(topic.max_message_bytes, 1_048_588);
    assert_eq!((topic.retention_ms, topic.retention_bytes), (None, None));
    assert_eq!((topic.delete, topic.compact), (true, false));
    assert!(config.warnings().is_empty() && topic.warnings().is_empty());
    let single = BrokerConfig::new(1, Timing::Prompt, &[]).unwrap();
    assert_eq!(single.default_replication_factor, 1);
}

#[test]
fn a_mistaken_setting_is_explained() {
    for (words, expected) in [
        ("num.partition=2", r#"did you mean "num.partitions""#),
        ("transaction.verison=1", r#"mean "transaction.version""#),
        ("retention.ms=5", r#"did you mean "log.retention.ms""#),
        ("transaction.version=3", "expected 0, 1 or 2"),
        ("num.partitions=0", "a 32-bit integer of at least 1"),
        ("num.partitions=2147483648", "a 32-bit integer"),
        ("delete.topic.enable=yes", "true or false"),
        ("compression.type=GZIP", "uncompressed, zstd"),
        ("compression.gzip.level=0", "-1, 1 to 9"),
        ("log.cleanup.policy=delete,", "compact, delete"),
        ("log.retention.hours=0", "at least 1"),
        ("group.max.session.timeout.ms=1", "must not exceed"),
    ] {
        let error = BrokerConfig::new(3, Timing::Prompt, &settings::<Vec<_>>(words)).unwrap_err();
        assert!(error.to_string().contains(expected), "{words}: {error}");
    }
}

#[test]
fn a_topic_inherits_from_the_broker_in_its_own_unit() {
    let config = broker("log.retention.hours=2 message.max.bytes=+100 compression.type=lz4");
    let topic = config.topic(settings("max.message.bytes=7")).unwrap();
    assert_eq!(topic.retention_ms, Some(7_200_000));
    assert_eq!(topic.max_message_bytes, 7);
    assert_eq!(topic.compression, Some(Compression::Lz4));
    let topic = config.topic(settings("retention.ms=-1")).unwrap();
    assert_eq!((topic.retention_ms, topic.max_message_bytes), (None, 100));
    assert!(config.warnings().is_empty() && topic.warnings().is_empty());
}

#[test]
fn a_setting_without_effect_is_described_and_warned_about() {
    let config = broker("num.io.threads=2");
    let overrides: Settings =
        settings("cleanup.policy=compact min.cleanable.dirty.ratio=1e-4 flush.ms=1");
    let topic = config.topic(overrides.clone()).unwrap();
    assert!(topic.compact);
    assert_eq!((config.warnings().len(), topic.warnings().len()), (1, 1));
    let described = |entries: Vec<Entry>, name| {
        let entry = entries.into_iter().find(|entry| entry.name == name);
        entry.map(|entry| (entry.value.unwrap(), entry.source))
    };
    assert_eq!(
        described(
            config.describe_topic(&overrides),
            "min.cleanable.dirty.ratio"
        ),
        Some(("1.0E-4".into(), Source::Topic))
    );
    assert_eq!(
        described(config.describe_broker(1, Settings::new()), "num.io.threads"),
        Some(("2".into(), Source::Static))
    );
}

#[test]
fn a_dynamic_setting_wins_until_it_is_deleted() {
    let mut config = broker("producer.id.expiration.ms=1");
    let mut change = |broker, change| {
        let changes = [("producer.id.expiration.ms", change)];
        let next = config.with_dynamic(broker, config.dynamic(broker), &changes)?;
        config = next;
        Ok::<_, crate::model::kafka::Refusal>(config.producer_id_expiration_ms)
    };
    assert_eq!(change(Some(2), Change::Set("3")), Ok(3));
    assert_eq!(change(None, Change::Set("2")), Ok(3));
    let refused = change(None, Change::Set("0")).unwrap_err();
    assert_eq!(refused.error, ErrorCode::InvalidRequest);
    assert_eq!(change(Some(2), Change::Delete), Ok(2));
    assert_eq!(change(None, Change::Delete), Ok(1));
}

#[test]
fn kafkas_numbers_of_configs_are_described() {
    let config = broker("");
    assert_eq!(config.describe_topic(&Settings::new()).len(), 33);
    assert_eq!(config.describe_broker(1, Settings::new()).len(), 340);
}

#[test]
fn the_manual_lists_every_config_that_has_an_effect() {
    let pages = ["docs/configuration.md", "docs/share-groups.md"];
    let manual = pages
        .map(|it| std::fs::read_to_string(it).unwrap())
        .concat();
    let has_own_row =
        |name: &&&str| !name.starts_with("log.retention.") && !name.starts_with("log.roll.");
    for name in warnings::EFFECTIVE.iter().filter(has_own_row) {
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
    }
}
