//! Which requests a fault selects, and what its actions take from them.

use crate::model::fault::{Action, Effect, Fault, Rule, Verb};
use crate::model::kafka::{Api, CoordinatorType, Name};
use crate::model::request::RequestSummary;

/// Whether the fault's `topic` and `partition` let this partition through.
pub(super) fn selects(fault: &Fault, topic: &str, partition: Option<i32>) -> bool {
    fault.topic.as_deref().is_none_or(|wanted| wanted == topic)
        && fault
            .partition
            .is_none_or(|wanted| Some(wanted) == partition)
}

pub(super) fn matches(fault: &Fault, request: &RequestSummary) -> bool {
    let among = |wanted: &Option<String>, names: &[Name]| {
        let is_named = |wanted: &str| names.iter().any(|name| **name == *wanted);
        wanted.as_deref().is_none_or(is_named)
    };
    if let Some(callee) = &request.callee {
        return fault.cue() == request.cue
            && among(&fault.proxy, std::slice::from_ref(&callee.proxy))
            && fault.call.as_ref().is_none_or(|it| callee.is_called(it))
            && (fault.effect != Effect::Error || callee.is_http());
    }
    let RequestSummary { api, session, .. } = request;
    let spared = api.opens_a_connection() || matches!(api, Api::Metadata | Api::FindCoordinator);
    let any_partition = fault.topic.is_none() && fault.partition.is_none();
    let mut partitions = request.partitions.iter();
    fault
        .api
        .map_or(!spared, |wanted| request.counts_as(wanted))
        && fault.cue() == request.cue
        && fault.error.is_none_or(|error| request.can_get(error))
        && fault.broker.is_none_or(|broker| broker == session.broker)
        && among(&fault.client_id, session.client_id.as_slice())
        && fault.user.as_deref().is_none_or(|it| it == session.user())
        && among(&fault.transactional_id, &request.transactional_ids)
        && among(&fault.group, &request.groups)
        && (any_partition || partitions.any(|(topic, index)| selects(fault, topic, *index)))
}

/// Fills in what an action leaves out from the request that fired its rule: one action for each partition that matched.
/// `sender` names its process, if there are several.
pub(crate) fn complete(
    action: &Action,
    rule: &Rule,
    request: &RequestSummary,
    sender: Option<&str>,
) -> Vec<Action> {
    let fault = &rule.fault;
    let first = |names: &[Name]| names.first().map(ToString::to_string);
    let group = fault.group.clone().or(first(&request.groups));
    let names_an_id = action.transactional_id.is_some() || action.group.is_some();
    let mut action = action.clone();
    match action.verb {
        Verb::StopBroker | Verb::StartBroker => {
            _ = action.broker.get_or_insert(request.session.broker)
        }
        Verb::SetIsr => _ = action.isr.get_or_insert(vec![request.session.broker]),
        Verb::Rebalance => action.group = action.group.or(group),
        Verb::Release => _ = action.fault.get_or_insert(rule.id),
        Verb::ExpireMembers => {
            action.group = action.group.or(group);
            let is_own = request
                .groups
                .iter()
                .any(|id| action.group.as_deref() == Some(id));
            if action.process.is_none() {
                let by_default = is_own && action.client_id.is_none();
                action.process = sender.filter(|_| by_default).map(str::to_owned);
                let member = action.group.as_ref().and_then(|id| request.member_of(id));
                action.client_id = action.client_id.or(member.map(str::to_owned));
            }
        }
        verb if verb.strikes_a_dependency() => {
            let own = request.callee.as_ref().map(|it| it.proxy.to_string());
            action.proxy = action.proxy.or(own)
        }
        verb if verb.strikes_a_process() => {
            action.process = action.process.or(sender.map(str::to_owned))
        }
        _ if names_an_id || !action.takes("transactional_id") => {}
        _ if action.takes("group") && request.coordinator_type() == CoordinatorType::Group => {
            action.group = group
        }
        _ => {
            let selected = fault.transactional_id.clone();
            action.transactional_id = selected.or(first(&request.transactional_ids));
        }
    }
    let mut actions = Vec::new();
    for (topic, partition) in request.partitions.iter().filter(|_| action.takes("topic")) {
        let is_own = action.topic.as_deref().is_none_or(|own| own == &**topic);
        if is_own && selects(fault, topic, *partition) {
            let partition = action
                .partition
                .or(partition.filter(|_| action.all != Some(true)));
            actions.push(Action {
                topic: Some(topic.to_string()),
                partition: partition.filter(|_| action.takes("partition")),
                ..action.clone()
            });
        }
    }
    actions.dedup();
    if actions.is_empty() {
        actions.push(action);
    }
    actions
}
