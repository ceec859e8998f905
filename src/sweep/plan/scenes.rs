//! The faults that strike no point: at a program's start, and with its input.
//!
//! One that comes with the input finds the services quiet. It may set the scene for a second, which counts from there.

use super::Case;
use super::census::{Census, Step};
use super::choice::Choice;
use super::kind::FaultKind::{self, *};
use super::planned_fault::PlannedFault;
use super::target::{Subject, Target};
use super::topology::PRELUDE;
use crate::model::input::{Feed, Growth};
use crate::model::kafka::Api;

/// The requests of so many groups are struck.
const GROUPS: usize = 3;
/// A commit that comes this late is taken for a timer's.
const TIMER_MS: u32 = 300;
/// When a process is struck after its backlog has come. Some clients take a while to hand it over.
const WORK_MS: [u32; 2] = [5, 50];

struct Scenes<'a> {
    census: &'a Census,
    choice: &'a Choice,
    cases: Vec<Case>,
}

/// `at_once` is the census of a clean run that had all its input together.
pub(super) fn cases(census: &Census, at_once: &Census, choice: &Choice) -> Vec<Case> {
    let mut scenes = Scenes {
        census,
        choice,
        cases: Vec::new(),
    };
    scenes.leaderless_start();
    scenes.prelude();
    scenes.error_beside_records();
    scenes.backlog(at_once);
    if scenes.instalments() > 1 && census.topology.shares_its_groups() {
        scenes.add(with_input(2, InstanceJoins));
    }
    (0..census.topology.feeds.len()).for_each(|feed| scenes.changed_input(feed));
    scenes.cases
}

fn with_input(instalment: u64, kind: FaultKind) -> PlannedFault {
    PlannedFault::new(Target::input(None), instalment, kind)
}

