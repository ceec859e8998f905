//! Requests to the group coordinator. The first word names the group, and `as` the member.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::*;
use kafka_protocol::messages::leave_group_request::*;
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_delete_request::*;
use kafka_protocol::messages::offset_fetch_request::*;
use kafka_protocol::messages::sync_group_request::*;
use kafka_protocol::messages::txn_offset_commit_request::*;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::{call, indexes, map, new};
use crate::script::Step;
use crate::session::{Call, Session, relative};
use crate::support::wire::text;

/// Who a step says it is: the member `as`, but for `member`, `generation` and `instance`.
struct Identity {
    id: StrBytes,
    generation: i32,
    instance: Option<StrBytes>,
}

fn identity(session: &Session, step: &Step) -> Identity {
    let member = step.get("as").and_then(|name| session.members.get(name));
    Identity {
        id: text(
            step.get("member")
                .or(member.map(|member| member.id.as_str()))
                .unwrap_or(""),
        ),
        generation: relative(
            step.get("generation"),
            member.map_or(-1, |member| member.generation),
        ),
        instance: step.get("instance").map(text),
    }
}

fn texts(step: &Step, key: &str) -> Vec<StrBytes> {
    map(
        step.list::<String>(key).unwrap_or_default(),
        StrBytes::from_string,
    )
}

pub fn build(session: &mut Session, step: &Step) -> Option<Call> {
    let groups = || step.each(|group| session.name(group));
    let call = match step.verb.as_str() {
        "join" | "sync" | "heartbeat" | "leave" | "consumer-heartbeat" => membership(session, step),
        "offset-commit" | "txn-offset-commit" | "offset-fetch" | "offset-delete" => {
            offsets(session, step)
        }
        "describe-groups" => call(step, |v| {
            new!(DescribeGroupsRequest {
                groups: groups(),
                include_authorized_operations: step.flag("operations") => v >= 3,
            })
        }),
        "consumer-describe" => call(step, |_| {
            new!(ConsumerGroupDescribeRequest {
                group_ids: groups(),
                include_authorized_operations: step.flag("operations"),
            })
        }),
        "delete-groups" => call(step, |_| {
            new!(DeleteGroupsRequest {
                groups_names: groups()
            })
        }),
        "list-groups" => call(step, |_| {
            new!(ListGroupsRequest {
                states_filter: texts(step, "states"),
                types_filter: texts(step, "types"),
            })
        }),
        _ => return None,
    };
    Some(
        call.to(
            0,
            step.words
                .first()
                .and_then(|group| session.full_name(group))
                .as_deref(),
        ),
    )
}

/// What a consumer sends as its protocol's metadata, in the version `embedded`.
/// With `+owns_all` it owns what its last sync brought.
fn subscription(session: &Session, step: &Step) -> Bytes {
    let topics = step.list::<String>("topics").unwrap_or_default();
    let version: i16 = step.or("embedded", 0);
    let member = session.members.get(step.get("as").unwrap());
    let owns_all = step.flag("owns_all");
    let synced = member.filter(|it| owns_all && !it.synced.is_empty());
    let synced = synced.map(|it| ConsumerProtocolAssignment::decode(&mut it.synced.slice(2..), 0));
    let owned = synced
        .into_iter()
        .flat_map(|it| it.unwrap().assigned_partitions);
    let subscription = new!(ConsumerProtocolSubscription {
        topics: map(topics, |topic| session.name(&topic)),
        owned_partitions: map(owned, |it| new!(consumer_protocol_subscription::TopicPartition {
            topic: it.topic,
            partitions: it.partitions,
        })) => version >= 1,
        rack_id: step.get("rack").map(text) => version >= 3,
    });
    embed(&subscription, version)
}

fn embed(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(version);
    message.encode(&mut bytes, version.clamp(0, 3)).unwrap();
    bytes.into()
}

