//! What all the runs of a sweep share, and one run with faults, through all its laps.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::course::{Course, Lap};
use super::host::services::LapEnd;
use super::host::setup::Setup;
use super::host::{Program, Run, has_struck, lock};
use super::judge::verdict::{Offence, Verdict};
use super::plan::Case;
use super::plan::pairs::Pairing;
use super::plan::rules::PlannedRule;
use super::run::hearing::has_heard;
use super::run::recording::Recording;
use super::run::services::{LONG_PATIENCE, Patience};
use super::tally::SweepTally;
use crate::model::config::first_broker;
use crate::model::fault::Rule;
use crate::model::glob;
use crate::observe::finding::FindingKind::Missing;

pub(super) struct SweepContext {
    pub setup: Setup,
    /// Whether `--deny` leaves the default in place.
    pub denies_by_default: bool,
    /// The time-out, unless one is given.
    pub timeout: Duration,
    pub stall_ms: u32,
    pub pairing: Option<Pairing>,
    /// `None` if each fault has a run of its own.
    pub course: Option<Course>,
    /// Off where a person repeats one run, and wants no others.
    pub checks_failures: bool,
    /// The patterns of `--accept`.
    pub accepted: Vec<String>,
    pub tally: Mutex<SweepTally>,
}

/// How the faults of one lap have fared, or those of a run without laps.
#[derive(Clone)]
pub(super) struct Leg {
    /// Whether each has struck, and the program has heard of it.
    pub reached: bool,
    pub took: Duration,
    /// What the terms allow, of what has come about since the lap before.
    pub tolerated: Vec<Offence>,
}

/// Is told of a lap that has passed, and of the next one's index. Gives the faults of that, if the run is to go on.
pub(super) type Onward<'a> = &'a mut dyn FnMut(Leg, usize) -> Option<(Case, Arc<Lap>)>;

/// A run that has ended.
pub(super) struct Attempt {
    /// The faults of all its laps.
    pub case: Case,
    /// The index of the last.
    pub lap: usize,
    pub leg: Leg,
    /// That of the last, with the rules of all.
    pub setup: Setup,
    pub run: Run,
    pub verdict: Verdict,
}

/// A run in one of its laps.
struct Stint {
    case: Case,
    lap: usize,
    /// Those of this lap.
    rules: Vec<PlannedRule>,
    lasts: bool,
    setup: Setup,
    started: Instant,
    /// Up to the end of the lap before.
    tolerated: Vec<Offence>,
}

impl Stint {
    fn leg(&self, rules: &[Rule], recording: &Recording, verdict: &Verdict) -> Leg {
        let is_reached = |own: &PlannedRule| {
            has_struck(rules, own.id)
                && (!own.may_go_unheard() || has_heard(&recording.events, own.id))
        };
        let is_old = |new: &&Offence| {
            self.tolerated
                .iter()
                .any(|it| it.title == new.title && it.count >= new.count)
        };
        Leg {
            reached: self
                .rules
                .iter()
                .filter(|it| it.is_essential)
                .all(is_reached),
            took: self.started.elapsed(),
            tolerated: verdict
                .tolerated
                .iter()
                .filter(|it| !is_old(it))
                .cloned()
                .collect(),
        }
    }
}

