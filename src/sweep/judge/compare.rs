//! How one output of a run differs from its terms.

use std::collections::{BTreeMap, BTreeSet};

use super::ByHash;
use super::calls::called_again;
use super::demands::Promise;
use super::holdings::{Owed, last_values};
use super::inputs::{InputId, Inputs};
use super::naming::{Naming, RecordName};
use super::order::swaps;
use super::output::{OutputTerms, records};
use super::story::replays;
use crate::model::records::parts::hash;
use crate::observe::report::Stored;
use crate::sweep::run::recording::{RecordedLog, Recording};

#[derive(Default)]
pub(super) struct Differences<'a> {
    /// Each with the value that its key has instead.
    pub missing: Vec<(&'a Owed, Option<&'a Stored>)>,
    /// Each with the record that stands for it.
    pub diverted: Vec<(&'a Owed, &'a Stored)>,
    /// The same, where that record may be no dead letter.
    pub mentioned: Vec<(&'a Owed, &'a Stored)>,
    /// The first and a later copy, and their input.
    pub copies: Vec<([&'a Stored; 2], Option<InputId>)>,
    /// Each with the nearest clean record.
    pub extra: Vec<(&'a Stored, Option<&'a Owed>)>,
    pub changed: Vec<(&'a Stored, &'a Owed)>,
    pub swaps: Vec<[&'a Stored; 2]>,
    /// So many of them, which come first, are in lanes that are not doubtful.
    pub sure_swaps: u64,
    /// Where each of the owed first appears.
    pub firsts: Vec<Option<&'a Stored>>,
}

impl<'a> Differences<'a> {
    /// Takes in how the output stands `after` a restart, but not its copies. Gives what has come only then.
    pub(super) fn catch_up(&mut self, after: Self) -> Vec<(&'a Owed, Option<&'a Stored>)> {
        let mut still = ByHash::<u64>::default();
        for (owed, _) in &after.missing {
            *still.entry(owed.name.whole).or_default() += 1;
        }
        (self.changed, self.diverted, self.mentioned) =
            (after.changed, after.diverted, after.mentioned);
        let mut come = std::mem::replace(&mut self.missing, after.missing);
        come.retain(|(owed, _)| !still.get_mut(&owed.name.whole).is_some_and(take_one));
        come
    }
}

/// A run, as one output is held against it.
pub(super) struct RunOutput<'a> {
    pub run: &'a Recording,
    pub inputs: &'a Inputs,
    pub logs: Vec<&'a RecordedLog>,
    /// The records of topics that the clean runs leave empty, and that nobody reads.
    pub strays: Vec<&'a Stored>,
    /// Those of the unread outputs to which the clean runs send other inputs than to this one.
    pub elsewhere: Vec<&'a Stored>,
}

/// A record that no clean run has.
type Unknown<'a> = (&'a Stored, RecordName);

fn take_one(stock: &mut u64) -> bool {
    stock.checked_sub(1).map(|left| *stock = left).is_some()
}

