//! The verdict on one run, and its reasons.

use std::collections::BTreeMap;

use super::compare::{Evidence, compare};
use super::demands::{ANY, Promise};
use super::explain::{Explained, Explainer};
use super::holdings::Owed;
use super::inputs::Inputs;
use super::output::OutputTerms;
use super::story::{Origin, commits, why_missing};
use super::terms::{Terms, cleaned_input};
use crate::model::glob::matches;
use crate::model::kafka::{Name, TopicPartition};
use crate::model::wording::{counted, joined, quoted};
use crate::observe::finding::Finding;
use crate::observe::finding::FindingKind::{self, *};
use crate::observe::report::{Report, Stored};
use crate::sweep::run::recording::{Log, Recording};
use crate::sweep::run::{Ending, Form, known_faults, last_words};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Culprit {
    Command,
    Services,
    Check,
    /// With the name that its output has in every run.
    Finding(FindingKind, Option<String>),
}

/// One reason for which a run has failed, or might have.
#[derive(Clone)]
pub(crate) struct Offence {
    pub culprit: Culprit,
    pub origin: Origin,
    pub timed_out: bool,
    /// The same in every run that fails in this way.
    pub title: String,
    pub count: u64,
    pub explanation: String,
    /// Quotes the records. A saved page has it only with `--payloads`.
    pub quote: Option<String>,
    /// Set if it has the signature of a known fault in the client library.
    pub known_fault: Option<String>,
}

impl Offence {
    fn new(culprit: Culprit, title: String, explanation: String) -> Self {
        Self {
            culprit,
            origin: Origin::Unknown,
            timed_out: false,
            title,
            count: 1,
            explanation,
            quote: None,
            known_fault: None,
        }
    }

    /// Whether neither the report nor the program's own output has explained it.
    pub(crate) fn is_untold(&self) -> bool {
        self.timed_out || self.culprit == Culprit::Services
    }

    pub(crate) fn in_full(&self, quoting: bool) -> String {
        let quote = self.quote.as_ref().filter(|_| quoting);
        let parts = [Some(&self.explanation), quote, self.known_fault.as_ref()];
        joined(parts.into_iter().flatten(), " ")
    }
}

pub(crate) struct Verdict {
    /// With what only the terms show.
    pub report: Report,
    /// The gravest comes first.
    pub offences: Vec<Offence>,
    /// What may or may not be a failure. A run with any has not passed.
    pub doubts: Vec<Offence>,
    /// What the terms allow.
    pub tolerated: Vec<Offence>,
}

pub(crate) fn cause(offences: &[Offence]) -> String {
    joined(offences.iter().map(|it| &it.title), "; ")
}

/// Why a program is started once more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restart {
    /// It owes records. What it copies then is not held against it.
    Owing,
    /// It has left input uncommitted that the clean runs commit. Its copies count.
    Uncommitted,
}

fn evidence<'a>(
    terms: &Terms,
    output: &OutputTerms,
    run: &'a Recording,
    logs: &'a [Log],
    inputs: &'a Inputs,
) -> Evidence<'a> {
    Evidence {
        run,
        inputs,
        logs: terms.logs_of(&output.name, logs, output.logs),
        strays: dead_ends(terms, run, logs)
            .flat_map(|log| &log.records)
            .collect(),
    }
}

/// The topics that the clean runs leave empty, and that nobody reads.
fn dead_ends<'a>(terms: &Terms, run: &Recording, logs: &'a [Log]) -> impl Iterator<Item = &'a Log> {
    logs.iter().filter(|log| {
        let is_new =
            !terms.used.is_empty() && !terms.used.contains(terms.names.name_for(&log.name));
        is_new
            && !log.records.is_empty()
            && !run.reads.has_read(&log.name)
            && !terms.demands.ignores(&log.name)
    })
}

