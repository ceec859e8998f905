//! What every run with a fault is held to. They are learnt once, from the clean runs, and never change.

use std::collections::BTreeSet;

use super::compare::{RunOutput, compare};
use super::demands::{DENIED_BY_DEFAULT, Demands, Promise};
use super::inputs::Inputs;
use super::names::TopicNames;
use super::order::{Lane, swaps};
use super::output::{CleanOutput, OutputTerms, Unsettled};
use super::requirements::{require_identities, require_lasting_groups, require_whole};
use super::story::{answers, cleaned_input, replays};
use crate::model::glob::matches;
use crate::model::kafka::{Api, Name, TopicPartition};
use crate::model::wording::{counted, listed};
use crate::observe::finding::FindingKind;
use crate::observe::report::Stored;
use crate::sweep::run::recording::{RecordedLog, Recording};

#[derive(Default)]
pub(crate) struct Terms {
    pub demands: Demands,
    pub outputs: Vec<OutputTerms>,
    /// What is not judged, and why.
    pub notes: Vec<String>,
    /// If not, they are only the demands.
    pub is_learnt: bool,
    /// Whether a restart would go on with the input.
    pub(super) reads_in_a_group: bool,
    /// The groups that commit all of a partition of the input in every clean run, and that begin where they left off.
    pub(super) readers: BTreeSet<(Name, TopicPartition)>,
    pub(super) names: TopicNames,
    /// The names of the topics that have records in a clean run.
    pub(super) used: BTreeSet<String>,
    pub(super) inputs: Inputs,
    pub(super) cleaned_input: Option<u64>,
    /// The topics that have records in the clean runs, and that none of those has asked for.
    pub(super) unfetched: BTreeSet<Name>,
}

impl Terms {
    /// For a run that is compared with no other.
    pub(crate) fn of(demands: Demands) -> Self {
        Self {
            demands,
            ..Self::default()
        }
    }

    /// For the clean runs themselves, whose records are judged only once there are terms.
    pub(crate) fn before_learning(mut demands: Demands) -> Self {
        if demands.keeps_default() {
            demands.deny.extend(DENIED_BY_DEFAULT);
        }
        Self {
            is_learnt: true,
            ..Self::of(demands)
        }
    }

    /// `has_check` says whether anything else looks at what the program does.
    pub(crate) fn learn(
        demands: &Demands,
        clean: &[&Recording],
        has_check: bool,
    ) -> Result<Self, Unsettled> {
        let mut terms = Self::before_learning(demands.clone());
        clean
            .iter()
            .try_for_each(|run| require_whole(demands, run))?;
        require_lasting_groups(clean)?;
        terms.inputs = Inputs::of(clean[0]);
        terms.learn_reading(clean);
        let written = |run: &Recording| {
            let logs = run.logs.iter().filter(|it| {
                it.is_printed
                    || !it.records.is_empty()
                    || it.deleted > 0 && it.inputs.is_empty() && writes_to(run, &it.name)
            });
            BTreeSet::from_iter(logs.map(|it| it.name.to_string()))
        };
        let judged =
            |run| BTreeSet::from_iter(written(run).into_iter().filter(|it| !demands.ignores(it)));
        terms.names = TopicNames::of(judged(clean[0]));
        clean[1..]
            .iter()
            .for_each(|run| terms.names.learn(&judged(run)));
        let name_for = |topic: &str| terms.names.name_for(topic).to_owned();
        let logs = clean.iter().flat_map(|run| &run.logs);
        let used = logs.filter(|it| it.is_printed || it.records.len() + it.inputs.len() > 0);
        terms.used = used.map(|it| name_for(&it.name)).collect();
        let names = BTreeSet::from_iter(
            clean
                .iter()
                .flat_map(|run| judged(run))
                .map(|it| name_for(&it)),
        );
        let ignored = &written(clean[0]) - &judged(clean[0]);
        if !ignored.is_empty() {
            terms.notes.push(format!(
                "--ignore leaves out {}.",
                listed(ignored.iter(), ignored.len())
            ));
        }
        let mut left_out = None;
        for name in &names {
            let logs = terms.logs_of(name, &clean[0].logs, usize::MAX);
            let is_read_back = logs
                .iter()
                .any(|it| !it.is_printed && clean[0].reads.has_read(&it.name));
            match terms.learn_output(name, clean, None) {
                Ok(output) => terms.outputs.push(output),
                Err(why) if why.varies && is_read_back => {
                    let note = "it varies between clean runs, and the program reads it back";
                    terms.notes.push(format!("{name} is left out: {note}."));
                    left_out.get_or_insert(why);
                }
                Err(why) => return Err(why),
            }
        }
        if terms.outputs.iter().all(|it| it.size() == 0) {
            left_out.map_or(Ok(()), Err)?;
            has_check
                .then_some(())
                .ok_or_else(|| unjudged(clean[0], &terms))?;
        }
        for (flag, glob) in demands.named_outputs() {
            if glob != "*" && !names.iter().chain(&ignored).any(|name| matches(glob, name)) {
                let names = listed(names.iter(), names.len());
                return Err(format!(
                    "{flag} names {glob}, which is no output. The program writes: {names}"
                )
                .into());
            }
        }
        require_identities(demands, clean[0])?;
        terms.learn_spares();
        terms.learn_alternatives();
        Ok(terms)
    }

