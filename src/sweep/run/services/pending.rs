//! The reasons for which the work of the services is not yet done.

use std::collections::BTreeMap;
use std::time::Duration;

use super::requests::{Life, RequestLog};
use super::{PATIENCE, START_TIME, Services};
use crate::model::kafka::{Name, Offset, ProcessId, TopicPartition};
use crate::model::process::{Condition, GroupStanding, Standing};
use crate::model::wording::quoted;

/// How long a process that has connected is given to show what it does.
const CONNECTED: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Milestone {
    /// The processes and their groups are in place.
    Settled,
    /// Every record is fetched, and may still be worked on.
    Fetched,
    /// Nothing is left but to commit offsets.
    Finished,
    Committed,
}

pub(super) struct Pending {
    /// The first that it stands before.
    pub milestone: Milestone,
    /// After it, this need not come. Without one, the work is not done until the reason has gone.
    /// For a commit, it is set once that has been tried.
    pub deadline: Option<Duration>,
    pub process: Option<ProcessId>,
    pub words: String,
}

struct PendingWork<'a> {
    services: &'a Services,
    requests: &'a RequestLog,
    standing: &'a Standing,
    pending: Vec<Pending>,
}

/// The earliest milestone first. A consumer must be in place for the topics that `are_awaited`, as if they had records.
pub(super) fn pending_work(
    services: &Services,
    requests: &RequestLog,
    standing: &Standing,
    are_awaited: &dyn Fn(&Name) -> bool,
) -> Vec<Pending> {
    let mut work = PendingWork {
        services,
        requests,
        standing,
        pending: Vec::new(),
    };
    if standing.is_disturbed {
        let words = "A fault is running its course".into();
        work.add(Milestone::Settled, None, None, words);
    }
    for (process, life) in requests.service_lives() {
        let condition = standing.conditions[process];
        if condition == Condition::Ended {
            work.absentee(process);
        } else if !condition.is_frozen() {
            work.process(process, life);
        }
    }
    work.groups(are_awaited);
    let mut pending = work.pending;
    pending.retain(|it| {
        it.milestone == Milestone::Committed || it.deadline.is_none_or(|time| requests.now < time)
    });
    pending.sort_by_key(|it| it.milestone);
    pending
}

