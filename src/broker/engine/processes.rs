//! The processes of a supervised program: what has befallen each, and what that means for its members and transactions.

use std::collections::VecDeque;

use super::Engine;
use crate::broker::group::{Client, Group};
use crate::model::error::Error;
use crate::model::fault::{Action, Verb};
use crate::model::kafka::ProcessId;
use crate::model::process::{Condition, GRACE_MS, GroupStanding, Process, Standing};
use crate::model::wording::joined;
use crate::observe::trace::EventKind;

/// Empty unless the cluster is supervised.
pub(crate) struct Processes {
    all: Vec<Process>,
    conditions: Vec<Condition>,
    /// The stops of a rolling restart, each with the process that must be at work again before it.
    rollout: VecDeque<(ProcessId, Action)>,
}

impl Processes {
    pub(super) fn new(all: &[Process]) -> Self {
        Self {
            all: all.to_vec(),
            conditions: vec![Condition::Running; all.len()],
            rollout: VecDeque::new(),
        }
    }

    pub(crate) fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    pub(crate) fn condition(&self, process: ProcessId) -> Condition {
        let condition = self.conditions.get(process);
        condition.copied().unwrap_or(Condition::Running)
    }

    /// Whether it stands for the set-up and the checks, where those have listeners of their own.
    pub(crate) fn is_bystander(&self, process: ProcessId) -> bool {
        !self.all.is_empty() && process >= self.all.len()
    }

    /// `None` where there is no other to tell it from.
    pub(crate) fn name(&self, process: ProcessId) -> Option<&str> {
        let process = self.all.get(process).filter(|_| self.all.len() > 1)?;
        Some(&process.name)
    }

    pub(super) fn zombies_beside(&self, process: ProcessId) -> impl Iterator<Item = ProcessId> {
        let service = self.all.get(process).and_then(Process::service);
        (0..self.all.len()).filter(move |id| {
            self.conditions[*id] == Condition::Zombie && self.all[*id].service() == service
        })
    }

    /// The other instances follow the `first`.
    fn plan_rollout(&mut self, first: ProcessId, stop: &Action) {
        let service = self.all[first].service();
        let others =
            (0..self.all.len()).filter(|id| *id != first && self.all[*id].service() == service);
        let earlier = [first].into_iter().chain(others.clone());
        let stop = |id: ProcessId| Action {
            all: None,
            ..stop.clone().process(&self.all[id].name)
        };
        self.rollout = earlier.zip(others.map(stop)).collect();
    }

    /// Refuses an action that no process here could ever meet.
    pub(crate) fn check(&self, action: &Action) -> Result<(), Error> {
        const SUPERVISED: &str = "works only under `klamm run` and `klamm sweep`";
        let has_services = self.all.iter().any(|it| it.instance.is_some());
        let problem = if self.all.is_empty() && action.verb.needs_supervision() {
            format!("{} {SUPERVISED}", action.verb)
        } else if self.all.is_empty() && action.process.is_some() {
            format!("process= {SUPERVISED}")
        } else if matches!(action.verb, Verb::StopClient | Verb::StartClient) && !has_services {
            format!("{} needs a --service", action.verb)
        } else if action.zombie == Some(true) && !has_services {
            "zombie=true needs a --service, whose other instances overtake it".into()
        } else if action.process.is_some() {
            return self.find(action).map(drop);
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }

    /// The one that the action names, or the only one.
    pub(crate) fn find(&self, action: &Action) -> Result<ProcessId, Error> {
        let names = || self.all.iter().map(|it| &it.name);
        let problem = match &action.process {
            None if self.all.len() == 1 => return Ok(0),
            None => format!("{} needs process=…", action.verb),
            Some(name) => match names().position(|it| it == name) {
                Some(id) => return Ok(id),
                None => format!("there is no process {name:?}"),
            },
        };
        let known = joined(names(), ", ");
        Err(Error::invalid(format!(
            "{problem}; the processes are {known}"
        )))
    }
}

impl Engine {
    pub(super) fn strike_process(&mut self, action: &Action) -> Result<(), Error> {
        let id = self.processes.find(action)?;
        let refuse = |why| {
            Err(Error::invalid(format!(
                "{} {why}",
                self.processes.all[id].name
            )))
        };
        let condition = match (action.verb, self.processes.conditions[id]) {
            (_, Condition::Ended) => return refuse("has ended"),
            (Verb::CrashClient, _) => Condition::Crashed,
            (_, Condition::Crashed) => return refuse("is being killed"),
            (_, Condition::Stopping { .. }) => return refuse("is being stopped"),
            (Verb::StopClient, _) if self.processes.all[id].instance.is_none() => {
                return refuse("is no service");
            }
            (Verb::StopClient, _) => Condition::Stopping {
                grace_ms: action.grace_ms.unwrap_or(GRACE_MS),
                restarts: action.restart != Some(false),
            },
            (Verb::FreezeClient, _) if action.zombie == Some(true) => Condition::Zombie,
            (Verb::FreezeClient, _) => Condition::Frozen,
            _ => Condition::Running,
        };
        let was_frozen = self.processes.conditions[id].is_frozen();
        self.processes.conditions[id] = condition;
        match condition {
            Condition::Frozen if !was_frozen => self.record_process(id, "frozen", ""),
            Condition::Zombie => self.record_process(id, "frozen", "until the others overtake it"),
            Condition::Running if was_frozen => self.record_process(id, "thawed", ""),
            _ => {}
        }
        if action.all == Some(true) {
            self.processes.plan_rollout(id, action);
        }
        if condition == Condition::Zombie {
            // Its locks stay for now, so that later records overtake those.
            self.groups.expire_all_members(
                |client, _| client.process == id,
                "was frozen",
                &mut self.out,
            );
        }
        Ok(())
    }

