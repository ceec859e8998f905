//! What the authorizer lets one request do. Its denials then refuse the request's attempts, as faults do.

use std::collections::{BTreeMap, BTreeSet};

use super::needs::{self, Need};
use crate::broker::authorizer::Decision;
use crate::broker::engine::Engine;
use crate::model::acl::ResourceType::{self, *};
use crate::model::acl::{AclResource, CLUSTER, CLUSTER_NAME, Operation, Requester};
use crate::model::kafka::{Api, Name, Refusal};
use crate::model::limits::TRACED_DENIALS;
use crate::model::request::RequestSummary;
use crate::observe::trace::EventKind;

/// It allows everything for a super user, and where there is no authorizer.
#[derive(Default)]
pub(crate) struct Access(Option<Box<Limited>>);

struct Limited {
    api: Api,
    who: Requester,
    /// The type of the resource for which the whole request is refused.
    refused_for: Option<ResourceType>,
    denied: BTreeMap<ResourceType, BTreeSet<Name>>,
    denials: usize,
}

impl Access {
    /// Asks for all that the table has for this request.
    pub(crate) fn of(request: &RequestSummary, engine: &mut Engine) -> Self {
        let who = engine.authorizer().and_then(|authorizer| {
            Some(request.session.requester()).filter(|who| !authorizer.is_super_user(who))
        });
        let Some(who) = who else {
            return Self(None);
        };
        let mut access = Self(Some(Box::new(Limited {
            api: request.api,
            who,
            refused_for: None,
            denied: BTreeMap::new(),
            denials: 0,
        })));
        for &need in needs::of(request) {
            let topics = request.partitions.iter().map(|(topic, _)| topic);
            match need.on {
                Topic => access.require(engine, need, topics),
                Group => access.require(engine, need, &request.groups),
                TransactionalId => access.require(engine, need, &request.transactional_ids),
                Cluster => access.require(engine, need, [CLUSTER_NAME]),
            }
        }
        access
    }

    /// Denies those of the resources that lack an ACL, and tells the trace.
    pub(crate) fn require(
        &mut self,
        engine: &mut Engine,
        need: Need,
        names: impl IntoIterator<Item: AsRef<str>>,
    ) {
        let serves = |operation| self.allows(engine, operation, CLUSTER);
        if self.0.is_none() || need.unless.is_some_and(serves) {
            return;
        }
        // A topic comes once for each of its partitions.
        let mut names = Vec::from_iter(names);
        names.dedup_by(|one, other| one.as_ref() == other.as_ref());
        for name in &names {
            let name = name.as_ref();
            let is_open = self.check(need.on, name).is_ok();
            let (true, Some(own), Some(acls)) = (is_open, &mut self.0, engine.authorizer()) else {
                continue;
            };
            let decision = acls.decide(&own.who, need.operation, (need.on, name));
            if decision == Decision::Allowed {
                continue;
            }
            let name = Name::from(name);
            own.refused_for = need.refuses_all.then_some(need.on);
            own.denied.entry(need.on).or_default().insert(name.clone());
            own.denials += 1;
            if own.denials <= TRACED_DENIALS {
                engine.record_denial(EventKind::Denial {
                    api: own.api,
                    principal: own.who.principal.clone(),
                    host: own.who.host.clone(),
                    operation: format!("{:?}", need.operation).into(),
                    resource_type: format!("{:?}", need.on).into(),
                    resource_name: name,
                    explicit: decision == Decision::Denied,
                });
            }
        }
    }

    /// For a topic that Kafka refuses before it asks for an ACL.
    pub(crate) fn waive(&mut self, topic: &str) {
        if let Some(own) = &mut self.0 {
            own.denied.entry(Topic).or_default().remove(topic);
        }
    }

    /// `None` if everything is allowed.
    pub(crate) fn requester(&self) -> Option<&Requester> {
        self.0.as_ref().map(|own| &own.who)
    }

    /// Fails if the whole request was denied.
    pub(crate) fn check_request(&self) -> Result<(), Refusal> {
        let refused_for = self.0.as_ref().and_then(|own| own.refused_for);
        refused_for.map_or(Ok(()), |on| Err(on.error().into()))
    }

    /// Fails if the whole request was denied, or this resource.
    pub(crate) fn check(&self, on: ResourceType, name: &str) -> Result<(), Refusal> {
        self.check_request()?;
        match self.0.as_ref().and_then(|own| own.denied.get(&on)) {
            Some(denied) if denied.contains(name) => Err(on.error().into()),
            _ => Ok(()),
        }
    }

    /// For what a reply merely leaves out, which is no denial.
    pub(crate) fn allows(&self, engine: &Engine, operation: Operation, on: AclResource) -> bool {
        let limits = self.requester().zip(engine.authorizer());
        limits.is_none_or(|(who, acls)| acls.decide(who, operation, on) == Decision::Allowed)
    }

    pub(crate) fn shows(&self, engine: &Engine, on: ResourceType, name: &str) -> bool {
        self.allows(engine, Operation::Describe, (on, name))
    }

    /// The bits of an `authorized_operations` field, or Kafka's value for one that was not `asked` for.
    pub(crate) fn operations(&self, engine: &Engine, asked: bool, on: AclResource) -> i32 {
        if !asked {
            return i32::MIN;
        } else if on == CLUSTER && !self.allows(engine, Operation::Describe, on) {
            return 0;
        }
        let is_allowed = |it: &&Operation| self.allows(engine, **it, on);
        let allowed = on.0.operations().iter().filter(is_allowed);
        allowed.map(|it| 1 << *it as i32).sum()
    }
}