impl Scenes<'_> {
    fn add(&mut self, fault: PlannedFault) {
        if self.choice.has(fault.kind) {
            self.cases.push(Case(vec![fault]));
        }
    }

    fn instalments(&self) -> usize {
        let feeds = self.census.topology.feeds.iter();
        feeds.map(|feed| feed.written).max().unwrap_or(0)
    }

    /// For the first topic that is written, and the first that is read.
    fn leaderless_start(&mut self) {
        let (topology, targets) = (&self.census.topology, self.census.targets());
        let mut topics = Vec::from_iter([Api::Produce, Api::Fetch].iter().filter_map(|api| {
            let (target, _) = targets.iter().find(|(target, _)| target.api == *api)?;
            Some(
                target
                    .subject
                    .name()
                    .filter(|it| topology.looked_up.contains(*it)),
            )
        }));
        topics.dedup();
        for topic in topics.into_iter().filter(|_| topology.asks_for_metadata) {
            // The first request creates it.
            let ordinal = 1 + u64::from(topic.is_some_and(|it| topology.auto_created.contains(it)));
            let subject = topic.map_or(Subject::Any, |it| {
                Subject::Partition(Some(it.clone()), None)
            });
            let target = Target {
                api: Api::Metadata,
                subject,
            };
            for kind in [SlowElection, NoLeader] {
                self.add(PlannedFault::new(target.clone(), ordinal, kind));
            }
        }
    }

    /// At the start, and again when there are offsets to go on from.
    fn prelude(&mut self) {
        let topology = &self.census.topology;
        let has_members = self.census.targets().iter().any(|(target, points)| {
            target.is_delivery()
                && !MemberEvicted
                    .ordinals(target, points, self.census)
                    .is_empty()
        });
        let is_handed_over = self.instalments() > 1 && has_members;
        for (api, groups) in PRELUDE
            .iter()
            .filter_map(|api| Some((*api, topology.prelude.get(api)?)))
        {
            let subjects = match groups.len() {
                0 | 1 => vec![Subject::Any],
                _ => Vec::from_iter(groups.iter().take(GROUPS).cloned().map(Subject::Group)),
            };
            let kinds = [RetriableError, UnexpectedError, SlowReply].into_iter();
            // After that error to an OffsetFetch, librdkafka never reads the partition, and does not call it fatal.
            for kind in kinds.filter(|kind| (api, *kind) != (Api::OffsetFetch, UnexpectedError)) {
                let at = |subject| PlannedFault::new(Target { api, subject }, 1, kind);
                subjects.iter().for_each(|it| self.add(at(it.clone())));
                // An unexpected error may end an instance, and the others are there for that.
                let handover = match topology.shares_its_groups()
                    && kind != UnexpectedError
                    && self.choice.allows(InstanceLeaves)
                {
                    true => InstanceLeaves,
                    false => MemberEvicted,
                };
                let is_wanted = self.choice.has(kind) && self.choice.allows(handover);
                if is_wanted && is_handed_over && api != Api::ListOffsets {
                    self.cases
                        .push(Case(vec![with_input(2, handover), at(Subject::Any)]));
                }
            }
        }
    }

    /// An instance that has one partition gets no records beside an error, so one takes over from another first.
    fn error_beside_records(&mut self) {
        let is_wanted = self.choice.has(UnexpectedError) && self.choice.allows(InstanceLeaves);
        if !is_wanted || !self.census.topology.shares_its_groups() || self.instalments() == 0 {
            return;
        }
        let mut targets = self.census.targets().into_iter();
        if let Some((target, _)) = targets.find(|(it, _)| it.is_delivery()) {
            let error = PlannedFault::new(target.clone(), 1, UnexpectedError);
            self.cases
                .push(Case(vec![with_input(1, InstanceLeaves), error]));
        }
    }

    fn backlog(&mut self, at_once: &Census) {
        if self.instalments() == 0 {
            return;
        }
        let mut seconds = Vec::new();
        let is_transactional = !at_once
            .after_first_delivery(Api::TxnOffsetCommit)
            .is_empty();
        for (api, kind) in [
            (Api::OffsetCommit, KilledAfter),
            (Api::OffsetCommit, Stopped),
            (Api::OffsetCommit, MemberEvicted),
            (Api::ShareAcknowledge, KilledAfter),
            (Api::ShareAcknowledge, Stopped),
            (Api::EndTxn, KilledAfter),
            (Api::EndTxn, Stopped),
            (Api::TxnOffsetCommit, MemberEvicted),
        ] {
            let commits = at_once.after_first_delivery(api);
            let fits = commits.first().is_some_and(|first| match kind {
                Stopped => at_once.services.contains_key(&first.process),
                MemberEvicted => first.member.is_some(),
                _ => true,
            });
            if fits && (is_transactional || !matches!(api, Api::EndTxn | Api::TxnOffsetCommit)) {
                let mut ordinals = vec![1, commits.len() as u64 / 2 + 1];
                ordinals.dedup();
                let target = Target {
                    api,
                    subject: Subject::Any,
                };
                seconds.extend(
                    ordinals
                        .iter()
                        .map(|it| PlannedFault::new(target.clone(), *it, kind)),
                );
            }
        }
        let at_work = |kind| {
            let subject = Subject::Partition(None, None);
            let fault = PlannedFault::new(
                Target {
                    api: Api::Fetch,
                    subject,
                },
                1,
                kind,
            );
            WORK_MS.map(|ms| PlannedFault {
                after_ms: Some(ms),
                ..fault.clone()
            })
        };
        // It keeps its offsets elsewhere.
        if seconds.is_empty() {
            seconds.extend(at_work(KilledWhileWorking));
        }
        seconds.retain(|it| self.choice.has(Backlog) && self.choice.allows(it.kind));
        // In one run, the timer may have run out just then.
        let is_timed = [at_once, self.census]
            .iter()
            .any(|it| it.ms_to_first_commit() >= Some(TIMER_MS));
        if is_timed && self.choice.has(PausedAndKilled) && self.choice.allows(KilledAfter) {
            seconds.extend(at_work(PausedAndKilled));
        }
        let pairs = seconds
            .into_iter()
            .map(|it| Case(vec![with_input(1, Backlog), it]));
        self.cases.extend(pairs);
    }

    fn changed_input(&mut self, index: usize) {
        let (census, feeds) = (self.census, &self.census.topology.feeds);
        let feed = &feeds[index];
        let at = |instalment, kind| {
            PlannedFault::new(
                Target::input(Some(feed.input.topic.clone())),
                instalment,
                kind,
            )
        };
        let targets = census.targets();
        let deliveries = |feed: &Feed| {
            let mut own = targets.iter();
            own.find(|(it, _)| it.is_delivery() && it.subject.name() == Some(&feed.input.topic))
        };
        if deliveries(feed).is_none() {
            return;
        }
        // Only a group looks out for new partitions.
        let is_outsiders =
            |it: &Step| it.member.is_none() || !census.services.contains_key(&it.process);
        let may_grow = |feed: &Feed| {
            deliveries(feed)
                .is_some_and(|(_, points)| census.ordinals(points, is_outsiders).is_empty())
        };
        let moves = |instalment: &usize| {
            let then = Vec::from_iter(feeds.iter().map(|it| it.after(instalment - 1)));
            Growth::of(index, &then, may_grow).moves_any_of(index)
        };
        if may_grow(feed)
            && !census.topology.keeps_state_by_partition
            && let Some(instalment) = [2, 1].into_iter().find(moves)
        {
            self.add(at(instalment as u64, PartitionAdded));
        }
        let kinds = [Tombstone, EmptyValue, GarbageValue, MissingField].into_iter();
        let kinds = kinds.filter(|kind| {
            self.choice.has(*kind) && (*kind != MissingField || feed.input.has_objects())
        });
        self.cases.extend(kinds.map(|kind| Case(vec![at(1, kind)])));
    }
}
