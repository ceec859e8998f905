//! Holds one run to the terms.

use std::collections::BTreeMap;

use super::changed_input::{excuse, has_bad_records};
use super::compare::{Differences, RunOutput, compare};
use super::debts::{dead_ends, debts, evidence, lagging, shortfalls};
use super::demands::{ANY, Promise};
use super::endings;
use super::explain::{Explained, Explainer};
use super::holdings::Owed;
use super::inputs::Inputs;
use super::output::OutputTerms;
use super::story::{cleaned_input, commits, expired_input, why_missing};
use super::terms::Terms;
use super::verdict::{Culprit, Offence, Verdict};
use crate::model::glob::matches;
use crate::model::wording::{counted, duration, quoted};
use crate::observe::finding::Finding;
use crate::observe::finding::FindingKind::*;
use crate::observe::report::{Report, Stored};
use crate::sweep::run::recording::Recording;
use crate::sweep::run::{Ending, Form, known_faults};

/// Of the records that a topic of `--expect` has not committed, so many are looked at for a cause.
const UNDONE: usize = 100;
const ABSENTEE: &str = " That start brought back an instance which had left, and may have stored it. \
    If instances always come back, give --try=-instance-leaves. If not, give --deny stuck.";
const UNSURE_ORDER: &str = "They may have come from several partitions, or through a share group, and \
    then Kafka keeps no order. Say whether it matters: add ,ordered or ,unordered to this output's --promise.";

