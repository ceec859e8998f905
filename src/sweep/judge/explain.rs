//! The differences of one output, as findings in the user's terms.

use super::calls::failed_call;
use super::compare::{Differences, RunOutput};
use super::demands::Promise;
use super::holdings::Owed;
use super::inputs::InputId;
use super::output::OutputTerms;
use super::story::{FailureOrigin, Story, told, why_copied, why_missing};
use crate::model::wording::{counted, escape, excerpt, listed, quoted};
use crate::observe::finding::{Finding, FindingKind, LISTED_OFFSETS};
use crate::observe::report::Stored;

/// A finding, and what no saved page may hold without `--payloads`.
pub(super) struct Explained {
    pub finding: Finding,
    pub origin: FailureOrigin,
    pub quote: String,
}

pub(super) struct Explainer<'a> {
    pub terms: &'a OutputTerms,
    pub evidence: &'a RunOutput<'a>,
    /// The first record that no clean run has.
    pub unknown: Option<&'a Stored>,
}

/// JSON is shown as it is, since quotation marks within quotation marks are hard to read.
fn quote(field: Option<&[u8]>) -> String {
    match field.map(|bytes| excerpt(bytes, 160)) {
        Some(json) if json.starts_with(['{', '[']) => escape(&json),
        Some(text) => quoted(&text),
        None => "null".into(),
    }
}

