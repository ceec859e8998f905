//! The reasons for which the work of the services is not yet done.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Services;
use super::conduct::{Conduct, Life};
use crate::model::kafka::{Name, Offset, ProcessId, TopicPartition};
use crate::model::process::{Condition, GroupStanding, Standing};
use crate::model::wording::quoted;

/// How long a process is given to begin, where it is not certain that it ever will.
pub(super) const START: Duration = Duration::from_secs(20);
/// The same, once it has connected.
const CONNECTED: Duration = Duration::from_secs(3);
/// How long after the last sign of work something is waited for that need not come.
pub(super) const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Milestone {
    /// The processes and their groups are in place.
    Settled,
    /// Every record is fetched, and may still be worked on.
    Fetched,
    Finished,
}

pub(super) struct Obstacle {
    /// The first that it stands before.
    pub milestone: Milestone,
    /// Without one, the work is not done until the reason has gone.
    pub deadline: Option<Instant>,
    pub process: Option<ProcessId>,
    pub words: String,
}

pub(super) struct Survey<'a> {
    services: &'a Services,
    conduct: &'a Conduct,
    standing: &'a Standing,
    obstacles: Vec<Obstacle>,
}

impl<'a> Survey<'a> {
    /// A consumer must be in place for the topics that `are_awaited`, as if they had records.
    pub(super) fn obstacles(
        services: &'a Services,
        conduct: &'a Conduct,
        standing: &'a Standing,
        are_awaited: &dyn Fn(&Name) -> bool,
    ) -> Vec<Obstacle> {
        let mut survey = Self {
            services,
            conduct,
            standing,
            obstacles: Vec::new(),
        };
        if standing.is_disturbed {
            survey.add(
                Milestone::Settled,
                None,
                None,
                "A fault is running its course".into(),
            );
        }
        for (process, life) in conduct.service_lives() {
            if !standing.conditions[process].is_frozen() {
                survey.process(process, life);
            }
        }
        survey.groups(are_awaited);
        let now = Instant::now();
        survey
            .obstacles
            .retain(|it| it.deadline.is_none_or(|deadline| now < deadline));
        survey.obstacles.sort_by_key(|it| it.milestone);
        survey.obstacles
    }

    /// The `words` go on from the name of the `process`, if there is one.
    fn add(
        &mut self,
        milestone: Milestone,
        deadline: Option<Instant>,
        process: Option<ProcessId>,
        words: String,
    ) {
        let words = match process {
            Some(id) => format!("{} {words}.", self.conduct.processes[id].name),
            None => format!("{words}."),
        };
        self.obstacles.push(Obstacle {
            milestone,
            deadline,
            process,
            words,
        });
    }

    fn grace(&self) -> Option<Instant> {
        Some(self.conduct.changed + GRACE)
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
        let habit = self.conduct.habit_of(id);
        if habit.consumes() {
            self.consumer(id, life, started);
        } else if habit.is_source() {
            self.source(id, life, started);
        } else if self.services.habits.is_none() && !self.services.has_until {
            self.stranger(id, life, started);
        }
        if let Some(silence) = habit.silence().filter(|_| !self.services.has_until) {
            let deadline = self.conduct.changed + silence;
            self.add(
                Milestone::Finished,
                Some(deadline),
                Some(id),
                "may have more to write".into(),
            );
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

    fn consumer(&mut self, id: ProcessId, life: &Life, started: Instant) {
        let habit = self.conduct.habit_of(id);
        if !life.is_consuming() {
            // One instance may stand by for another.
            let may_stand_by = self.conduct.siblings(id).any(Life::is_consuming);
            let deadline = may_stand_by.then_some(started + START);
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
                Some(started + START),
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
                    self.grace(),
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
                    self.grace(),
                    Some(id),
                    format!("has not fetched all of {partition}"),
                );
            }
        }
        if habit.is_unaccountable() && !self.services.has_until {
            let words = "has committed no offsets; if it keeps them elsewhere, --until is needed";
            self.add(Milestone::Finished, None, Some(id), words.into());
        }
    }

