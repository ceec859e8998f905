//! Traces a record to its input, by something that only that input holds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::ByHash;
use crate::model::records::parts::{Label, PartPath, Split, hash, is_text, numbered_words, walk};
use crate::observe::report::Stored;
use crate::sweep::run::recording::Recording;

/// Its place among the inputs.
pub(super) type InputId = u32;

/// So many places of short ids are kept.
const ID_FIELDS: usize = 8;
/// Within bytes that are no text, a shorter word might be chance, and a longer one takes too long to find.
const WORD_LENGTHS: std::ops::RangeInclusive<usize> = 4..=64;
/// A word of more pieces is looked up only as a whole.
const PIECES: usize = 12;

/// What the set-up and `--input` have written.
#[derive(Default)]
pub(super) struct Inputs {
    pub records: Vec<Stored>,
    contents: ByHash<InputId>,
    /// For each word, the input that holds it. `None` if several do.
    holders: ByHash<Option<InputId>>,
    lengths: BTreeSet<usize>,
    id_fields: Vec<IdField>,
}

/// A place where each input has a short word of its own, such as a number. Elsewhere that word means nothing.
struct IdField {
    path: u64,
    name: String,
    count: usize,
}

/// How the records of one output name their inputs.
#[derive(Default)]
pub(super) struct Tracer {
    /// For each place in a record, the field of the inputs whose ids it holds.
    links: ByHash<u64>,
    /// In how many records a word is, if in several. `None` if it is in all, as a word of their template is.
    spread: ByHash<Option<usize>>,
}

struct Clue {
    word: u64,
    input: InputId,
    /// More is surer.
    weight: usize,
}

/// Whether it can hardly be in a record by chance.
fn is_telling(word: &[u8]) -> bool {
    let has_letter = word
        .iter()
        .any(|it| it.is_ascii_alphabetic() || !it.is_ascii());
    (word.len() >= 6 || word.len() >= 3 && has_letter)
        && !matches!(word, b"true" | b"false" | b"null")
}

fn is_punctuation(byte: &u8) -> bool {
    byte.is_ascii_punctuation()
}

fn text_runs(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| !(b' '..=b'~').contains(byte))
}

fn field_name(path: &PartPath<'_>) -> String {
    let name = path.labels().find_map(|label| match label {
        Label::Field(name) | Label::Header(name) => Some(name),
        Label::Key => Some(b"key"),
        _ => None,
    });
    String::from_utf8_lossy(name.unwrap_or_default()).to_lowercase()
}

