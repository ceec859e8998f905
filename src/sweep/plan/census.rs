//! The points at which a run changed state, and its deliveries of records.

use std::collections::{BTreeMap, BTreeSet};

use super::target::{Subject, Target};
use super::topology::Topology;
use crate::model::call::CALL_API;
use crate::model::kafka::{Api, Name, ProcessId};
use crate::model::process::Process;
use crate::model::records::parts::hash;
use crate::model::request::{GroupProtocol, RequestSummary};
use crate::model::state::PartitionState;

const TRANSACTIONAL: [Api; 5] = [
    Api::InitProducerId,
    Api::AddPartitionsToTxn,
    Api::AddOffsetsToTxn,
    Api::TxnOffsetCommit,
    Api::EndTxn,
];

/// A point or a delivery.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// Since the run began.
    ms: u32,
    is_delivery: bool,
    pub process: ProcessId,
    pub acks: Option<i16>,
    pub is_transactional: bool,
    pub member: Option<GroupProtocol>,
    /// What it is to the steps beside it. See [`Situation`].
    sign: u64,
    /// Those of its process's steps before and after it.
    neighbours: [u64; 2],
    /// Whether it belongs to a transaction that stays open, and whether the step before it did.
    pub is_pending: bool,
    pub follows_pending: bool,
}

/// What the trace shows of where a program stands at a point: its service, the manner of the request, and the
/// requests before and after it. Two points in one situation are taken to come from one place in the program.
pub(super) type Situation = u64;

/// A target's requests.
#[derive(Clone)]
pub(super) struct Points {
    /// Where each comes among the steps of the first run.
    pub places: Vec<u32>,
    /// How many the other run had.
    other_count: Option<u64>,
    other_situations: Option<BTreeSet<Situation>>,
    pub has_followers: bool,
    /// The target's place in the order of first sight.
    rank: usize,
}

impl Points {
    /// The most in any run.
    pub(super) fn count(&self) -> u64 {
        (self.places.len() as u64).max(self.other_count.unwrap_or(0))
    }

    /// So many came in every run.
    pub(super) fn steady_count(&self) -> u64 {
        (self.places.len() as u64).min(self.other_count.unwrap_or(u64::MAX))
    }

    pub(super) fn place_of(&self, ordinal: u64) -> Option<u32> {
        self.places.get((ordinal as usize).checked_sub(1)?).copied()
    }
}

/// Counts the requests of a run, each under its own subject and again under the wider ones.
#[derive(Clone, Default)]
pub(in crate::sweep) struct Census {
    targets: BTreeMap<Target, Points>,
    steps: Vec<Step>,
    /// When the command ended.
    pub end_ms: u32,
    /// The APIs whose requests a rule cannot tell apart by name.
    unnamed: BTreeSet<Api>,
    /// The proxies whose calls are known only by their order.
    unread: BTreeSet<Name>,
    /// The place of the first step that shows the program at work. The calls before it belong to its start.
    first_work: Option<u32>,
    /// The topics of which each run writes to other partitions, as with random keys.
    scattered: BTreeSet<Option<Name>>,
    /// The processes of services, each with its service.
    pub(super) services: BTreeMap<ProcessId, usize>,
    /// The place of each process's last step.
    latest: BTreeMap<ProcessId, usize>,
    /// Whether anything outside Kafka is judged, so that the trace does not show all of the program's state.
    pub is_judged_outside: bool,
    pub topology: Topology,
}

