//! DeleteTopics v1-6. Kafka shuffles its answers; these keep the order of the request.

use std::collections::BTreeSet;

use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use uuid::Uuid;

use super::{check_timeout, named_twice};
use crate::broker::api::wire::needs;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, code, distinct, message, repeated, text,
};
use crate::model::acl::ResourceType;
use crate::model::kafka::{ErrorCode, Name, Refusal};

/// A topic as the request gives it: by name, or by an id other than 0.
type GivenTopic<'a> = (Option<&'a str>, u128);

fn given_topics(request: &DeleteTopicsRequest) -> impl Iterator<Item = GivenTopic<'_>> {
    let old = request.topic_names.iter();
    let new = request.topics.iter().map(|topic| {
        let name = topic.name.as_ref().map(|name| name.as_str());
        (name, topic.topic_id.as_u128())
    });
    old.map(|name| (Some(name.as_str()), 0)).chain(new)
}

/// Fills in the half that the request left out, if the topic exists.
fn resolve(engine: &Engine, given: GivenTopic) -> (Option<Name>, u128) {
    let topic = match given {
        (Some(name), 0) => engine.topics().get(name),
        (None, id) => engine.topics().by_id(id),
        _ => None,
    };
    match topic {
        Some(topic) => (Some(topic.name.clone()), topic.id),
        None => (given.0.map(Name::from), given.1),
    }
}

impl Handler for DeleteTopicsRequest {
    type Response = DeleteTopicsResponse;

    fn describe(&self, engine: &Engine, summary: &mut RequestSummary) {
        for name in given_topics(self).filter_map(|given| resolve(engine, given).0) {
            summary.partitions.push((name, None));
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let admitted = match (engine.config().delete_topic_enable, call.version) {
            (true, _) => check_timeout(self.timeout_ms),
            (false, ..3) => Err(ErrorCode::InvalidRequest.into()),
            (false, _) => Err(ErrorCode::TopicDeletionDisabled.into()),
        };
        let existing = given_topics(&self).filter_map(|given| resolve(engine, given).0);
        let existing = Vec::from_iter(existing.filter(|name| engine.topics().get(name).is_some()));
        call.access.require(engine, needs::DELETION, existing);
        let twice = repeated(given_topics(&self));
        twice
            .iter()
            .filter_map(|given| given.0)
            .for_each(|name| call.access.waive(name));
        let verdicts = Vec::from_iter(distinct(given_topics(&self)).map(|given| {
            let checked = check(engine, given, twice.contains(&given));
            match admitted.clone().and(checked) {
                Ok(()) => (resolve(engine, given), Ok(())),
                refused => ((given.0.map(Name::from), given.1), refused),
            }
        }));
        let accepted = verdicts.iter().filter(|(_, verdict)| verdict.is_ok());
        let both_ways = repeated(accepted.map(|(topic, _)| topic));
        let named = BTreeSet::from_iter(given_topics(&self).map(|(name, _)| name));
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
            // A denial tells nothing more of a topic than the request knew, or may be told.
            let is_denied = |it: &str| call.access.check(ResourceType::Topic, it).is_err();
            let (name, id) = match name.filter(|it| is_denied(it)) {
                Some(_) if named.contains(&name) => (name, 0),
                Some(it) if !call.access.shows(engine, ResourceType::Topic, it) => (None, *id),
                _ => (name, *id),
            };
            DeletableTopicResult::default()
                .with_name(name.map(text))
                .with_topic_id(Uuid::from_u128(id))
                .with_error_code(code(&result))
                .with_error_message(message(&result))
        });
        Outcome::Reply(DeleteTopicsResponse::default().with_responses(results.collect()))
    }
}

fn check(engine: &Engine, given: GivenTopic, repeated: bool) -> Result<(), Refusal> {
    Err(match given {
        (None, 0) | (Some(_), 1..) => {
            ErrorCode::InvalidRequest.because("give a topic's name or its id, and not both")
        }
        _ if repeated => named_twice(),
        (Some(name), _) if engine.topics().get(name).is_none() => {
            ErrorCode::UnknownTopicOrPartition.because("no topic has this name")
        }
        (None, id) if engine.topics().by_id(id).is_none() => {
            ErrorCode::UnknownTopicId.because("no topic has this id")
        }
        _ => return Ok(()),
    })
}