fn leaves(record: &Stored, mut visit: impl FnMut(&PartPath<'_>, &[u8])) {
    walk(&record.raw(), &|_| Split::Whole, &mut visit);
}

/// Those that are too short to tell anything by themselves.
fn short_words(record: &Stored, mut visit: impl FnMut(&PartPath<'_>, &[u8])) {
    leaves(record, |path, bytes| {
        let words = numbered_words(bytes).filter(|(_, word)| !is_telling(word) && is_text(bytes));
        words.for_each(|(label, word)| visit(&path.child(label), word));
    });
}

impl Inputs {
    pub(super) fn of(run: &Recording) -> Self {
        Self::default().in_like_order(run)
    }

    /// Each record of `--input` gets the id that it has here, in whatever order the run has written them.
    /// Bad records come last.
    fn in_like_order(&self, run: &Recording) -> Self {
        let mut records = Vec::from_iter(run.logs.iter().flat_map(|log| &log.inputs).cloned());
        records.sort_by_cached_key(|it| {
            let id = (it.is_input() && !self.contents.is_empty()).then(|| {
                self.contents
                    .get(&hash(&it.content))
                    .map_or(InputId::MAX, |id| *id)
            });
            (id, it.seq())
        });
        let mut inputs = Self::default();
        let mut fields = BTreeMap::new();
        for (id, record) in (0..).zip(&records) {
            inputs.contents.insert(hash(&record.content), id);
            leaves(record, |_, bytes| match is_text(bytes) {
                true => inputs.add_text(bytes, id),
                false => text_runs(bytes).for_each(|text| inputs.add_text(text, id)),
            });
            short_words(record, |path, word| {
                let rank = fields.len();
                let (_, field) = fields.entry(path.id).or_insert_with(|| {
                    let (path, name) = (path.id, field_name(path));
                    (
                        rank,
                        Some(IdField {
                            path,
                            name,
                            count: 0,
                        }),
                    )
                });
                field.take_if(|_| !inputs.add(hash((path.id, word)), id));
                field.iter_mut().for_each(|field| field.count += 1);
            });
        }
        let ranked = BTreeMap::from_iter(fields.into_values());
        inputs
            .id_fields
            .extend(ranked.into_values().flatten().take(ID_FIELDS));
        Self { records, ..inputs }
    }

    /// `None` if these serve that run too, which is so unless its set-up stamps what it writes, or its input was moved.
    pub(super) fn of_other(&self, run: &Recording) -> Option<Self> {
        let all = run.logs.iter().flat_map(|log| &log.inputs);
        // In a loop of their own, the look-ups wait for memory together.
        let contents = Vec::from_iter(all.map(|it| hash(&it.content)));
        let is_known = contents.iter().all(|it| self.contents.contains_key(it));
        (!is_known || run.input_changes.any()).then(|| self.in_like_order(run))
    }

    /// Gives whether no other input has the word.
    fn add(&mut self, word: u64, id: InputId) -> bool {
        let holder = self.holders.entry(word).or_insert(Some(id));
        holder.take_if(|known| *known != id);
        holder.is_some()
    }

    fn add_text(&mut self, text: &[u8], id: InputId) {
        // A piece of a UUID or of a time would be found in fresh ones.
        let is_a_name = |piece: &&[u8]| {
            let is_hex = piece.iter().all(u8::is_ascii_hexdigit);
            piece.len() >= 8 || !is_hex && piece.first().is_some_and(|it| !it.is_ascii_digit())
        };
        let words = numbered_words(text).map(|(_, word)| word);
        let with_pieces = |word| {
            [word]
                .into_iter()
                .chain(<[u8]>::split(word, is_punctuation).filter(is_a_name))
        };
        for word in [text]
            .into_iter()
            .chain(words.flat_map(with_pieces))
            .filter(|it| is_telling(it))
        {
            self.add(hash(word), id);
            if word.iter().any(u8::is_ascii_uppercase) {
                self.add(hash(word.to_ascii_lowercase()), id);
            }
            self.lengths
                .extend(WORD_LENGTHS.contains(&word.len()).then_some(word.len()));
        }
    }

    fn clue(&self, word: u64, weight: usize) -> Option<Clue> {
        let input = (*self.holders.get(&word)?)?;
        Some(Clue {
            word,
            input,
            weight,
        })
    }

    fn clue_in_text(&self, word: &[u8]) -> Option<Clue> {
        let lowered = word
            .iter()
            .any(u8::is_ascii_uppercase)
            .then(|| word.to_ascii_lowercase());
        let word = Some(lowered.as_deref().unwrap_or(word)).filter(|it| is_telling(it))?;
        self.clue(hash(word), ID_WEIGHT + word.len())
    }

    /// The longest row of its pieces that is known, as `order-7` is in `invoice:order-7:1a2b`.
    fn clue_in_word(&self, word: &[u8]) -> Option<Clue> {
        self.clue_in_text(word).or_else(|| {
            let marks = || (0..word.len()).filter(|at| is_punctuation(&word[*at]));
            marks().nth(PIECES).is_none().then_some(())?;
            let ends = Vec::from_iter(marks().chain([word.len()]));
            let starts = [0].into_iter().chain(marks().map(|at| at + 1));
            let rows =
                starts.flat_map(|start| ends.iter().filter_map(move |end| word.get(start..*end)));
            rows.filter_map(|row| self.clue_in_text(row))
                .max_by_key(|it| it.weight)
        })
    }

    fn clue_in_bytes(&self, run: &[u8]) -> Option<Clue> {
        let mut words = self
            .lengths
            .range(..=run.len())
            .rev()
            .flat_map(|length| run.windows(*length));
        words.find_map(|word| self.clue(hash(word), ID_WEIGHT + word.len()))
    }

    /// `fields` gives those whose ids may stand at a place.
    fn clues<F: IntoIterator<Item = u64>>(
        &self,
        record: &Stored,
        fields: impl Fn(u64) -> F,
    ) -> Vec<Clue> {
        let mut clues = Vec::new();
        if self.holders.is_empty() {
            return clues;
        }
        leaves(record, |path, bytes| {
            if !is_text(bytes) {
                return clues.extend(text_runs(bytes).filter_map(|run| self.clue_in_bytes(run)));
            }
            for (label, word) in numbered_words(bytes) {
                if is_telling(word) {
                    clues.extend(self.clue_in_word(word));
                } else {
                    // Of `id` and `order_id`, the first may be a number of the output's own.
                    let weight = || field_name(path).len().min(ID_WEIGHT);
                    let ids = fields(path.child(label).id).into_iter();
                    clues.extend(ids.filter_map(|field| self.clue(hash((field, word)), weight())));
                }
            }
            clues.extend(
                bytes
                    .contains(&b' ')
                    .then(|| self.clue_in_text(bytes))
                    .flatten(),
            );
        });
        clues
    }

    /// All that a record of unknown form may speak of.
    pub(super) fn mentioned_in(&self, record: &Stored) -> Vec<InputId> {
        let mut clues = self.clues(record, |_| self.id_fields.iter().map(|it| it.path));
        // A short id may be chance, so it counts only where nothing surer does.
        let is_sure = |clue: &Clue| clue.weight > ID_WEIGHT;
        if clues.iter().any(is_sure) {
            clues.retain(is_sure);
        }
        clues.iter().map(|clue| clue.input).collect()
    }
}

/// No short id weighs more.
const ID_WEIGHT: usize = 100;

impl Tracer {
    /// Each clean run's records, with its inputs.
    pub(super) fn learn(runs: &[(&Inputs, Vec<&Stored>)]) -> Self {
        let (inputs, records) = &runs[0];
        let mut tracer = Self::default();
        for field in inputs.id_fields.iter().rev() {
            tracer.link(field, runs);
        }
        let mut spread = ByHash::<usize>::default();
        for record in records {
            let clues = inputs.clues(record, |path| tracer.links.get(&path).copied());
            for word in BTreeSet::from_iter(clues.iter().map(|clue| clue.word)) {
                *spread.entry(word).or_default() += 1;
            }
        }
        let is_template =
            |count| count == records.len() && (2..=count).contains(&inputs.records.len());
        let common = spread.into_iter().filter(|(_, count)| *count > 1);
        tracer.spread = common
            .map(|(word, count)| (word, (!is_template(count)).then_some(count)))
            .collect();
        tracer
    }

    /// A place holds a field's ids if it never holds another short word, and either has them all or a like name.
    fn link(&mut self, field: &IdField, runs: &[(&Inputs, Vec<&Stored>)]) {
        let mut places = ByHash::<Option<(bool, Vec<BTreeSet<InputId>>)>>::default();
        for (run, (inputs, records)) in runs.iter().enumerate() {
            let mut note = |path: &PartPath<'_>, word: &[u8]| {
                let place = places.entry(path.id).or_insert_with(|| {
                    let (own, other) = (field_name(path), &field.name);
                    let is_alike = !own.is_empty()
                        && !other.is_empty()
                        && (own.contains(other) || other.contains(&own));
                    Some((is_alike, vec![BTreeSet::new(); runs.len()]))
                });
                match (inputs.clue(hash((field.path, word)), 0), &mut *place) {
                    (Some(clue), Some((_, found))) => _ = found[run].insert(clue.input),
                    _ => *place = None,
                }
            };
            records
                .iter()
                .for_each(|record| short_words(record, &mut note));
        }
        for (path, place) in places {
            if place.is_some_and(|(is_alike, found)| {
                is_alike || found.iter().all(|it| it.len() == field.count)
            }) {
                self.links.insert(path, field.path);
            }
        }
    }

    /// By the word that the fewest records share, and of those by the surest.
    pub(super) fn trace(&self, record: &Stored, inputs: &Inputs) -> Option<InputId> {
        let clues = inputs.clues(record, |path| self.links.get(&path).copied());
        let ranked = clues.iter().filter_map(|clue| {
            let spread = self.spread.get(&clue.word).map_or(Some(1), |it| *it)?;
            Some((spread, Reverse(clue.weight), clue.input))
        });
        ranked.min().map(|(.., input)| input)
    }
}