/// Those of `--expect`.
fn shortfalls(terms: &Terms, run: &Recording) -> Vec<Finding> {
    let mut report = Report {
        findings: Vec::new(),
        counts: run.counts.clone(),
    };
    let printed = run.logs.iter().filter(|log| log.is_printed);
    report
        .counts
        .operations
        .extend(printed.map(|log| (log.name.to_string(), log.records.len() as u64)));
    let shortfall = |(glob, count): &(String, u64)| {
        let is_chosen =
            |topic: &str| topic == glob || matches(glob, topic) && !terms.demands.ignores(topic);
        report.shortfall(glob, is_chosen, *count)
    };
    terms.demands.expect.iter().filter_map(shortfall).collect()
}

/// What a run that is still going has yet to write, in sentences.
pub(crate) fn debts(terms: &Terms, run: &Recording, is_final: bool) -> Option<String> {
    let other = terms
        .inputs
        .of_other(run)
        .filter(|_| !terms.outputs.is_empty());
    let inputs = other.as_ref().unwrap_or(&terms.inputs);
    let mut debts = Vec::from_iter(shortfalls(terms, run).into_iter().map(|it| it.explanation));
    for output in &terms.outputs {
        let lacking = compare(output, &evidence(terms, output, run, &run.logs, inputs))
            .missing
            .len() as u64;
        let excused = if is_final {
            output.spare
        } else {
            output.spare.max(output.at_stop as u64)
        };
        if lacking > excused {
            debts.push(format!(
                "{} lacks {lacking} of its {}.",
                output.name,
                counted(output.size(), "record")
            ));
        }
    }
    Some(debts.join(" ")).filter(|it| !it.is_empty())
}

fn lagging<'a>(terms: &'a Terms, run: &Recording) -> Option<&'a (Name, TopicPartition)> {
    terms
        .readers
        .iter()
        .find(|reader| !run.reads.has_caught_up(reader))
}

/// Whether production would start the program again, and that could change its verdict.
pub(crate) fn restart(terms: &Terms, run: &Recording) -> Option<Restart> {
    let has_ended = run.endings.command == Ending::Passed || run.gave_up && run.instances == 0;
    if !terms.reads_in_a_group || run.form == Form::Test || !has_ended {
        return None;
    }
    if debts(terms, run, true).is_some() {
        return Some(Restart::Owing);
    }
    let has_passed = || !run.gave_up && judge(terms, run).offences.is_empty();
    (lagging(terms, run).is_some() && has_passed()).then_some(Restart::Uncommitted)
}

struct Judging<'a> {
    terms: &'a Terms,
    run: &'a Recording,
    verdict: Verdict,
}

pub(crate) fn judge(terms: &Terms, run: &Recording) -> Verdict {
    let verdict = Verdict {
        report: Report {
            findings: Vec::new(),
            counts: run.counts.clone(),
        },
        offences: Vec::new(),
        doubts: Vec::new(),
        tolerated: Vec::new(),
    };
    let mut judging = Judging {
        terms,
        run,
        verdict,
    };
    judging.findings();
    let other = (!terms.outputs.is_empty())
        .then(|| terms.inputs.of_other(run))
        .flatten();
    for output in &terms.outputs {
        judging.output(output, other.as_ref().unwrap_or(&terms.inputs));
    }
    judging.expectations();
    judging.strays();
    judging.endings();
    judging.verdict
}

