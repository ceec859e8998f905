//! What each process of a run has done since it was last started, as its requests show.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Services;
use super::habits::{Habit, Habits};
use crate::model::glob::matches;
use crate::model::kafka::{Api, Name, Offset, ProcessId, TopicPartition};
use crate::model::process::{Condition, Process, Standing};
use crate::model::request::RequestSummary;
use crate::sweep::run::activity::Activity;

/// What comes after this much quiet does not belong to what came before it, as one batch.
pub(super) const BATCH_GAP: Duration = Duration::from_millis(100);

/// One process, from its start to its death.
#[derive(Default)]
pub(super) struct Life {
    /// `None` while it waits to be started again.
    pub started: Option<Duration>,
    pub connected: Option<Duration>,
    pub cursors: BTreeMap<TopicPartition, Cursor>,
    pub duties: BTreeMap<Name, Duty>,
    /// The topics that it has asked for while it was not consuming.
    pub looked_up: BTreeSet<Name>,
    /// Whether a group has had no partition to give it.
    pub is_spare: bool,
    pub activity: Activity,
}

/// What a process has to do in one group.
#[derive(Default)]
pub(super) struct Duty {
    /// If not, it only keeps its offsets there.
    pub has_joined: bool,
    pub topics: BTreeSet<Name>,
}

#[derive(Default)]
pub(super) struct Cursor {
    /// That of its latest Fetch. Libraries fetch ahead, so the application may be far behind it.
    pub position: Offset,
    /// The connections that have fetched since the last new assignment, after which it may begin elsewhere.
    pub fetchers: BTreeSet<u64>,
    /// The lowest offset from which it was given records.
    pub given_from: Option<Offset>,
    /// What it has tried to commit since the last of those.
    pub offered: Option<Offset>,
}

#[derive(Default)]
pub(super) struct RequestLog {
    pub processes: Vec<Process>,
    pub lives: Vec<Life>,
    /// The groups that each process has joined in any of its lives.
    joined: BTreeMap<ProcessId, BTreeSet<Name>>,
    pub habits: Habits,
    /// Each group that a service has had a duty in, with a topic of that duty.
    pub consumed: BTreeSet<(Name, Name)>,
    /// When anything last happened that is not routine.
    pub changed: Duration,
    /// When the work last came further. A loop of retries or restarts does not bring it further.
    pub progressed: Duration,
    /// The highest of each log's end (without a group), and of each group's offset.
    furthest: BTreeMap<(Option<Name>, TopicPartition), Offset>,
    furthest_fetches: BTreeMap<(Option<usize>, TopicPartition), Offset>,
    unlocks: u64,
    generations: Vec<(i32, bool)>,
    conditions: Vec<Condition>,
    ignore: Vec<String>,
    /// One that nobody knew of when the input began.
    pub late_group: Option<Name>,
    /// Whether nothing was found to wait for at the last look.
    pub seems_done: bool,
    /// The latest time that it was told.
    pub now: Duration,
}

/// Gives whether `offset` is a new high.
fn raise<K: Ord>(highs: &mut BTreeMap<K, Offset>, key: K, offset: Offset) -> bool {
    let high = highs.entry(key).or_default();
    std::mem::replace(high, offset.max(*high)) < offset
}

impl RequestLog {
    pub(super) fn new(processes: &[Process], services: &Services) -> Self {
        let mut habits = services.habits.clone().unwrap_or_default();
        for process in processes {
            habits.each.entry(process.service()).or_default();
        }
        Self {
            processes: processes.to_vec(),
            lives: processes.iter().map(|_| Life::default()).collect(),
            habits,
            ignore: services.ignore.clone(),
            ..Self::default()
        }
    }

    fn ignores(&self, topic: &str) -> bool {
        self.ignore.iter().any(|glob| matches(glob, topic))
    }

    fn habit_mut(&mut self, process: ProcessId) -> &mut Habit {
        let service = self.processes[process].service();
        self.habits.each.entry(service).or_default()
    }

    /// Something has happened. Gives for how long nothing had.
    pub(super) fn note_change(&mut self) -> Duration {
        self.now - std::mem::replace(&mut self.changed, self.now)
    }