    pub(super) fn start_processes(&mut self) -> Result<(), Error> {
        let Processes {
            all, conditions, ..
        } = &mut self.processes;
        let before = conditions.clone();
        for (_, condition) in all
            .iter()
            .zip(conditions.iter_mut())
            .filter(|(it, _)| it.instance.is_some())
        {
            match condition {
                Condition::Ended => *condition = Condition::Running,
                Condition::Stopping { restarts, .. } => *restarts = true,
                _ => {}
            }
        }
        match *conditions == before {
            true => Err(Error::invalid("no process was stopped with restart=false")),
            false => Ok(()),
        }
    }

    /// The stop that has waited for this process, which is at work.
    pub(crate) fn next_in_rollout(&mut self, process: ProcessId) -> Option<Action> {
        let Processes {
            conditions,
            rollout,
            ..
        } = &mut self.processes;
        let next = rollout.front();
        next.filter(|(awaited, _)| {
            *awaited == process && conditions[process] == Condition::Running
        })?;
        rollout.pop_front().map(|(_, stop)| stop)
    }

    pub(crate) fn record_process(&mut self, id: ProcessId, state: &str, reason: &str) {
        self.out.record(EventKind::Process {
            name: self.processes.all[id].name.as_str().into(),
            state: state.into(),
            reason: reason.into(),
        });
    }

    /// A process is dead: its open transactions are orphans, and nobody need wait out its sessions.
    /// A static member stays if it has a successor that can take its place.
    pub(crate) fn forget_process(&mut self, id: ProcessId, how: &str, next: Condition) {
        let before = self.processes.conditions[id];
        let stays_away = matches!(
            before,
            Condition::Stopping {
                restarts: false,
                ..
            }
        );
        self.processes.conditions[id] = if stays_away { Condition::Ended } else { next };
        match (before, next) {
            (Condition::Ended, _) => {}
            (_, Condition::Ended) => self.record_process(id, "ended", how),
            _ => self.record_process(id, "dead", how),
        }
        self.transactions.orphan(id);
        self.end_sessions(id, "went with its process", stays_away);
    }

    pub(crate) fn end_sessions(&mut self, id: ProcessId, why: &str, even_static: bool) {
        let chosen =
            |client: &Client, is_static: bool| client.process == id && (even_static || !is_static);
        self.groups.expire_all_members(chosen, why, &mut self.out);
        self.hurry_locks(|_, process, _| process == id);
    }

    /// The program has ended, and what comes next is its check.
    pub(crate) fn end_program(&mut self) {
        self.processes.conditions.fill(Condition::Running);
        self.processes.rollout.clear();
        self.markers.hurry();
        self.transactions.forget_orphans();
    }

    /// Whether a broker has yet to fail over, or a process to stop.
    pub(crate) fn is_disturbed(&self) -> bool {
        let mut conditions = self.processes.conditions.iter();
        self.brokers.next_deadline().is_some()
            || conditions.any(|it| matches!(it, Condition::Stopping { .. }))
    }

    fn standing_of(&self, group: &Group) -> GroupStanding {
        let mut standing = group.standing();
        for (id, share) in self.shares.of(&group.id) {
            if let Some(partition) = share.start().and(self.topics.partition(id).ok()) {
                standing
                    .offsets
                    .insert(id.clone(), share.first_undone(partition.log()));
            }
            standing
                .holders
                .extend(share.locks().map(|(holder, _)| holder.process));
            standing.handed_out.insert(id.clone(), share.next_offset());
            standing.unlocks += share.unlocks;
            standing.is_start_assumed =
                self.has_input && self.groups.config(&group.id).share.start.is_none();
        }
        standing
    }

    pub(crate) fn standing(&self) -> Standing {
        let partitions = self.topics.partitions();
        let ends = partitions.map(|it| (it.id.clone(), it.log().end_of_committed_records()));
        let live = self.transactions.iter();
        let live = live.filter(|it| it.is_unfinished() && !self.transactions.is_orphan(&it.id));
        Standing {
            conditions: self.processes.conditions.clone(),
            ends: ends.collect(),
            auto_created: self
                .topics
                .iter()
                .filter(|it| it.is_auto_created)
                .map(|it| it.name.clone())
                .collect(),
            groups: self
                .groups
                .iter()
                .map(|it| (it.id.clone(), self.standing_of(it)))
                .collect(),
            transactions: live.map(|it| (it.id.clone(), it.process)).collect(),
            can_lose_a_broker: self.can_lose_a_broker(),
            has_hurried_an_orphan: self.transactions.has_hurried_an_orphan,
            ..Standing::default()
        }
    }
}
