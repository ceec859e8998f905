//! The members of a share group (KIP-932). Several may have one partition, so none waits for another to give it up.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Client, Context, GroupCoordinator, HeartbeatReply, Membership, SESSION_EXPIRED, Timer,
    TopicIdPartition, TopicView, not_found, not_of_protocol, reason_for,
};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{ErrorCode, Name, Refusal, TopicPartition};

const JOIN: i32 = 0;
const LEAVE: i32 = -1;

/// A field that is `None` has not changed since the last heartbeat.
pub(crate) struct ShareHeartbeat<'a> {
    pub member_id: Name,
    pub epoch: i32,
    pub client: Client,
    pub rack_id: Option<&'a str>,
    pub topic_names: Option<BTreeSet<Name>>,
}

#[derive(Default)]
pub(crate) struct ShareMember {
    pub epoch: i32,
    previous_epoch: i32,
    pub client: Client,
    pub rack_id: Option<Name>,
    pub topic_names: BTreeSet<Name>,
    /// Each with its topic's name.
    pub assigned: BTreeMap<TopicIdPartition, Name>,
    target: BTreeMap<TopicIdPartition, Name>,
}

pub(crate) struct ShareGroup {
    pub epoch: i32,
    /// The group epoch for which the members' targets were computed.
    pub assignment_epoch: i32,
    pub members: BTreeMap<Name, ShareMember>,
    /// The topics that any member subscribes to, as of `topics_version`.
    topics: Vec<TopicView>,
    topics_version: u64,
    /// The partitions that were left out because they had no state yet. The next heartbeat assigns them.
    pub uninitialized: Vec<TopicPartition>,
}

impl ShareMember {
    pub(super) fn partitions(&self) -> impl Iterator<Item = TopicPartition> {
        let all = self.assigned.iter();
        all.map(|((_, index), topic)| TopicPartition::new(topic.clone(), *index))
    }
}

impl ShareHeartbeat<'_> {
    /// The checks that need no group.
    pub(crate) fn validate(&self, group: &str) -> Result<(), Refusal> {
        let blank = |text: &str| text.trim().is_empty();
        let mistake = match self.epoch {
            _ if blank(&self.member_id) => "MemberId can't be empty.",
            _ if blank(group) => "GroupId can't be empty.",
            _ if self.rack_id.is_some_and(blank) => "RackId can't be empty.",
            JOIN if self.topic_names.as_ref().is_none_or(BTreeSet::is_empty) => {
                "a member must name its topics when it joins"
            }
            epoch if epoch < LEAVE => "MemberEpoch is invalid.",
            _ => return Ok(()),
        };
        Err(ErrorCode::InvalidRequest.because(mistake))
    }
}

impl GroupCoordinator {
    pub(crate) fn share(&self, id: &str) -> Result<&ShareGroup, Refusal> {
        match &self.get(id)?.membership {
            Membership::Share(group) => Ok(group),
            _ => Err(not_of_protocol(id, "share")),
        }
    }

    /// Unless a group of any kind has this id.
    pub(crate) fn create_share(&mut self, id: &str, out: &mut Outbox) {
        if !self.groups.contains_key(id) {
            self.create_if_absent(id, out.now);
            self.update(id, out, |membership, _, _| {
                *membership = Membership::Share(ShareGroup {
                    epoch: 1,
                    assignment_epoch: 1,
                    members: BTreeMap::new(),
                    topics: Vec::new(),
                    topics_version: 0,
                    uninitialized: Vec::new(),
                })
            });
        }
    }

    /// `topics` is walked only when a subscription or `topics_version` has changed.
    pub(crate) fn share_heartbeat(
        &mut self,
        id: &str,
        beat: ShareHeartbeat,
        (topics_version, topics): (u64, impl Iterator<Item = TopicView>),
        has_state: impl Fn(&TopicPartition) -> bool,
        out: &mut Outbox,
    ) -> Result<HeartbeatReply, Refusal> {
        if beat.epoch == JOIN {
            self.create_share(id, out);
        }
        let result = self.update(id, out, |membership, _, cx| match membership {
            Membership::Share(group) => {
                group.heartbeat(beat, topics_version, topics, has_state, cx)
            }
            _ => Err(not_of_protocol(id, "share")),
        });
        result.unwrap_or_else(|| Err(not_found(id)))
    }
}

