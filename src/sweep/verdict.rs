//! The verdict on one run, and its reasons.

use std::path::Path;

use super::form::Form;
use super::judge::Judge;
use super::known_faults;
use super::run::{Ending, Run};
use super::services::trouble::{Suspect, Trouble};
use crate::model::error::Error;
use crate::model::wording::{duration, joined};
use crate::observe::finding::{Finding, FindingKind};
use crate::observe::page::Judgement;
use crate::observe::report::Report;
use crate::shell::cluster::write_trace;

/// All that counts against a program that has given up.
const NEVER_EXCUSED: [FindingKind; 4] = [
    FindingKind::Duplicate,
    FindingKind::Lost,
    FindingKind::Reordered,
    FindingKind::BrokenInvariant,
];
/// So many lines of a failed command's output are quoted.
const QUOTED_LINES: usize = 3;
/// So many refusals of one kind are more than a fault explains.
const RETRY_LOOP: u64 = 10;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Culprit {
    Command,
    Services,
    Check,
    /// With the name that its topic has in every run.
    Finding(FindingKind, Option<String>),
}

/// One reason for which a run has failed.
#[derive(Clone)]
pub(crate) struct Offence {
    pub culprit: Culprit,
    pub timed_out: bool,
    /// The same in every run that fails in this way.
    pub title: String,
    pub explanation: String,
    /// Quotes the missing or reordered records. A saved page has it only with `--payloads`.
    pub quote: Option<String>,
    /// Set if it has the signature of a known fault in the client library.
    pub known_fault: Option<String>,
}

impl Offence {
    fn new(culprit: Culprit, title: String, explanation: String) -> Self {
        Self {
            culprit,
            timed_out: false,
            title,
            explanation,
            quote: None,
            known_fault: None,
        }
    }

    /// Whether neither the report nor the program's own output has explained it.
    pub(crate) fn is_untold(&self) -> bool {
        self.timed_out || self.culprit == Culprit::Services
    }

    pub(super) fn in_full(&self, quoting: bool) -> String {
        let quote = self.quote.as_ref().filter(|_| quoting);
        let parts = [Some(&self.explanation), quote, self.known_fault.as_ref()];
        joined(parts.into_iter().flatten(), " ")
    }
}

pub(crate) struct Verdict {
    /// With what is missing.
    pub report: Report,
    /// Empty for a pass. The gravest comes first.
    pub offences: Vec<Offence>,
}

impl Verdict {
    pub(crate) fn cause(&self) -> String {
        cause(&self.offences)
    }

    pub(super) fn gravest(&self) -> Option<&str> {
        self.offences.first().map(|it| it.title.as_str())
    }
}

pub(super) fn cause(offences: &[Offence]) -> String {
    joined(offences.iter().map(|it| &it.title), "; ")
}

impl Run {
    pub(crate) fn verdict(&self, judge: &Judge) -> Verdict {
        let mut report = self.report.clone();
        let mut quotes = Vec::new();
        let mut compared = self.reordered(judge);
        if !self.gave_up && self.trouble.is_none() {
            compared.extend(self.missing(judge));
        }
        for (finding, quote) in compared {
            quotes.extend(quote.map(|quote| ((finding.kind, finding.topic.clone()), quote)));
            report.insert(finding);
        }
        for finding in &mut report.findings {
            if let Some(advice) = self.orphan_advice(finding) {
                finding.explanation += &advice;
            }
        }
        let mut offences = Vec::from_iter(self.failed(Culprit::Command, &self.endings.command));
        offences.extend(self.trouble.as_ref().map(|trouble| self.troubled(trouble)));
        offences.extend(self.failed(Culprit::Check, &self.endings.check));
        let mut denied = judge.denied(&report);
        if self.gave_up {
            offences.retain(|_| judge.denies_giving_up);
            offences
                .iter_mut()
                .for_each(|it| it.title.insert_str(0, "gave-up: "));
            denied.retain(|(finding, _)| NEVER_EXCUSED.contains(&finding.kind));
        }
        for (first @ Finding { kind, topic, .. }, count) in denied {
            let allowance = topic.as_ref().and_then(|it| judge.allowance(*kind, it));
            if allowance.is_some_and(|allowed| count <= allowed) {
                continue;
            }
            let name = topic.as_ref().map(|it| judge.names.name_for(it).to_owned());
            let place = name.as_ref().map(|name| format!(" in {name}"));
            let title = format!("{kind}{}", place.unwrap_or_default());
            let mut offence = Offence::new(
                Culprit::Finding(*kind, name),
                title,
                first.explanation.clone(),
            );
            let quote = quotes
                .iter()
                .find(|(of, _)| of.0 == *kind && of.1 == *topic);
            offence.quote = quote.map(|(_, quote)| quote.clone());
            offence.known_fault = known_faults::behind_finding(self, first);
            offences.push(offence);
        }
        Verdict { report, offences }
    }