impl Explainer<'_> {
    /// Where this run has it, if it does.
    fn own_input(&self, id: Option<InputId>) -> Option<&Stored> {
        let known = self.evidence.inputs.records.get(id? as usize)?;
        let mut own = self.evidence.run.logs.iter().flat_map(|log| &log.inputs);
        own.find(|it| it.content == known.content)
    }

    fn input(&self, id: Option<InputId>) -> Option<&Stored> {
        let known = self.evidence.inputs.records.get(id? as usize);
        self.own_input(id).or(known)
    }

    /// Lets the timeline lead from the input to these records.
    fn linked<'a>(
        &self,
        mut explained: Explained,
        input: Option<InputId>,
        records: impl IntoIterator<Item = &'a Stored>,
    ) -> Option<Explained> {
        // The steps of a clean run are not those of this one.
        explained.finding.input = self.own_input(input).map(Stored::link);
        // A line that was printed has no step.
        let records = records.into_iter().filter(|it| it.seq() > 0);
        explained.finding.records = records.take(LISTED_OFFSETS).map(Stored::link).collect();
        Some(explained)
    }

    fn of_input(&self, id: Option<InputId>) -> String {
        let words =
            |it: &Stored| format!(" for the input at {} offset {}", it.partition, it.offset);
        self.input(id).map(words).unwrap_or_default()
    }

    fn quote_input(&self, id: Option<InputId>) -> String {
        let words = |it: &Stored| format!("The input is {}. ", quote(it.raw().value));
        self.input(id).map(words).unwrap_or_default()
    }

    fn place(&self, record: &Stored) -> String {
        match self.terms.is_printed {
            true => format!("line {} of {}", record.offset, self.terms.name),
            false => format!("{} offset {}", record.partition, record.offset),
        }
    }

    fn places(&self, [a, b]: [&Stored; 2]) -> String {
        match self.terms.is_printed {
            true => format!("Lines {} and {} of {}", a.offset, b.offset, self.terms.name),
            false if a.partition == b.partition => {
                format!("{} offsets {} and {}", a.partition, a.offset, b.offset)
            }
            false => format!("{} and {}", self.place(a), self.place(b)),
        }
    }

    fn quote(&self, record: &Stored) -> String {
        let raw = record.raw();
        match self.terms.holdings.is_table {
            true => format!("{} = {}", quote(raw.key), quote(raw.value)),
            false => quote(raw.value.or(raw.key)),
        }
    }

    /// With the first other field in which they differ, if their values look alike.
    fn beside(&self, record: &Stored, clean: &Stored) -> String {
        let (own, other) = (record.raw(), clean.raw());
        let header = own
            .headers()
            .find(|it| !other.headers().any(|known| known == *it));
        let more = match header {
            _ if own.key != other.key => format!(" under the key {}", quote(own.key)),
            Some((name, value)) if own.value == other.value => {
                format!(" with the header {} = {}", quote(Some(name)), quote(value))
            }
            _ => String::new(),
        };
        format!(
            "It is {}{more}, and the clean runs have {}.",
            self.quote(record),
            self.quote(clean)
        )
    }

    fn explained(
        &self,
        kind: FindingKind,
        count: usize,
        records: &[&Stored],
        story: impl Into<Story>,
        quote: String,
    ) -> Explained {
        let story = story.into();
        let mut finding = Finding::new(kind, count as u64, story.words);
        finding.topic = Some(self.terms.name.clone());
        finding.seq = story.seq;
        if let Some(first) = records.first().filter(|_| !self.terms.is_printed) {
            let here = records.iter().filter(|it| it.partition == first.partition);
            finding.topic = Some(first.partition.topic.to_string());
            finding.partition = Some(first.partition.partition);
            finding.offsets = here.map(|it| it.offset).collect();
            finding.seq = finding.seq.or(Some(first.seq()));
        }
        Explained {
            finding,
            origin: story.origin,
            quote,
        }
    }

    /// `kind` is `Missing` or `Stuck`.
    pub(super) fn lacking(
        &self,
        kind: FindingKind,
        lacking: &[(&Owed, Option<&Stored>)],
    ) -> Option<Explained> {
        let (terms, evidence) = (self.terms, self.evidence);
        let (owed, instead) = *lacking.first()?;
        let is_it = |record: &&Stored| {
            let trace = || terms.tracer.trace(record, evidence.inputs);
            terms.holdings.name(record, trace).whole == owed.name.whole
        };
        let undone = evidence
            .logs
            .iter()
            .flat_map(|log| &log.undone)
            .rfind(is_it);
        let is_own = |topic: &str| {
            topic == terms.name || evidence.logs.iter().any(|log| *log.name == *topic)
        };
        let mut story = why_missing(evidence.run, &is_own, self.input(owed.input), undone);
        let what = match terms.holdings.is_table {
            true => format!(
                "the last value for {} of its {}",
                lacking.len(),
                counted(terms.size(), "key")
            ),
            false => format!(
                "{} of its {}",
                lacking.len(),
                counted(terms.size(), "record")
            ),
        };
        let which = match owed.input {
            Some(_) => format!("the one{}", self.of_input(owed.input)),
            None if terms.holdings.is_counted(owed) => {
                "one of those that nothing tells apart".into()
            }
            None => format!(
                "the one that a clean run has at {}",
                self.place(&owed.example)
            ),
        };
        let (name, among) = (
            &terms.name,
            if lacking.len() > 1 {
                ", among them"
            } else {
                ":"
            },
        );
        let opening = match kind {
            FindingKind::Stuck => {
                format!("Until klamm started the program once more, {name} lacked")
            }
            _ => format!("{name} lacks"),
        };
        story.words = format!("{opening} {what}{among} {which}.{}", story.words);
        let instead = instead.map(|record| format!("It ends with {}. ", self.quote(record)));
        let other = self
            .unknown
            .filter(|_| instead.is_none() && owed.input.is_none());
        let instead = instead.or(other.map(|record| {
            let (record, name) = (self.quote(record), &terms.name);
            format!("It has {record}, which no clean run has. If that is as good, give --identity '{name}=…'. ")
        }));
        let quotes = listed(
            lacking.iter().map(|it| self.quote(&it.0.example)),
            lacking.len(),
        );
        let heading = if kind == FindingKind::Stuck {
            "Stuck"
        } else {
            "Missing"
        };
        let quote = format!(
            "{}{}{heading}: {quotes}.",
            self.quote_input(owed.input),
            instead.unwrap_or_default()
        );
        let explained = self.explained(kind, lacking.len(), &[], story, quote);
        self.linked(explained, owed.input, undone)
    }

    pub(super) fn copies(&self, found: &Differences<'_>) -> Option<Explained> {
        let &(pair @ [first, later], input) = found.copies.first()?;
        let mut story = why_copied(
            self.evidence.run,
            pair,
            self.input(input),
            self.terms.is_printed,
        );
        let same = match self
            .terms
            .holdings
            .operation(first)
            .and(self.terms.holdings.given.as_ref())
        {
            Some(identity) => format!("have the same {identity}"),
            None if input.is_none()
                && found
                    .firsts
                    .iter()
                    .zip(&self.terms.holdings.owed)
                    .any(|(own, owed)| {
                        own.is_some_and(|it| std::ptr::eq(it, first)) && owed.count > 1
                    }) =>
            {
                let words = format!(
                    "{} has more of the records that nothing tells apart than the clean runs.",
                    self.terms.name
                );
                let quote = format!("They are like {}.", self.quote(first));
                return Some(self.explained(
                    FindingKind::Duplicate,
                    found.copies.len(),
                    &[later],
                    words,
                    quote,
                ));
            }
            None => "are the same record".into(),
        };
        story.words = format!(
            "{} {same}{}{}",
            self.places(pair),
            self.of_input(input),
            story.words
        );
        let quote = match first.raw().value == later.raw().value {
            true => format!("{}Both are {}.", self.quote_input(input), self.quote(first)),
            false => format!(
                "{}They are {} and {}.",
                self.quote_input(input),
                self.quote(first),
                self.quote(later)
            ),
        };
        let explained = self.explained(
            FindingKind::Duplicate,
            found.copies.len(),
            &pair,
            story,
            quote,
        );
        let pairs = found.copies.iter().map(|(pair, _)| pair);
        let copies = pairs
            .filter(|pair| std::ptr::eq(pair[0], first))
            .map(|pair| pair[1]);
        self.linked(explained, input, [first].into_iter().chain(copies))
    }

    pub(super) fn extra(&self, found: &Differences<'_>) -> Option<Explained> {
        let &(record, nearest) = found.extra.first()?;
        let input = self.terms.tracer.trace(record, self.evidence.inputs);
        let records = counted(found.extra.len() as u64, "record");
        let (name, place) = (&self.terms.name, self.place(record));
        let words = format!(
            "{name} has {records} that no clean run has, first at {place}{}.",
            self.of_input(input)
        );
        let likeness = |owed: &&Owed| {
            let pairs = owed
                .example
                .raw()
                .value
                .iter()
                .copied()
                .flatten()
                .zip(record.raw().value.unwrap_or_default())
                .filter(|(a, b)| a == b)
                .count();
            (owed.example.raw().key == record.raw().key, pairs)
        };
        let nearest = nearest.or_else(|| self.terms.holdings.owed.iter().max_by_key(likeness));
        let quote = nearest.map_or(format!("It is {}.", self.quote(record)), |it| {
            self.beside(record, &it.example)
        });
        let quote = self.quote_input(input) + &quote;
        let explained = self.explained(
            FindingKind::Extra,
            found.extra.len(),
            &[record],
            words,
            quote,
        );
        self.linked(explained, input, [record])
    }

    pub(super) fn changed(&self, found: &Differences<'_>) -> Option<Explained> {
        let &(record, owed) = found.changed.first()?;
        let name = &self.terms.name;
        let harmless = match self.terms.promise {
            _ if self.terms.is_printed => "leave it out of --output".into(),
            Promise::LastValue => {
                format!("name the field that counts with --identity '{name}=json:PATH'")
            }
            _ => format!("name what stays the same with --identity '{name}=…'"),
        };
        let words = format!(
            "The record{} is at {}, but not as the clean runs have it. If what differs is harmless, {harmless}, \
             or give --allow 'changed:{name}:any'. If it is not, give --deny changed.",
            self.of_input(owed.input),
            self.place(record)
        );
        let quote = self.quote_input(owed.input) + &self.beside(record, &owed.example);
        let explained = self.explained(
            FindingKind::Changed,
            found.changed.len(),
            &[record],
            words,
            quote,
        );
        self.linked(explained, owed.input, [record])
    }

    pub(super) fn swaps(&self, found: &Differences<'_>) -> Option<Explained> {
        let &[earlier, later] = found.swaps.first()?;
        let how = match earlier.partition == later.partition {
            true => "the other way round",
            false => "in one partition",
        };
        let input = self.terms.tracer.trace(earlier, self.evidence.inputs);
        let mut words = format!(
            "{} have one key, and every clean run has them {how}.",
            self.places([later, earlier])
        );
        if !self.terms.is_printed {
            let (own, step) = (self.of_input(input), earlier.seq());
            words +=
                &format!(" The record{own} that should come first was written at step {step}.");
        }
        words += &told([failed_call(self.evidence.run, 0)]);
        let quote = format!(
            "{}{} comes before {}.",
            self.quote_input(input),
            self.quote(later),
            self.quote(earlier)
        );
        let (count, pair) = (found.swaps.len(), [later, earlier]);
        let explained = self.explained(FindingKind::Reordered, count, &pair, words, quote);
        self.linked(explained, input, pair)
    }

    pub(super) fn diverted(
        &self,
        diverted: &[(&Owed, &Stored)],
        is_sure: bool,
    ) -> Option<Explained> {
        let ((owed, stray), name) = (diverted.first()?, &self.terms.name);
        let (own, place) = (
            self.of_input(owed.input),
            format!("{} offset {}", stray.partition, stray.offset),
        );
        let words = match is_sure {
            true => format!(
                "{name} lacks the record{own}, which went to {place}. The clean runs leave that topic empty."
            ),
            false => format!(
                "{name} lacks the record{own}, and {place} speaks of its input. If that is a dead letter, give \
                 --allow 'diverted:{name}:any'. If the record is lost, give --deny diverted."
            ),
        };
        let quote = format!(
            "{}It is there as {}.",
            self.quote_input(owed.input),
            quote(stray.raw().value)
        );
        let explained = self.explained(FindingKind::Diverted, diverted.len(), &[], words, quote);
        self.linked(explained, owed.input, [*stray])
    }
}
