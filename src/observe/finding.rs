//! One thing that went wrong, and a list of them that stays short.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::error::Error;
use crate::model::kafka::{Name, Offset, TopicPartition};
use crate::model::spelling;
use crate::model::wording::escape;

/// Of one kind in one topic; the rest are summed up in one more.
pub(crate) const EXPLAINED: usize = 20;
pub(crate) const LISTED_OFFSETS: usize = 100;

/// One thing that went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing.
    pub kind: FindingKind,
    /// What happened and what to do about it, for people. Its wording may change.
    pub explanation: String,
    /// The topic, if it concerns one.
    pub topic: Option<String>,
    /// The partition, if it concerns one.
    pub partition: Option<i32>,
    /// The offsets in that partition; the first 100 at most.
    pub offsets: Vec<i64>,
    /// How many records, commits or rules it stands for. For a duplicate, the copies beyond the first.
    pub count: u64,
    /// The event of the trace that shows it best.
    pub seq: Option<u64>,
    /// The record that the program was given, where a sweep has traced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<RecordLink>,
    /// The records that it speaks of, such as a duplicate's copies. Of those in one row, only the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) records: Vec<RecordLink>,
}

/// An offset may hold other records before and after, so only the `seq` of its append names one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecordLink {
    topic: Name,
    partition: i32,
    offset: Offset,
    seq: u64,
}

impl RecordLink {
    pub(crate) fn new(id: &TopicPartition, offset: Offset, seq: u64) -> Self {
        let (topic, partition) = (id.topic.clone(), id.partition);
        Self {
            topic,
            partition,
            offset,
            seq,
        }
    }
}

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum FindingKind {
    /// One operation is committed more than once in a topic.
    Duplicate,
    /// A write that its producer may take for done is gone from the leader's log, is aborted, or was never stored.
    Lost,
    /// A write or a commit took effect, and no success for it was ever sent.
    Unacknowledged,
    /// A transaction holds a partition's last stable offset.
    OpenTransaction,
    /// A topic lacks operations that are expected in it.
    Missing,
    /// A rule never fired.
    UnfiredFault,
    /// klamm broke one of Kafka's guarantees: always a bug in klamm.
    BrokenInvariant,
    /// A `read_uncommitted` consumer was given records that are aborted.
    DirtyRead,
    /// Records of one key, from one writer, first appear in another order than in the clean runs of a sweep.
    Reordered,
    /// An output has a record that the clean runs of a sweep do not have.
    Extra,
    /// The record for an input is there, but not as the clean runs of a sweep have it.
    Changed,
    /// A record came out only once the program was started again.
    Stuck,
    /// A record went to a topic that the clean runs of a sweep leave empty, and that nobody reads.
    Diverted,
    /// A group's committed offset went back. Only `run` and a sweep look for it.
    Rewound,
}

impl FindingKind {
    /// Whether only a comparison with clean runs can find it.
    pub(crate) fn needs_clean_runs(self) -> bool {
        matches!(
            self,
            Self::Reordered | Self::Extra | Self::Changed | Self::Stuck | Self::Diverted
        )
    }

    /// In the order of their declaration.
    const NAMES: [(Self, &str); 14] = [
        (Self::Duplicate, "duplicate"),
        (Self::Lost, "lost"),
        (Self::Unacknowledged, "unacknowledged"),
        (Self::OpenTransaction, "open-transaction"),
        (Self::Missing, "missing"),
        (Self::UnfiredFault, "unfired-fault"),
        (Self::BrokenInvariant, "broken-invariant"),
        (Self::DirtyRead, "dirty-read"),
        (Self::Reordered, "reordered"),
        (Self::Extra, "extra"),
        (Self::Changed, "changed"),
        (Self::Stuck, "stuck"),
        (Self::Diverted, "diverted"),
        (Self::Rewound, "rewound"),
    ];
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for FindingKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        spelling::choose("finding", text, &Self::NAMES.map(|(kind, _)| kind))
    }
}

spelling::as_string!(FindingKind);

impl Finding {
    pub(crate) fn new(kind: FindingKind, count: u64, explanation: String) -> Self {
        Self {
            kind,
            explanation,
            topic: None,
            partition: None,
            offsets: Vec::new(),
            count,
            seq: None,
            input: None,
            records: Vec::new(),
        }
    }

    /// The events that a timeline keeps for it, however long the run.
    pub(crate) fn steps(&self) -> impl Iterator<Item = u64> {
        let links = self.input.iter().chain(self.records.first());
        links.map(|link| link.seq).chain(self.seq)
    }

    pub(crate) fn missing(topic: &str, count: u64, explanation: String) -> Self {
        let mut finding = Self::new(FindingKind::Missing, count, explanation);
        finding.topic = Some(topic.into());
        finding
    }

    pub(crate) fn at(
        self,
        id: &TopicPartition,
        offsets: impl IntoIterator<Item = Range<Offset>>,
        seq: u64,
    ) -> Self {
        Self {
            topic: Some(id.topic.to_string()),
            partition: Some(id.partition),
            offsets: offsets.into_iter().flatten().take(LISTED_OFFSETS).collect(),
            seq: Some(seq),
            ..self
        }
    }
}

/// One line, in which nothing that a client sent can steer a terminal.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, escape(&self.explanation))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Findings {
    explained: Vec<Finding>,
    /// How many were met, and the counts of those left unexplained.
    tallies: BTreeMap<(FindingKind, Option<Name>), (usize, u64)>,
}

impl Findings {
    /// `explain` is given the finding without its words, and is called only if there is room for them.
    pub(crate) fn add(
        &mut self,
        kind: FindingKind,
        topic: Option<&Name>,
        count: u64,
        explain: impl FnOnce(&dyn Fn(String) -> Finding) -> Finding,
    ) {
        let (met, unexplained) = self.tallies.entry((kind, topic.cloned())).or_default();
        *met += 1;
        if *met > EXPLAINED {
            *unexplained += count;
        } else {
            self.explained
                .push(explain(&|words| Finding::new(kind, count, words)));
        }
    }

    pub(crate) fn finish(self) -> Vec<Finding> {
        let mut findings = self.explained;
        for ((kind, topic), (met, count)) in self.tallies {
            if met > EXPLAINED {
                let place = topic.as_ref().map(|topic| format!(" in {topic}"));
                let explanation = format!(
                    "And {} more like these{}, which count for {count} together.",
                    met - EXPLAINED,
                    place.unwrap_or_default()
                );
                findings.push(Finding {
                    topic: topic.as_deref().map(str::to_owned),
                    ..Finding::new(kind, count, explanation)
                });
            }
        }
        findings.sort_by(|a, b| (a.kind, &a.topic).cmp(&(b.kind, &b.topic)));
        findings
    }
}
