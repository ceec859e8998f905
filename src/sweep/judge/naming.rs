//! What names a record in every run: all of it, but for the parts that vary between clean runs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::inputs::InputId;
use super::{ByHash, agree};
use crate::model::records::fields::has_fields;
use crate::model::records::parts::{Label, PartPath, Split, hash, is_text, numbered_words, walk};
use crate::observe::report::Stored;

/// A longer field that is no text is not compared byte by byte.
const FIXED_BYTES: usize = 256;

/// A record of a clean run, and the input that it is traced to.
pub(super) type Sample<'a> = (&'a Stored, Option<InputId>);

#[derive(Clone, Default)]
pub(super) struct Naming {
    /// For the parts that vary.
    splits: ByHash<Split>,
    steady: ByHash<()>,
    /// Whether parts come and go between clean runs, so that one which they never had means nothing.
    is_shifting: bool,
    /// The names of the parts that are left out.
    pub left_out: BTreeSet<String>,
    /// Whether anything of the value is kept.
    pub reads_value: bool,
    /// Whether only a part that is left out tells some records apart, by the input that it holds.
    pub needs_trace: bool,
}

/// Hashes of the steady parts of a record.
#[derive(Clone, Copy, Default)]
pub(super) struct RecordName {
    pub whole: u64,
    /// Without headers and single bytes, which may change while it stays the same record.
    pub body: u64,
    pub key: u64,
}

/// What the records of the clean runs have in one place.
struct Column {
    name: String,
    /// `Skip` if it has no parts that could be steady by themselves.
    split: Split,
    is_byte: bool,
    is_in_value: bool,
    is_numeric: bool,
    has_words: bool,
    has_fields: bool,
    length: Option<usize>,
    /// For each run: the index of each record that has it, and a hash.
    values: Vec<Vec<(usize, u64)>>,
}

impl Column {
    fn new(path: &PartPath<'_>, length: usize, runs: usize) -> Self {
        let is_atom = matches!(path.label, Label::Word(..) | Label::Byte(_));
        Self {
            name: path.to_string(),
            split: if is_atom { Split::Skip } else { Split::Words },
            is_byte: matches!(path.label, Label::Byte(_)),
            is_in_value: is_in(path, Label::Value),
            is_numeric: true,
            has_words: false,
            has_fields: !is_atom,
            length: Some(length).filter(|length| *length <= FIXED_BYTES),
            values: vec![Vec::new(); runs],
        }
    }

    fn add(&mut self, run: usize, record: usize, bytes: &[u8], hashed: u64) {
        self.length.take_if(|length| *length != bytes.len());
        self.is_numeric &= bytes.iter().all(u8::is_ascii_digit);
        // What is left of JSON here is a list of numbers, which varies as one.
        let is_list = bytes.starts_with(b"[") && bytes.ends_with(b"]");
        self.has_words = self.has_words || !is_list && numbered_words(bytes).nth(1).is_some();
        if self.split == Split::Words && !is_text(bytes) {
            self.split = Split::Bytes;
        }
        self.has_fields = self.has_fields && has_fields(bytes);
        self.values[run].push((record, hashed));
    }

    fn split(&self) -> Split {
        match self.split {
            Split::Words if self.has_words => Split::Words,
            Split::Bytes if self.has_fields => Split::Fields,
            // Where lengths differ, one record's id lies where another has its time.
            Split::Bytes if self.length.is_some() => Split::Bytes,
            _ => Split::Skip,
        }
    }

    fn variety(&self) -> usize {
        ByHash::from_iter(self.values[0].iter().map(|(_, value)| (*value, ()))).len()
    }
}

fn is_in(path: &PartPath<'_>, field: Label<'_>) -> bool {
    path.labels().any(|label| label == field)
}

/// The same for the same hashes in any order. With `as_set`, also however often each comes.
pub(super) fn digest(hashes: impl Iterator<Item = u64>, as_set: bool) -> u64 {
    let mut seen = ByHash::default();
    let counted = hashes.filter(|it| !as_set || seen.insert(*it, ()).is_none());
    counted.fold(0, u64::wrapping_add)
}

impl Naming {
    /// A part is steady if the runs have the same records by it and by all that are steady so far. So a serial number
    /// is left out once it has gone to another record. A part that is not steady is split, and its parts are tried.
    pub(super) fn learn(runs: &[Vec<Sample<'_>>]) -> Self {
        let as_set = !agree(runs.iter().map(Vec::len));
        let traces =
            |run: &Vec<Sample<'_>>| Vec::from_iter(run.iter().map(|(_, input)| hash(input)));
        let mut seeds = Vec::from_iter(runs.iter().map(traces));
        let is_traced_alike = agree(seeds.iter().map(|run| digest(run.iter().copied(), as_set)));
        if !is_traced_alike {
            seeds.iter_mut().for_each(|run| run.fill(0));
        }
        let mut naming = Self::default();
        while naming.refine(runs, seeds.clone(), as_set) {}
        let mut inputs = ByHash::default();
        let is_ambiguous = |(record, input): &Sample<'_>| {
            *inputs.entry(naming.name(record).whole).or_insert(*input) != *input
        };
        naming.needs_trace = is_traced_alike && runs[0].iter().any(is_ambiguous);
        naming.reads_value |= naming.needs_trace;
        naming
    }

