//! The processes of a supervised program: what has befallen each, and what that means for its members and transactions.

use super::Engine;
use crate::broker::group::Client;
use crate::model::error::Error;
use crate::model::fault::{Action, Verb};
use crate::model::kafka::ProcessId;
use crate::model::process::{Condition, Process, Standing};
use crate::model::wording::joined;
use crate::observe::trace::EventKind;

/// Empty unless the cluster is supervised.
pub(crate) struct Processes {
    all: Vec<Process>,
    conditions: Vec<Condition>,
}

impl Processes {
    pub(super) fn new(all: &[Process]) -> Self {
        Self {
            all: all.to_vec(),
            conditions: vec![Condition::Running; all.len()],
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

    /// Refuses an action that no process here could ever meet.
    pub(crate) fn check(&self, action: &Action) -> Result<(), Error> {
        const SUPERVISED: &str = "works only under `klamm run` and `klamm sweep`";
        let problem = if self.all.is_empty() && action.verb.strikes_a_process() {
            format!("{} {SUPERVISED}", action.verb)
        } else if self.all.is_empty() && action.process.is_some() {
            format!("process= {SUPERVISED}")
        } else if action.zombie == Some(true) && self.all.iter().all(|it| it.instance.is_none()) {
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
        if condition == Condition::Zombie {
            let chosen = |client: &Client, _| client.process == id;
            self.groups
                .expire_all_members(chosen, "was frozen", &self.config.group, &mut self.out);
        }
        Ok(())
    }

    pub(crate) fn record_process(&mut self, id: ProcessId, state: &str, reason: &str) {
        self.out.record(EventKind::Process {
            name: self.processes.all[id].name.as_str().into(),
            state: state.into(),
            reason: reason.into(),
        });
    }

    /// A process is dead: its open transactions are orphans, and nobody need wait out its sessions.
    /// A static member stays, since its successor is meant to find it there.
    pub(crate) fn forget_process(&mut self, id: ProcessId, how: &str, next: Condition) {
        let before = std::mem::replace(&mut self.processes.conditions[id], next);
        match (before, next) {
            (Condition::Ended, _) => {}
            (_, Condition::Ended) => self.record_process(id, "ended", how),
            _ => self.record_process(id, "dead", how),
        }
        self.transactions.orphan(id);
        let chosen = |client: &Client, is_static: bool| client.process == id && !is_static;
        self.groups.expire_all_members(
            chosen,
            "went with its process",
            &self.config.group,
            &mut self.out,
        );
    }

    /// The program has ended, and what comes next is its check.
    pub(crate) fn end_program(&mut self) {
        self.processes.conditions.fill(Condition::Running);
        self.markers.hurry();
        self.transactions.forget_orphans();
    }

    /// Whether a broker has yet to fail over.
    pub(crate) fn is_disturbed(&self) -> bool {
        self.brokers.next_deadline().is_some()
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
                .map(|it| (it.id.clone(), it.standing()))
                .collect(),
            transactions: live.map(|it| (it.id.clone(), it.process)).collect(),
            is_disturbed: self.is_disturbed(),
            has_hurried_an_orphan: self.transactions.has_hurried_an_orphan,
        }
    }
}
