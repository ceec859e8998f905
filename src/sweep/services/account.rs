//! How the work of the services stands, in words.

use std::collections::BTreeSet;

use super::conduct::Conduct;
use super::obstacles::Obstacle;
use crate::model::kafka::Name;
use crate::model::process::Standing;
use crate::model::wording::{counted, listed, quoted};

/// So many obstacles, groups and processes are described.
pub(super) const SHOWN: usize = 3;

/// What it waits for. `unread` is an input topic, and `is_asking` says that it waits for `--until`.
pub(super) fn outstanding(
    conduct: &Conduct,
    standing: &Standing,
    obstacles: &[Obstacle],
    unread: Option<&Name>,
    is_asking: bool,
) -> String {
    let mut sentences = Vec::from_iter(
        conduct
            .has_running_command()
            .then(|| "The command has not ended.".to_owned()),
    );
    for (process, condition) in conduct.processes.iter().zip(&standing.conditions) {
        sentences.extend(
            condition
                .is_frozen()
                .then(|| format!("{} is frozen.", process.name)),
        );
    }
    sentences.extend(obstacles.iter().take(SHOWN).map(|it| it.words.clone()));
    sentences.extend(unread.map(|topic| format!("No process has read the input topic {topic}.")));
    sentences.extend(is_asking.then(|| "--until has not succeeded.".into()));
    if sentences.is_empty() {
        return "They have not gone quiet; if they never do, give --until, or --ignore for a topic.".into();
    }
    sentences.join(" ")
}

/// What is only guessed about the end of the work, and the signs that some of it never began.
pub(super) fn caveats(conduct: &Conduct, standing: &Standing) -> Vec<String> {
    let habits = conduct.habits.iter();
    let mut caveats =
        Vec::from_iter(habits.filter_map(|(service, habit)| habit.caveat((*service)?)));
    caveats.extend(conduct.late_group.iter().map(|group| {
        format!(
            "Group {} was joined after the input had begun, so with auto.offset.reset=latest it has missed \
             records. A sweep waits for it, and so does --compare.",
            quoted(group)
        )
    }));
    let mut unused = BTreeSet::from_iter(standing.ends.keys().map(|id| &id.topic));
    unused.retain(|topic| {
        !conduct
            .habits
            .values()
            .any(|it| it.written.contains(*topic) || it.fetched.contains(*topic))
    });
    if !unused.is_empty() {
        let topics = listed(unused.iter(), unused.len());
        caveats.push(format!(
            "No process has written to or read from {topics}. If one does so late, give --until."
        ));
    }
    caveats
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
        let name = quoted(name);
        match lag {
            0 => format!("Group {name} has no lag."),
            _ => format!(
                "Group {name} lags by {}: {}.",
                counted(lag as u64, "offset"),
                listed(places, behind.len())
            ),
        }
    });
    sentences.take(SHOWN).collect()
}