/// Why a program is started once more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restart {
    /// It owes records. What it copies then is not held against it.
    Owing,
    /// It has left input uncommitted that the clean runs commit. Its copies count.
    Uncommitted,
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
    /// Whether an output has a record that no clean run has.
    has_strangers: bool,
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
        has_strangers: false,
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
    endings::judge(terms, run, &mut judging.verdict);
    judging.check_after_bad_records();
    let waited = judging.how_long_waited();
    let checks = judging.verdict.offences.iter_mut();
    for check in checks.filter(|it| it.culprit == Culprit::Check && run.may_store) {
        check.explanation += &waited;
    }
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

    /// It follows the story of what is lacking.
    fn how_long_waited(&self) -> String {
        let words = self.run.waited.map(|quiet| {
            format!(
                " klamm waited until the services had been quiet for {}. If they have stored the work and take it \
                 up later, give --until, with a --timeout that allows for that.",
                duration(quiet.as_millis() as i64)
            )
        });
        words.unwrap_or_default()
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
        let later = run.last_chance.as_ref();
        let later = later.map(|it| evidence(terms, output, run, &it.logs, inputs));
        let last = later.as_ref().unwrap_or(&first);
        if let Some(how) = last.logs.iter().find_map(|log| log.failure.as_ref()) {
            if self.has_run_its_course() {
                let title = format!("--output {name} failed");
                self.verdict
                    .doubt(Culprit::Check, title, format!("It {how}"));
            }
            return;
        }
        let mut found = compare(output, &first);
        let mut stuck = Vec::new();
        if let Some(later) = &later {
            stuck = found.catch_up(compare(output, later));
            stuck.retain(|_| !run.gave_up);
        }
        self.excuse_unfinished(name, inputs, &mut found);
        self.has_strangers |= !found.extra.is_empty();
        let unclear =
            excuse(terms, output.promise, last, &mut found).or(self.why_unclear(last, &mut found));
        let explainer = |evidence| Explainer {
            terms: output,
            evidence,
            unknown: found.extra.first().map(|it| it.0),
        };
        let mut all_stuck = explainer(&first).lacking(Stuck, &stuck);
        let was_stored =
            run.has_absentee && stuck.iter().all(|it| self.is_passed_over(it.0, inputs));
        let with_the_absentee = all_stuck.take_if(|_| was_stored).map(|mut it| {
            it.finding.explanation += ABSENTEE;
            it
        });
        let all = [
            explainer(&first).copies(&found),
            explainer(&first).lacking(Missing, &found.missing),
            all_stuck,
            explainer(&first).extra(&found),
            explainer(&first).swaps(&found),
            explainer(&first).changed(&found),
            explainer(last).diverted(&found.diverted, true),
        ];
        let mentioned = explainer(last).diverted(&found.mentioned, false);
        let open = mentioned.into_iter().chain(with_the_absentee);
        let all = all
            .into_iter()
            .flatten()
            .map(|it| (it.finding.kind == Changed, it));
        for (is_open, explained) in all.chain(open.map(|it| (true, it))) {
            let Explained {
                mut finding,
                origin,
                quote,
            } = explained;
            let kind = finding.kind;
            let tolerance = match kind {
                Missing => output.spare,
                _ if is_open || kind == Diverted && has_bad_records(run) => {
                    terms.demands.allowance(kind, name).unwrap_or(0)
                }
                Extra if output.promise == Promise::LastValue => 0,
                _ => terms.demands.tolerance(kind, Some(name)),
            };
            let is_denied = finding.count > tolerance;
            let is_unsure = kind == Reordered && found.sure_swaps <= tolerance;
            let unclear = unclear.or(is_unsure.then_some(UNSURE_ORDER));
            let unclear = unclear.filter(|_| is_denied && kind != Duplicate);
            finding
                .explanation
                .extend(unclear.map(|why| format!(" {why}")));
            if matches!(kind, Missing | Stuck) && !is_open {
                finding.explanation += &self.how_long_waited();
            }
            let offence = Offence {
                origin,
                quote: Some(quote),
                ..self.offence(&finding, finding.count)
            };
            let is_open = is_open && is_denied && !terms.demands.deny.contains(&kind);
            match unclear.is_some() || is_open {
                true => self.verdict.doubts.push(offence),
                false => self.weigh(offence, tolerance),
            }
            self.verdict.report.insert(finding);
        }
    }

    /// Of a run that ended early, only that is missing which it gave up although it had committed its input.
    fn excuse_unfinished(&mut self, name: &str, inputs: &Inputs, found: &mut Differences<'_>) {
        let (run, lacked) = (self.run, found.missing.len());
        let has_failed_again =
            run.gave_up && run.last_chance.as_ref().is_some_and(|it| !it.ended_well);
        if !self.has_run_its_course() || has_failed_again {
            found
                .missing
                .retain(|(owed, _)| run.gave_up && self.is_passed_over(owed, inputs));
        }
        if has_failed_again && lacked > found.missing.len() {
            let words = format!(
                "It had given up with {name} unfinished, so klamm started it once more, and it failed again. \
                 With --restarts and --deny gave-up, that is a failure."
            );
            self.verdict
                .doubt(Culprit::Command, endings::NO_RESTART.into(), words);
        }
    }

    /// Why the differences may not be the program's doing.
    fn why_unclear(
        &self,
        output: &RunOutput<'_>,
        found: &mut Differences<'_>,
    ) -> Option<&'static str> {
        const CLEANED: &str = "The cleaner has left it other input than in the clean runs, so it may not be to blame.";
        const DELETED: &str =
            "Some of its records were deleted, so keep them longer, or give --ignore.";
        if cleaned_input(self.run).is_none_or(|it| Some(it) != self.terms.cleaned_input) {
            return Some(CLEANED);
        }
        if expired_input(&self.terms.demands, self.run).is_some() {
            return Some("Retention has deleted some of its input, so it may not be to blame.");
        }
        let mut consumed = self.run.reads.committed.keys();
        if consumed.any(|(_, id)| self.terms.unfetched.contains(&id.topic)) {
            return Some(
                "It has consumed a topic that the clean runs wrote and never read, so those may have been incomplete. \
                 A consumer can take minutes to notice a new topic: create it first, with --topic.",
            );
        }
        let deleted: u64 = output.logs.iter().map(|log| log.deleted).sum();
        let is_read_back = output
            .logs
            .iter()
            .all(|log| self.run.reads.has_read(&log.name));
        if deleted == 0 || !is_read_back || self.terms.outputs.len() < 2 {
            return (deleted > 0).then_some(DELETED);
        }
        // A program deletes what it has read back, as Kafka Streams does, and its other outputs show the rest.
        found
            .missing
            .drain(..found.missing.len().min(deleted as usize));
        found.swaps.clear();
        None
    }

    fn expectations(&mut self) {
        let run = self.run;
        if !self.has_run_its_course() || run.gave_up {
            return;
        }
        for mut finding in shortfalls(self.terms, run) {
            let glob = finding.topic.clone().unwrap_or_default();
            let is_own = |topic: &str| matches(&glob, topic);
            let is_said = |it: &Offence| it.output_if(&[Missing, Stuck]).is_some_and(is_own);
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
                log.undone.iter().take(UNDONE).find(|it| !is_redone(it))
            });
            let story = why_missing(run, &is_own, None, undone.next());
            finding.explanation += &(story.words + &self.how_long_waited());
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

    /// A check knows nothing of a bad record that the program has made use of, as in a sum.
    fn check_after_bad_records(&mut self) {
        let may_be_used = self.has_strangers || self.run.input_changes.may_be_usable;
        let is_open = |it: &mut Offence| {
            it.culprit == Culprit::Check && may_be_used && has_bad_records(self.run)
        };
        for mut check in self.verdict.offences.extract_if(.., is_open) {
            const WHY: &str = "It may have counted what came of a bad record, so judge the records with --output. ";
            check.explanation.insert_str(0, WHY);
            self.verdict.doubts.push(check);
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
        let is_news = !is_said && !has_bad_records(self.run);
        for log in dead_ends(self.terms, self.run, &self.run.logs).filter(|_| is_news) {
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
}