    /// `names` tell the records apart so far. Gives whether any part was split.
    fn refine(&mut self, runs: &[Vec<Sample<'_>>], mut names: Vec<Vec<u64>>, as_set: bool) -> bool {
        let mut columns = ByHash::default();
        for (run, samples) in runs.iter().enumerate() {
            for (index, (record, _)) in samples.iter().enumerate() {
                self.parts(record, |path, bytes| {
                    let new = || Column::new(path, bytes.len(), runs.len());
                    let column = columns.entry(path.id).or_insert_with(new);
                    column.add(run, index, bytes, hash((path.id, bytes)));
                });
            }
        }
        let mut columns =
            Vec::from_iter(columns.into_iter().map(|(id, it)| (it.variety(), id, it)));
        columns.sort_by_key(|(variety, id, it)| (Reverse(*variety), it.is_numeric, *id));
        self.steady.clear();
        self.reads_value = false;
        let mut has_split = false;
        for (variety, id, column) in columns {
            let refined = |run: usize| {
                let names = &names[run];
                column.values[run]
                    .iter()
                    .map(move |(index, value)| hash((names[*index], value)))
            };
            let is_steady = agree((0..runs.len()).map(|run| digest(refined(run), as_set)));
            // A byte that is the same in all records may be the slow end of a clock.
            if is_steady && !(column.is_byte && variety == 1) {
                for (names, values) in names.iter_mut().zip(&column.values) {
                    values
                        .iter()
                        .for_each(|(index, value)| names[*index] = hash((names[*index], value)));
                }
                self.steady.insert(id, ());
                self.reads_value |= column.is_in_value;
                continue;
            }
            let split = column.split();
            self.splits.insert(id, split);
            self.is_shifting |= matches!(split, Split::Bytes | Split::Fields)
                || column.values.iter().any(Vec::is_empty);
            self.left_out
                .extend((split == Split::Skip).then_some(column.name));
            has_split |= split != Split::Skip;
        }
        has_split
    }

    /// Visits those that are not left out, each split as far as it varies.
    fn parts(&self, record: &Stored, mut visit: impl FnMut(&PartPath<'_>, &[u8])) {
        let split = |path: &PartPath<'_>| *self.splits.get(&path.id).unwrap_or(&Split::Whole);
        walk(&record.raw(), &split, &mut visit);
    }

    /// Whether it keeps a part that varies for the other.
    pub(super) fn keeps_more_than(&self, other: &Self) -> bool {
        self.steady.keys().any(|id| other.splits.contains_key(id))
    }

    pub(super) fn name(&self, record: &Stored) -> RecordName {
        let mut name = RecordName::default();
        self.parts(record, |path, bytes| {
            if self.is_shifting && !self.steady.contains_key(&path.id) {
                return;
            }
            let part = hash((path.id, bytes));
            name.whole = name.whole.wrapping_add(part);
            if is_in(path, Label::Key) {
                name.key = name.key.wrapping_add(part);
            }
            if !path
                .labels()
                .any(|label| matches!(label, Label::Header(_) | Label::Byte(_)))
            {
                name.body = name.body.wrapping_add(part);
            }
        });
        name
    }

    /// Whether the other record has every steady word of this one's value, however it has wrapped them.
    pub(super) fn is_within(&self, record: &Stored, other: &Stored) -> bool {
        let has =
            |part: &[u8]| part.is_empty() || other.content.windows(part.len()).any(|it| it == part);
        let (mut has_any, mut has_all) = (false, true);
        self.parts(record, |path, bytes| {
            if is_in(path, Label::Value) && !matches!(path.label, Label::Byte(_)) {
                has_any = true;
                has_all &= has(bytes)
                    || is_text(bytes) && numbered_words(bytes).all(|(_, word)| has(word));
            }
        });
        has_any && has_all
    }

    /// Those among the steady parts of its value, in text or as Kafka's serializers write integers.
    pub(super) fn numbers(&self, record: &Stored) -> Vec<f64> {
        let mut numbers = Vec::new();
        self.parts(record, |path, bytes| {
            if !is_in(path, Label::Value) {
                return;
            }
            if is_text(bytes) {
                let words = numbered_words(bytes).flat_map(|(_, word)| str::from_utf8(word));
                numbers.extend(words.flat_map(str::parse::<f64>));
            } else {
                numbers.extend(bytes.try_into().map(|it| i64::from_be_bytes(it) as f64));
                numbers.extend(bytes.try_into().map(|it| f64::from(i32::from_be_bytes(it))));
            }
        });
        numbers
    }
}
