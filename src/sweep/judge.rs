//! The verdict on one run.

use std::collections::BTreeMap;
use std::fmt;

use crate::observe::finding::{Finding, FindingKind};
use crate::observe::report::{Identity, Report};
use crate::shell::cluster::Cluster;

/// No setting makes these acceptable.
pub(crate) const ALWAYS_DENIED: [FindingKind; 2] =
    [FindingKind::BrokenInvariant, FindingKind::Missing];
const DENIED_IN_A_SWEEP: [FindingKind; 3] = [
    FindingKind::Duplicate,
    FindingKind::Lost,
    FindingKind::OpenTransaction,
];

/// How a command or a check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Passed,
    /// Goes on from "the command", as in "exited with status 1".
    Failed(String),
    TimedOut,
}

/// What a program tells of its own run.
pub(crate) struct Endings {
    pub command: Ending,
    /// A check that is not made has passed.
    pub check: Ending,
    /// The end of what was captured, indented.
    pub output: String,
}

/// One reason for which a run has failed.
#[derive(Clone)]
pub(crate) enum Offence {
    Command(Ending),
    Check(Ending),
    /// The first of its kind in its topic.
    Finding(Finding),
}

impl Offence {
    pub(crate) fn is_timeout(&self) -> bool {
        matches!(
            self,
            Self::Command(Ending::TimedOut) | Self::Check(Ending::TimedOut)
        )
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Passed => "passed",
            Self::Failed(how) => how,
            Self::TimedOut => "did not end within --timeout",
        })
    }
}

impl fmt::Display for Offence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(ending) => write!(f, "the command {ending}"),
            Self::Check(ending) => write!(f, "the check {ending}"),
            Self::Finding(finding) => match &finding.topic {
                Some(topic) => write!(f, "{} in {topic}", finding.kind),
                None => finding.kind.fmt(f),
            },
        }
    }
}

/// What fails a run, besides its own command or check.
#[derive(Clone, Default)]
pub(crate) struct Judge {
    pub deny: Vec<FindingKind>,
    /// So many of a denied kind are tolerated in a topic.
    pub allow: Vec<(FindingKind, String, u64)>,
    /// A topic must hold so many operations.
    pub expect: Vec<(String, u64)>,
    pub identity: Identity,
}

impl Judge {
    pub(super) fn report(&self, cluster: &Cluster) -> Report {
        let mut report = cluster.report_with(self.identity.clone());
        for (topic, count) in &self.expect {
            report.note_missing(topic, *count);
        }
        report
    }

    /// Empty for a pass. The gravest comes first.
    pub(super) fn verdict(&self, endings: &Endings, report: &Report) -> Vec<Offence> {
        let failed = |ending: &Ending| (*ending != Ending::Passed).then(|| ending.clone());
        let mut offences = Vec::from_iter(failed(&endings.command).map(Offence::Command));
        offences.extend(failed(&endings.check).map(Offence::Check));
        for (first, count) in self.denied(report) {
            if self.allowed(first).is_none_or(|allowed| count > allowed) {
                offences.push(Offence::Finding(first.clone()));
            }
        }
        offences
    }

    /// For each denied kind and each topic, the first finding and the count of all.
    fn denied<'a>(&self, report: &'a Report) -> Vec<(&'a Finding, u64)> {
        let mut tally = BTreeMap::new();
        for finding @ Finding { kind, topic, .. } in &report.findings {
            if self.deny.contains(kind) || ALWAYS_DENIED.contains(kind) {
                tally.entry((kind, topic)).or_insert((finding, 0)).1 += finding.count;
            }
        }
        tally.into_values().collect()
    }

    fn allowed(&self, finding: &Finding) -> Option<u64> {
        let wanted = (finding.kind, finding.topic.as_ref()?);
        let mut allowances = self.allow.iter();
        let last = allowances.rfind(|(kind, topic, _)| (*kind, topic) == wanted);
        last.map(|(.., count)| *count)
    }

    /// Takes a clean run's counts as the measure, wherever it has none. Gives what it has added.
    pub(super) fn learn(&mut self, clean: &Report) -> Self {
        let mut learnt = Self::default();
        if self.deny.is_empty() {
            self.deny = DENIED_IN_A_SWEEP.into();
            learnt.deny = DENIED_IN_A_SWEEP.into();
        }
        for (finding, count) in self.denied(clean) {
            if let Some(topic) = &finding.topic
                && !ALWAYS_DENIED.contains(&finding.kind)
                && self.allowed(finding).is_none()
            {
                learnt.allow.push((finding.kind, topic.clone(), count));
            }
        }
        for (topic, &count) in &clean.counts.operations {
            if count > 0 && self.expect.iter().all(|(given, _)| given != topic) {
                learnt.expect.push((topic.clone(), count));
            }
        }
        self.allow.extend_from_slice(&learnt.allow);
        self.expect.extend_from_slice(&learnt.expect);
        learnt
    }
}
