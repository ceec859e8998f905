//! Finding one's way round the cluster, and changing its topics and configs.

use kafka_protocol::messages::create_partitions_request::*;
use kafka_protocol::messages::create_topics_request::*;
use kafka_protocol::messages::delete_topics_request::*;
use kafka_protocol::messages::describe_configs_request::*;
use kafka_protocol::messages::describe_log_dirs_request::*;
use kafka_protocol::messages::metadata_request::*;
use kafka_protocol::messages::*;
use kafka_protocol::messages::{
    alter_configs_request as whole, incremental_alter_configs_request as incremental,
};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{call, indexes, map, new};
use crate::script::{Step, Variant};
use crate::session::{Call, Session};
use crate::support::wire::text;
use crate::tree::Node;

pub const TIMEOUT_MS: i32 = 30_000;

pub fn build(session: &mut Session, step: &Step) -> Option<Call> {
    Some(match step.verb.as_str() {
        "api-versions" => call(step, |v| {
            new!(ApiVersionsRequest {
                client_software_name: text(step.get("software").unwrap_or("case")) => v >= 3,
                client_software_version: text(step.get("release").unwrap_or("1.0")) => v >= 3,
            })
        }),
        "metadata" => call(step, |v| {
            let by_id = step.flag("by_id");
            let topics = step.each(|topic| {
                new!(MetadataRequestTopic {
                    name: (!by_id).then(|| session.name(topic)),
                    topic_id: if by_id {
                        session.topic_id(topic)
                    } else {
                        Uuid::nil()
                    },
                })
            });
            new!(MetadataRequest {
                topics: (!step.flag("all")).then_some(topics),
                allow_auto_topic_creation: step.flag("create") => v >= 4,
                include_cluster_authorized_operations: step.flag("operations") => (8..=10).contains(&v),
                include_topic_authorized_operations: step.flag("operations") => v >= 8,
            })
        }),
        "describe-topic-partitions" => call(step, |_| {
            let cursor = step.get("cursor").and_then(|it| it.split_once('/'));
            new!(DescribeTopicPartitionsRequest {
                topics: step.each(
                    |topic| new!(describe_topic_partitions_request::TopicRequest {
                        name: session.name(topic)
                    })
                ),
                response_partition_limit: step.or("limit", 2000),
                cursor: cursor.map(|(topic, index)| new!(
                    describe_topic_partitions_request::Cursor {
                        topic_name: session.name(topic),
                        partition_index: index.parse().expect("a partition"),
                    }
                )),
            })
        }),
        "find-coordinator" => call(step, |v| {
            new!(FindCoordinatorRequest {
                key_type: step.or("type", 0) => v >= 1,
                key: session.name(&step.words[0]) => v < 4,
                coordinator_keys: step.each(|key| session.name(key)) => v >= 4,
            })
        }),
        "describe-cluster" => call(step, |v| {
            new!(DescribeClusterRequest {
                include_cluster_authorized_operations: step.flag("operations"),
                endpoint_type: step.or("endpoint_type", 1) => v >= 1,
                include_fenced_brokers: step.flag("fenced") => v >= 2,
            })
        }),
        "describe-quorum" => call(step, |_| {
            let partitions = step.partitions(|_, index| {
                new!(describe_quorum_request::PartitionData {
                    partition_index: index
                })
            });
            new!(DescribeQuorumRequest {
                topics: map(partitions, |(topic, partitions)| new!(
                    describe_quorum_request::TopicData {
                        topic_name: session.name(&topic),
                        partitions: partitions,
                    }
                )),
            })
        }),
        "describe-log-dirs" => call(step, |_| {
            new!(DescribeLogDirsRequest {
                topics: (!step.flag("all")).then(|| map(indexes(step), |(topic, indexes)| {
                    new!(DescribableLogDirTopic {
                        topic: session.name(&topic),
                        partitions: indexes
                    })
                })),
            })
        }),
        "topic" | "create-topics" | "create-partitions" | "delete-topics" => topics(session, step),
        "describe-configs" | "alter-configs" | "incremental-alter-configs" => {
            configs(session, step)
        }
        "list-config-resources" => call(step, |v| {
            new!(ListConfigResourcesRequest {
                resource_types: step.list("types").unwrap_or_default() => v >= 1,
            })
        }),
        "bytes" => {
            let hex = step.words.concat();
            let bytes = (0..hex.len())
                .step_by(2)
                .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hex"));
            Call::raw(bytes.collect(), |frame| {
                Node::Text(frame.iter().map(|byte| format!("{byte:02x}")).collect())
            })
        }
        _ => return None,
    })
}

