//! The ACLs, and what they allow, as Kafka's standard authorizer decides it.

use std::collections::BTreeSet;

use crate::model::acl::ResourceType::{Cluster, Topic};
use crate::model::acl::{AclResource, CLUSTER_NAME, Operation, Requester};
use crate::model::config::AuthorizerConfig;
use crate::model::kafka::{ErrorCode, Name, Refusal};
use crate::model::limits::{ACL_BYTES, ACLS};

/// In a filter, for any of the four codes.
pub(crate) const ANY: i8 = 1;
/// In a filter, for the patterns that cover a name.
pub(crate) const MATCH: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const ALLOW: i8 = 3;
const WILDCARD: &str = "*";
const EVERYONE: &str = "User:*";

/// With names that are optional, it is a filter.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Acl<N = Name> {
    pub resource_type: i8,
    pub pattern_type: i8,
    pub name: N,
    pub principal: N,
    pub host: N,
    pub operation: i8,
    pub permission: i8,
}

pub(crate) type AclFilter<'a> = Acl<Option<&'a str>>;

impl<N> Acl<N> {
    pub(crate) fn codes(&self) -> [i8; 4] {
        let (operation, permission) = (self.operation, self.permission);
        [self.resource_type, self.pattern_type, operation, permission]
    }

    pub(crate) fn check_codes(&self) -> Result<(), Refusal> {
        match self.codes() {
            [ANY..=7, ANY..=PREFIXED, ANY..=15, ANY..=ALLOW] => Ok(()),
            _ => Err(ErrorCode::InvalidRequest.because("unknown type or operation")),
        }
    }
}

impl AclFilter<'_> {
    fn matches(&self, acl: &Acl) -> bool {
        let (mut wanted, is_match) = (self.codes(), self.pattern_type == MATCH);
        if is_match {
            wanted[1] = ANY;
        }
        let is_named = |name: &str| match acl.pattern_type {
            PREFIXED if is_match => name.starts_with(&*acl.name),
            _ => *acl.name == *name || is_match && &*acl.name == WILDCARD,
        };
        let mut codes = wanted.into_iter().zip(acl.codes());
        codes.all(|(wanted, code)| wanted == ANY || wanted == code)
            && self.name.is_none_or(is_named)
            && self.principal.is_none_or(|it| *it == *acl.principal)
            && self.host.is_none_or(|it| *it == *acl.host)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Allowed,
    Denied,
    /// No ACL allows it, and none denies it.
    Lacking,
}

pub(crate) struct Authorizer {
    config: AuthorizerConfig,
    acls: BTreeSet<Acl>,
}

impl Authorizer {
    pub(crate) fn new(config: AuthorizerConfig) -> Self {
        let acls = BTreeSet::new();
        Self { config, acls }
    }

    pub(crate) fn count(&self) -> usize {
        self.acls.len()
    }

    pub(crate) fn find(&self, filter: &AclFilter) -> Vec<Acl> {
        Vec::from_iter(self.acls.iter().filter(|it| filter.matches(it)).cloned())
    }

    pub(crate) fn create(&mut self, acl: Acl) -> Result<(), Refusal> {
        acl.check_codes()?;
        let invalid = |reason: &str| Err(ErrorCode::InvalidRequest.because(reason));
        let is_full = self.acls.len() >= ACLS && !self.acls.contains(&acl);
        if acl.resource_type == Cluster as i8 && &*acl.name != CLUSTER_NAME {
            return invalid("the cluster's name in an ACL is kafka-cluster");
        } else if acl.name.is_empty() {
            return invalid("the resource's name is empty");
        } else if !acl.principal.contains(':') {
            return invalid("a principal has a type and a name, such as User:alice");
        } else if is_full || acl.name.len() + acl.principal.len() + acl.host.len() > ACL_BYTES {
            let reason = format!("klamm keeps at most {ACLS} ACLs, of {ACL_BYTES} bytes each");
            return Err(ErrorCode::PolicyViolation.because(reason));
        }
        self.acls.insert(acl);
        Ok(())
    }

    pub(crate) fn delete(&mut self, acl: &Acl) {
        self.acls.remove(acl);
    }

    pub(crate) fn is_super_user(&self, who: &Requester) -> bool {
        self.config.super_users.contains(&who.principal)
    }

    /// For anyone but a super user.
    pub(crate) fn decide(&self, who: &Requester, wanted: Operation, on: AclResource) -> Decision {
        let patterns = self.patterns_of(on);
        let mut decision = Decision::Lacking;
        if patterns.is_empty() && self.config.allows_everyone_if_no_acl_found {
            return Decision::Allowed;
        }
        let principals = [who.principal.clone(), EVERYONE.into()];
        let hosts = [who.host.clone(), WILDCARD.into()];
        for (pattern, choice) in patterns
            .iter()
            .flat_map(|it| [(it, 0), (it, 1), (it, 2), (it, 3)])
        {
            let bound = |operation| Acl {
                principal: principals[choice / 2].clone(),
                host: hosts[choice % 2].clone(),
                operation,
                ..Acl::clone(pattern)
            };
            for acl in self.acls.range(bound(0)..bound(i8::MAX)) {
                let is = |operation: &Operation| acl.operation == *operation as i8;
                let is_named = is(&wanted) || is(&Operation::All);
                if acl.permission == ALLOW && (is_named || wanted.implied_by().iter().any(is)) {
                    decision = Decision::Allowed;
                } else if is_named {
                    return Decision::Denied;
                }
            }
        }
        decision
    }

    pub(crate) fn hides_topic(&self, who: &Requester, name: &str) -> bool {
        self.decide(who, Operation::Describe, (Topic, name)) != Decision::Allowed
    }

    /// Whether there could be such a topic. Where everyone is allowed by default, Kafka looks at no ACL for this.
    pub(crate) fn allows_some_write(&self, who: &Requester) -> bool {
        let is_own = |acl: &&Acl| acl.principal == who.principal || &*acl.principal == EVERYONE;
        let acls = self.acls.iter().filter(is_own);
        // For each pattern, a name that it covers and no narrower one does.
        let mut names = acls.map(|acl| match acl.pattern_type {
            PREFIXED => format!("{}\0", acl.name),
            _ => acl.name.to_string(),
        });
        self.config.allows_everyone_if_no_acl_found
            || names.any(|it| self.decide(who, Operation::Write, (Topic, &it)) == Decision::Allowed)
    }

    /// One ACL of each pattern that covers a resource.
    fn patterns_of(&self, (on, name): AclResource) -> Vec<&Acl> {
        let last_up_to = |pattern_type, name: &str| {
            let end = Acl {
                resource_type: on as i8,
                pattern_type,
                name: format!("{name}\0").into(),
                ..Acl::default()
            };
            let last = self.acls.range(..&end).next_back();
            last.filter(|it| (it.resource_type, it.pattern_type) == (on as i8, pattern_type))
        };
        let literal = |name| last_up_to(LITERAL, name).filter(|it| *it.name == *name);
        let mut found = Vec::from_iter([name, WILDCARD].into_iter().filter_map(literal));
        // A prefix of the name that sorts before another pattern is a prefix of that too, so the rest are skipped.
        let mut stem = name;
        while let Some(last) = last_up_to(PREFIXED, stem) {
            let pairs = stem.chars().zip(last.name.chars());
            let shared = pairs.take_while(|(one, other)| one == other);
            stem = &stem[..shared.map(|(sign, _)| sign.len_utf8()).sum()];
            if *stem == *last.name {
                found.push(last);
                stem = stem.strip_suffix(|_| true).unwrap_or_default();
            }
        }
        found
    }
}
