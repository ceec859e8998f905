//! Requests of share groups. The first word names the group, and `as` the member.

use std::collections::{BTreeMap, VecDeque};

use kafka_protocol::messages::alter_share_group_offsets_request::*;
use kafka_protocol::messages::delete_share_group_offsets_request::*;
use kafka_protocol::messages::describe_share_group_offsets_request::*;
use kafka_protocol::messages::share_acknowledge_request::{AcknowledgePartition, AcknowledgeTopic};
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::{call, indexes, map, new};
use crate::script::Step;
use crate::session::{Call, Session, relative};
use crate::support::wire::text;
use crate::tree::Node;

/// In the order of their codes.
const ACKNOWLEDGEMENTS: [&str; 5] = ["gap", "accept", "release", "reject", "renew"];

/// What a member keeps of its share session with one broker.
#[derive(Default)]
pub struct ShareSession {
    /// That of its next request.
    epoch: i32,
    /// The ranges that it has acquired in a response's first partition, and not yet acknowledged as `next` or `all`.
    held: VecDeque<(i64, i64)>,
}

/// By broker and member.
pub type ShareSessions = BTreeMap<(usize, String), ShareSession>;

pub fn build(session: &mut Session, step: &Step) -> Option<Call> {
    let group = || session.name(&step.words[0]);
    let call = match step.verb.as_str() {
        "share-fetch" => return Some(fetch(session, step)),
        "share-ack" => return Some(acknowledge(session, step)),
        "share-heartbeat" => call(step, |_| {
            let member = session.members.get(step.get("as").expect("as=MEMBER"));
            let own = if step.flag("join") { None } else { member };
            new!(ShareGroupHeartbeatRequest {
                group_id: group(),
                member_id: member_id(step).unwrap(),
                member_epoch: relative(step.get("generation"), own.map_or(0, |it| it.generation)),
                rack_id: step.get("rack").map(text),
                subscribed_topic_names: step
                    .list::<String>("topics")
                    .map(|topics| map(topics, |topic| session.name(&topic))),
            })
        }),
        "share-describe" => call(step, |_| {
            new!(ShareGroupDescribeRequest {
                group_ids: step.each(|group| session.name(group)),
                include_authorized_operations: step.flag("operations"),
            })
        }),
        "share-offsets" => call(step, |_| {
            let topics = map(indexes(step), |(topic, indexes)| {
                new!(DescribeShareGroupOffsetsRequestTopic {
                    topic_name: session.name(&topic),
                    partitions: indexes,
                })
            });
            // With no partitions, all of each group's.
            let topics = (step.flag("none") || !topics.is_empty()).then_some(topics);
            let groups = step.words.iter().filter(|word| !word.contains('/'));
            new!(DescribeShareGroupOffsetsRequest {
                groups: map(groups, |group| new!(
                    DescribeShareGroupOffsetsRequestGroup {
                        group_id: session.name(group),
                        topics: topics.clone(),
                    }
                )),
            })
        }),
        "alter-share-offsets" => call(step, |_| {
            let partitions = step.partitions(|_, index| {
                new!(AlterShareGroupOffsetsRequestPartition {
                    partition_index: index,
                    start_offset: step.or("offset", 0),
                })
            });
            let topics = map(partitions, |(topic, partitions)| {
                new!(AlterShareGroupOffsetsRequestTopic {
                    topic_name: session.name(&topic),
                    partitions: partitions,
                })
            });
            new!(AlterShareGroupOffsetsRequest {
                group_id: group(),
                topics: topics
            })
        }),
        "delete-share-offsets" => call(step, |_| {
            let topics = map(&step.words[1..], |topic| {
                new!(DeleteShareGroupOffsetsRequestTopic {
                    topic_name: session.name(topic)
                })
            });
            new!(DeleteShareGroupOffsetsRequest {
                group_id: group(),
                topics: topics
            })
        }),
        _ => return None,
    };
    let group = step.words.first().and_then(|it| session.full_name(it));
    Some(call.to(0, group.as_deref()))
}

fn member_id(step: &Step) -> Option<StrBytes> {
    let id = step.text("member", step.get("as").expect("as=MEMBER"));
    id.map(StrBytes::from_string)
}

fn own<'a>(sessions: &'a mut ShareSessions, step: &Step) -> &'a mut ShareSession {
    let member = step.get("as").expect("as=MEMBER").to_owned();
    sessions.entry((step.or("broker", 1), member)).or_default()
}

