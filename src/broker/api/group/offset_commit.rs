//! OffsetCommit v2-9 and TxnOffsetCommit v0-5, which have the same rows under different types.

use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::{close_if_too_long, identity, on_known_partitions, topics_of};
use crate::broker::api::wire::{Call, Engine, Handler, Outcome, RequestSummary, partitions_of};
use crate::broker::engine::VerificationMode;
use crate::broker::group::{Committer, Position};
use crate::model::kafka::Producer;

/// Each partition of either request, with its position.
macro_rules! rows {
    ($request:expr) => {
        $request.topics.iter().flat_map(|topic| {
            let indexes = topic.partitions.iter().map(|row| &row.partition_index);
            let positions = topic.partitions.iter().map(|row| Position {
                offset: row.committed_offset,
                leader_epoch: row.committed_leader_epoch.max(-1),
                metadata: row.committed_metadata.as_deref().unwrap_or_default().into(),
            });
            partitions_of(topic.name.as_str(), indexes).zip(positions)
        })
    };
}

impl Handler for OffsetCommitRequest {
    type Response = OffsetCommitResponse;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        let generation = self.generation_id_or_member_epoch;
        summary.member = engine.groups().protocol_of(&self.group_id, generation);
        summary.add_group(&self.group_id);
        summary.add_partitions(rows!(self).map(|(id, _)| id));
        summary
            .offsets
            .extend(rows!(self).map(|(_, position)| position.offset));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let names = self.topics.iter().map(|topic| topic.name.as_str());
        if let Some(close) = close_if_too_long(names.chain([group])) {
            return close;
        }
        let broker = call.broker;
        let by = Committer {
            who: identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id_or_member_epoch,
            producer_id: None,
            knows_epochs: call.version >= 9,
            retention_ms: Some(self.retention_time_ms).filter(|ms| *ms != -1),
        };
        let codes = on_known_partitions(engine, call, rows!(self), |engine, rows| {
            engine.commit_offsets(broker, group, &by, rows)
        });
        let topics = topics_of!(
            codes,
            OffsetCommitResponseTopic,
            OffsetCommitResponsePartition
        );
        Outcome::Reply(OffsetCommitResponse::default().with_topics(topics))
    }
}

impl Handler for TxnOffsetCommitRequest {
    type Response = TxnOffsetCommitResponse;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        summary.member = engine
            .groups()
            .protocol_of(&self.group_id, self.generation_id_or_member_epoch);
        summary.add_transactional_id(&self.transactional_id);
        summary.add_group(&self.group_id);
        summary.add_partitions(rows!(self).map(|(id, _)| id));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let group = self.group_id.as_str();
        let names = self.topics.iter().map(|topic| topic.name.as_str());
        if let Some(close) = close_if_too_long(names.chain([group])) {
            return close;
        }
        let broker = call.broker;
        let producer = Producer::new(self.producer_id.0, self.producer_epoch);
        let by = Committer {
            who: identity(&self.member_id, &self.group_instance_id),
            generation: self.generation_id_or_member_epoch,
            producer_id: Some(producer.id),
            knows_epochs: false,
            retention_ms: None,
        };
        let mode = match call.version {
            ..4 => VerificationMode::Plain,
            4 => VerificationMode::Abortable,
            _ => VerificationMode::Add,
        };
        let codes = on_known_partitions(engine, call, rows!(self), |engine, rows| {
            // Verifying can open a transaction, which a request with nothing to commit must not do.
            if rows.is_empty() {
                return Ok(Vec::new());
            }
            engine.verify_offsets(broker, group, &self.transactional_id, producer, mode)?;
            engine.commit_offsets(broker, group, &by, rows)
        });
        let topics = topics_of!(
            codes,
            TxnOffsetCommitResponseTopic,
            TxnOffsetCommitResponsePartition
        );
        Outcome::Reply(TxnOffsetCommitResponse::default().with_topics(topics))
    }
}