impl Judging<'_> {
    fn offence(&self, finding: &Finding, count: u64) -> Offence {
        let output = finding
            .topic
            .as_ref()
            .map(|it| self.terms.names.name_for(it).to_owned());
        let place = output.as_ref().map(|name| format!(" in {name}"));
        let title = format!("{}{}", finding.kind, place.unwrap_or_default());
        Offence {
            count,
            known_fault: known_faults::behind_finding(self.run, finding),
            ..Offence::new(
                Culprit::Finding(finding.kind, output),
                title,
                finding.explanation.clone(),
            )
        }
    }

    fn weigh(&mut self, offence: Offence, tolerance: u64) {
        match offence.count > tolerance {
            true => self.verdict.offences.push(offence),
            false => self.verdict.tolerated.push(offence),
        }
    }

    fn doubt(&mut self, culprit: Culprit, title: String, explanation: String) {
        self.verdict
            .doubts
            .push(Offence::new(culprit, title, explanation));
    }

    /// Those of the report, and the offsets that went back.
    fn findings(&mut self) {
        let (terms, run) = (self.terms, self.run);
        // The terms know better what a copy is, in every topic that they know.
        let is_superseded = |it: &&Finding| {
            let is_known = |topic: &String| {
                terms.used.is_empty() || terms.used.contains(terms.names.name_for(topic))
            };
            it.kind == Duplicate && terms.is_learnt && it.topic.as_ref().is_some_and(is_known)
        };
        let mut findings =
            Vec::from_iter(run.findings.iter().filter(|it| !is_superseded(it)).cloned());
        let mut offsets = BTreeMap::new();
        for (seq, group, id, offset) in commits(run) {
            if let Some(before) = offsets
                .insert((group, id.clone()), offset)
                .filter(|it| *it > offset)
            {
                let words = format!(
                    "Group {} committed offset {offset} of {id}, after it had committed {before}.",
                    quoted(group)
                );
                findings.push(Finding::new(Rewound, 1, words).at(&id, [], seq));
            }
        }
        let mut tally = BTreeMap::new();
        for finding in &findings {
            tally
                .entry((finding.kind, &finding.topic))
                .or_insert((finding, 0))
                .1 += finding.count;
        }
        for (first, count) in tally.into_values() {
            let is_excused =
                run.gave_up && !matches!(first.kind, Duplicate | Lost | BrokenInvariant);
            let tolerance = terms.demands.tolerance(first.kind, first.topic.as_deref());
            if !first
                .topic
                .as_ref()
                .is_some_and(|it| terms.demands.ignores(it))
                || tolerance == 0
            {
                self.weigh(
                    self.offence(first, count),
                    if is_excused { ANY } else { tolerance },
                );
            }
        }
        findings
            .into_iter()
            .for_each(|it| self.verdict.report.insert(it));
    }

    /// Whether it is known that no more would have come.
    fn has_run_its_course(&self) -> bool {
        let run = self.run;
        let is_cut_short = run.trouble.is_some() && run.instances > 0
            || run.endings.command != Ending::Passed
                && (self.terms.reads_in_a_group || run.gave_up);
        run.last_chance.is_some() || !is_cut_short
    }

    /// Whether its input is committed, so that no restart would bring it.
    fn is_passed_over(&self, owed: &Owed, inputs: &Inputs) -> bool {
        let reads = &self.run.reads;
        let mut readers = self.terms.readers.iter();
        match owed.input.and_then(|id| inputs.records.get(id as usize)) {
            Some(input) => {
                let mut own = readers.filter(|it| it.1 == input.partition).peekable();
                own.peek().is_some() && own.all(|it| reads.committed.get(it) > Some(&input.offset))
            }
            None => readers.len() > 0 && readers.all(|it| reads.has_caught_up(it)),
        }
    }

    fn output(&mut self, output: &OutputTerms, inputs: &Inputs) {
        let (terms, run, name) = (self.terms, self.run, &output.name);
        let first = evidence(terms, output, run, &run.logs, inputs);
        let later = run
            .last_chance
            .as_ref()
            .map(|it| evidence(terms, output, run, &it.logs, inputs));
        let mut found = compare(output, &first);
        let mut stuck = Vec::new();
        if let Some(later) = &later {
            let after = compare(output, later);
            stuck = std::mem::replace(&mut found.missing, after.missing);
            let mut still = BTreeMap::<_, u32>::new();
            found
                .missing
                .iter()
                .for_each(|it| *still.entry(it.0.name.whole).or_default() += 1);
            stuck.retain(|it| {
                still
                    .get_mut(&it.0.name.whole)
                    .and_then(|left| Some(*left = left.checked_sub(1)?))
                    .is_none()
            });
            stuck.retain(|_| !run.gave_up);
            (found.changed, found.diverted) = (after.changed, after.diverted);
        }
        let has_failed_again =
            run.gave_up && run.last_chance.as_ref().is_some_and(|it| !it.ended_well);
        let lacked = found.missing.len();
        if !self.has_run_its_course() || has_failed_again {
            found
                .missing
                .retain(|(owed, _)| run.gave_up && self.is_passed_over(owed, inputs));
        }
        let last = later.as_ref().unwrap_or(&first);
        let unclear = match last.logs.iter().find_map(|log| log.failure.as_ref()) {
            Some(_) if !self.has_run_its_course() => return,
            Some(how) => {
                return self.doubt(
                    Culprit::Check,
                    format!("--output {name} failed"),
                    format!("It {how}"),
                );
            }
            None if cleaned_input(run).is_none_or(|it| Some(it) != terms.cleaned_input) => Some(
                "The cleaner has left the program other input than in the clean runs, so it may not be to blame.",
            ),
            None if last.logs.iter().any(|log| log.deleted > 0) => {
                // A program deletes what it has read back, as Kafka Streams does, and its other outputs show the rest.
                let is_read_back = last.logs.iter().all(|log| run.reads.has_read(&log.name))
                    && terms.outputs.len() > 1;
                let deleted: u64 = last.logs.iter().map(|log| log.deleted).sum();
                found.missing.drain(
                    ..if is_read_back {
                        found.missing.len().min(deleted as usize)
                    } else {
                        0
                    },
                );
                found.swaps.clear();
                (!is_read_back).then_some("Some of its records were deleted, so it cannot be compared. Keep them longer, or give --ignore.")
            }
            None => None,
        };
        if has_failed_again && lacked > found.missing.len() {
            let words = format!(
                "It had given up with {name} unfinished, so klamm started it once more, and it failed again. With --restarts, that is a failure."
            );
            self.doubt(
                Culprit::Command,
                "the command could not be started again".into(),
                words,
            );
        }
        let explainer = Explainer {
            terms: output,
            evidence: &first,
        };
        let all = [
            explainer.copies(&found),
            explainer.lacking(Missing, &found.missing),
            explainer.lacking(Stuck, &stuck),
            explainer.extra(&found),
            explainer.swaps(&found),
            explainer.changed(&found),
            Explainer {
                terms: output,
                evidence: last,
            }
            .diverted(&found),
        ];
        for Explained {
            mut finding,
            origin,
            quote,
        } in all.into_iter().flatten()
        {
            let kind = finding.kind;
            let tolerance = match kind {
                Missing => output.spare,
                Extra if output.promise == Promise::LastValue => 0,
                _ => terms.demands.tolerance(kind, Some(name)),
            };
            let unclear = unclear.filter(|_| kind != Duplicate && finding.count > tolerance);
            finding
                .explanation
                .extend(unclear.map(|why| format!(" {why}")));
            let offence = Offence {
                origin,
                quote,
                ..self.offence(&finding, finding.count)
            };
            let is_open = kind == Changed
                && !terms.demands.deny.contains(&Changed)
                && finding.count > tolerance;
            match unclear.is_some() || is_open {
                true => self.verdict.doubts.push(offence),
                false => self.weigh(offence, tolerance),
            }
            self.verdict.report.insert(finding);
        }
    }

    fn expectations(&mut self) {
        let run = self.run;
        if !self.has_run_its_course() || run.gave_up {
            return;
        }
        for mut finding in shortfalls(self.terms, run) {
            let glob = finding.topic.clone().unwrap_or_default();
            let is_own = |topic: &str| matches(&glob, topic);
            let is_said = |it: &Offence| matches!(&it.culprit, Culprit::Finding(Missing | Stuck, Some(name)) if is_own(name));
            if self.verdict.offences.iter().any(is_said) {
                continue;
            }
            let logs = run.logs.iter().filter(|log| is_own(&log.name));
            let mut undone = logs.filter_map(|log| {
                let is_redone = |it: &&Stored| {
                    log.records
                        .iter()
                        .any(|record| record.content == it.content)
                };
                log.undone.iter().take(100).find(|it| !is_redone(it))
            });
            let story = why_missing(run, &is_own, None, undone.next());
            finding.explanation += &story.words;
            finding.seq = story.seq;
            self.weigh(
                Offence {
                    origin: story.origin,
                    ..self.offence(&finding, finding.count)
                },
                0,
            );
            self.verdict.report.insert(finding);
        }
    }

    /// A record in a dead end is diverted even if its output has it too, or there is no output but a check.
    fn strays(&mut self) {
        let is_said = self
            .verdict
            .report
            .findings
            .iter()
            .any(|it| it.kind == Diverted);
        for log in dead_ends(self.terms, self.run, &self.run.logs).filter(|_| !is_said) {
            let (count, first) = (log.records.len() as u64, &log.records[0]);
            let words = format!(
                "{}, which the clean runs leave empty, has {}.",
                log.name,
                counted(count, "record")
            );
            let finding =
                Finding::new(Diverted, count, words).at(&first.partition, [], first.seq());
            self.weigh(
                self.offence(&finding, count),
                self.terms.demands.tolerance(Diverted, Some(&log.name)),
            );
            self.verdict.report.insert(finding);
        }
    }

    fn endings(&mut self) {
        let (terms, run) = (self.terms, self.run);
        let mut first = Vec::from_iter(self.failed(Culprit::Command, &run.endings.command));
        if run.gave_up {
            first.retain(|_| terms.demands.denies_giving_up);
            first
                .iter_mut()
                .for_each(|it| it.title.insert_str(0, "gave-up: "));
        } else if run.was_resumed {
            for failed in first.drain(..) {
                let words = format!(
                    "It had left input uncommitted, so klamm started it once more, and {}. {}",
                    failed.title, failed.explanation
                );
                self.doubt(
                    Culprit::Command,
                    "the command could not be started again".into(),
                    words,
                );
            }
        }
        let stall = run.trouble.as_ref().and_then(|trouble| {
            Some(Offence {
                timed_out: trouble.timed_out,
                known_fault: trouble.known_fault.clone(),
                ..Offence::new(
                    Culprit::Services,
                    trouble.title.clone()?,
                    trouble.words.clone(),
                )
            })
        });
        let findings = &mut self.verdict.offences;
        findings.sort_by_key(|it| match it.culprit {
            Culprit::Finding(kind, _) => Some(kind),
            _ => None,
        });
        // What came of the restart says more than that there was a stall.
        match run.last_chance {
            Some(_) => findings.extend(stall),
            None => first.extend(stall),
        }
        first.extend(self.failed(Culprit::Check, &run.endings.check));
        self.verdict.offences.splice(..0, first);

        let is_exact =
            |output: &&OutputTerms| output.promise == Promise::ExactlyOnce && output.size() > 0;
        if run.form == Form::Test
            && !run.gave_up
            && let Some(((group, id), output)) =
                lagging(terms, run).zip(terms.outputs.iter().find(is_exact))
        {
            let words = format!(
                "The test ended without an error, and group {} has not committed all of {id}. Its next start would be \
                 given that input again, and klamm cannot start a test once more. Let a failed commit raise its error, \
                 give --promise '{}=at-least-once', or use `klamm sweep`.",
                quoted(group),
                output.name
            );
            self.doubt(Culprit::Command, "input is left uncommitted".into(), words);
        }
    }

    fn failed(&self, culprit: Culprit, ending: &Ending) -> Option<Offence> {
        let name = match self.run.form {
            Form::Command if culprit == Culprit::Check => "check",
            form => form.noun(),
        };
        match ending {
            Ending::Passed => None,
            Ending::Failed { how, output } => {
                let said = last_words(output).map(|words| format!("The {name} said: {words}"));
                Some(Offence::new(
                    culprit,
                    format!("the {name} {how}"),
                    said.unwrap_or_default(),
                ))
            }
            Ending::TimedOut => {
                let trouble = self
                    .run
                    .trouble
                    .clone()
                    .filter(|_| culprit == Culprit::Command);
                let (words, known_fault) = trouble
                    .map(|it| (it.words, it.known_fault))
                    .unwrap_or_default();
                let title = format!("the {name} did not end within --timeout");
                Some(Offence {
                    timed_out: true,
                    known_fault,
                    ..Offence::new(culprit, title, words)
                })
            }
        }
    }
}