    fn learn_reading(&mut self, clean: &[&Recording]) {
        let first = clean[0];
        // A command that reads only what it has written itself would begin all over.
        let is_input = |id: &TopicPartition| {
            first.instances > 0
                || first
                    .logs
                    .iter()
                    .any(|log| log.name == id.topic && !log.inputs.is_empty())
        };
        self.reads_in_a_group = first.reads.is_in_a_group && first.reads.given.iter().any(is_input);
        let is_reader = |reader: &&(Name, TopicPartition)| {
            let commits_all = |run: &&Recording| {
                run.reads.committed.contains_key(*reader) && run.reads.has_caught_up(reader)
            };
            first.reads.fetches_offsets
                && first.reads.given.contains(&reader.1)
                && is_input(&reader.1)
                && clean.iter().all(commits_all)
        };
        self.readers = first
            .reads
            .committed
            .keys()
            .filter(is_reader)
            .cloned()
            .collect();
        self.cleaned_input = cleaned_input(first);
        let written = first
            .logs
            .iter()
            .filter(|log| !log.is_printed && !log.records.is_empty());
        self.unfetched = written.map(|log| log.name.clone()).collect();
        for id in clean.iter().flat_map(|run| run.reads.positions.keys()) {
            self.unfetched.remove(&id.topic);
        }
    }

    pub(super) fn learn_output(
        &self,
        name: &str,
        clean: &[&Recording],
        like: Option<&OutputTerms>,
    ) -> Result<OutputTerms, Unsettled> {
        let others = Vec::from_iter(clean.iter().map(|run| self.inputs.of_other(run)));
        let views = Vec::from_iter(clean.iter().zip(&others).map(|(run, inputs)| {
            let mut logs = self.logs_of(name, &run.logs, usize::MAX);
            logs.drain(
                ..logs
                    .iter()
                    .take_while(|it| !it.is_printed && it.records.is_empty() && it.deleted == 0)
                    .count(),
            );
            CleanOutput {
                run,
                inputs: inputs.as_ref().unwrap_or(&self.inputs),
                logs,
            }
        }));
        let mut output = OutputTerms::learn(name, &views, &self.demands, like)?;
        let is_promised = self.demands.is_ordered(name) == Some(true);
        for CleanOutput { run, inputs, logs } in views {
            let evidence = RunOutput {
                run,
                inputs,
                logs,
                strays: Vec::new(),
                elsewhere: Vec::new(),
            };
            let found = compare(&output, &evidence);
            let copies = found.copies.len() as u64;
            if let Some(([first, later], _)) = found.copies.first()
                && copies > self.demands.tolerance(FindingKind::Duplicate, Some(name))
            {
                let unit = if output.is_printed {
                    "lines"
                } else {
                    "offsets"
                };
                return Err(format!(
                    "a run without faults already doubles {} in {name}, first at the {unit} {} and {}. If that is \
                     meant, give --promise '{name}=at-least-once' or --allow 'duplicate:{name}:{copies}'. If they are \
                     separate records, name what tells them apart with --identity",
                    counted(copies, "record"),
                    first.offset,
                    later.offset
                )
                .into());
            }
            // They are no copies if the input came once, and no flag has said what a copy is.
            let are_twins = |([first, later], input): &([&Stored; 2], Option<_>)| {
                input.is_some()
                    && first.content != later.content
                    && output.holdings.operation(first).is_none()
            };
            if output.promise == Promise::AtLeastOnce
                && found.copies.iter().any(are_twins)
                && replays(run).next().is_none()
            {
                return Err(format!(
                    "{name} has several records for one input that differ only in what varies, so a copy of one would \
                     hide the loss of another. Name a field that differs and that a copy keeps with --identity, or \
                     give --promise '{name}=exactly-once' --allow 'duplicate:{name}:{copies}'"
                )
                .into());
            }
            // The program may spread a key over partitions on purpose, and then has no order.
            let partitions = |lane: &Lane| {
                BTreeSet::from_iter(
                    lane.places
                        .iter()
                        .filter_map(|it| Some(&found.firsts[*it]?.partition)),
                )
            };
            let is_kept = Vec::from_iter(
                output
                    .lanes
                    .iter()
                    .map(|lane| is_promised || partitions(lane).len() < 2),
            );
            let kept = output.lanes.iter().zip(&is_kept).filter(|it| *it.1);
            let swapped = kept
                .flat_map(|(lane, _)| swaps(lane, &found.firsts))
                .count() as u64;
            if swapped > self.demands.tolerance(FindingKind::Reordered, Some(name)) {
                return Err(format!(
                    "the runs without faults have a key's records in different orders in {name}. If that does not \
                     matter, give --promise '{name}={},unordered'",
                    output.promise
                )
                .into());
            }
            let mut is_kept = is_kept.into_iter();
            output.lanes.retain(|_| is_kept.next() == Some(true));
        }
        Ok(output)
    }

