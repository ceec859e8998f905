//! ShareFetch v1-2, which takes acknowledgements and then waits for records.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::messages::share_fetch_response::{
    AcquiredRecords, NodeEndpoint, PartitionData, ShareFetchableTopicResponse,
};
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};
use uuid::Uuid;

use super::{acknowledge, acknowledgements, describe, named, on_session, session_key};
use crate::broker::api::records::Redirects;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, distinct, message,
};
use crate::broker::group::TopicIdPartition;
use crate::broker::outbox::Watch;
use crate::broker::share::{Acquired, CLOSE, Claim, LockHolder, OPEN, SessionKey};
use crate::model::acl::ResourceType;
use crate::model::kafka::{ErrorCode, Refusal};
use crate::model::time::Time;

fn partitions(request: &ShareFetchRequest) -> impl Iterator<Item = TopicIdPartition> {
    request.topics.iter().flat_map(|topic| {
        let id = topic.topic_id.as_u128();
        topic
            .partitions
            .iter()
            .map(move |it| (id, it.partition_index))
    })
}

fn acknowledges(request: &ShareFetchRequest) -> bool {
    let mut partitions = request.topics.iter().flat_map(|it| &it.partitions);
    partitions.any(|it| !it.acknowledgement_batches.is_empty())
}

impl Handler for ShareFetchRequest {
    type Response = ShareFetchResponse;
    const QUIET: bool = true;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        let key = session_key(summary.session.broker, &self.group_id, &self.member_id);
        let key = key.iter().filter(|_| self.share_session_epoch != OPEN);
        let kept = key.flat_map(|key| engine.shares().sessions.partitions(key));
        describe(
            engine,
            &self.group_id,
            distinct(partitions(self).chain(kept)),
            summary,
        );
        summary.acknowledges = acknowledges(self);
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (broker, connection, epoch) = (call.broker, call.connection, self.share_session_epoch);
        let forgotten = self.forgotten_topics_data.iter().flat_map(|topic| {
            let id = topic.topic_id.as_u128();
            topic.partitions.iter().map(move |index| (id, *index))
        });
        let has_acknowledgements = acknowledges(&self);
        let asks = [
            self.max_bytes,
            self.min_bytes,
            self.max_records,
            self.max_wait_ms,
        ] != [0; 4];
        let key = on_session(call, || {
            let key = session_key(broker, &self.group_id, &self.member_id)?;
            if self.is_renew_ack && asks {
                return Err(
                    ErrorCode::InvalidRequest.because("a renewal cannot also ask for records")
                );
            } else if epoch == OPEN && has_acknowledgements {
                return Err(
                    ErrorCode::InvalidRequest.because("a new session has nothing to acknowledge")
                );
            }
            engine.enter_share_session(
                &key,
                epoch,
                connection,
                partitions(&self),
                &forgotten.collect(),
            )?;
            Ok(key)
        });
        let deadline = engine.now().after(self.max_wait_ms);
        let key = match key {
            Ok(key) => key,
            // The wait keeps a client from asking again at once.
            Err(refusal) if refusal.error == ErrorCode::ShareSessionLimitReached => {
                return Outcome::wait(Vec::new(), Some(deadline), move |_, _| {
                    Some(refused(refusal.clone()))
                });
            }
            Err(refusal) => return Outcome::Reply(refused(refusal)),
        };
        let mut acknowledged = BTreeMap::new();
        if has_acknowledgements {
            acknowledged = acknowledge(
                engine,
                call,
                &key,
                acknowledgements!(self.topics),
                self.is_renew_ack,
            );
        }
        call.injection.take_if(|it| it.is_for_acknowledgements());
        if epoch == CLOSE {
            engine.close_share_session(&key);
        }
        let mut wanted = engine.shares().sessions.in_turn(&key, epoch);
        wanted.retain(|_| !self.is_renew_ack);
        let max_bytes = (self.max_bytes.max(0) as usize).min(engine.config().fetch_max_bytes);
        let watch = wanted.iter().filter_map(|id| named(engine, *id).ok());
        let watch = watch.map(Watch::Partition).collect();
        let mut fetch = ShareFetch {
            claim: Claim {
                holder: LockHolder {
                    member: key.member.clone(),
                    process: call.process,
                },
                max_records: self.max_records.into(),
                is_strict: self.share_acquire_mode == 1,
                batch_size: self.batch_size.into(),
            },
            key,
            epoch,
            wanted,
            min_bytes: (self.min_bytes.max(0) as usize).min(max_bytes),
            max_bytes,
            deadline,
            acknowledged,
            handed: None,
        };
        if !call.may_be_repeated
            && let Some(response) = fetch.poll(engine, call)
        {
            return Outcome::Reply(response);
        }
        let memory = 64 * (fetch.wanted.len() + fetch.acknowledged.len());
        Outcome::wait(watch, Some(deadline), move |engine, call| {
            fetch.poll(engine, call)
        })
        .holding(memory)
    }
}

fn refused(refusal: Refusal) -> ShareFetchResponse {
    let result = Err::<(), _>(refusal);
    ShareFetchResponse::default()
        .with_error_code(code(&result))
        .with_error_message(message(&result))
}

/// What each partition that was read has given.
type Handed = BTreeMap<TopicIdPartition, Result<(Vec<Acquired>, Bytes), Refusal>>;

struct ShareFetch {
    key: SessionKey,
    epoch: i32,
    wanted: Vec<TopicIdPartition>,
    claim: Claim,
    min_bytes: usize,
    max_bytes: usize,
    deadline: Time,
    acknowledged: BTreeMap<TopicIdPartition, Result<(), Refusal>>,
    /// Records are acquired once, though a fault may ask for the reply again.
    handed: Option<Handed>,
}

