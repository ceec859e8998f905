//! ShareAcknowledge v1-2.

use kafka_protocol::messages::share_acknowledge_response::{
    NodeEndpoint, PartitionData, ShareAcknowledgeTopicResponse,
};
use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};
use uuid::Uuid;

use super::{acknowledge, acknowledgements, describe, named, on_session, session_key};
use crate::broker::api::records::Redirects;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, message,
};
use crate::broker::share::{CLOSE, OPEN};
use crate::model::kafka::ErrorCode;

impl Handler for ShareAcknowledgeRequest {
    type Response = ShareAcknowledgeResponse;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        let rows = self.topics.iter().flat_map(|topic| {
            let id = topic.topic_id.as_u128();
            topic.partitions.iter().map(move |it| (id, it))
        });
        summary.acknowledges = rows
            .clone()
            .any(|(_, it)| !it.acknowledgement_batches.is_empty());
        describe(
            engine,
            &self.group_id,
            rows.map(|(id, it)| (id, it.partition_index)),
            summary,
        );
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let (broker, epoch) = (call.broker, self.share_session_epoch);
        let key = on_session(call, || {
            let key = session_key(broker, &self.group_id, &self.member_id)?;
            match epoch {
                OPEN => Err(ErrorCode::InvalidShareSessionEpoch.into()),
                _ => engine.share_sessions().advance(&key, epoch).map(|()| key),
            }
        });
        let mut response = ShareAcknowledgeResponse::default()
            .with_error_code(code(&key))
            .with_error_message(message(&key));
        let Ok(key) = key else {
            return Outcome::Reply(response);
        };
        let results = acknowledge(
            engine,
            call,
            &key,
            acknowledgements!(self.topics),
            self.is_renew_ack,
        );
        if epoch == CLOSE {
            engine.close_share_session(&key);
        }
        let mut redirects = Redirects::new(engine, true);
        let rows = results.into_iter().map(|(id, result)| {
            let mut data = PartitionData::default()
                .with_partition_index(id.1)
                .with_error_code(code(&result))
                .with_error_message(message(&result));
            if let Some(leader) = named(engine, id)
                .ok()
                .and_then(|id| redirects.current_leader(&id, &result))
            {
                (
                    data.current_leader.leader_id,
                    data.current_leader.leader_epoch,
                ) = leader;
            }
            (id.0, data)
        });
        response
            .responses
            .extend(by_topic(rows).map(|(id, partitions)| {
                ShareAcknowledgeTopicResponse::default()
                    .with_topic_id(Uuid::from_u128(id))
                    .with_partitions(partitions)
            }));
        for leader in redirects.leaders {
            let mut endpoint = NodeEndpoint::default().with_node_id(leader.id.into());
            (endpoint.host, endpoint.port, endpoint.rack) = call.address_of(leader);
            response.node_endpoints.push(endpoint);
        }
        if call.version >= 2 {
            response.acquisition_lock_timeout_ms = engine.groups().config(&key.group).share.lock_ms;
        }
        Outcome::Reply(response)
    }
}