impl Census {
    /// `ms` is the time since the run began.
    pub(in crate::sweep) fn note(&mut self, request: &RequestSummary, ms: u32) {
        self.topology.note(request);
        let api = request.role();
        let first = |ids: &[Name], subject: fn(Name) -> Subject| {
            BTreeSet::from([ids.first().cloned().map_or(Subject::Any, subject)])
        };
        let partition = |(topic, index): &(Name, Option<i32>)| {
            index.map(|_| Subject::Partition(Some(topic.clone()), *index))
        };
        let subjects = match api {
            CALL_API => request.callee.iter().cloned().map(Subject::Call).collect(),
            Api::Produce => request.partitions.iter().filter_map(partition).collect(),
            Api::Fetch if request.is_delivery() => {
                let topics = request.partitions.iter().map(|(topic, _)| topic.clone());
                topics
                    .map(|topic| Subject::Partition(Some(topic), None))
                    .collect()
            }
            Api::OffsetCommit | Api::ShareAcknowledge if request.commits() => {
                first(&request.groups, Subject::Group)
            }
            _ if TRANSACTIONAL.contains(&api) => {
                first(&request.transactional_ids, Subject::Transaction)
            }
            _ => return,
        };

        match &request.callee {
            Some(callee) => self
                .unread
                .extend(callee.name.is_none().then(|| callee.proxy.clone())),
            None if subjects.is_empty() => return,
            None if api == Api::InitProducerId => {}
            None => _ = self.first_work.get_or_insert(self.steps.len() as u32),
        }
        // No selector matches only the requests without an id.
        if subjects.contains(&Subject::Any) {
            self.unnamed.insert(api);
        }

        for subject in BTreeSet::from_iter(subjects.iter().flat_map(Subject::widenings)) {
            let unseen = Points {
                places: Vec::new(),
                other_count: None,
                other_situations: None,
                has_followers: true,
                rank: self.targets.len(),
            };
            let points = self
                .targets
                .entry(Target { api, subject })
                .or_insert(unseen);
            points.places.push(self.steps.len() as u32);
        }
        // To a point, it is all one whether its process begins, ends or gets records.
        let sign = match api {
            Api::Fetch | Api::InitProducerId => 0,
            _ => hash((
                api as i16,
                request.callee.as_ref().map(|it| (&it.proxy, &it.name)),
            )),
        };
        let is_transactional = !request.transactional_ids.is_empty();
        let mut step = Step {
            ms,
            is_delivery: request.is_delivery(),
            process: request.session.process,
            acks: request.acks,
            is_transactional,
            member: request.member,
            sign,
            neighbours: [0; 2],
            is_pending: is_transactional && !matches!(api, Api::InitProducerId | Api::EndTxn),
            follows_pending: false,
        };
        if let Some(place) = self.latest.insert(step.process, self.steps.len()) {
            let before = &mut self.steps[place];
            (before.neighbours[1], step.neighbours[0]) = (sign, before.sign);
            step.follows_pending = before.is_pending;
        }
        self.steps.push(step);
    }

    /// Whether it is of services, and all that is judged of them is in the trace.
    pub(super) fn shows_all_state(&self) -> bool {
        !self.services.is_empty() && !self.is_judged_outside
    }

    /// Whether these are the last polls of a service that has restored its state, which get its first writes by chance.
    pub(super) fn is_left_from_a_restore(&self, target: &Target, points: &Points) -> bool {
        let writes = self.targets.get(&Target {
            api: Api::Produce,
            ..target.clone()
        });
        let later = writes
            .iter()
            .flat_map(|it| &it.places)
            .filter(|it| Some(*it) > points.places.last());
        let is_in_a_group = self.step(points, 1).is_some_and(|it| it.member.is_some());
        // Without a name, the writes may be to any other topic.
        target.is_delivery()
            && target.subject.name().is_some()
            && !self.services.is_empty()
            && !is_in_a_group
            && later.count() > points.places.len()
    }

    pub(super) fn step(&self, points: &Points, ordinal: u64) -> Option<&Step> {
        Some(&self.steps[points.place_of(ordinal)? as usize])
    }

    /// `None` also if the other clean run never was in it, so that it came by chance.
    pub(super) fn situation(&self, points: &Points, ordinal: u64) -> Option<Situation> {
        let own = self.situation_at(self.step(points, ordinal)?);
        points
            .other_situations
            .as_ref()
            .is_none_or(|it| it.contains(&own))
            .then_some(own)
    }

    fn situation_at(&self, step: &Step) -> Situation {
        // Libraries fetch ahead, and send a transaction's requests in any order.
        let neighbours = (!step.is_delivery && !step.is_pending).then_some(step.neighbours);
        hash((
            self.services.get(&step.process),
            step.acks,
            step.is_transactional,
            neighbours,
        ))
    }