/// A word for each member in `assign`. Or else the step's partitions, each for the member in `to` or for the sender.
fn assignments(session: &Session, step: &Step) -> Vec<(String, Bytes)> {
    if let Some(names) = step.list::<String>("assign") {
        return map(names, |name| (name.clone(), format!("for {name}").into()));
    }
    let owner = || step.get("to").or(step.get("as")).unwrap().to_owned();
    let mut shares = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (topic, partitions) in step.partitions(|_, index| (owner(), index)) {
        for (name, index) in partitions {
            let share = shares.entry(name).or_default();
            share.entry(topic.clone()).or_default().push(index);
        }
    }
    map(shares, |(name, share)| {
        let assignment = new!(ConsumerProtocolAssignment {
            assigned_partitions: map(share, |(topic, indexes)| {
                new!(consumer_protocol_assignment::TopicPartition {
                    topic: session.name(&topic),
                    partitions: indexes,
                })
            }),
            user_data: step.text("user_data", "null").map(Bytes::from),
        });
        (name, embed(&assignment, 0))
    })
}

fn membership(session: &mut Session, step: &Step) -> Call {
    let group: GroupId = session.name(&step.words[0]);
    let Identity {
        id,
        generation,
        instance,
    } = identity(session, step);
    match step.verb.as_str() {
        "join" => call(step, |v| {
            let metadata = if step.get("topics").is_some() {
                subscription(session, step)
            } else {
                step.text("metadata", "m").unwrap().into()
            };
            new!(JoinGroupRequest {
                group_id: group,
                member_id: id,
                group_instance_id: instance => v >= 5,
                session_timeout_ms: step.or("session_timeout", 300_000),
                rebalance_timeout_ms: step.or("rebalance_timeout", 300_000) => v >= 1,
                protocol_type: text(step.get("type").unwrap_or("plain")),
                protocols: map(step.list("protocols").unwrap_or(vec!["range".to_owned()]), |name| {
                    new!(JoinGroupRequestProtocol { name: text(&name), metadata: metadata.clone() })
                }),
            })
        }),
        "sync" => call(step, |v| {
            new!(SyncGroupRequest {
                group_id: group,
                member_id: id,
                generation_id: generation,
                group_instance_id: instance => v >= 3,
                protocol_type: step.text("type", "plain").as_deref().map(text) => v >= 5,
                protocol_name: step.text("protocol", "range").as_deref().map(text) => v >= 5,
                assignments: map(assignments(session, step), |(name, assignment)| {
                    new!(SyncGroupRequestAssignment {
                        member_id: text(session.members.get(&name).map_or(&name, |it| &it.id)),
                        assignment: assignment,
                    })
                }),
            })
        }),
        "heartbeat" => call(step, |v| {
            new!(HeartbeatRequest {
                group_id: group,
                member_id: id,
                generation_id: generation,
                group_instance_id: instance => v >= 3,
            })
        }),
        "leave" => call(step, |v| {
            new!(LeaveGroupRequest {
                group_id: group,
                member_id: id.clone() => v < 3,
                members: vec![new!(MemberIdentity { member_id: id, group_instance_id: instance })] => v >= 3,
            })
        }),
        _ => call(step, |v| {
            // `+join` sends all that a first heartbeat must; from v1 on the member picks its id.
            let join = step.flag("join");
            let picks_id = v >= 1 && id.is_empty() && step.get("member").is_none();
            let mut owned = map(indexes(step), |(topic, indexes)| {
                (session.topic_id(&topic), indexes)
            });
            // `+owns_all` says that it owns what it was last assigned.
            let owns_all = step.flag("owns_all");
            if let Some(member) = session
                .members
                .get(step.get("as").unwrap())
                .filter(|_| owns_all)
            {
                owned.clone_from(&member.assignment);
            }
            let owned = map(owned, |(id, indexes)| {
                new!(TopicPartitions {
                    topic_id: id,
                    partitions: indexes
                })
            });
            new!(ConsumerGroupHeartbeatRequest {
                group_id: group,
                member_id: if picks_id {
                    text(step.get("as").unwrap())
                } else {
                    id
                },
                member_epoch: if join { 0 } else { generation },
                instance_id: instance,
                rebalance_timeout_ms: step.or("rebalance_timeout", if join { 300_000 } else { -1 }),
                subscribed_topic_names: step
                    .list::<String>("topics")
                    .map(|topics| map(topics, |topic| session.name(&topic))),
                subscribed_topic_regex: step.get("regex").map(|regex| session.name(regex)),
                server_assignor: step.get("assignor").map(text),
                topic_partitions: (step.flag("owns_none") || owns_all || join || !owned.is_empty())
                    .then_some(owned),
            })
        }),
    }
}

