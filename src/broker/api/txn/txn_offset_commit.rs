//! TxnOffsetCommit v0-5.

use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use crate::broker::api::group::{
    check_group, close_if_too_long, commits, identity, on_known_partitions, position,
};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, text};
use crate::broker::api::wire::rows::{partitions_of, selectable};
use crate::broker::engine::{Engine, Verification};
use crate::broker::group::{Committer, Position};
use crate::model::kafka::{Producer, TopicPartition};
use crate::model::request::RequestSummary;

impl Handler for TxnOffsetCommitRequest {
    type Response = TxnOffsetCommitResponse;

    fn describe(&self, _engine: &Engine, summary: &mut RequestSummary) {
        summary
            .transactional_ids
            .push(self.transactional_id.as_str().into());
        summary.groups.push(self.group_id.as_str().into());
        summary.partitions.extend(rows(self).map(selectable));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (group, version) = (self.group_id.as_str(), call.version);
        let names = self.topics.iter().map(|topic| topic.name.as_str());
        if let Some(close) = close_if_too_long(names.chain([group])) {
            return close;
        }
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let by = Committer {
            who: identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id,
            producer_id: Some(producer.id),
            knows_epochs: false,
            retention_ms: None,
        };
        let checked = check_group(engine, call, group);
        let codes = on_known_partitions(engine, call, rows(&self), |engine, rows| {
            // Verifying can open a transaction, which a request with nothing to commit must not do.
            if rows.is_empty() {
                return Ok(Vec::new());
            }
            checked
                .and_then(|()| {
                    let verification = match version {
                        ..4 => Verification::Plain,
                        4 => Verification::Abortable,
                        _ => Verification::Add,
                    };
                    engine.verify_offsets(&self.transactional_id, producer, group, verification)
                })
                .map_err(|refusal| refusal.error)?;
            let commits = commits(engine, rows);
            engine
                .groups
                .commit(group, &by, commits, &engine.config.group, &mut engine.out)
        });
        let topics = codes.into_iter().map(|(topic, partitions)| {
            let partitions = partitions.into_iter().map(|(index, code)| {
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(code)
            });
            TxnOffsetCommitResponseTopic::default()
                .with_name(text(&topic))
                .with_partitions(partitions.collect())
        });
        Outcome::Reply(TxnOffsetCommitResponse::default().with_topics(topics.collect()))
    }
}

fn rows(request: &TxnOffsetCommitRequest) -> impl Iterator<Item = (TopicPartition, Position)> {
    request.topics.iter().flat_map(|topic| {
        let partitions = topic.partitions.iter().map(|p| {
            let position = position(
                p.committed_offset,
                p.committed_leader_epoch,
                &p.committed_metadata,
            );
            (p.partition_index, position)
        });
        partitions_of(&topic.name, partitions)
    })
}