    pub(super) fn points_of(&self, target: &Target) -> Option<&Points> {
        self.targets.get(target)
    }

    /// Whether it comes when the program has begun to work, and not in its start.
    pub(super) fn is_at_work(&self, points: &Points, ordinal: u64) -> bool {
        let place = points.place_of(ordinal.min(points.places.len() as u64));
        self.first_work.is_some() && place >= self.first_work
    }

    pub(in crate::sweep) fn note_replicas(&mut self, partitions: &[PartitionState]) {
        for lone in partitions.iter().filter(|it| it.replicas.len() < 2) {
            let subject =
                Subject::Partition(Some(lone.topic.as_str().into()), Some(lone.partition));
            for subject in subject.widenings() {
                let api = Api::Produce;
                if let Some(points) = self.targets.get_mut(&Target { api, subject }) {
                    points.has_followers = false;
                }
            }
        }
    }

    pub(in crate::sweep) fn note_processes(&mut self, processes: &[Process]) {
        let services = processes.iter().map(Process::service).enumerate();
        self.services
            .extend(services.filter_map(|(id, service)| Some((id, service?))));
        // Which instance gets which partitions is up to chance, and with it each transactional id's share of the work.
        if processes
            .iter()
            .any(|it| it.instance.is_some_and(|(_, instance)| instance > 0))
        {
            self.unnamed.extend(TRANSACTIONAL);
        }
    }

    /// How long a consumer works after this request: until its next point or, after a delivery, its end.
    pub(super) fn work_ms(&self, target: &Target, points: &Points, ordinal: u64) -> u32 {
        let place = points
            .place_of(ordinal)
            .map_or(0, |place| place as usize + 1);
        let (so_far, later) = self.steps.split_at(place);
        let has_consumed = |own: &&Step| {
            so_far
                .iter()
                .any(|it| it.is_delivery && it.process == own.process)
        };
        let Some(own) = so_far.last().filter(has_consumed) else {
            return 0;
        };
        let next = later
            .iter()
            .find(|it| !it.is_delivery && it.process == own.process)
            .map(|it| it.ms);
        let end = next.or(target.is_delivery().then_some(self.end_ms));
        end.map_or(0, |end| end.saturating_sub(own.ms))
    }

    /// The ordinals, among those that every run had, of the requests that `test` accepts.
    pub(super) fn ordinals(&self, points: &Points, test: impl Fn(&Step) -> bool) -> Vec<u64> {
        let steady = (1..=points.steady_count()).zip(&points.places);
        let accepted = steady.filter(|(_, place)| test(&self.steps[**place as usize]));
        accepted.map(|(ordinal, _)| ordinal).collect()
    }

    /// The ordinals of the calls that every run had: those at the program's start, and the later ones.
    pub(super) fn calls(&self, points: &Points) -> [Vec<u64>; 2] {
        let early = points
            .places
            .partition_point(|place| Some(*place) < self.first_work) as u64;
        let steady = points.steady_count();
        [
            (1..=early.min(steady)).collect(),
            (early + 1..=steady).collect(),
        ]
    }

    /// The requests of an API, whatever they name, that came after the first delivery.
    pub(super) fn after_first_delivery(&self, api: Api) -> Vec<&Step> {
        let first = self.steps.iter().position(|it| it.is_delivery);
        let subject = Subject::Any;
        let places = self
            .targets
            .get(&Target { api, subject })
            .map_or(&[][..], |it| &it.places);
        let later = places
            .iter()
            .filter(|place| first.is_some_and(|first| **place as usize > first));
        later.map(|place| &self.steps[*place as usize]).collect()
    }

    /// For how long the first delivery stayed uncommitted, if offsets are committed outside transactions.
    pub(super) fn ms_to_first_commit(&self) -> Option<u32> {
        let delivery = self.steps.iter().find(|it| it.is_delivery)?;
        let commits = self.after_first_delivery(Api::OffsetCommit);
        let own = commits.iter().find(|it| it.process == delivery.process)?;
        Some(own.ms - delivery.ms)
    }