    fn failed(&self, culprit: Culprit, ending: &Ending) -> Option<Offence> {
        let name = match self.form {
            Form::Command if culprit == Culprit::Check => "check",
            form => form.noun(),
        };
        match ending {
            Ending::Passed => None,
            Ending::Failed { how, output } => {
                let said = message(output).map(|message| format!("The {name} said: {message}"));
                Some(Offence::new(
                    culprit,
                    format!("the {name} {how}"),
                    said.unwrap_or_default(),
                ))
            }
            Ending::TimedOut => {
                let title = format!("the {name} did not end within --timeout");
                let mut offence = Offence::new(culprit.clone(), title, String::new());
                offence.timed_out = true;
                if let Some(waiting) = self
                    .waiting
                    .as_ref()
                    .filter(|_| culprit == Culprit::Command)
                {
                    offence.explanation =
                        waiting.words.clone() + &self.retry_loop().unwrap_or_default();
                    offence.known_fault = known_faults::behind_hang(self, waiting);
                }
                Some(offence)
            }
        }
    }

    fn troubled(&self, trouble: &Trouble) -> Offence {
        let mut explanation = trouble.words.clone() + &self.retry_loop().unwrap_or_default();
        for Suspect {
            name,
            waiting,
            output,
        } in &trouble.suspects
        {
            explanation += &format!(" {name}: {}", waiting.words);
            explanation.extend(message(output).map(|message| format!(" It said: {message}")));
        }
        let mut offence = Offence::new(Culprit::Services, trouble.title.clone(), explanation);
        offence.timed_out = trouble.is_stall;
        let mut hung = trouble.suspects.iter().filter(|_| trouble.is_stall);
        offence.known_fault = hung.find_map(|it| known_faults::behind_hang(self, &it.waiting));
        offence
    }

    /// A program that goes round in circles has a last step like any other.
    fn retry_loop(&self) -> Option<String> {
        let refusals = self.report.counts.refusals.iter();
        let (error, count) = refusals.max_by_key(|(_, count)| **count)?;
        (*count >= RETRY_LOOP).then(|| format!(" It was refused {count} times with {error}."))
    }

    fn orphan_advice(&self, finding: &Finding) -> Option<String> {
        let mut partitions = self.page.partitions.iter();
        let here = partitions.find(|it| {
            finding.topic.as_ref() == Some(&it.topic) && finding.partition == Some(it.partition)
        });
        let open = &here
            .filter(|_| finding.kind == FindingKind::OpenTransaction)?
            .open_transactions;
        let own = open
            .iter()
            .find(|it| finding.offsets.first() == Some(&it.first_offset))?;
        let orphan = self
            .orphans
            .iter()
            .find(|it| it.producer_id == own.producer_id)?;
        Some(format!(
            " Its process was killed, and the restart did not take over its transactional id, as with random ids. \
             So it would time out, and be aborted, {} after it began, and those consumers would stall until then. \
             If you accept that, give --expire-orphans.",
            duration(orphan.timeout_ms.into())
        ))
    }

    /// Writes the trace, unless it was written as the run went.
    pub(crate) fn save_trace(
        &self,
        path: &Path,
        command: String,
        judge: &Judge,
        verdict: &Verdict,
    ) -> Result<(), Error> {
        if self.streamed.clone()? {
            return Ok(());
        }
        let quoting = self.page.snapshot.payloads;
        let explain = |offence: &Offence| (offence.title.clone(), offence.in_full(quoting));
        let rules = self.page.snapshot.rules.iter();
        let judgement = Judgement {
            command,
            faults: rules.map(|rule| rule.fault.to_string()).collect(),
            failures: verdict.offences.iter().map(explain).collect(),
            report: verdict.report.clone(),
        };
        write_trace(path, &self.page, &judge.identity, Some(&judgement))
    }
}

/// The end of some output. The frames of a stack trace are indented in most languages, and are left out.
fn message(output: &str) -> Option<String> {
    let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
    let mut quoted = lines.clone();
    quoted
        .retain(|line| !line.starts_with(char::is_whitespace) && !line.starts_with("Traceback ("));
    if quoted.is_empty() {
        quoted = lines;
    }
    let last = quoted[quoted.len().saturating_sub(QUOTED_LINES)..].iter();
    let last = last.map(|line| line.trim().chars().take(300).collect::<String>());
    Some(joined(last, " / ")).filter(|message| !message.is_empty())
}