impl ShareGroup {
    pub(crate) fn state(&self) -> &'static str {
        if self.members.is_empty() {
            "Empty"
        } else {
            "Stable"
        }
    }

    /// Whether each member knows its partitions, and all are given out.
    pub(super) fn is_settled(&self) -> bool {
        let knows = |own: &ShareMember| own.epoch == self.epoch;
        self.uninitialized.is_empty()
            && !self.members.is_empty()
            && self.members.values().all(knows)
    }

    pub(super) fn subscriptions(&self) -> BTreeSet<Name> {
        self.members
            .values()
            .flat_map(|own| &own.topic_names)
            .cloned()
            .collect()
    }

    pub(super) fn raise_epoch(&mut self, reason: String, cx: &mut Context) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        cx.record(self.state(), self.epoch, self.members.len(), reason);
    }

    fn admit(&self, beat: &ShareHeartbeat, cx: &Context) -> Result<(), Refusal> {
        let (id, max_size) = (&beat.member_id, cx.config.share.max_size);
        match (self.members.get(id), beat.epoch) {
            (None, JOIN..) if self.members.len() >= max_size => Err(ErrorCode::GroupMaxSizeReached
                .because(format!(
                    "the group has its group.share.max.size of {max_size} members"
                ))),
            (_, JOIN) | (Some(_), LEAVE) => Ok(()),
            (None, _) => Err(ErrorCode::UnknownMemberId.because(format!(
                "Member {id} is not a member of group {}.",
                cx.group
            ))),
            (Some(own), epoch) if [own.epoch, own.previous_epoch].contains(&epoch) => Ok(()),
            (Some(own), _) => Err(ErrorCode::FencedMemberEpoch.because(format!(
                "the member's epoch is {}, so it must join again",
                own.epoch
            ))),
        }
    }

    fn heartbeat(
        &mut self,
        beat: ShareHeartbeat,
        topics_version: u64,
        topics: impl Iterator<Item = TopicView>,
        has_state: impl Fn(&TopicPartition) -> bool,
        cx: &mut Context,
    ) -> Result<HeartbeatReply, Refusal> {
        self.admit(&beat, cx)?;
        let id = beat.member_id;
        let mut reply = HeartbeatReply {
            member_id: id.clone(),
            epoch: LEAVE,
            interval_ms: 0,
            assignment: None,
            has_moved: false,
        };
        if beat.epoch == LEAVE {
            self.evict(&[id], "left", cx);
            return Ok(reply);
        }
        let member = self.members.entry(id.clone()).or_default();
        member.client = beat.client;
        member.rack_id = beat.rack_id.map(Name::from).or(member.rack_id.take());
        let is_full = beat.topic_names.is_some();
        let names = beat
            .topic_names
            .filter(|names| *names != member.topic_names);
        let resubscribed = names.map(|names| member.topic_names = names).is_some();
        let mut topics_changed = false;
        if resubscribed || topics_version != self.topics_version {
            let names = self.subscriptions();
            let topics = topics.filter(|it| names.contains(&it.name)).collect();
            topics_changed = std::mem::replace(&mut self.topics, topics) != self.topics;
            self.topics_version = topics_version;
        }
        if resubscribed {
            let what = if beat.epoch == JOIN {
                "joined"
            } else {
                "changed its subscription"
            };
            self.raise_epoch(format!("{id} {what}"), cx);
        } else if topics_changed {
            self.raise_epoch("the subscribed topics changed".into(), cx);
        } else if !self.uninitialized.is_empty() && self.epoch == self.assignment_epoch {
            self.raise_epoch("its new partitions are ready".into(), cx);
        }
        if self.epoch != self.assignment_epoch {
            self.assign(has_state);
        }
        let (size, member) = (self.members.len(), self.members.get_mut(&id));
        let member = member.expect("it was admitted");
        if member.epoch != self.epoch {
            member.previous_epoch = std::mem::replace(&mut member.epoch, self.epoch);
            reply.has_moved = member.assigned != member.target;
            member.assigned.clone_from(&member.target);
        }
        if reply.has_moved {
            let reason = format!("{id} has {} of the partitions", member.assigned.len());
            cx.record("Stable", self.epoch, size, reason);
        }
        cx.schedule(Timer::Session(id), cx.config.share.session_timeout_ms);
        (reply.epoch, reply.interval_ms) = (member.epoch, cx.config.share.heartbeat_interval_ms);
        reply.assignment =
            (is_full || reply.has_moved).then(|| member.assigned.keys().copied().collect());
        Ok(reply)
    }

    /// Members that all read the same topics share those as one pool. Otherwise each topic is shared by itself.
    fn assign(&mut self, has_state: impl Fn(&TopicPartition) -> bool) {
        self.assignment_epoch = self.epoch;
        self.uninitialized.clear();
        let mut members = Vec::from_iter(self.members.values_mut());
        let before = Vec::from_iter(
            members
                .iter_mut()
                .map(|own| std::mem::take(&mut own.target)),
        );
        let are_alike = members
            .windows(2)
            .all(|it| it[0].topic_names == it[1].topic_names);
        for topics in self.topics.chunk_by(|_, _| are_alike) {
            let mut pool = Vec::new();
            for topic in topics {
                for id in
                    (0..topic.partitions).map(|it| TopicPartition::new(topic.name.clone(), it))
                {
                    match has_state(&id) {
                        true => pool.push(((topic.id, id.partition), id.topic)),
                        false => self.uninitialized.push(id),
                    }
                }
            }
            let reads = |index: &usize| members[*index].topic_names.contains(&topics[0].name);
            let readers = Vec::from_iter((0..members.len()).filter(reads));
            let had =
                |reader: usize, place: usize| before[readers[reader]].contains_key(&pool[place].0);
            for (reader, place) in deal(readers.len(), pool.len(), had) {
                let (id, name) = pool[place].clone();
                members[readers[reader]].target.insert(id, name);
            }
        }
    }

    pub(super) fn members_of(&self, chosen: impl Fn(&Client, bool) -> bool) -> Vec<Name> {
        let members = self
            .members
            .iter()
            .filter(|(_, own)| chosen(&own.client, false));
        members.map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn evict(&mut self, ids: &[Name], why: &str, cx: &mut Context) {
        for id in ids {
            cx.cancel(Timer::Session(id.clone()));
            self.members.remove(id);
        }
        if !ids.is_empty() {
            let names = self.subscriptions();
            self.topics.retain(|it| names.contains(&it.name));
            self.raise_epoch(reason_for(ids, why), cx);
        }
    }

    pub(super) fn load(&self, cx: &mut Context) {
        for id in self.members.keys() {
            cx.schedule(
                Timer::Session(id.clone()),
                cx.config.share.session_timeout_ms,
            );
        }
    }

    pub(super) fn on_timer(&mut self, timer: Timer, cx: &mut Context) {
        if let Timer::Session(id) = timer {
            self.evict(&[id], SESSION_EXPIRED, cx);
        }
    }
}

/// Gives each partition the same number of members: the fewest with which none is idle. A member keeps what it `had`,
/// up to its part.
fn deal(
    members: usize,
    partitions: usize,
    had: impl Fn(usize, usize) -> bool,
) -> Vec<(usize, usize)> {
    if members == 0 || partitions == 0 {
        return Vec::new();
    }
    let sharing = members.div_ceil(partitions);
    let part = sharing * partitions / members;
    let mut loads = vec![0; members];
    let mut readers = vec![Vec::new(); partitions];
    for only_kept in [true, false] {
        for (partition, own) in readers.iter_mut().enumerate() {
            while own.len() < sharing {
                let fits = |it: &usize| {
                    !own.contains(it) && (!only_kept || loads[*it] < part && had(*it, partition))
                };
                let best = (0..members)
                    .filter(fits)
                    .min_by_key(|it| (loads[*it], !had(*it, partition)));
                let Some(member) = best else { break };
                loads[member] += 1;
                own.push(member);
            }
        }
    }
    let pairs =
        |(partition, own): (usize, Vec<usize>)| own.into_iter().map(move |it| (it, partition));
    readers.into_iter().enumerate().flat_map(pairs).collect()
}