/// `acks=0..2:accept,3..4:release:reject,5:gap` is three batches. For the offsets, `next` stands for the oldest range
/// that the member holds and `all` for each, and then several types take turns.
fn batches(own: &mut ShareSession, step: &Step) -> Vec<(i64, i64, Vec<i8>)> {
    let mut batches = Vec::new();
    for batch in step.list::<String>("acks").unwrap_or_default() {
        let mut parts = batch.split(':');
        let offsets = parts.next().unwrap();
        let types = map(parts, |name| {
            let code = ACKNOWLEDGEMENTS.iter().position(|it| *it == name);
            code.map_or_else(|| name.parse().expect("a type"), |code| code as i8)
        });
        let count = match offsets {
            "next" => own.held.len().min(1),
            "all" => own.held.len(),
            _ => {
                let (first, last) = offsets.split_once("..").unwrap_or((offsets, offsets));
                batches.push((first.parse().unwrap(), last.parse().unwrap(), types));
                continue;
            }
        };
        batches.extend(own.held.drain(..count).map(|(first, last)| {
            let count = if types.len() > 1 { last - first + 1 } else { 1 };
            let turns = types.iter().copied().cycle().take(count as usize);
            (first, last, turns.collect())
        }));
    }
    batches
}

/// The two requests have a type each for a batch of acknowledgements.
macro_rules! acknowledgements {
    ($module:ident, $own:expr, $step:expr) => {
        map(batches($own, $step), |(first, last, types)| {
            new!($module::AcknowledgementBatch {
                first_offset: first,
                last_offset: last,
                acknowledge_types: types,
            })
        })
    };
}

fn fetch(session: &mut Session, step: &Step) -> Call {
    let own = own(&mut session.shares, step);
    let epoch = relative(step.get("epoch"), own.epoch);
    let partitions = step.partitions(|_, index| {
        new!(FetchPartition {
            partition_index: index,
            acknowledgement_batches: acknowledgements!(share_fetch_request, own, step),
        })
    });
    // A request that renews may fetch nothing.
    let renews = step.flag("renew");
    let limit = |key, usual| step.or(key, if renews { 0 } else { usual });
    let forgotten = step.list::<String>("forget").unwrap_or_default();
    call(step, |v| {
        new!(ShareFetchRequest {
            group_id: session.full_name(&step.words[0]).as_deref().map(text),
            member_id: member_id(step),
            share_session_epoch: epoch,
            max_wait_ms: step.or("wait", 0),
            min_bytes: limit("min_bytes", 1),
            max_bytes: limit("max_bytes", 1 << 24),
            max_records: limit("max_records", 500),
            batch_size: limit("batch_size", 500),
            share_acquire_mode: step.or("mode", 0) => v >= 2,
            is_renew_ack: renews => v >= 2,
            topics: map(partitions, |(topic, partitions)| new!(FetchTopic {
                topic_id: session.topic_id(&topic),
                partitions: partitions,
            })),
            forgotten_topics_data: map(forgotten, |partition| {
                let (topic, index) = partition.split_once('/').expect("TOPIC/PARTITION");
                new!(ForgottenTopic {
                    topic_id: session.topic_id(topic),
                    partitions: vec![index.parse().expect("a partition")],
                })
            }),
        })
    })
}

fn acknowledge(session: &mut Session, step: &Step) -> Call {
    let own = own(&mut session.shares, step);
    let epoch = relative(step.get("epoch"), own.epoch);
    let partitions = step.partitions(|_, index| {
        new!(AcknowledgePartition {
            partition_index: index,
            acknowledgement_batches: acknowledgements!(share_acknowledge_request, own, step),
        })
    });
    call(step, |v| {
        new!(ShareAcknowledgeRequest {
            group_id: session.full_name(&step.words[0]).as_deref().map(text),
            member_id: member_id(step),
            share_session_epoch: epoch,
            is_renew_ack: step.flag("renew") => v >= 2,
            topics: map(partitions, |(topic, partitions)| new!(AcknowledgeTopic {
                topic_id: session.topic_id(&topic),
                partitions: partitions,
            })),
        })
    })
}

/// Takes from the response to a fetch or an acknowledgement what a client would.
pub fn learn(sessions: &mut ShareSessions, step: &Step, response: &Node) {
    const SESSION_NOT_FOUND: &str = "122";
    let own = own(sessions, step);
    let sent = relative(step.get("epoch"), own.epoch);
    match response.find("error_code") {
        Some("0") if sent >= 0 => own.epoch = sent + 1,
        Some("0" | SESSION_NOT_FOUND) if step.get("member").is_none() => {
            *own = ShareSession::default();
        }
        _ => {}
    }
    let topic = response.list("responses").and_then(<[_]>::first);
    let partition = topic.and_then(|it| it.list("partitions")?.first());
    let acquired = partition.and_then(|it| it.list("acquired_records"));
    own.held.extend(acquired.into_iter().flatten().map(|range| {
        let offset = |key| range.find(key).unwrap().parse::<i64>().unwrap();
        (offset("first_offset"), offset("last_offset"))
    }));
}
