//! The files of `--input`: how often one with `{{n}}` is repeated, and how all of it is cut into laps.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::file::{FileFormat, FileOptions, check_size};
use super::{Input, text_of};
use crate::model::error::Error;
use crate::model::kafka::Name;
use crate::model::limits::INPUT_BYTES;

/// It stands for the number of the round.
const MARK: &str = "{{n}}";
/// A lap has three instalments, and each should bring two partitions more than one record.
pub(crate) const LAP_RECORDS: usize = 12;
/// A run has no more.
pub(crate) const MOST_LAPS: usize = 16;

#[derive(Clone)]
pub(crate) struct InputFile {
    name: Name,
    format: FileFormat,
    options: FileOptions,
    first_round: Input,
    /// Its text, if that has the mark.
    template: Option<Arc<str>>,
}

impl InputFile {
    pub(crate) fn read(
        topic: &str,
        name: &str,
        bytes: &[u8],
        options: FileOptions,
    ) -> Result<Self, String> {
        let text = text_of(bytes)?;
        let template = text.contains(MARK).then(|| Arc::from(&*text));
        let first = text.replace(MARK, "1");
        let format = FileFormat::of(name, &first);
        #[cfg(feature = "cli")]
        if format == FileFormat::Rows
            && text
                .trim_start()
                .lines()
                .next()
                .is_some_and(|it| it.contains(MARK))
        {
            return Err(format!(
                "the first row has {MARK}, but it must name the columns"
            ));
        }
        Ok(Self {
            name: name.into(),
            format,
            first_round: Input::parse(topic, name, &first, format, &options)?,
            options,
            template,
        })
    }

    /// Whether its lines are taken as they are.
    pub(crate) fn is_plain(&self) -> bool {
        self.format == FileFormat::Lines
    }

    fn round(&self, round: u32) -> Result<Option<Input>, Error> {
        let Some(template) = self.template.as_ref().filter(|_| round > 1) else {
            return Ok((round == 1).then(|| self.first_round.clone()));
        };
        let text = template.replace(MARK, &round.to_string());
        let refuse = |why| Error::invalid(format!("--input: {}, round {round}: {why}", self.name));
        Input::parse(
            &self.first_round.topic,
            &self.name,
            &text,
            self.format,
            &self.options,
        )
        .map(Some)
        .map_err(refuse)
    }
}

#[cfg(any(test, feature = "__internals"))]
impl Input {
    pub(crate) fn read(topic: &str, file: &str, bytes: &[u8]) -> Result<Self, String> {
        InputFile::read(topic, file, bytes, FileOptions::default()).map(|it| it.first_round)
    }
}

/// The input of a run, or of one of its laps.
#[derive(Clone, Default)]
pub(crate) struct Portion {
    pub inputs: Vec<Input>,
    /// How many rounds have begun by its end.
    pub rounds: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Supply {
    pub files: Vec<InputFile>,
    /// That of `--rounds`.
    pub rounds: Option<u32>,
}

impl Supply {
    /// Those that each round brings for the topic that gets the most, or 0.
    fn records_per_round(&self) -> usize {
        let repeated = self.files.iter().filter(|it| it.template.is_some());
        let inputs = Input::merged(repeated.map(|it| it.first_round.clone()));
        inputs.iter().map(|it| it.records.len()).max().unwrap_or(0)
    }

    /// Whether klamm may make as much input as it needs.
    pub(crate) fn is_endless(&self) -> bool {
        self.rounds.is_none() && self.records_per_round() > 0
    }

    /// For a run that nothing else tells how much it needs.
    pub(crate) fn once(&self) -> Result<Portion, Error> {
        self.portion(1..=self.rounds.unwrap_or(1))
    }

    /// For a run of a sweep that has one fault.
    pub(crate) fn enough(&self) -> Result<Portion, Error> {
        match self.is_endless() {
            true => self.portion(1..=LAP_RECORDS.div_ceil(self.records_per_round()) as u32),
            false => self.once(),
        }
    }

    fn portion(&self, rounds: RangeInclusive<u32>) -> Result<Portion, Error> {
        let templates = self.files.iter().flat_map(|it| &it.template);
        let bytes = templates.map(|it| it.len() as u64).sum::<u64>();
        let count = rounds.end() - rounds.start() + 1;
        if bytes * u64::from(count) > INPUT_BYTES {
            let most = INPUT_BYTES >> 20;
            return Err(Error::invalid(format!(
                "--rounds makes more than {most} MiB of input"
            )));
        }
        let repeated = self.files.iter().filter(|it| it.template.is_some());
        let records = repeated.flat_map(|it| it.first_round.records.iter());
        let size = records.clone().map(|it| it.content.len()).sum::<usize>();
        check_size(
            records.count() * count as usize,
            size.saturating_mul(count as usize),
        )
        .map_err(|why| Error::invalid(format!("--rounds makes {why}")))?;
        let last = if bytes == 0 { 1 } else { *rounds.end() };
        let each = (*rounds.start()..=last)
            .flat_map(|round| self.files.iter().map(move |it| it.round(round)));
        let all = each
            .filter_map(Result::transpose)
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Portion {
            inputs: Input::merged(all),
            rounds: last,
        })
    }

    /// Whether each lap is as much again as `whole`, which then is the first. Otherwise each is a part of it.
    pub(crate) fn repeats(&self, whole: &Portion) -> bool {
        self.is_endless() && whole.longest() < LAP_RECORDS * MOST_LAPS
    }

    /// `whole` is the input of a run with one fault. Where that is repeated, there are as many as are `wanted`.
    pub(crate) fn laps(&self, whole: &Portion, wanted: usize) -> Result<Vec<Portion>, Error> {
        if !self.repeats(whole) {
            return Ok(whole.parts(
                self.rounds
                    .map_or(MOST_LAPS, |it| MOST_LAPS.min(it as usize)),
            ));
        }
        let lap = |index: u32| self.portion(index * whole.rounds + 1..=(index + 1) * whole.rounds);
        (0..wanted.min(MOST_LAPS) as u32).map(lap).collect()
    }
}

impl Portion {
    fn longest(&self) -> usize {
        let lengths = self.inputs.iter().map(|it| it.records.len());
        lengths.max().unwrap_or(0)
    }

    fn parts(&self, most: usize) -> Vec<Self> {
        let count = (self.longest() / LAP_RECORDS).min(most);
        let part = |index: usize| {
            let share = |input: &Input| {
                // A short one may be a table, in which the others are looked up.
                let length = input.records.len();
                let count = if length < 3 * count { 1 } else { count };
                let records = input
                    .records
                    .get(index * length / count..(index + 1) * length / count)?;
                Some(Input {
                    topic: input.topic.clone(),
                    records: records.into(),
                })
            };
            Self {
                inputs: self.inputs.iter().filter_map(share).collect(),
                rounds: self.rounds,
            }
        };
        (0..count).map(part).collect()
    }
}