impl PendingWork<'_> {
    /// The `words` go on from the name of the `process`, if there is one.
    fn add(
        &mut self,
        milestone: Milestone,
        deadline: Option<Duration>,
        process: Option<ProcessId>,
        words: String,
    ) {
        let words = match process {
            Some(id) => format!("{} {words}.", self.requests.processes[id].name),
            None => format!("{words}."),
        };
        self.pending.push(Pending {
            milestone,
            deadline,
            process,
            words,
        });
    }

    fn patience(&self) -> Option<Duration> {
        Some(self.requests.changed + PATIENCE)
    }

    fn process(&mut self, id: ProcessId, life: &Life) {
        let is_running = self.standing.conditions[id] == Condition::Running;
        let Some(started) = life.started.filter(|_| is_running) else {
            return self.add(
                Milestone::Settled,
                None,
                Some(id),
                "is being started again".into(),
            );
        };
        let habit = self.requests.habit_of(id);
        if habit.consumes() {
            self.consumer(id, life, started);
        } else if habit.is_idle() && self.services.habits.is_none() && !self.services.has_until {
            self.stranger(id, life, started);
        }
        for (name, _) in self
            .standing
            .transactions
            .iter()
            .filter(|(_, owner)| *owner == id)
        {
            self.add(
                Milestone::Finished,
                None,
                Some(id),
                format!("has not ended its transaction {}", quoted(name)),
            );
        }
    }

    fn absentee(&mut self, id: ProcessId) {
        let is_alone = self.requests.siblings(id).all(|it| it.started.is_none());
        if is_alone && !self.requests.has_heirs(id) {
            self.add(
                Milestone::Finished,
                None,
                Some(id),
                "has no other instance to do its work".into(),
            );
        }
    }

    fn consumer(&mut self, id: ProcessId, life: &Life, started: Duration) {
        let habit = self.requests.habit_of(id);
        if !life.is_consuming() {
            // One instance may stand by for another.
            let may_stand_by = self.requests.siblings(id).any(Life::is_consuming);
            let deadline = may_stand_by.then_some(started + START_TIME);
            // Another service may create the topic, once it has input.
            let (milestone, words) = match self.absent_topic(life) {
                Some(topic) => (
                    Milestone::Finished,
                    format!("has not begun to consume, and there is no topic {topic}"),
                ),
                None => (Milestone::Settled, "has not begun to consume".into()),
            };
            self.add(milestone, deadline, Some(id), words);
        } else if life.groups() < habit.groups {
            self.add(
                Milestone::Settled,
                Some(started + START_TIME),
                Some(id),
                "has not joined all its groups".into(),
            );
        }
        for (name, _) in life.duties.iter().filter(|(_, duty)| duty.has_joined) {
            let group = self.standing.groups.get(name);
            let own = group.filter(|it| it.members.iter().any(|(process, _)| *process == id));
            if own.is_none() {
                self.add(
                    Milestone::Settled,
                    self.patience(),
                    Some(id),
                    format!("is no member of group {}", quoted(name)),
                );
            } else if own.is_some_and(|group| !group.is_stable) {
                self.add(
                    Milestone::Settled,
                    None,
                    Some(id),
                    format!("waits for group {} to rebalance", quoted(name)),
                );
            }
        }
        for (partition, cursor) in &life.cursors {
            let topic = &partition.topic;
            let has_duty = life.duties.values().any(|duty| duty.topics.contains(topic));
            let is_behind = self
                .standing
                .ends
                .get(partition)
                .is_some_and(|end| cursor.position < *end);
            if is_behind && !has_duty && !habit.written.contains(topic) {
                self.add(
                    Milestone::Fetched,
                    self.patience(),
                    Some(id),
                    format!("has not fetched all of {partition}"),
                );
            }
        }
    }

    fn absent_topic<'l>(&self, life: &'l Life) -> Option<&'l Name> {
        life.looked_up
            .iter()
            .find(|topic| self.standing.ends_of(topic).next().is_none())
    }

    /// Nothing is known of it: it may be slow to start, or have nothing to do with Kafka.
    fn stranger(&mut self, id: ProcessId, life: &Life, started: Duration) {
        const WORDS: &str = "has neither read nor written";
        if let Some(topic) = self.absent_topic(life).filter(|_| {
            life.connected
                .is_some_and(|it| self.requests.now >= it + CONNECTED)
        }) {
            return self.add(
                Milestone::Finished,
                None,
                Some(id),
                format!("{WORDS}, and there is no topic {topic}"),
            );
        }
        let settled = life
            .connected
            .map_or(started + START_TIME, |time| time + CONNECTED);
        let is_anyone_at_work = self
            .requests
            .habits
            .each
            .values()
            .any(|habit| !habit.is_idle());
        let (milestone, deadline) = match self.requests.now < settled {
            true => (Milestone::Settled, None),
            false => (
                Milestone::Finished,
                is_anyone_at_work.then_some(started + START_TIME),
            ),
        };
        self.add(milestone, deadline, Some(id), WORDS.into());
    }

    /// Only the groups of living processes count, since a service may draw a new one at each start.
    fn groups(&mut self, are_awaited: &dyn Fn(&Name) -> bool) {
        let (requests, standing) = (self.requests, self.standing);
        let mut duties = BTreeMap::<_, bool>::new();
        for (group, duty) in requests.service_lives().flat_map(|(_, life)| &life.duties) {
            for topic in &duty.topics {
                *duties.entry((group, topic)).or_default() |= duty.has_joined;
            }
        }
        for ((name, topic), has_joined) in duties {
            let Some(group) = standing.groups.get(name) else {
                continue;
            };
            for (id, end) in standing.ends_of(topic) {
                let lags = group.lag(id, end) > 0;
                if !lags && !are_awaited(topic) {
                    continue;
                }
                let reads =
                    |life: &Life| life.duties.contains_key(name) && life.cursors.contains_key(id);
                let readers = requests.service_lives().filter(|(_, life)| reads(life));
                let furthest = readers.max_by_key(|(_, life)| life.cursors[id].position);
                match (has_joined, furthest) {
                    (true, _) => self.assigned(name, group, id, if lags { end } else { 0 }),
                    (false, Some((process, _))) if lags => self.partition(process, id, end),
                    (false, _) => {}
                }
            }
        }
    }

    fn assigned(&mut self, name: &str, group: &GroupStanding, id: &TopicPartition, end: Offset) {
        let owner = group.members.iter().find(|(_, owned)| owned.contains(id));
        match owner.filter(|(process, _)| *process < self.requests.lives.len()) {
            Some((process, _)) => match group.handed_out.get(id) {
                Some(next) => self.shared(name, *process, id, *next, end),
                None => self.partition(*process, id, end),
            },
            None => {
                // Such a group may have served for one look at the topic.
                let is_abandoned = group.members.is_empty()
                    && group.offsets.is_empty()
                    && !self.requests.habits.committing.contains(name);
                let deadline = self.patience().filter(|_| is_abandoned);
                self.add(
                    Milestone::Fetched,
                    deadline,
                    None,
                    format!("No member of group {} has {id}", quoted(name)),
                );
            }
        }
    }

    /// A share group has to acknowledge up to `end`, by this member or any other. `next` is its first unlocked offset.
    fn shared(
        &mut self,
        name: &str,
        member: ProcessId,
        id: &TopicPartition,
        next: Offset,
        end: Offset,
    ) {
        let holders = &self.standing.groups[name].holders;
        let is_zombie =
            |id: &ProcessId| self.standing.conditions.get(*id) == Some(&Condition::Zombie);
        // Nothing comes of waiting for a zombie's locks.
        let is_stuck = !holders.is_empty() && holders.iter().all(is_zombie);
        let name = quoted(name);
        if next < end || !self.requests.lives[member].cursors.contains_key(id) {
            let words = format!("Group {name} has not fetched to the end of {id}");
            self.add(Milestone::Fetched, None, None, words);
        } else if end > 0 && !is_stuck {
            // No commit is left for later here: what is not acknowledged is worked on, or comes again.
            let words = format!("Group {name} has not acknowledged all of {id}");
            self.add(Milestone::Finished, None, None, words);
        }
    }

    /// The process has to fetch and to commit up to `end`.
    fn partition(&mut self, process: ProcessId, id: &TopicPartition, end: Offset) {
        let life = &self.requests.lives[process];
        let cursor = life.cursors.get(id);
        let Some(cursor) = cursor.filter(|it| !it.fetchers.is_empty() && it.position >= end) else {
            return self.add(
                Milestone::Fetched,
                None,
                Some(process),
                format!("has not fetched to the end of {id}"),
            );
        };
        // A Fetch names no group. Each consumer of a process has a connection of its own.
        let groups = self.standing.groups.values();
        let members = groups.flat_map(|group| &group.members);
        let consumers = members.filter(|(owner, owned)| *owner == process && owned.contains(id));
        if cursor.fetchers.len() < consumers.count() {
            let words = format!("has not begun to fetch {id} in all its groups");
            self.add(Milestone::Fetched, self.patience(), Some(process), words);
        }
        // It commits nothing for records that it has skipped, as with auto.offset.reset=latest.
        let has_had_records = cursor.given_from.is_some_and(|from| from < end);
        let is_expected = self.requests.habit_of(process).uses_offsets
            && !self.requests.habits.uncommitted.contains(&id.topic);
        if has_had_records && is_expected {
            let has_tried = cursor.offered.is_some_and(|offset| offset >= end);
            let words = format!("has not committed offset {end} of {id}");
            let deadline = self.patience().filter(|_| has_tried);
            self.add(Milestone::Committed, deadline, Some(process), words);
        }
    }
}
