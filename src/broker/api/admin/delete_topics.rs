//! DeleteTopics v1-6. Kafka shuffles its answers; these keep the order of the request.

use std::collections::BTreeSet;

use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use uuid::Uuid;

use super::{check_timeout, named_twice, repeated};
use crate::broker::api::wire::handler::{Call, Handler, Outcome, code, message, text};
use crate::broker::api::wire::rows::distinct;
use crate::broker::engine::Engine;
use crate::model::kafka::{ErrorCode, Name, Refusal};
use crate::model::request::RequestSummary;

/// A topic as the request gives it: by name, or by an id other than 0.
type Target<'a> = (Option<&'a str>, u128);

fn targets(request: &DeleteTopicsRequest) -> impl Iterator<Item = Target<'_>> {
    let old = request
        .topic_names
        .iter()
        .map(|name| (Some(name.as_str()), 0));
    old.chain(request.topics.iter().map(|topic| {
        (
            topic.name.as_ref().map(|name| name.as_str()),
            topic.topic_id.as_u128(),
        )
    }))
}

/// Fills in the half that the request left out, if the topic exists.
fn resolve(engine: &Engine, target: Target) -> (Option<Name>, u128) {
    let topic = match target {
        (Some(name), 0) => engine.topics.get(name),
        (None, id) => engine.topics.by_id(id),
        _ => None,
    };
    topic.map_or_else(
        || (target.0.map(Name::from), target.1),
        |topic| (Some(topic.name.clone()), topic.id),
    )
}

impl Handler for DeleteTopicsRequest {
    type Response = DeleteTopicsResponse;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        summary
            .partitions
            .extend(targets(self).filter_map(|target| Some((resolve(engine, target).0?, None))));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let admitted = match (engine.config.delete_topic_enable, call.version) {
            (true, _) => check_timeout(self.timeout_ms),
            (false, ..3) => Err(ErrorCode::InvalidRequest.into()),
            (false, _) => Err(ErrorCode::TopicDeletionDisabled.into()),
        };
        let twice = repeated(targets(&self));
        let verdicts = Vec::from_iter(distinct(targets(&self)).map(|target| {
            match admitted
                .clone()
                .and_then(|()| check(engine, target, twice.contains(&target)))
            {
                Ok(()) => (resolve(engine, target), Ok(())),
                refused => ((target.0.map(Name::from), target.1), refused),
            }
        }));
        let both_ways = repeated(
            verdicts
                .iter()
                .filter(|(_, verdict)| verdict.is_ok())
                .map(|(topic, _)| topic),
        );
        let mut answered = BTreeSet::new();
        let results = verdicts
            .iter()
            .filter(|(topic, verdict)| verdict.is_err() || answered.insert(topic));
        let results = results.map(|(topic @ (name, id), verdict)| {
            let name = name.as_deref();
            let result = call.attempt_topic(name.unwrap_or_default(), || {
                verdict.clone()?;
                if both_ways.contains(topic) {
                    return Err(ErrorCode::InvalidRequest
                        .because("the topic is given both by name and by id"));
                }
                engine.delete_topic(name.unwrap_or_default())
            });
            DeletableTopicResult::default()
                .with_name(name.map(text))
                .with_topic_id(Uuid::from_u128(*id))
                .with_error_code(code(&result))
                .with_error_message(message(&result))
        });
        Outcome::Reply(DeleteTopicsResponse::default().with_responses(results.collect()))
    }
}

fn check(engine: &Engine, target: Target, repeated: bool) -> Result<(), Refusal> {
    Err(match target {
        (None, 0) | (Some(_), 1..) => {
            ErrorCode::InvalidRequest.because("give a topic's name or its id, and not both")
        }
        _ if repeated => named_twice(),
        (Some(name), _) if engine.topics.get(name).is_none() => {
            ErrorCode::UnknownTopicOrPartition.because("no topic has this name")
        }
        (None, id) if engine.topics.by_id(id).is_none() => {
            ErrorCode::UnknownTopicId.because("no topic has this id")
        }
        _ => return Ok(()),
    })
}
