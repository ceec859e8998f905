//! Why the services have failed a run.

use std::collections::BTreeSet;

use super::conduct::Conduct;
use super::obstacles::Obstacle;
use crate::model::kafka::ListenerId;
use crate::model::process::Standing;
use crate::model::wording::{counted, joined, listed};
use crate::observe::page::Page;
use crate::sweep::activity::Waiting;

/// So many reasons and processes are described.
const SHOWN: usize = 3;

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

pub(super) fn sentences(obstacles: &[Obstacle]) -> String {
    joined(obstacles.iter().take(SHOWN).map(|it| &it.words), " ")
}

/// The processes that the work waits for or, if it waits for none in particular, those of all services.
pub(super) fn suspects(conduct: &Conduct, obstacles: &[Obstacle]) -> Vec<ListenerId> {
    let mut named = BTreeSet::from_iter(obstacles.iter().filter_map(|it| it.process));
    if named.is_empty() {
        named.extend(conduct.service_lives().map(|(id, _)| id));
    }
    named.into_iter().take(SHOWN).collect()
}

impl Suspect {
    pub(super) fn new(conduct: &Conduct, page: &Page, process: ListenerId, output: String) -> Self {
        Self {
            name: conduct.processes[process].name.clone(),
            waiting: conduct.lives[process].activity.waiting(page),
            output,
        }
    }
}

/// A sentence for each group that the services have consumed in.
pub(super) fn lags(conduct: &Conduct, standing: &Standing) -> Vec<String> {
    let names = BTreeSet::from_iter(conduct.consumed.iter().map(|(group, _)| group));
    let groups = names
        .into_iter()
        .filter_map(|name| standing.groups.get_key_value(name));
    let sentences = groups.map(|(name, group)| {
        let topics = conduct.consumed.iter().filter(|(own, _)| own == name);
        let ends = topics.flat_map(|(_, topic)| standing.ends_of(topic));
        let behind = Vec::from_iter(ends.filter(|(id, end)| group.lag(id, *end) > 0));
        let lag: i64 = behind.iter().map(|(id, end)| group.lag(id, *end)).sum();
        let places = behind.iter().map(|(id, end)| match group.offsets.get(id) {
            Some(offset) => format!("{id} is committed to {offset} of {end}"),
            None => format!("{id} has nothing committed of {end}"),
        });
        match lag {
            0 => format!("Group {name:?} has no lag."),
            _ => format!(
                "Group {name:?} lags by {}: {}.",
                counted(lag as u64, "offset"),
                listed(places, behind.len())
            ),
        }
    });
    sentences.take(SHOWN).collect()
}