impl SweepContext {
    pub(super) fn tally(&self) -> MutexGuard<'_, SweepTally> {
        lock(&self.tally)
    }

    /// Whether these faults are known to lose records, in whichever lap.
    fn accepts_a_loss(&self, case: &Case) -> bool {
        let mut case = case.clone();
        case.0.iter_mut().for_each(|it| it.lap = None);
        self.setup.terms.outputs.iter().any(|output| {
            let failure = format!("{case}: {Missing} in {}", output.name);
            self.accepted
                .iter()
                .any(|it| glob::matches(it.trim(), &failure))
        })
    }

    /// Turns the stint into that of these faults. Its set-up gains their rules.
    fn enter(&self, stint: &mut Stint, case: &Case, lap: Option<&Lap>) {
        let setup = &mut stint.setup;
        if !case.0.is_empty() {
            setup.name = case.to_string();
        }
        let waits =
            Duration::from_millis(case.waits_ms(self.stall_ms, setup.cluster.processes.len()));
        setup.timeout = Some(self.setup.timeout.unwrap_or(self.timeout) + waits);
        setup.suspect_after = (!self.accepts_a_loss(case)).then_some(self.timeout * 2 / 3 + waits);
        let first_id = setup.cluster.faults.len() as u64 + 1;
        stint.rules = case.rules(
            self.stall_ms,
            first_id,
            first_broker(&setup.cluster.settings),
        );
        for rule in &stint.rules {
            let excuses = rule.is_essential && rule.kind.allows_giving_up();
            setup.excusing_rules.extend(excuses.then_some(rule.id));
            setup.own_rules.push(rule.id);
            setup.cluster.faults.push(rule.fault.clone());
        }
        if let Some(lap) = lap {
            (setup.input, setup.terms, stint.lap) =
                (lap.input.clone(), lap.terms.clone(), lap.index);
        }
        stint.case.0.extend(case.0.iter().cloned());
        (stint.lasts, stint.started) = (case.lasts(), Instant::now());
    }

    /// Makes a run that begins with these faults. If that is in a `lap`, it goes `onward` while all is well.
    pub(super) fn attempt<P: Program>(
        &self,
        program: &mut P,
        first: &Case,
        lap: Option<&Lap>,
        patience: Patience,
        onward: Onward<'_>,
    ) -> Result<Attempt, P::Abort> {
        let mut stint = Stint {
            case: Case::default(),
            lap: 0,
            rules: Vec::new(),
            lasts: false,
            setup: self.setup.silent(),
            started: Instant::now(),
            tolerated: Vec::new(),
        };
        if first.0.is_empty() {
            stint.setup = stint.setup.faultless();
        }
        if let Some(services) = &mut stint.setup.services {
            services.patience = match patience {
                Patience::Usual => self.tally().patience,
                other => other,
            };
        }
        self.enter(&mut stint, first, lap);
        stint.setup.takes_census = self.pairing_after(first).is_some();
        let (setup, shared) = (stint.setup.clone(), RefCell::new((stint, onward)));
        let relay = |end: LapEnd<'_>| {
            let (stint, onward) = &mut *shared.borrow_mut();
            let (verdict, earlier) = (
                stint.setup.verdict(&end.recording),
                stint.setup.cluster.faults.len(),
            );
            // A rule that the program has added would have struck beside each fault.
            let is_well = verdict.leaves_no_mark() && !stint.lasts && end.rules.len() == earlier;
            if !is_well || stint.setup.has_check && !(end.check)(stint.setup.input.rounds) {
                return None;
            }
            let (case, lap) = onward(
                stint.leg(&end.rules, &end.recording, &verdict),
                stint.lap + 1,
            )?;
            stint.tolerated = verdict.tolerated;
            self.enter(stint, &case, Some(&lap));
            let mut next = stint.setup.clone();
            next.cluster.faults.drain(..earlier);
            Some(next)
        };
        let run = Run::execute(program, &setup, lap.map(|_| &relay as _))?;
        let (stint, _) = shared.into_inner();
        let verdict = stint.setup.verdict(&run.recording);
        // Only the terms of a run without laps rest on several clean runs.
        let has_firm_terms = stint.lap == 0 && Arc::ptr_eq(&stint.setup.terms, &self.setup.terms);
        if run.is_faultless && has_firm_terms {
            self.tally().note_faultless(&verdict);
        }
        // The sweep fails whatever the others show, so they are spared the time.
        let is_convicted = !run.is_faultless
            && self.accepted.is_empty()
            && (has_firm_terms || stint.setup.terms.is_beyond_doubt(&verdict));
        if is_convicted && verdict.lacks_records() && run.quiet >= LONG_PATIENCE {
            self.tally().note_long_wait(Patience::Spent);
        }
        Ok(Attempt {
            leg: stint.leg(run.rules(), &run.recording, &verdict),
            case: stint.case,
            lap: stint.lap,
            setup: stint.setup,
            run,
            verdict,
        })
    }

    pub(super) fn pairing_after(&self, case: &Case) -> Option<&Pairing> {
        let pairing = self.pairing.as_ref();
        pairing.filter(|it| case.0.len() == 1 && it.begins_with(case.last()))
    }

    pub(super) fn repeat<P: Program>(
        &self,
        program: &mut P,
        case: &Case,
    ) -> Result<Attempt, P::Abort> {
        self.repeat_waiting(program, case, Patience::Usual)
    }

    /// Makes the run of just these faults. A lap without any follows the last, where its harm may show.
    pub(super) fn repeat_waiting<P: Program>(
        &self,
        program: &mut P,
        case: &Case,
        patience: Patience,
    ) -> Result<Attempt, P::Abort> {
        self.repeat_through(program, case, case.last_lap().map(|it| it + 1), patience)
    }

    /// The same up to the `last` lap, if it has laps.
    pub(super) fn repeat_through<P: Program>(
        &self,
        program: &mut P,
        case: &Case,
        last: Option<usize>,
        patience: Patience,
    ) -> Result<Attempt, P::Abort> {
        let lap = |index| {
            self.course
                .as_ref()
                .filter(|_| Some(index) <= last)?
                .lap(index)
        };
        let mut reached = true;
        let mut onward = |leg: Leg, index| {
            reached &= leg.reached;
            Some((case.within(|it| it == index), lap(index)?))
        };
        let mut attempt = self.attempt(
            program,
            &case.within(|it| it == 0),
            lap(0).as_deref(),
            patience,
            &mut onward,
        )?;
        attempt.leg.reached &= reached && case.last_lap() <= Some(attempt.lap);
        Ok(attempt)
    }
}
