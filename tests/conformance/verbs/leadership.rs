//! Moving leaders and replicas.

use kafka_protocol::messages::alter_partition_reassignments_request::*;
use kafka_protocol::messages::alter_replica_log_dirs_request::*;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::list_partition_reassignments_request::*;
use kafka_protocol::messages::*;

use super::admin::{TIMEOUT_MS, replicas};
use super::{call, indexes, map, new};
use crate::script::Step;
use crate::session::{Call, Session};
use crate::support::wire::text;
use crate::target::Handle;

pub fn build(session: &mut Session, step: &Step) -> Option<Call> {
    Some(match step.verb.as_str() {
        // Without `replicas`, it cancels.
        "reassign" => call(step, |v| {
            let topics = step.partitions(|_, index| {
                new!(ReassignablePartition {
                    partition_index: index,
                    replicas: replicas(step).map(|partitions| partitions.concat()),
                })
            });
            new!(AlterPartitionReassignmentsRequest {
                timeout_ms: step.or("timeout", TIMEOUT_MS),
                allow_replication_factor_change: !step.flag("same_factor") => v >= 1,
                topics: map(topics, |(topic, partitions)| new!(ReassignableTopic {
                    name: session.name(&topic),
                    partitions: partitions,
                })),
            })
        }),
        "list-reassignments" => call(step, |_| {
            let topics = map(indexes(step), |(topic, indexes)| {
                new!(ListPartitionReassignmentsTopics {
                    name: session.name(&topic),
                    partition_indexes: indexes,
                })
            });
            new!(ListPartitionReassignmentsRequest {
                timeout_ms: step.or("timeout", TIMEOUT_MS),
                topics: (!step.flag("all")).then_some(topics),
            })
        }),
        "alter-log-dirs" => call(step, |_| {
            let own = match &session.target.handle {
                Handle::Kafka(folder) => {
                    let folder = folder.canonicalize().unwrap();
                    format!("{}/{}.data", folder.display(), step.or("broker", 1))
                }
                Handle::Klamm(_) => "/klamm".into(),
            };
            let topics = map(indexes(step), |(topic, indexes)| {
                new!(AlterReplicaLogDirTopic {
                    name: session.name(&topic),
                    partitions: indexes,
                })
            });
            new!(AlterReplicaLogDirsRequest {
                dirs: vec![new!(AlterReplicaLogDir {
                    path: text(step.get("dir").unwrap_or(&own)),
                    topics: topics,
                })],
            })
        }),
        "elect-leaders" => call(step, |v| {
            let topics = map(indexes(step), |(topic, indexes)| {
                new!(TopicPartitions {
                    topic: session.name(&topic),
                    partitions: indexes,
                })
            });
            new!(ElectLeadersRequest {
                timeout_ms: step.or("timeout", TIMEOUT_MS),
                election_type: step.or("type", 0) => v >= 1,
                topic_partitions: (!step.flag("all")).then_some(topics),
            })
        }),
        _ => return None,
    })
}
