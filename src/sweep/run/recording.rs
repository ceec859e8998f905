//! All that a run has left behind, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::{Ending, Endings, Form, Printed};
use crate::model::kafka::{Name, Offset, TopicPartition};
use crate::model::process::InputChanges;
use crate::model::records::record;
use crate::observe::counts::Counts;
use crate::observe::finding::Finding;
use crate::observe::report::Stored;
use crate::observe::trace::Event;

#[derive(Default)]
pub(crate) struct Recording {
    pub form: Form,
    /// The topics in the order in which they were created, and then what each `--output` printed.
    pub logs: Vec<RecordedLog>,
    /// Those of the report.
    pub findings: Vec<Finding>,
    pub counts: Counts,
    /// Without those of the set-up and the checks.
    pub events: Vec<Event>,
    pub endings: Endings,
    /// Whether the command has failed aloud under a fault that allows it.
    pub gave_up: bool,
    /// Where the program stood when its time ran out, or its services failed it.
    pub trouble: Option<Trouble>,
    pub reads: Reads,
    pub input_changes: InputChanges,
    /// The library behind each client id, where it has said.
    pub software: BTreeMap<Option<Name>, String>,
    /// Of each service. 0 if there are none.
    pub instances: u32,
    /// How often a service's process was started beyond its first time.
    pub restarts: u32,
    /// After how much quiet the services were taken to be done, if that was a guess.
    pub waited: Option<Duration>,
    /// Whether there is a sign that the services store work.
    pub may_store: bool,
    /// Whether an instance has left, and stayed away.
    pub has_absentee: bool,
    /// Whether the program was started once more, because it had left input uncommitted. All of that run counts.
    pub was_resumed: bool,
    /// What came of starting it once more because it owed records.
    pub last_chance: Option<LastChance>,
}

/// One life of a topic, or the lines of an `--output`.
#[derive(Default)]
pub(crate) struct RecordedLog {
    pub name: Name,
    pub is_printed: bool,
    /// How its `--output` has failed.
    pub failure: Option<String>,
    pub is_compacted: bool,
    pub deleted: u64,
    /// What the set-up and `--input` have written.
    pub inputs: Vec<Stored>,
    /// What the program has committed, in the order in which it wrote them.
    pub records: Vec<Stored>,
    /// What it has written and not committed.
    pub undone: Vec<Stored>,
    /// The partitions that it wrote to over several connections.
    pub shared: BTreeSet<i32>,
    /// The events between which a service had work. What it writes outside them tells of its start or its stop.
    pub working: Option<Range<u64>>,
    /// How many of the records came only when the services were told to stop.
    pub at_stop: usize,
}

/// How far the program has read and committed.
#[derive(Clone, Default)]
pub(crate) struct Reads {
    /// The partitions from which it was given records.
    pub given: BTreeSet<TopicPartition>,
    /// The offset of its last Fetch from each partition.
    pub positions: BTreeMap<TopicPartition, Offset>,
    pub is_in_a_group: bool,
    /// The topics that it reads in a share group.
    pub shared: BTreeSet<Name>,
    /// The topics that it reads with an ordinary consumer.
    pub fetched: BTreeSet<Name>,
    /// Its share groups that begin at the start without a config.
    pub assumed: BTreeSet<Name>,
    /// Whether it asks Kafka where to begin.
    pub fetches_offsets: bool,
    /// By group.
    pub committed: BTreeMap<(Name, TopicPartition), Offset>,
    /// The offset after each partition's last committed record.
    pub ends: BTreeMap<TopicPartition, Offset>,
}

#[derive(Clone)]
pub(crate) struct Trouble {
    /// The same in every run that fails in this way. `None` for a command that has timed out.
    pub title: Option<String>,
    pub timed_out: bool,
    /// What happened, and how the work stands.
    pub words: String,
    /// Set if it has the signature of a known fault in the client library.
    pub known_fault: Option<String>,
}

pub(crate) struct LastChance {
    pub logs: Vec<RecordedLog>,
    pub ended_well: bool,
}

impl Recording {
    pub(crate) fn ended_well(&self) -> bool {
        self.endings.command == Ending::Passed && self.trouble.is_none()
    }
}

impl RecordedLog {
    /// Each line that is not blank is the value of a record, whose offset is the line's number.
    pub(crate) fn printed(printed: &Printed) -> Self {
        let name = Name::from(printed.name.as_str());
        let id = TopicPartition::new(name.clone(), 0);
        let text = printed.text.as_deref().unwrap_or_default();
        let lines = (1..).zip(text.split(|byte| *byte == b'\n'));
        let lines = lines.filter(|(_, line)| !line.trim_ascii().is_empty());
        let stored = |(number, line): (Offset, &[u8])| {
            let content = record::content(None, Some(line.trim_ascii_end()), &[]);
            Stored::new(content.into(), id.clone(), number, 0)
        };
        Self {
            name,
            is_printed: true,
            failure: printed.text.as_ref().err().cloned(),
            records: lines.map(stored).collect(),
            ..Self::default()
        }
    }
}

impl Reads {
    pub(crate) fn has_read(&self, topic: &str) -> bool {
        self.given.iter().any(|id| *id.topic == *topic)
    }

    /// Whether the group has committed all that the partition holds.
    pub(crate) fn has_caught_up(&self, reader: &(Name, TopicPartition)) -> bool {
        self.committed.get(reader).unwrap_or(&0) >= self.ends.get(&reader.1).unwrap_or(&0)
    }
}
