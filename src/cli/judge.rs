//! The flags that say how COMMAND is run and judged, and the verdict.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use clap::Args;

use super::supervise::Ending;
use super::trial::Trial;
use crate::{Finding, FindingKind, Identity, Report};

#[derive(Args, Clone)]
#[command(next_help_heading = "Judging")]
pub(super) struct Judge {
    /// A shell command to run before COMMAND; no fault strikes or counts its requests
    #[arg(long, value_name = "CMD")]
    pub before: Option<OsString>,
    /// A shell command to run after COMMAND, on the healed cluster; the run fails if it does
    #[arg(long, value_name = "CMD")]
    pub check: Option<OsString>,
    /// Fail on these findings [default: none for run; duplicate,lost,open-transaction for sweep]
    #[arg(long, value_name = "KIND,…", value_delimiter = ',')]
    pub deny: Vec<FindingKind>,
    /// Tolerate up to N of a denied kind in a topic; may be repeated
    #[arg(long, value_name = "KIND:TOPIC:N", value_parser = allowance)]
    pub allow: Vec<(FindingKind, String, u64)>,
    /// Fail if a topic has fewer than N distinct committed operations; may be repeated
    #[arg(long, value_name = "TOPIC:N", value_parser = expectation)]
    pub expect: Vec<(String, u64)>,
    /// What makes two records the same operation: record, key, value or header:NAME
    #[arg(long, value_name = "ID", default_value = "record")]
    pub identity: Identity,
    /// Start COMMAND again when it fails, up to N times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub restarts: u32,
    /// End COMMAND after this long, such as 90s, restarts included; --before and --check each get as long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The program to run, and its arguments
    #[arg(
        last = true,
        required = true,
        value_name = "COMMAND",
        help_heading = "Arguments"
    )]
    pub command: Vec<OsString>,
}

/// No flag makes these acceptable.
const ALWAYS_DENIED: [FindingKind; 2] = [FindingKind::BrokenInvariant, FindingKind::Missing];

/// One reason for which a run has failed.
#[derive(Clone)]
pub(super) enum Offence {
    Command(Ending),
    Check(Ending),
    /// The first of its kind in its topic.
    Finding(Finding),
}

impl Offence {
    pub(super) fn status(&self) -> u8 {
        match self {
            Self::Command(ending) | Self::Check(ending @ Ending::TimedOut) => ending.status(),
            _ => 3,
        }
    }
}

impl fmt::Display for Offence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(ending) => write!(f, "the command {ending}"),
            Self::Check(ending) => write!(f, "the check {ending}"),
            Self::Finding(Finding {
                kind,
                topic: Some(topic),
                ..
            }) => write!(f, "{kind} in {topic}"),
            Self::Finding(finding) => write!(f, "{}", finding.kind),
        }
    }
}

pub(super) fn list(offences: &[Offence]) -> String {
    let names: Vec<String> = offences.iter().map(Offence::to_string).collect();
    names.join("; ")
}

impl Judge {
    /// Empty for a pass. The first decides the exit status.
    pub(super) fn verdict(&self, trial: &Trial) -> Vec<Offence> {
        let failed = |ending: &Ending| *ending != Ending::SUCCESS;
        let command = Some(trial.command).filter(failed).map(Offence::Command);
        let check = trial.check.filter(failed).map(Offence::Check);
        let findings = self
            .denied(&trial.report)
            .filter(|(first, count)| self.allowed(first).is_none_or(|allowed| *count > allowed))
            .map(|(first, _)| Offence::Finding(first.clone()));
        command.into_iter().chain(check).chain(findings).collect()
    }

    /// For each denied kind and each topic, the first finding and the count of all.
    fn denied<'a>(&self, report: &'a Report) -> impl Iterator<Item = (&'a Finding, u64)> + use<'a> {
        let mut tally = BTreeMap::new();
        for finding in &report.findings {
            if self.deny.contains(&finding.kind) || ALWAYS_DENIED.contains(&finding.kind) {
                tally
                    .entry((finding.kind, &finding.topic))
                    .or_insert((finding, 0))
                    .1 += finding.count;
            }
        }
        tally.into_values()
    }

    fn allowed(&self, finding: &Finding) -> Option<u64> {
        let mut allowances = self.allow.iter();
        allowances
            .rfind(|(kind, topic, _)| {
                *kind == finding.kind && Some(topic) == finding.topic.as_ref()
            })
            .map(|(.., count)| *count)
    }

    /// Takes a clean run's counts as the measure, wherever no flag gives one. Gives the flags that say the same.
    pub(super) fn calibrate(&mut self, clean: &Report) -> Vec<(&'static str, String)> {
        let mut flags = Vec::new();
        if self.deny.is_empty() {
            self.deny = vec![
                FindingKind::Duplicate,
                FindingKind::Lost,
                FindingKind::OpenTransaction,
            ];
            let names: Vec<String> = self.deny.iter().map(FindingKind::to_string).collect();
            flags.push(("--deny", names.join(",")));
        }
        for (finding, count) in self.denied(clean) {
            if let Some(topic) = &finding.topic
                && !ALWAYS_DENIED.contains(&finding.kind)
                && self.allowed(finding).is_none()
            {
                self.allow.push((finding.kind, topic.clone(), count));
                flags.push(("--allow", format!("{}:{topic}:{count}", finding.kind)));
            }
        }
        for (topic, &count) in &clean.counts.operations {
            if count > 0 && self.expect.iter().all(|(given, _)| given != topic) {
                self.expect.push((topic.clone(), count));
                flags.push(("--expect", format!("{topic}:{count}")));
            }
        }
        flags
    }
}

fn expectation(text: &str) -> Result<(String, u64), &'static str> {
    text.split_once(':')
        .filter(|(topic, _)| !topic.is_empty())
        .and_then(|(topic, count)| Some((topic.to_owned(), count.parse().ok()?)))
        .ok_or("give TOPIC:N, such as orders:100")
}

fn allowance(text: &str) -> Result<(FindingKind, String, u64), String> {
    const HELP: &str = "give KIND:TOPIC:N, such as duplicate:orders:2";
    let (kind, rest) = text.split_once(':').ok_or(HELP)?;
    let (topic, count) = expectation(rest).map_err(|_| HELP)?;
    match kind.parse() {
        Ok(kind) if ALWAYS_DENIED.contains(&kind) => Err(format!("{kind} is always denied")),
        Ok(kind) => Ok((kind, topic, count)),
        Err(error) => Err(format!("{error}")),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|duration| (1..=u32::MAX.into()).contains(&duration.as_millis()))
        .ok_or("give a time from 1ms to 49 days, such as 500ms, 90s or 5m")
}