    pub(super) fn note_output(&mut self) {
        let quiet = self.note_change();
        self.habits.write_pause = self.habits.write_pause.max(quiet);
        self.habits.is_late |= self.seems_done && quiet >= BATCH_GAP;
    }

    pub(super) fn habit_of(&self, process: ProcessId) -> &Habit {
        &self.habits.each[&self.processes[process].service()]
    }

    /// All but COMMAND, which ends by itself.
    pub(super) fn service_lives(&self) -> impl Iterator<Item = (ProcessId, &Life)> {
        let lives = self.lives.iter().enumerate();
        lives.filter(|(id, _)| self.processes[*id].instance.is_some())
    }

    pub(super) fn has_running_command(&self) -> bool {
        let mut processes = self.processes.iter().zip(&self.conditions);
        processes.any(|(process, condition)| {
            process.instance.is_none() && *condition != Condition::Ended
        })
    }

    pub(super) fn has_absentee(&self) -> bool {
        let mut lives = self.service_lives();
        lives.any(|(id, _)| self.conditions.get(id) == Some(&Condition::Ended))
    }

    /// The other instances of its service.
    pub(super) fn siblings(&self, process: ProcessId) -> impl Iterator<Item = &Life> {
        let service = self.processes[process].service();
        let others = self.service_lives().filter(move |(id, _)| *id != process);
        others
            .filter_map(move |(id, life)| (self.processes[id].service() == service).then_some(life))
    }

    /// Whether each of its groups has a living member, which may be of another service.
    pub(super) fn has_heirs(&self, process: ProcessId) -> bool {
        let has_member = |group: &Name| {
            let mut duties = self.lives.iter().filter_map(|life| life.duties.get(group));
            duties.any(|duty| duty.has_joined)
        };
        let groups = self.joined.get(&process);
        groups.is_some_and(|groups| groups.iter().all(has_member))
    }

    pub(super) fn note_progress(&mut self) {
        self.changed = self.now;
        self.progressed = self.changed;
    }

    pub(super) fn note(&mut self, request: &RequestSummary) {
        let process = request.session.process;
        // It is no sign of work, since many services poll a table or check a pool.
        if let Some(callee) = &request.callee {
            self.habits.calls.insert(callee.clone());
            return;
        }
        if self.lives[process].connected.is_none() {
            self.lives[process].connected = Some(self.now);
            self.habits.write_pause = self.note_change().max(self.habits.write_pause);
        }
        if request.is_delivery() {
            return self.note_delivery(request);
        }
        let life = &mut self.lives[process];
        life.activity.note(request, self.now);
        let service = self.processes[process].service();
        let habit = self.habits.each.entry(service).or_default();
        match request.api {
            Api::Fetch => self.note_fetch(request),
            Api::ShareFetch => {
                habit.uses_offsets = true;
                self.habits
                    .committing
                    .extend(request.groups.iter().cloned());
                self.note_fetch(request)
            }
            Api::Produce => self.note_write(request),
            Api::OffsetCommit | Api::TxnOffsetCommit => {
                habit.uses_offsets = true;
                life.note_commit(request);
                self.habits
                    .committing
                    .extend(request.groups.iter().cloned());
            }
            Api::Metadata | Api::DescribeTopicPartitions if !life.is_consuming() => {
                life.looked_up
                    .extend(request.partitions.iter().map(|(topic, _)| topic.clone()));
            }
            Api::OffsetFetch => habit.uses_offsets = true,
            api if api.joins_a_group() => {
                for group in &request.groups {
                    life.duties.entry(group.clone()).or_default().has_joined = true;
                    self.joined
                        .entry(process)
                        .or_default()
                        .insert(group.clone());
                }
                if life.groups() > habit.groups {
                    self.late_group = request.groups.first().cloned();
                }
                habit.groups = habit.groups.max(life.groups());
            }
            Api::SyncGroup => life.cursors.values_mut().for_each(|it| it.fetchers.clear()),
            _ => {}
        }
    }

    fn note_fetch(&mut self, request: &RequestSummary) {
        let process = request.session.process;
        let service = self.processes[process].service();
        for (id, &position) in request.named_partitions().zip(&request.offsets) {
            self.habit_mut(process).fetched.insert(id.topic.clone());
            let cursor = self.lives[process].cursors.entry(id.clone()).or_default();
            let is_news = cursor.fetchers.is_empty() || cursor.position != position;
            cursor.position = position;
            cursor.fetchers.insert(request.session.connection);
            if is_news && !self.ignores(&id.topic) {
                self.changed = self.now;
                if raise(&mut self.furthest_fetches, (service, id), position) {
                    self.note_progress();
                }
            }
        }
    }