pub(super) fn compare<'a>(terms: &'a OutputTerms, evidence: &RunOutput<'a>) -> Differences<'a> {
    let (holdings, inputs) = (&terms.holdings, evidence.inputs);
    let mut all = records(&evidence.logs);
    if terms.promise == Promise::LastValue {
        all = last_values(&all, |it| it);
    }
    let mut found = Differences {
        firsts: vec![None; holdings.owed.len()],
        ..Differences::default()
    };
    let mut counts = vec![0; holdings.owed.len()];
    let mut operations = ByHash::default();
    let mut unknown = Vec::new();
    let per_start = terms
        .lifecycle
        .iter()
        .map(|it| holdings.owed[*it].count)
        .sum::<u32>();
    let mut start_records =
        u64::from(evidence.run.restarts * per_start.div_ceil(evidence.run.instances.max(1)));
    let mut is_from_a_start = || take_one(&mut start_records);
    let name_of = |record: &&Stored| holdings.name(record, || terms.tracer.trace(record, inputs));
    let names = Vec::from_iter(all.iter().map(name_of));
    // In a loop of their own, the look-ups wait for memory together.
    let places = Vec::from_iter(
        names
            .iter()
            .map(|it| holdings.index.get(&it.whole).copied()),
    );
    for ((record, name), place) in all.into_iter().zip(names).zip(places) {
        let operation = holdings.operation(record);
        if let Some(first) = operation.map(|it| *operations.entry(it).or_insert(record))
            && !std::ptr::eq(first, record)
        {
            found
                .copies
                .push(([first, record], terms.tracer.trace(record, inputs)));
            continue;
        }
        let Some(place) = place else {
            // Where only the last values must be there, those before them are no news.
            let is_between =
                terms.promise == Promise::AtLeastOnce && terms.earlier.contains_key(&name.whole);
            unknown.extend((!is_between).then_some((record, name)));
            continue;
        };
        let (owed, first) = (
            &holdings.owed[place],
            *found.firsts[place].get_or_insert(record),
        );
        counts[place] += 1;
        // Equal records for one input are copies, even if the clean runs have them too.
        let most = if owed.input.is_some() && operation.is_none() {
            1
        } else {
            owed.count
        };
        if counts[place] > most && !(terms.lifecycle.contains(&place) && is_from_a_start()) {
            found.copies.push(([first, record], owed.input));
        }
    }
    let is_once_enough = terms.promise == Promise::AtLeastOnce && holdings.given.is_none();
    let shortfall = |place: usize| match is_once_enough {
        true => u32::from(counts[place] == 0),
        false => holdings.owed[place].count.saturating_sub(counts[place]),
    };
    let lacking = (0..counts.len()).flat_map(|place| (0..shortfall(place)).map(move |_| place));
    pair(terms, inputs, lacking.collect(), unknown, &mut found);
    found
        .extra
        .retain(|(record, _)| terms.tracer.trace(record, inputs).is_some() || !is_from_a_start());
    if terms.promise == Promise::AtLeastOnce
        && !found.missing.is_empty()
        && (replays(evidence.run).next().is_some() || called_again(evidence.run).is_some())
    {
        match terms.is_printed {
            true => doubt_sums(&mut found),
            false => allow_overshoot(terms, &mut found),
        }
    }
    divert(terms, evidence, &mut found);
    let swapped = |is_doubtful| {
        let lanes = terms
            .lanes
            .iter()
            .filter(move |it| it.is_doubtful == is_doubtful);
        lanes.flat_map(|lane| swaps(lane, &found.firsts))
    };
    found.swaps.extend(swapped(false));
    found.sure_swaps = found.swaps.len() as u64;
    found.swaps.extend(swapped(true));
    found
}

/// Sets each record that no clean run has beside one that is lacking, if both are about the same thing.
fn pair<'a>(
    terms: &'a OutputTerms,
    inputs: &Inputs,
    lacking: Vec<usize>,
    unknown: Vec<Unknown<'a>>,
    found: &mut Differences<'a>,
) {
    let (owed, is_table) = (&terms.holdings.owed, terms.promise == Promise::LastValue);
    let subject = |name: RecordName, input: Option<InputId>| match input {
        _ if is_table => name.key,
        Some(input) => hash(input),
        None => name.body,
    };
    let mut open = ByHash::<Vec<usize>>::default();
    for &place in lacking.iter().rev() {
        open.entry(subject(owed[place].name, owed[place].input))
            .or_default()
            .push(place);
    }
    // For each subject, a record of it, and whether that is the only one.
    let mut known = ByHash::<(usize, bool)>::default();
    for (place, owed) in owed.iter().enumerate().filter(|_| !unknown.is_empty()) {
        let entry = known.entry(subject(owed.name, owed.input));
        entry.and_modify(|it| it.1 = false).or_insert((place, true));
    }
    let mut instead = BTreeMap::new();
    for (record, name) in unknown {
        let input = terms.tracer.trace(record, inputs);
        let subject = subject(name, input);
        let is_the_same = |owed: &Owed| match input {
            _ if !is_table => true,
            _ if terms.earlier.contains_key(&name.whole) => false,
            Some(_) => input == owed.input,
            None => name.body == owed.name.body,
        };
        let places = open.get_mut(&subject).filter(|places| !places.is_empty());
        if let Some(places) = places {
            match places.pop_if(|place| is_the_same(&owed[*place])) {
                Some(place) => {
                    found.changed.push((record, &owed[place]));
                    found.firsts[place].get_or_insert(record);
                }
                None => instead.extend(places.last().map(|place| (*place, record))),
            }
            continue;
        }
        let nearest = known.get(&subject).copied();
        match nearest
            .and_then(|(place, is_only)| found.firsts[place].filter(|_| is_only && !is_table))
        {
            Some(first) if first.seq() <= record.seq() => {
                found.copies.push(([first, record], input))
            }
            _ => found.extra.push((record, nearest.map(|it| &owed[it.0]))),
        }
    }
    let mut missing = Vec::from_iter(open.into_values().flatten());
    missing.sort_unstable();
    found.missing.extend(
        missing
            .iter()
            .map(|place| (&owed[*place], instead.get(place).copied())),
    );
}

/// A line shows only where a sum has ended, and not which way it went. So a repeat and a loss look alike.
fn doubt_sums(found: &mut Differences<'_>) {
    let words = |line: &Stored| {
        let bytes = line.raw().value.unwrap_or_default().iter();
        hash(Vec::from_iter(
            bytes.filter(|it| !it.is_ascii_digit() && !b"-.".contains(it)),
        ))
    };
    let mut others = ByHash::<Vec<_>>::default();
    for (line, _) in &found.extra {
        others.entry(words(line)).or_default().push(*line);
    }
    found.missing.retain(|(owed, _)| {
        let other = others
            .get_mut(&words(&owed.example))
            .filter(|_| owed.input.is_none())
            .and_then(Vec::pop);
        found.changed.extend(other.map(|line| (line, *owed)));
        other.is_none()
    });
}