fn offsets(session: &mut Session, step: &Step) -> Call {
    let group: GroupId = session.name(&step.words[0]);
    let Identity {
        id,
        generation,
        instance,
    } = identity(session, step);
    let metadata = || step.text("metadata", "").as_deref().map(text);
    match step.verb.as_str() {
        "offset-commit" => call(step, |v| {
            let partitions = step.partitions(|_, index| {
                new!(OffsetCommitRequestPartition {
                    partition_index: index,
                    committed_offset: step.or("offset", 1),
                    committed_leader_epoch: step.or("leader_epoch", -1) => v >= 6,
                    committed_metadata: metadata(),
                })
            });
            new!(OffsetCommitRequest {
                group_id: group,
                member_id: id,
                generation_id_or_member_epoch: generation,
                group_instance_id: instance => v >= 7,
                topics: map(partitions, |(topic, partitions)| new!(OffsetCommitRequestTopic {
                    name: session.name(&topic),
                    partitions: partitions,
                })),
            })
        }),
        "txn-offset-commit" => call(step, |v| {
            let producer = session.producer(step.get("by").expect("by=PRODUCER"), step);
            let partitions = step.partitions(|_, index| {
                new!(TxnOffsetCommitRequestPartition {
                    partition_index: index,
                    committed_offset: step.or("offset", 1),
                    committed_leader_epoch: step.or("leader_epoch", -1) => v >= 2,
                    committed_metadata: metadata(),
                })
            });
            new!(TxnOffsetCommitRequest {
                transactional_id: text(&producer.transactional_id.unwrap()),
                producer_id: producer.id.into(),
                producer_epoch: producer.epoch,
                group_id: group,
                member_id: id => v >= 3,
                generation_id_or_member_epoch: generation => v >= 3,
                group_instance_id: instance => v >= 3,
                topics: map(partitions, |(topic, partitions)| new!(TxnOffsetCommitRequestTopic {
                    name: session.name(&topic),
                    partitions: partitions,
                })),
            })
        }),
        "offset-fetch" => call(step, |v| {
            // With no partitions, all of the group's.
            let topics = Some(indexes(step)).filter(|topics| !topics.is_empty());
            let of_group = new!(OffsetFetchRequestGroup {
                group_id: group.clone(),
                member_id: Some(id.clone()) => v >= 9 && !id.is_empty(),
                member_epoch: generation => v >= 9,
                topics: topics.clone().map(|topics| map(topics, |(topic, indexes)| {
                    new!(OffsetFetchRequestTopics { name: session.name(&topic), partition_indexes: indexes })
                })),
            });
            new!(OffsetFetchRequest {
                require_stable: step.flag("stable") => v >= 7,
                groups: vec![of_group] => v >= 8,
                group_id: group => v < 8,
                topics: topics.map(|topics| map(topics, |(topic, indexes)| {
                    new!(OffsetFetchRequestTopic { name: session.name(&topic), partition_indexes: indexes })
                })) => v < 8,
            })
        }),
        _ => call(step, |_| {
            let partitions = step.partitions(|_, index| {
                new!(OffsetDeleteRequestPartition {
                    partition_index: index
                })
            });
            new!(OffsetDeleteRequest {
                group_id: group,
                topics: map(partitions, |(topic, partitions)| new!(
                    OffsetDeleteRequestTopic {
                        name: session.name(&topic),
                        partitions: partitions,
                    }
                )),
            })
        }),
    }
}
