//! A classic group with members becomes a consumer group, and a consumer group of classic members goes back.

use std::collections::BTreeSet;

use super::member::{ClassicMetadata, ConsumerMember, Holding};
use super::{Consumer, TopicView, existing};
use crate::broker::group::classic::ClassicMember;
use crate::broker::group::embedded::{self, CONSUMER};
use crate::broker::group::{Classic, Context, Timer};
use crate::model::kafka::{ErrorCode, Refusal};

fn cannot_upgrade(why: &str, cx: &Context) -> Refusal {
    ErrorCode::GroupIdNotFound.because(format!(
        "Cannot upgrade classic group {} to consumer group because {why}.",
        cx.group
    ))
}

impl Consumer {
    /// Each member keeps its partitions, and the generation as its epoch. `newcomer` is the one that will join.
    pub(super) fn upgrade(
        classic: &mut Classic,
        newcomer: &str,
        topics_version: u64,
        topics: &[TopicView],
        cx: &mut Context,
    ) -> Result<Self, Refusal> {
        if !cx.config.may_upgrade {
            return Err(cannot_upgrade("online upgrade is disabled", cx));
        } else if *classic.protocol_type != *CONSUMER {
            return Err(cannot_upgrade("its members are not consumers", cx));
        } else if classic.members.len() as i64 > cx.config.consumer_max_size {
            return Err(cannot_upgrade("it has too many members", cx));
        }
        // As in Kafka, also if the upgrade then fails.
        classic.interrupt(cx);
        let mut group = Self {
            epoch: classic.generation,
            assignment_epoch: classic.generation,
            ..Self::default()
        };
        let mut taken = BTreeSet::new();
        for (id, old) in &classic.members {
            let member = upgraded(old, classic, topics, cx)?;
            if !member.target.iter().all(|it| taken.insert(*it)) {
                return Err(ErrorCode::UnknownServerError.because("Two members own one partition."));
            }
            group.members.insert(id.clone(), member);
        }
        group.check_room(newcomer, cx)?;
        group.resolve(newcomer, topics_version, topics);
        cx.cancel(Timer::Phase);
        for (id, old) in &classic.members {
            old.renew_session(id, cx);
        }
        group.record("it was upgraded to the consumer protocol".into(), cx);
        Ok(group)
    }

    pub(super) fn can_downgrade(&self, cx: &Context) -> bool {
        cx.config.may_downgrade
            && (1..=cx.config.max_size).contains(&(self.members.len() as i64))
            && self.members.values().all(|own| own.classic.is_some())
    }

    /// Leaves this group without members. Each has its target in the classic group that succeeds it.
    pub(super) fn downgrade(&mut self, cause: &str, must_rebalance: bool, cx: &mut Context) {
        let ids = Vec::from_iter(self.members.keys().cloned());
        let mut group = Classic::default();
        let mut targets = Vec::new();
        for id in ids {
            let old = self.remove(&id, cx).expect("the id is a member's");
            let classic = old.classic.expect("all members are classic");
            let mut member = ClassicMember::default();
            member.instance_id = old.instance_id;
            member.client = old.client;
            member.protocols = classic.protocols;
            member.session_timeout_ms = classic.session_timeout_ms;
            member.rebalance_timeout_ms = old.rebalance_timeout_ms;
            member.renew_session(&id, cx);
            group.members.insert(id, member);
            targets.push(old.target);
        }
        group.take_over(self.epoch, |place, subscription| {
            let target = targets[place].iter();
            let named = target.filter_map(|(id, index)| Some((&self.topics.get(id)?.name, *index)));
            embedded::assign(subscription, named)
        });
        let reason = format!("{cause}, so it was downgraded to the classic protocol");
        if must_rebalance {
            group.rebalance(reason, cx);
        } else {
            cx.record(group.state(), self.epoch, targets.len(), reason);
        }
        cx.successor = Some(group);
    }
}

fn upgraded(
    old: &ClassicMember,
    group: &Classic,
    topics: &[TopicView],
    cx: &Context,
) -> Result<ConsumerMember, Refusal> {
    let malformed = || cannot_upgrade("the embedded consumer protocol is malformed", cx);
    let (assigned, user_data) = match &*old.assignment {
        [] => Default::default(),
        bytes => embedded::assignment(bytes).ok_or_else(malformed)?,
    };
    if !user_data.is_empty() {
        return Err(cannot_upgrade("a custom assignor's data would be lost", cx));
    }
    let Some(chosen) = old.protocols.iter().find(|it| it.name == group.protocol) else {
        let reason = "The members of the classic group have not agreed on a protocol yet.";
        return Err(ErrorCode::UnknownServerError.because(reason));
    };
    let subscription = embedded::subscription(&chosen.metadata).ok_or_else(malformed)?;
    let since = group.generation;
    let holding = |(id, topic)| (id, Holding { topic, since });
    let mut member = ConsumerMember {
        epoch: since,
        previous_epoch: since,
        instance_id: old.instance_id.clone(),
        rack_id: subscription.rack_id,
        client: old.client.clone(),
        topic_names: BTreeSet::from_iter(subscription.topics),
        rebalance_timeout_ms: old.rebalance_timeout_ms,
        assigned: existing(&assigned, topics).map(holding).collect(),
        classic: Some(ClassicMetadata {
            session_timeout_ms: old.session_timeout_ms,
            protocols: old.protocols.clone(),
        }),
        ..ConsumerMember::default()
    };
    member.target = member.held();
    member.resolve(topics);
    Ok(member)
}