/// A count or a sum that has had some input twice passes its clean values by, and ends beyond them.
fn allow_overshoot<'a>(terms: &'a OutputTerms, found: &mut Differences<'a>) {
    let naming = &terms.holdings.naming;
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for record in &terms.history {
        series
            .entry(record.raw().key)
            .or_default()
            .push(naming.numbers(record));
    }
    let mut overshot = BTreeSet::new();
    // Where the numbers go both ways, a replay and a loss look alike.
    let mut unclear = BTreeMap::new();
    for (record, _) in &found.extra {
        let (key, numbers) = (record.raw().key, naming.numbers(record));
        let is_like = |series: &&Vec<Vec<f64>>| {
            !numbers.is_empty() && series.iter().all(|it| it.len() == numbers.len())
        };
        let Some(series) = series.get(&key).filter(is_like) else {
            continue;
        };
        let steps = |at: usize| series.windows(2).map(move |pair| pair[1][at] - pair[0][at]);
        let goes = |at| {
            (
                steps(at).any(|step| step > 0.0),
                steps(at).any(|step| step < 0.0),
            )
        };
        let last = &series[series.len() - 1];
        let is_beyond = |at: usize| {
            if goes(at).1 {
                numbers[at] <= last[at]
            } else {
                numbers[at] >= last[at]
            }
        };
        if (0..numbers.len()).any(|at| goes(at) == (true, true)) {
            unclear.insert(key, *record);
        } else if numbers != *last && (0..numbers.len()).all(is_beyond) {
            overshot.insert(key);
        }
    }
    found.missing.retain(|(owed, _)| {
        let key = owed.example.raw().key;
        let other = unclear.get(&key).filter(|_| owed.input.is_none());
        found.changed.extend(other.map(|record| (*record, *owed)));
        owed.input.is_some() || other.is_none() && !overshot.contains(&key)
    });
}

/// A missing record is diverted if a stray holds all of it, or of its input. A stray that only names its input may be
/// a line of a log, and another output that holds it may be the wrong one.
fn divert<'a>(terms: &'a OutputTerms, output: &RunOutput<'a>, found: &mut Differences<'a>) {
    if found.missing.is_empty() {
        return;
    }
    let (inputs, naming) = (output.inputs, &terms.holdings.naming);
    let has_input = |id: InputId, stray: &Stored| {
        let input = inputs.records.get(id as usize);
        input.is_some_and(|input| Naming::default().is_within(input, stray))
    };
    // For each input, the record that speaks of it, and whether that is surely its dead letter.
    let mut mentions = BTreeMap::new();
    for record in &output.elsewhere {
        let held = inputs
            .mentioned_in(record)
            .into_iter()
            .filter(|id| has_input(*id, record));
        mentions.extend(held.map(|id| (id, (*record, false))));
    }
    // A record that is not traced needs a stray of its own, which stands for all that one input gives.
    let (mut others, mut spare) = (Vec::new(), Vec::new());
    let share = terms.size().div_ceil(inputs.records.len().max(1) as u64) as usize;
    for &stray in &output.strays {
        let ids = Vec::from_iter(
            inputs
                .mentioned_in(stray)
                .into_iter()
                .map(|id| (id, has_input(id, stray))),
        );
        match ids.iter().map(|it| it.1).max() {
            Some(is_sure) => spare.extend(std::iter::repeat_n((stray, is_sure), share)),
            None => others.push(stray),
        }
        for (id, is_sure) in ids {
            if !mentions.get(&id).is_some_and(|known| known.1) {
                mentions.insert(id, (stray, is_sure));
            }
        }
    }
    spare.sort_by_key(|it| it.1);
    found.missing.retain(|&(owed, _)| {
        let holds_it = |stray: &Stored| naming.is_within(&owed.example, stray);
        let stray = match owed.input {
            Some(input) => mentions.get(&input).copied(),
            None => {
                let own = others.iter().position(|it| holds_it(it));
                own.map(|at| (others.remove(at), true))
                    .or_else(|| spare.pop())
            }
        };
        let is_stray = |it: &Stored| output.strays.iter().any(|stray| std::ptr::eq(*stray, it));
        match stray {
            Some((it, is_sure)) if is_sure || holds_it(it) && is_stray(it) => {
                found.diverted.push((owed, it))
            }
            Some((it, _)) => found.mentioned.push((owed, it)),
            None => {}
        }
        stray.is_none()
    });
}