    pub(super) fn ms_between(&self, a: u32, b: u32) -> u32 {
        self.steps[a as usize]
            .ms
            .abs_diff(self.steps[b as usize].ms)
    }

    pub(super) fn steady_count_of(&self, target: &Target) -> u64 {
        self.targets.get(target).map_or(0, Points::steady_count)
    }

    /// How many requests change state.
    pub(in crate::sweep) fn points(&self) -> u64 {
        let targets = self.targets().into_iter();
        let changing = targets.filter(|(target, _)| !target.is_delivery());
        changing
            .map(|(target, points)| {
                target
                    .callee()
                    .map_or(points.count(), |_| points.steady_count())
            })
            .sum()
    }

    fn names(&self, api: Api) -> BTreeSet<&Name> {
        let own = self.targets.keys().filter(|target| target.api == api);
        own.filter_map(|target| target.subject.name()).collect()
    }

    /// Adds another clean run. Where its names are not the same, requests are known only by their order.
    pub(in crate::sweep) fn merge(&mut self, other: &Self) {
        self.topology.merge(&other.topology);
        let apis = BTreeSet::from_iter(
            self.targets
                .keys()
                .chain(other.targets.keys())
                .map(|it| it.api),
        );
        for api in apis {
            if other.unnamed.contains(&api) || self.names(api) != other.names(api) {
                self.unnamed.insert(api);
            }
        }
        let own = BTreeSet::from_iter(self.targets.keys());
        for target in &own ^ &other.targets.keys().collect() {
            if let Subject::Partition(topic, _) = &target.subject
                && !target.is_delivery()
            {
                self.scattered.insert(topic.clone());
            }
        }
        self.targets
            .values_mut()
            .for_each(|own| own.other_count = Some(0));
        for (target, theirs) in &other.targets {
            let unseen = || Points {
                places: Vec::new(),
                ..theirs.clone()
            };
            let own = self.targets.entry(target.clone()).or_insert_with(unseen);
            own.other_count = Some(theirs.count());
            let steps = theirs
                .places
                .iter()
                .map(|place| &other.steps[*place as usize]);
            own.other_situations = Some(steps.map(|it| other.situation_at(it)).collect());
        }
        // For each proxy, by how much its calls with a steady name are more than half. A path may hold a fresh id.
        let mut margins = BTreeMap::<_, i64>::new();
        for (target, points) in &self.targets {
            if let Some(callee) = target.callee() {
                let weight = if callee.name.is_some() { 2 } else { -1 };
                *margins.entry(&callee.proxy).or_default() += weight * points.steady_count() as i64;
            }
        }
        let unsteady = margins
            .into_iter()
            .filter(|(_, margin)| *margin <= 0)
            .map(|(proxy, _)| proxy);
        self.unread.extend(unsteady.chain(&other.unread).cloned());
    }

    pub(super) fn targets(&self) -> Vec<(&Target, &Points)> {
        self.targets_named_as_in(self)
    }

    /// In the order of first sight. An id is named only where it tells the requests of the `clean` runs apart.
    pub(super) fn targets_named_as_in(&self, clean: &Self) -> Vec<(&Target, &Points)> {
        let apis = BTreeSet::from_iter(self.targets.keys().map(|target| target.api));
        let is_named = |api: &Api| {
            !clean.unnamed.contains(api)
                && (matches!(api, Api::Produce | Api::Fetch) || clean.names(*api).len() > 1)
        };
        let named = Vec::from_iter(apis.into_iter().filter(is_named));
        let mut targets = Vec::from_iter(&self.targets);
        targets.retain(|(target, _)| {
            let is_named = target.callee().map_or(named.contains(&target.api), |it| {
                !clean.unread.contains(&it.proxy)
            });
            target.subject.name().is_some() == is_named
        });
        targets.retain(|(target, _)| match &target.subject {
            Subject::Partition(topic, index) if !target.is_delivery() => {
                index.is_none() == clean.scattered.contains(topic)
            }
            _ => true,
        });
        targets.sort_by_key(|(_, points)| points.rank);
        targets
    }
}