    fn note_delivery(&mut self, delivery: &RequestSummary) {
        let process = delivery.session.process;
        for id in delivery.named_partitions() {
            if !self.ignores(&id.topic) {
                self.changed = self.now;
            }
            self.habit_mut(process).given.insert(id.topic.clone());
            let cursor = self.lives[process].cursors.entry(id).or_default();
            let from = cursor.given_from.unwrap_or(Offset::MAX);
            cursor.given_from = Some(from.min(cursor.position));
            cursor.offered = None;
        }
    }

    fn note_write(&mut self, request: &RequestSummary) {
        let mut topics = request.partitions.iter().map(|(topic, _)| topic);
        let habit = self.habit_mut(request.session.process);
        habit.written.extend(topics.clone().cloned());
        if !topics.all(|topic| self.ignores(topic)) {
            self.note_output();
        }
    }

    /// Takes in what requests do not show.
    pub(super) fn observe(&mut self, standing: &Standing) {
        let ends = standing.ends.iter().map(|end| (None, end));
        let groups = standing.groups.iter();
        let offsets =
            groups.flat_map(|(name, group)| group.offsets.iter().map(move |it| (Some(name), it)));
        let unlocks = standing.groups.values().map(|it| it.unlocks).sum();
        // Each brings a record nearer to its limit of deliveries, so this is no endless loop.
        let mut has_progressed = std::mem::replace(&mut self.unlocks, unlocks) < unlocks;
        has_progressed |= standing.is_disturbed;
        for (group, (id, &offset)) in ends.chain(offsets) {
            let is_news = !self.ignores(&id.topic)
                && raise(&mut self.furthest, (group.cloned(), id.clone()), offset);
            has_progressed |= is_news;
            if is_news && group.is_some() {
                self.habits.commit_pause = self.habits.commit_pause.max(self.now - self.progressed);
            }
        }
        if has_progressed {
            self.note_progress();
        }
        let generations = Vec::from_iter(
            standing
                .groups
                .values()
                .map(|it| (it.generation, it.is_stable)),
        );
        if generations != self.generations || standing.conditions != self.conditions {
            self.changed = self.now;
            self.generations = generations;
            self.conditions.clone_from(&standing.conditions);
        }
        self.observe_memberships(standing);
    }

    fn observe_memberships(&mut self, standing: &Standing) {
        for (name, group) in &standing.groups {
            for (process, partitions) in &group.members {
                let Some(life) = self.lives.get_mut(*process) else {
                    continue;
                };
                // Otherwise it is a static member from an earlier life.
                if let Some(duty) = life.duties.get_mut(name) {
                    duty.topics.retain(|_| !group.is_stable);
                    duty.topics.extend(group.subscriptions.iter().cloned());
                    life.is_spare |= group.is_stable && partitions.is_empty();
                }
            }
        }
        let duties = self.service_lives().flat_map(|(_, life)| &life.duties);
        let pairs = duties.flat_map(|(group, duty)| {
            duty.topics
                .iter()
                .map(|topic| (group.clone(), topic.clone()))
        });
        let pairs = Vec::from_iter(pairs);
        self.consumed.extend(pairs);
    }
}

impl Life {
    pub(super) fn groups(&self) -> usize {
        self.duties.values().filter(|duty| duty.has_joined).count()
    }

    pub(super) fn is_consuming(&self) -> bool {
        self.is_spare || !self.cursors.is_empty()
    }

    fn note_commit(&mut self, request: &RequestSummary) {
        for group in &request.groups {
            let duty = self.duties.entry(group.clone()).or_default();
            let topics = request.partitions.iter().map(|(topic, _)| topic.clone());
            duty.topics.extend(topics.filter(|_| !duty.has_joined));
        }
        for (id, &offset) in request.named_partitions().zip(&request.offsets) {
            if let Some(cursor) = self.cursors.get_mut(&id) {
                cursor.offered = Some(offset);
            }
        }
    }
}