impl ShareFetch {
    fn poll(&mut self, engine: &mut Engine, call: &mut Call) -> Option<ShareFetchResponse> {
        if self.handed.is_none() {
            if self.epoch != CLOSE
                && let Err(refusal) = engine.shares().sessions.check_latest(&self.key, self.epoch)
            {
                call.error = Some(refusal.error);
                return Some(refused(refusal));
            }
            self.handed = Some(self.acquire(engine, call)?);
        }
        let mut handed = self.handed.clone()?;
        for (id, result) in &mut handed {
            if let Ok(id) = named(engine, *id) {
                let acquired = result.as_ref().map_or(Vec::new(), |it| it.0.clone());
                let offset = acquired.first().map(|it| it.offsets.start);
                *result = call.after_partition(&id, offset, result.clone());
                match result {
                    Ok(_) => call.note_ranges(acquired.iter().map(|it| it.offsets.clone())),
                    Err(_) if acquired.is_empty() => {}
                    Err(_) => engine.retract(&self.key.group, &id, &acquired),
                }
            }
        }
        let news = |it: &Result<(Vec<_>, _), _>| {
            (it.is_err(), it.as_ref().is_ok_and(|it| !it.0.is_empty()))
        };
        let news = match self.epoch {
            OPEN => BTreeMap::from_iter(self.wanted.iter().map(|id| (*id, (false, false)))),
            _ => handed.iter().map(|(id, it)| (*id, news(it))).collect(),
        };
        let silent = engine.share_sessions().note_reply(&self.key, &news);
        handed.retain(|id, _| !silent.contains(id));
        Some(self.respond(handed, engine, call))
    }

    /// `None` if it is to wait.
    fn acquire(&self, engine: &mut Engine, call: &Call) -> Option<Handed> {
        let asks = self.claim.max_records != 0 && self.max_bytes > 0;
        let part = self.max_bytes / self.wanted.len().max(1);
        let (mut size, mut is_ready, mut has_any) = (0, engine.now() >= self.deadline, false);
        let mut handed = Handed::new();
        let mut reads = Vec::new();
        for key in &self.wanted {
            let id = named(engine, *key).and_then(|id| {
                call.access.check(ResourceType::Topic, &id.topic)?;
                engine.topics().partition(&id).map(|_| id)
            });
            let read = id.and_then(|id| {
                call.before_partition(&id)
                    .inspect_err(|_| is_ready = true)?;
                let read = asks.then(|| engine.read_share(&self.key, &id, part, size == 0));
                let read = read.transpose()?;
                has_any |= read.is_some();
                Ok(read.flatten().map(|read| (id, read)))
            });
            match read {
                Ok(Some((id, read))) => {
                    size += read.size;
                    is_ready |= read.complete || size >= self.min_bytes;
                    reads.push((*key, id, read));
                }
                Ok(None) => {}
                Err(refusal) => _ = handed.insert(*key, Err(refusal)),
            }
        }
        if has_any && !is_ready {
            return None;
        }
        let mut claim = self.claim.clone();
        for (key, id, read) in reads {
            if read.stalled {
                engine.note_stall(call.process, &id);
            }
            let given = read
                .end_offset
                .map(|end| engine.acquire(&self.key.group, &id, &claim, end));
            let (acquired, records) = given.unwrap_or_default();
            if let Some((first, last)) = acquired.first().zip(acquired.last()) {
                engine.note_share_read(&self.key.group, &id, first.offsets.start..last.offsets.end);
            }
            claim.max_records -= Acquired::count(&acquired);
            handed.insert(key, Ok((acquired, records)));
        }
        Some(handed)
    }

    fn respond(&self, mut handed: Handed, engine: &Engine, call: &Call) -> ShareFetchResponse {
        let mut redirects = Redirects::new(engine, true);
        let ids = BTreeSet::from_iter(handed.keys().chain(self.acknowledged.keys()).copied());
        let rows = ids.into_iter().map(|id| {
            let result = handed.remove(&id).unwrap_or(Ok(Default::default()));
            let acknowledged = self.acknowledged.get(&id).unwrap_or(&Ok(()));
            let mut data = PartitionData::default()
                .with_partition_index(id.1)
                .with_error_code(code(&result))
                .with_error_message(message(&result))
                .with_acknowledge_error_code(code(acknowledged))
                .with_acknowledge_error_message(message(acknowledged));
            if let Some(leader) = named(engine, id)
                .ok()
                .and_then(|id| redirects.current_leader(&id, &result))
            {
                (
                    data.current_leader.leader_id,
                    data.current_leader.leader_epoch,
                ) = leader;
            }
            let (acquired, records) = result.unwrap_or_default();
            data.acquired_records.extend(acquired.iter().map(|it| {
                AcquiredRecords::default()
                    .with_first_offset(it.offsets.start)
                    .with_last_offset(it.offsets.end - 1)
                    .with_delivery_count(it.deliveries)
            }));
            (id.0, data.with_records(Some(records)))
        });
        let topics = by_topic(rows).map(|(id, partitions)| {
            ShareFetchableTopicResponse::default()
                .with_topic_id(Uuid::from_u128(id))
                .with_partitions(partitions)
        });
        let mut response = ShareFetchResponse::default()
            .with_responses(topics.collect())
            .with_acquisition_lock_timeout_ms(
                engine.groups().config(&self.key.group).share.lock_ms,
            );
        for leader in redirects.leaders {
            let mut endpoint = NodeEndpoint::default().with_node_id(leader.id.into());
            (endpoint.host, endpoint.port, endpoint.rack) = call.address_of(leader);
            response.node_endpoints.push(endpoint);
        }
        response
    }
}
