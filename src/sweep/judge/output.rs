//! The terms of one output, from the clean runs.

use std::collections::BTreeSet;

use super::demands::{ANY, Demands, Promise};
use super::holdings::{Holdings, Owed};
use super::inputs::{Inputs, Tracer};
use super::naming::Sample;
use super::order::{Lane, lanes};
use super::{ByHash, agree};
use crate::model::wording::{counted, listed};
use crate::observe::finding::FindingKind;
use crate::observe::report::Stored;
use crate::sweep::run::recording::{RecordedLog, Recording};

/// Why there are no terms.
#[derive(Debug)]
pub(crate) struct Unsettled {
    /// With the flag that would settle it.
    pub words: String,
    /// Whether an output varies so that no promise can be held.
    pub varies: bool,
    /// Whether its keys end the same, all the same.
    pub is_merged: bool,
}

impl From<String> for Unsettled {
    fn from(words: String) -> Self {
        Self {
            words,
            varies: false,
            is_merged: false,
        }
    }
}

/// One clean run, and its logs of one output.
pub(super) struct CleanOutput<'a> {
    pub run: &'a Recording,
    pub inputs: &'a Inputs,
    pub logs: Vec<&'a RecordedLog>,
}

pub(crate) struct OutputTerms {
    pub name: String,
    pub promise: Promise,
    pub is_printed: bool,
    is_compacted: bool,
    is_merged: bool,
    /// Whether it is printed, and was promised `last-value`.
    is_snapshot: bool,
    /// How many topics, or lives of one, it takes.
    pub(super) logs: usize,
    pub(super) tracer: Tracer,
    pub(super) holdings: Holdings,
    pub(super) lanes: Vec<Lane>,
    /// The places among the owed of what a service writes when it starts or stops.
    pub(super) lifecycle: BTreeSet<usize>,
    /// Where a sum may overshoot: the records of the fullest clean run.
    pub(super) history: Vec<Stored>,
    /// For a table, the names of all the values that its keys have had.
    pub(super) earlier: ByHash<()>,
    /// So many records come only when the services are told to stop.
    pub(super) at_stop: usize,
    /// The outputs whose records are traced to none of the inputs of this one's.
    pub(super) alternatives: Vec<String>,
    /// So many may be missing, by `--expect`.
    pub(super) spare: u64,
}

pub(super) fn records<'a>(logs: &[&'a RecordedLog]) -> Vec<&'a Stored> {
    logs.iter().flat_map(|log| &log.records).collect()
}

fn varying(name: &str, how: &str, advice: &str) -> Unsettled {
    Unsettled {
        words: format!("{name} {how}. {advice}leave it out with --ignore '{name}'"),
        varies: true,
        is_merged: false,
    }
}