/// `replicas=1:2,2:3` is two partitions, led by brokers 1 and 2.
pub fn replicas(step: &Step) -> Option<Vec<Vec<BrokerId>>> {
    let brokers = |ids: String| map(ids.split(':'), |id| BrokerId(id.parse().expect("a broker")));
    step.list("replicas")
        .map(|partitions| map(partitions, brokers))
}

fn topics(session: &mut Session, step: &Step) -> Call {
    let create = || {
        let topics = step.each(|topic| {
            new!(CreatableTopic {
                name: session.name(topic),
                num_partitions: step.or("partitions", -1),
                replication_factor: step.or("factor", -1),
                assignments: map(
                    replicas(step)
                        .unwrap_or_default()
                        .into_iter()
                        .zip(step.or("first", 0)..),
                    |(brokers, index)| {
                        new!(CreatableReplicaAssignment {
                            partition_index: index,
                            broker_ids: brokers
                        })
                    }
                ),
                configs: map(step.configs(), |(key, value)| {
                    new!(CreatableTopicConfig {
                        name: text(key),
                        value: value.as_deref().map(text)
                    })
                }),
            })
        });
        new!(CreateTopicsRequest {
            topics: topics,
            timeout_ms: TIMEOUT_MS,
            validate_only: step.flag("validate")
        })
    };
    match step.verb.as_str() {
        // For setting the scene: always at the version that tells the id, and with a short answer.
        "topic" => {
            let mut call = call(&Step::parse("topic", &Variant::new()), |_| create());
            let decode = call.decode.take().unwrap();
            Call::raw(call.bytes, move |frame| {
                let response = decode(frame);
                let field = |key: &str, node: fn(String) -> Node| {
                    (key.to_owned(), node(response.find(key).unwrap().to_owned()))
                };
                Node::Struct(vec![
                    field("name", Node::Text),
                    field("topic_id", Node::Atom),
                    field("error_code", Node::Atom),
                ])
            })
        }
        "create-topics" => call(step, |_| create()),
        "create-partitions" => call(step, |_| {
            new!(CreatePartitionsRequest {
                timeout_ms: TIMEOUT_MS,
                validate_only: step.flag("validate"),
                topics: step.each(|topic| new!(CreatePartitionsTopic {
                    name: session.name(topic),
                    count: step.or("count", 2),
                    assignments: replicas(step).map(|partitions| {
                        map(partitions, |brokers| {
                            new!(CreatePartitionsAssignment {
                                broker_ids: brokers
                            })
                        })
                    }),
                })),
            })
        }),
        _ => call(step, |v| {
            new!(DeleteTopicsRequest {
                timeout_ms: TIMEOUT_MS,
                topic_names: step.each(|topic| session.name(topic)) => v < 6,
                topics: step.each(|topic| new!(DeleteTopicState {
                    name: step.or("by_name", !step.flag("by_id")).then(|| session.name(topic)),
                    topic_id: session.topic_id(topic) => step.flag("by_id"),
                })) => v >= 6,
            })
        }),
    }
}

fn configs(session: &Session, step: &Step) -> Call {
    let resource_type = || step.or("type", 2);
    let value = |value: Option<String>| value.map(StrBytes::from_string);
    match step.verb.as_str() {
        "describe-configs" => call(step, |v| {
            new!(DescribeConfigsRequest {
                include_synonyms: step.flag("synonyms"),
                include_documentation: step.flag("documentation") => v >= 3,
                resources: step.each(|name| new!(DescribeConfigsResource {
                    resource_type: resource_type(),
                    resource_name: session.name(name),
                    configuration_keys: step.list("keys").map(|keys| map(keys, StrBytes::from_string)),
                })),
            })
        }),
        "alter-configs" => call(step, |_| {
            new!(AlterConfigsRequest {
                validate_only: step.flag("validate"),
                resources: step.each(|name| new!(whole::AlterConfigsResource {
                    resource_type: resource_type(),
                    resource_name: session.name(name),
                    configs: map(step.configs(), |(key, new)| new!(whole::AlterableConfig {
                        name: text(key),
                        value: value(new)
                    })),
                })),
            })
        }),
        _ => call(step, |_| {
            new!(IncrementalAlterConfigsRequest {
                validate_only: step.flag("validate"),
                resources: step.each(|name| new!(incremental::AlterConfigsResource {
                    resource_type: resource_type(),
                    resource_name: session.name(name),
                    configs: map(step.configs(), |(key, new)| new!(
                        incremental::AlterableConfig {
                            name: text(key),
                            value: value(new),
                            config_operation: ["set", "delete", "append", "subtract"]
                                .iter()
                                .position(|name| *name == step.get("op").unwrap_or("set"))
                                .expect("an operation")
                                as i8,
                        }
                    )),
                })),
            })
        }),
    }
}
