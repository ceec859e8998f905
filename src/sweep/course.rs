//! The laps that a run of services can take, each with the terms at its end. One long clean run gives those.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::host::services::LapEnd;
use super::host::setup::Setup;
use super::host::{Program, Run, lock};
use super::judge::judging::judge;
use super::judge::terms::Terms;
use super::judge::verdict::{Verdict, cause};
use super::plan::Case;
use super::plan::census::Census;
use crate::model::input::{LAP_RECORDS, Portion};
use crate::observe::finding::FindingKind::Diverted;

pub(super) struct Lap {
    /// From 0.
    pub index: usize,
    pub input: Portion,
    /// For all the input up to its end.
    pub terms: Arc<Terms>,
    census: Census,
}

/// How far the long clean run has come with a lap.
pub(super) enum Outlook {
    Known(Arc<Lap>),
    Awaited,
    Never,
}

pub(super) struct Course {
    portions: Vec<Portion>,
    /// Whether each lap is as much again as a run with one fault has. The first then is such a run.
    pub repeats: bool,
    pub clean: Census,
    /// The time-out of a clean lap.
    patience: Duration,
    survey: Mutex<Survey>,
}

#[derive(Default)]
struct Survey {
    laps: Vec<Arc<Lap>>,
    obstacle: Option<Obstacle>,
}

const MEND: &str = "Mend that first, or give --rounds 1";
const AWAIT: &str = "Give --until if those records come late, or else --ignore their topic";

/// Why no further lap can be judged.
#[derive(Clone)]
pub(super) struct Obstacle {
    pub why: String,
    /// What to do, if the sweep must not pass: the program has failed without a fault, or an output is not judged.
    pub remedy: Option<&'static str>,
}

impl From<String> for Obstacle {
    fn from(why: String) -> Self {
        Self { why, remedy: None }
    }
}

impl Obstacle {
    /// For a run without faults that has ended before its last lap. What only differs may do so by right.
    pub(super) fn of(terms: &Terms, verdict: &Verdict) -> Self {
        let all = Vec::from_iter(
            verdict
                .offences
                .iter()
                .chain(&verdict.doubts)
                .chain(verdict.marks())
                .cloned(),
        );
        let is_late = all.iter().any(|it| it.output_if(&[Diverted]).is_some());
        Self {
            why: match all.first() {
                Some(first) => format!(
                    "{}. {}",
                    cause(&all),
                    first.explanation.trim_end_matches('.')
                ),
                None => "it did not end with all instances at work and all input committed".into(),
            },
            remedy: terms
                .is_beyond_doubt(verdict)
                .then_some(MEND)
                .or(is_late.then_some(AWAIT)),
        }
    }
}

impl Course {
    /// The error is why each fault needs a run of its own. `wanted` is the number of laps, where that is free.
    pub(super) fn new(
        setup: &Setup,
        clean: Census,
        repeats: bool,
        wanted: usize,
        patience: Duration,
    ) -> Result<Self, String> {
        let obstacle = if setup
            .cluster
            .processes
            .iter()
            .any(|it| it.instance.is_none())
        {
            Some("a command runs beside the services".into())
        } else if setup.services.as_ref().is_some_and(|it| it.has_until) {
            Some("--until tells only of the end of a run. Give an --output in its place".into())
        } else if !setup.cluster.faults.is_empty() {
            Some("a --fault is to strike beside each".into())
        } else {
            setup.terms.forbids_laps()
        };
        obstacle.map_or(Ok(()), Err)?;
        let portions = setup
            .supply
            .laps(&setup.input, wanted)
            .map_err(|it| it.to_string())?;
        if portions.len() < 2 && setup.supply.rounds == Some(1) {
            return Err("--rounds is 1".into());
        }
        if portions.len() < 2 {
            return Err(format!(
                "each needs {LAP_RECORDS} records of input. {}",
                Self::advice(setup)
            ));
        }
        if setup.has_check && !repeats {
            return Err(format!(
                "--check is about all the input. {}",
                Self::advice(setup)
            ));
        }
        let first = repeats.then(|| Lap {
            index: 0,
            input: setup.input.clone(),
            terms: setup.terms.clone(),
            census: clean.clone(),
        });
        let survey = Survey {
            laps: Vec::from_iter(first.map(Arc::new)),
            obstacle: None,
        };
        Ok(Self {
            portions,
            repeats,
            clean,
            patience,
            survey: survey.into(),
        })
    }