impl OutputTerms {
    /// If it is `like` known terms, one run is enough, and only its records are learnt.
    pub(super) fn learn(
        name: &str,
        clean: &[CleanOutput<'_>],
        demands: &Demands,
        like: Option<&Self>,
    ) -> Result<Self, Unsettled> {
        let logs = || clean.iter().flat_map(|it| &it.logs);
        if logs().any(|log| log.deleted > 0) {
            let how = "has had records deleted in a clean run, so they cannot be compared";
            return Err(varying(name, how, "Keep them longer, or "));
        }
        let all = Vec::from_iter(clean.iter().map(|it| (it.inputs, records(&it.logs))));
        let tracer = Tracer::learn(&all);
        let runs = Vec::from_iter(all.iter().map(|(inputs, records)| {
            Vec::from_iter(records.iter().map(|it| (*it, tracer.trace(it, inputs))))
        }));
        let is_printed = logs().any(|log| log.is_printed);
        let is_compacted = logs().all(|log| log.is_compacted);
        let asked = demands
            .promise(name)
            .filter(|it| !is_printed || *it != Promise::LastValue);
        let (holdings, is_merged) = match like {
            Some(like) => (like.holdings.of_another(&runs[0]), like.is_merged),
            None => choose(name, &runs, demands, asked, is_compacted)?,
        };
        let promise = match demands.tolerance(FindingKind::Duplicate, Some(name)) {
            _ if holdings.is_table && asked != Some(Promise::AtLeastOnce) => Promise::LastValue,
            ANY => Promise::AtLeastOnce,
            _ => Promise::ExactlyOnce,
        };
        let working = clean[0].logs.first().and_then(|log| log.working.as_ref());
        let is_idle = |record: &Stored| working.is_some_and(|it| !it.contains(&record.seq()));
        let place = |(record, input): &Sample<'_>| {
            holdings.index.get(&holdings.name(record, || *input).whole)
        };
        let (idle, busy): (Vec<&Sample<'_>>, Vec<_>) = runs[0]
            .iter()
            .partition(|it| it.1.is_none() && is_idle(it.0));
        let mut lifecycle = BTreeSet::from_iter(idle.into_iter().filter_map(place).copied());
        if !lifecycle.is_empty() {
            lifecycle = &lifecycle - &busy.into_iter().filter_map(place).copied().collect();
        }
        let fullest = runs
            .iter()
            .max_by_key(|run| run.len())
            .into_iter()
            .flatten();
        let may_overshoot =
            |it: &&Sample<'_>| promise == Promise::AtLeastOnce && it.0.raw().key.is_some();
        let values = runs.iter().flatten().filter(|_| holdings.is_table);
        let mut terms = Self {
            name: name.into(),
            promise,
            is_printed,
            is_compacted,
            is_merged,
            is_snapshot: asked != demands.promise(name),
            logs: clean.iter().map(|it| it.logs.len()).fold(1, usize::max),
            history: fullest
                .filter(may_overshoot)
                .map(|it| it.0.clone())
                .collect(),
            earlier: values
                .map(|it| (holdings.name(it.0, || it.1).whole, ()))
                .collect(),
            at_stop: logs().map(|log| log.at_stop).max().unwrap_or(0),
            spare: 0,
            alternatives: Vec::new(),
            lanes: Vec::new(),
            lifecycle,
            tracer,
            holdings,
        };
        terms.require_names(demands)?;
        if !terms.holdings.is_table && demands.tolerance(FindingKind::Reordered, Some(name)) != ANY
        {
            let is_promised = demands.is_ordered(name) == Some(true);
            let ordered = terms
                .work()
                .filter(|(_, owed)| !terms.holdings.is_counted(owed));
            terms.lanes = lanes(ordered, is_promised, clean[0].run, clean[0].inputs);
        }
        Ok(terms)
    }

    /// What is owed for the work, each with its place.
    fn work(&self) -> impl Iterator<Item = (usize, &Owed)> {
        let owed = self.holdings.owed.iter().enumerate();
        owed.filter(|(place, _)| !self.lifecycle.contains(place))
    }

    /// How many of its records or last values are not among the `earlier` ones.
    pub(super) fn news(&self, earlier: Option<&Self>) -> u64 {
        let known = |owed: &Owed| {
            let holdings = &earlier?.holdings;
            Some(holdings.owed[*holdings.index.get(&owed.name.whole)?].count)
        };
        let counts = self
            .work()
            .map(|(_, it)| it.count.saturating_sub(known(it).unwrap_or(0)));
        counts.map(u64::from).sum()
    }

    fn counted(&self) -> u64 {
        let counted = self
            .work()
            .filter(|(_, owed)| self.holdings.is_counted(owed));
        counted.map(|(_, owed)| u64::from(owed.count)).sum()
    }

    /// Counting serves `exactly-once`, and nothing else.
    fn require_names(&self, demands: &Demands) -> Result<(), Unsettled> {
        let name = &self.name;
        let naming = &self.holdings.naming;
        if demands.deny.contains(&FindingKind::Changed)
            && naming.left_out.contains("value")
            && !self.holdings.is_given_steady
        {
            let how = "has values that vary as a whole, so --deny changed can find nothing there";
            return Err(varying(name, how, "Print what counts with --output, and "));
        }
        let why = match self.promise {
            _ if self.counted() == 0 => return Ok(()),
            Promise::LastValue => return Ok(()),
            _ if demands.tolerance(FindingKind::Duplicate, Some(name)) > 0 => {
                "a copy of one would hide the loss of another"
            }
            _ if demands.is_ordered(name) == Some(true) => "their order cannot be seen",
            _ => return Ok(()),
        };
        let how = format!(
            "has {} that nothing tells apart, so {why}",
            counted(self.counted(), "record")
        );
        let advice = format!(
            "Name a field that differs and that a copy keeps with --identity '{name}=…', give \
             --promise '{name}=exactly-once', or "
        );
        Err(varying(name, &how, &advice))
    }

    /// How many records, or keys, it must hold.
    pub(crate) fn size(&self) -> u64 {
        let is_once = self.promise == Promise::AtLeastOnce && self.holdings.given.is_none();
        let counts = self
            .holdings
            .owed
            .iter()
            .map(|it| if is_once { 1 } else { u64::from(it.count) });
        counts.sum()
    }

    pub(crate) fn traced(&self) -> u64 {
        let traced = self.holdings.owed.iter().filter(|it| it.input.is_some());
        traced.count() as u64
    }

    pub(crate) fn is_ordered(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub(crate) fn left_out(&self) -> &BTreeSet<String> {
        &self.holdings.naming.left_out
    }

    /// Whether more time between the inputs might bring records between those that it has.
    pub(super) fn may_be_merged(&self, inputs: usize) -> bool {
        let is_keyed = self
            .work()
            .all(|(_, owed)| owed.example.raw().key.is_some());
        is_keyed && !self.holdings.is_table && (self.traced() as usize) < inputs
    }

    /// In sentences.
    pub(crate) fn words(&self) -> String {
        let (name, holdings) = (&self.name, &self.holdings);
        let why = match (self.is_merged, self.is_compacted && holdings.is_table) {
            (true, _) => ", as its updates are merged",
            (_, true) => ", as it is compacted",
            _ if self.is_snapshot => ", as each line is a last value",
            _ => "",
        };
        let noun = match (holdings.is_table, self.is_printed) {
            (true, _) => "key",
            (_, true) => "line",
            _ => "record",
        };
        let mut words = format!(
            "{name}: {}{why}. It has {}",
            self.promise,
            counted(self.size(), noun)
        );
        words += &match self.traced() {
            0 => ".".into(),
            all if all == holdings.owed.len() as u64 => ", each traced to its input.".into(),
            some => format!(", of which {some} can be traced to an input."),
        };
        let mut add =
            |holds: bool, sentence: String| words.extend(holds.then(|| format!(" {sentence}.")));
        if let Some(identity) = &holdings.given {
            add(
                holdings
                    .owed
                    .iter()
                    .any(|it| holdings.operation(&it.example).is_some()),
                match holdings.is_given_steady {
                    true => format!("They are known by {identity}"),
                    false => format!("Within one run, copies are known by {identity}"),
                },
            );
        }
        let left_out = self.left_out();
        let parts = listed(left_out.iter(), left_out.len());
        add(
            !left_out.is_empty(),
            format!("What varies between clean runs is left out: {parts}"),
        );
        add(
            self.counted() > 0,
            format!(
                "Nothing tells {} of them apart, so those are counted",
                self.counted()
            ),
        );
        add(self.is_ordered(), "Each key's order is judged".into());
        add(
            !self.lifecycle.is_empty(),
            "What a service writes at its start or stop may come once for each start".into(),
        );
        add(
            !self.history.is_empty() && self.traced() == 0,
            "After a replay, a count or a sum may overshoot".into(),
        );
        add(
            self.spare > 0,
            format!("By --expect, up to {} may be missing", self.spare),
        );
        words
    }
}

/// Whether every record is owed or only each key's last, and whether that is because the output is merged.
fn choose(
    name: &str,
    runs: &[Vec<Sample<'_>>],
    demands: &Demands,
    asked: Option<Promise>,
    is_compacted: bool,
) -> Result<(Holdings, bool), Unsettled> {
    let identity = demands.identity(name);
    let every = Holdings::learn(runs, identity, false, None);
    let is_table = asked.map_or(is_compacted, |it| it == Promise::LastValue);
    let is_keyed = runs
        .iter()
        .flatten()
        .all(|(record, _)| record.raw().key.is_some());
    let is_counted = every.owed.iter().any(|owed| every.is_counted(owed));
    if every.is_steady && !is_table && !(is_keyed && is_counted) {
        return Ok((every, false));
    }
    let mut last = Holdings::learn(runs, identity, true, None);
    let differs_between =
        !every.is_steady || is_counted && last.naming.keeps_more_than(&every.naming);
    if is_table && !differs_between && every.given.is_none() {
        // The earlier values show which parts change with an update.
        last = Holdings::learn(runs, identity, true, Some(&every.naming));
    }
    let ends_alike = last.is_steady && (last.naming.reads_value || last.owed.is_empty());
    let is_merged = differs_between && is_keyed && ends_alike;
    let traces = |run: &Vec<Sample<'_>>| {
        let mut inputs = Vec::from_iter(run.iter().filter_map(|it| it.1));
        inputs.sort_unstable();
        inputs
    };
    let counts = runs.iter().map(|run| run.len());
    match () {
        _ if is_table && ends_alike => Ok((last, false)),
        _ if is_table => {
            let advice =
                format!("Name a field that ends the same with --identity '{name}=json:PATH', or ");
            Err(varying(
                name,
                "does not end with the same value for each key in every clean run",
                &advice,
            ))
        }
        _ if is_merged && asked != Some(Promise::ExactlyOnce) && agree(runs.iter().map(traces)) => {
            Ok((last, true))
        }
        _ if is_merged => {
            let how = "ends with the same value for each key in every clean run, but has other records between. \
                       That may be merging, or loss";
            let advice = format!(
                "If only the last value counts, give --promise '{name}=last-value'. Otherwise mend it, or "
            );
            Err(Unsettled {
                is_merged,
                ..varying(name, how, &advice)
            })
        }
        _ if every.is_steady => Ok((every, false)),
        _ => {
            let how = format!(
                "has other records in each clean run ({}), so no promise can be held",
                listed(counts, runs.len())
            );
            Err(varying(
                name,
                &how,
                "Print what must stay the same with --output, and ",
            ))
        }
    }
}