    /// An `--expect` below what the clean runs have says that the rest may be missing.
    fn learn_spares(&mut self) {
        let spare = |output: &OutputTerms| {
            let own = self
                .demands
                .expect
                .iter()
                .filter(|(glob, _)| matches(glob, &output.name));
            let spares = own.map(|(glob, count)| {
                let all = self.outputs.iter().filter(|it| matches(glob, &it.name));
                all.map(OutputTerms::size)
                    .sum::<u64>()
                    .saturating_sub(*count)
            });
            spares.min().unwrap_or(0)
        };
        let spares = Vec::from_iter(self.outputs.iter().map(spare));
        self.outputs
            .iter_mut()
            .zip(spares)
            .for_each(|(output, spare)| output.spare = spare);
    }

    pub(super) fn learn_alternatives(&mut self) {
        let traced = |it: &OutputTerms| {
            BTreeSet::from_iter(it.holdings.owed.iter().filter_map(|owed| owed.input))
        };
        let all = Vec::from_iter(self.outputs.iter().map(|it| (it.name.clone(), traced(it))));
        for (output, (_, own)) in self
            .outputs
            .iter_mut()
            .zip(&all)
            .filter(|it| !it.1.1.is_empty())
        {
            let apart = all
                .iter()
                .filter(|(_, other)| !other.is_empty() && other.is_disjoint(own));
            output
                .alternatives
                .extend(apart.map(|(name, _)| name.clone()));
        }
    }

    /// The last so many. A restart may have deleted its topic, or drawn a new name, and begun again.
    pub(super) fn logs_of<'a>(
        &self,
        output: &str,
        logs: &'a [RecordedLog],
        most: usize,
    ) -> Vec<&'a RecordedLog> {
        let is_own = |log: &&RecordedLog| {
            self.names.name_for(&log.name) == output && !self.demands.ignores(&log.name)
        };
        let mut own = Vec::from_iter(logs.iter().filter(is_own));
        if own.iter().any(|log| log.is_printed) {
            own.retain(|log| log.is_printed);
        }
        own.split_off(own.len().saturating_sub(most))
    }

    /// Whether any verdict rests on single records, which a large run pays for.
    pub(crate) fn reads_records(&self) -> bool {
        self.is_learnt || !self.demands.expect.is_empty() || !self.demands.identities.is_empty()
    }

    /// Whether a run that gets its input more slowly might show that an output is merged.
    pub(crate) fn wants_a_slow_run(&self) -> bool {
        self.outputs
            .iter()
            .any(|it| it.may_be_merged(self.inputs.records.len()))
            && self.inputs.records.len() > 1
    }

    /// A sentence or a few for each output, and for what is left out.
    pub(crate) fn words(&self) -> Vec<String> {
        self.outputs.iter().map(OutputTerms::words).collect()
    }
}

fn writes_to(run: &Recording, topic: &str) -> bool {
    answers(run, Api::Produce).any(|(_, answer)| *answer.topic == *topic && answer.offset.is_some())
}

fn unjudged(run: &Recording, terms: &Terms) -> String {
    let noun = if run.instances > 0 {
        "program"
    } else {
        run.form.noun()
    };
    match terms.outputs.first() {
        Some(output) => format!(
            "nothing was tested: --output {} prints nothing after a run without faults",
            output.name
        ),
        None if run.reads.given.is_empty() && terms.notes.is_empty() => format!(
            "nothing was tested: the {noun} neither wrote nor read a record. Does it connect to {}, and get past any \
             TLS or login?",
            run.form.address()
        ),
        None => format!(
            "nothing was tested: the {noun} writes no topic that is judged. Give --output NAME=CMD, with a command \
             that prints what it has stored, one record a line, or give --check"
        ),
    }
}