    /// How to get more laps.
    pub(super) fn advice(setup: &Setup) -> &'static str {
        match setup.supply.rounds {
            Some(_) => {
                "Without --rounds, klamm repeats an --input file that has {{n}} as often as it needs"
            }
            None => {
                "Put {{n}} into the ids of the --input file, and klamm repeats it as often as it needs"
            }
        }
    }

    pub(super) fn length(&self) -> usize {
        self.portions.len()
    }

    pub(super) fn outlook(&self, index: usize) -> Outlook {
        let survey = lock(&self.survey);
        match survey.laps.get(index) {
            Some(lap) => Outlook::Known(lap.clone()),
            None if survey.obstacle.is_none() && index < self.length() => Outlook::Awaited,
            None => Outlook::Never,
        }
    }

    /// Whether the long clean run has yet to end.
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.outlook(self.length() - 1), Outlook::Awaited)
    }

    pub(super) fn lap(&self, index: usize) -> Option<Arc<Lap>> {
        lock(&self.survey).laps.get(index).cloned()
    }

    pub(super) fn place(&self, case: &Case, lap: &Lap) -> Option<Case> {
        let survey = lock(&self.survey);
        let laps = Vec::from_iter(survey.laps.get(..=lap.index)?.iter().map(|it| &it.census));
        case.placed(&self.clean, &laps, self.repeats)
    }

    /// No run takes the lap of this index, or a later one.
    pub(super) fn close(&self, index: usize, obstacle: Obstacle) {
        let mut survey = lock(&self.survey);
        survey.laps.truncate(index.max(self.repeats.into()));
        survey
            .obstacle
            .take_if(|known| known.remedy.is_none() && obstacle.remedy.is_some());
        survey.obstacle.get_or_insert(obstacle);
    }

    /// With the number of laps before it.
    pub(super) fn obstacle(&self) -> Option<(usize, Obstacle)> {
        let survey = lock(&self.survey);
        Some((survey.laps.len(), survey.obstacle.clone()?))
    }

    /// Makes the long clean run. Other runs may take each lap as soon as it has ended here.
    pub(super) fn survey<P: Program>(
        &self,
        program: &mut P,
        sweep: &Setup,
    ) -> Result<(), P::Abort> {
        let clean = Setup {
            terms: Terms::before_learning(sweep.terms.demands.without_expectations()).into(),
            timeout: Some(self.patience),
            takes_census: true,
            ..sweep.faultless().silent()
        };
        let setup_of = |index: usize| {
            let input = self.portions.get(index)?.clone();
            Some(Setup {
                input,
                ..clean.clone()
            })
        };
        let index = Cell::new(0);
        let relay = |end: LapEnd<'_>| match self.learn(index.get(), end, sweep) {
            Ok(()) => setup_of(index.replace(index.get() + 1) + 1),
            Err(obstacle) => {
                if !sweep.lookout.is_halted() {
                    self.close(index.get(), obstacle);
                }
                None
            }
        };
        let first = setup_of(0).expect("a course has laps");
        let run = Run::execute(program, &first, Some(&relay))?;
        if index.get() < self.length() {
            self.close(
                index.get(),
                Obstacle::of(&clean.terms, &clean.verdict(&run.recording)),
            );
        }
        Ok(())
    }

    fn learn(&self, index: usize, end: LapEnd<'_>, sweep: &Setup) -> Result<(), Obstacle> {
        let input = self.portions[index].clone();
        let terms = sweep.terms.of_lap(&end.recording).map_err(|why| Obstacle {
            why: why.words,
            remedy: (!why.varies).then_some(MEND),
        })?;
        let verdict = judge(&terms, &end.recording);
        if !verdict.leaves_no_mark() {
            return Err(Obstacle::of(&terms, &verdict));
        }
        let earlier = index
            .checked_sub(1)
            .filter(|_| self.repeats)
            .and_then(|it| self.lap(it));
        if let Some(name) = earlier
            .as_ref()
            .and_then(|it| terms.stale_output(&sweep.terms, &it.terms))
        {
            return Err(format!(
                "later rounds bring less that is new to {name}. Does each input have {{{{n}}}} in a field \
                 that comes out there?"
            ).into());
        }
        // One that would pass with a lap undone cannot clear the faults of that lap.
        let is_blind = |check: &mut dyn FnMut(u32) -> bool| index == 0 && check(2 * input.rounds);
        if sweep.has_check && (!(end.check)(input.rounds) || is_blind(end.check)) {
            let why = match index {
                0 => "--check does not go by $KLAMM_ROUNDS, or fails while the services are up",
                _ => "--check failed",
            };
            return Err(Obstacle {
                why: why.into(),
                remedy: (index > 0).then_some(MEND),
            });
        }
        let mut survey = lock(&self.survey);
        if let Some(obstacle) = &survey.obstacle {
            return Err(obstacle.clone());
        }
        if index == survey.laps.len() {
            let (terms, census) = (terms.into(), end.census);
            survey.laps.push(Arc::new(Lap {
                index,
                input,
                terms,
                census,
            }));
        }
        Ok(())
    }
}
