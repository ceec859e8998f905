//! Why the services have failed a run.

use std::collections::BTreeSet;

use super::account::SHOWN;
use super::conduct::Conduct;
use super::obstacles::Obstacle;
use crate::model::kafka::ProcessId;

use crate::observe::page::Page;
use crate::sweep::activity::Waiting;
use crate::sweep::form::Form;

pub(in crate::sweep) struct Trouble {
    /// The same in every run that fails in this way.
    pub title: String,
    pub is_stall: bool,
    /// What happened, and how the work stands.
    pub words: String,
    pub suspects: Vec<Suspect>,
}

pub(in crate::sweep) struct Suspect {
    pub name: String,
    pub waiting: Waiting,
    /// The end of what it wrote.
    pub output: String,
}

/// The processes that the work waits for or, if it waits for none in particular, those of all services.
pub(super) fn suspects(conduct: &Conduct, obstacles: &[Obstacle]) -> Vec<ProcessId> {
    let mut named = BTreeSet::from_iter(obstacles.iter().filter_map(|it| it.process));
    if named.is_empty() {
        named.extend(conduct.service_lives().map(|(id, _)| id));
    }
    named.into_iter().take(SHOWN).collect()
}

impl Suspect {
    pub(super) fn new(conduct: &Conduct, page: &Page, process: ProcessId, output: String) -> Self {
        Self {
            name: conduct.processes[process].name.clone(),
            waiting: conduct.lives[process].activity.waiting(page, Form::Command),
            output,
        }
    }
}