    fn source(&mut self, id: ProcessId, life: &Life, started: Instant) {
        let habit = self.conduct.habit_of(id);
        if life.last_write.is_none() {
            // It may find nothing left to write.
            let patience = START.min(2 * habit.first_write + Duration::from_secs(1));
            let since = started.max(life.connected.unwrap_or(started));
            self.add(
                Milestone::Finished,
                Some(since + patience),
                Some(id),
                "has not written yet".into(),
            );
        }
    }

    fn absent_topic<'l>(&self, life: &'l Life) -> Option<&'l Name> {
        life.looked_up
            .iter()
            .find(|topic| self.standing.ends_of(topic).next().is_none())
    }

    /// Nothing is known of it: it may be slow to start, or have nothing to do with Kafka.
    fn stranger(&mut self, id: ProcessId, life: &Life, started: Instant) {
        const WORDS: &str = "has neither read nor written";
        if let Some(topic) = self
            .absent_topic(life)
            .filter(|_| life.connected.is_some_and(|it| it.elapsed() >= CONNECTED))
        {
            return self.add(
                Milestone::Finished,
                None,
                Some(id),
                format!("{WORDS}, and there is no topic {topic}"),
            );
        }
        let settled = life
            .connected
            .map_or(started + START, |time| time + CONNECTED);
        let is_anyone_at_work = self.conduct.habits.values().any(|habit| !habit.is_idle());
        let (milestone, deadline) = match Instant::now() < settled {
            true => (Milestone::Settled, None),
            false => (
                Milestone::Finished,
                is_anyone_at_work.then_some(started + START),
            ),
        };
        self.add(milestone, deadline, Some(id), WORDS.into());
    }

    /// Only the groups of living processes count, since a service may draw a new one at each start.
    fn groups(&mut self, are_awaited: &dyn Fn(&Name) -> bool) {
        let (conduct, standing) = (self.conduct, self.standing);
        let mut duties = BTreeMap::<_, bool>::new();
        for (group, duty) in conduct.service_lives().flat_map(|(_, life)| &life.duties) {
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
                let readers = conduct.service_lives().filter(|(_, life)| reads(life));
                let furthest = readers.max_by_key(|(_, life)| life.cursors[id].position);
                match (has_joined, furthest) {
                    (true, _) => self.assigned(name, group, id, if lags { end } else { 0 }),
                    (false, Some((process, _))) if lags => self.partition(process, group, id, end),
                    (false, _) => {}
                }
            }
        }
    }

    fn assigned(&mut self, name: &str, group: &GroupStanding, id: &TopicPartition, end: Offset) {
        let owner = group.members.iter().find(|(_, owned)| owned.contains(id));
        match owner.filter(|(process, _)| *process < self.conduct.lives.len()) {
            Some((process, _)) => self.partition(*process, group, id, end),
            None => {
                // Such a group may have served for one look at the topic.
                let is_abandoned = group.members.is_empty() && group.offsets.is_empty();
                let deadline = self.grace().filter(|_| is_abandoned);
                self.add(
                    Milestone::Fetched,
                    deadline,
                    None,
                    format!("No member of group {} has {id}", quoted(name)),
                );
            }
        }
    }

    /// The process has to fetch and to commit up to `end`.
    fn partition(
        &mut self,
        process: ProcessId,
        group: &GroupStanding,
        id: &TopicPartition,
        end: Offset,
    ) {
        let life = &self.conduct.lives[process];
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
            self.add(Milestone::Fetched, self.grace(), Some(process), words);
        }
        // It commits nothing for records that it has skipped, as with auto.offset.reset=latest.
        let has_had_records = cursor.given_from.is_some_and(|from| from < end);
        if has_had_records && self.conduct.habit_of(process).commits {
            // A commit that has failed need not be tried again.
            let has_tried = cursor.offered.is_some_and(|offset| offset >= end);
            let deadline = self.grace().filter(|_| has_tried);
            let advice = if group.offsets.is_empty() {
                "; if it never does, --until is needed"
            } else {
                ""
            };
            self.add(
                Milestone::Finished,
                deadline,
                Some(process),
                format!("has not committed offset {end} of {id}{advice}"),
            );
        }
    }
}
