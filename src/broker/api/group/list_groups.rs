//! ListGroups v0-5. Each broker lists the groups that it coordinates.

use std::collections::BTreeSet;

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, text};
use crate::broker::group::Membership;
use crate::model::acl::{CLUSTER, Operation, ResourceType};

impl Handler for ListGroupsRequest {
    type Response = ListGroupsResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let states = self.states_filter.iter();
        let states = BTreeSet::from_iter(states.map(|state| state.trim().to_lowercase()));
        let types = BTreeSet::from_iter(self.types_filter.iter().map(|name| name.to_lowercase()));
        let passes = |filter: &BTreeSet<String>, name: &str| {
            filter.is_empty() || filter.contains(&name.to_lowercase())
        };
        let broker = call.broker;
        let shows_all = call.access.allows(engine, Operation::Describe, CLUSTER);
        let groups = engine.groups().iter().filter(|group| {
            engine.check_group_coordinator(broker, &group.id).is_ok()
                && (shows_all || call.access.shows(engine, ResourceType::Group, &group.id))
                && passes(&states, group.membership.state())
                && passes(&types, group.membership.protocol())
        });
        let groups = groups.map(|group| {
            ListedGroup::default()
                .with_group_id(text(&group.id))
                .with_protocol_type(text(match &group.membership {
                    Membership::Classic(group) => &group.protocol_type,
                    other => other.protocol(),
                }))
                .with_group_state(text(group.membership.state()))
                .with_group_type(text(group.membership.protocol()))
        });
        let groups = groups.collect();
        let result = call.attempt(|| Ok(groups));
        let response = ListGroupsResponse::default().with_error_code(code(&result));
        Outcome::Reply(response.with_groups(result.unwrap_or_default()))
    }
}
