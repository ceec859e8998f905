//! The result of each case that a run carries, and the checks that a failure must survive before it is believed.

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};

use super::context::{Attempt, Leg, SweepContext};
use super::course::Obstacle;
use super::host::{Flag, Program};
use super::judge::demands::DENIED_BY_DEFAULT;
use super::judge::verdict::Offence;
use super::plan::Case;
use super::plan::narrowing::narrow;
use super::run::services::{LONG_PATIENCE, Patience};
use super::summary::outcome::{CaseResult, Failure, RunOutcome};
use super::worklist::Errand;
use crate::model::fault::Fault;
use crate::model::wording::joined;
use crate::observe::finding::FindingKind::{Diverted, Missing, Stuck};
use crate::shell::cluster::sibling;

/// A failure that does not come again at once is tried this often in all.
pub(super) const TRIES: u32 = 5;
const UNCERTAIN: &str = " The fault passes in a run of its own, and the output of a longer run may depend on the \
    order of its input. If so, give --rounds 1.";
const TOO_EARLY: &str =
    " A failed check has passed when klamm waited longer, so it cannot tell without --until.";

/// What a run tells those who share out the cases.
pub(super) enum Bulletin {
    Tried(Box<CaseResult>),
    /// The case of this number was not reached in its lap.
    Missed(usize),
    /// It has not passed, and is being looked into.
    Doubted(usize),
    /// The run could take the lap of this index. Without an answer, it ends.
    Ready(usize, Sender<Errand>),
}

fn result(errand: &Errand, leg: Leg) -> CaseResult {
    CaseResult {
        number: errand.number,
        case: errand.case.clone(),
        lap: errand.placed.as_ref().map_or(0, |it| it.1.index),
        reached: leg.reached,
        gave_up: false,
        took: leg.took,
        tolerated: leg.tolerated,
        failure: None,
        pairs: Vec::new(),
    }
}

impl SweepContext {
    /// Makes a run that begins with this errand, and takes others for as long as it is given any.
    pub(super) fn make<P: Program>(
        &self,
        program: &mut P,
        mut errand: Errand,
        tell: &dyn Fn(Bulletin),
    ) -> Result<(), P::Abort> {
        let tell_of_lap = |result: CaseResult, is_single: bool| match result.reached || is_single {
            true => tell(Bulletin::Tried(result.into())),
            false => tell(Bulletin::Missed(result.number)),
        };
        let mut is_single =
            self.course.as_ref().is_none_or(|it| it.repeats) || errand.placed.is_none();
        let mut attempt = match errand.placed.clone() {
            None => self.repeat(program, &errand.case)?,
            Some((first, lap)) => self.attempt(
                program,
                &first,
                Some(&lap),
                Patience::Usual,
                &mut |leg, index| {
                    let (reply, answer) = channel();
                    tell(Bulletin::Ready(index, reply));
                    let last = std::mem::replace(&mut errand, answer.recv().ok()?);
                    tell_of_lap(result(&last, leg), std::mem::take(&mut is_single));
                    errand.placed.clone()
                },
            )?,
        };
        let given = 1..=self.setup.cluster.faults.len() as u64;
        self.tally()
            .fired
            .extend(given.filter(|id| attempt.run.was_struck_by(*id)));
        self.tally().orphans += u64::from(attempt.run.has_hurried_an_orphan);
        self.look_for_late_output(program, &attempt)?;
        let mut result = result(&errand, attempt.leg.clone());
        result.gave_up = attempt.run.recording.gave_up;
        if attempt.verdict.has_passed() {
            let pairing = self.pairing_after(&errand.case).filter(|_| result.reached);
            let pairs = pairing.map(|it| it.pairs(errand.case.last(), &attempt.run.census));
            result.pairs = pairs.unwrap_or_default();
            tell_of_lap(result, is_single);
            return Ok(());
        }
        // If the budget ends meanwhile, the failure has still been seen.
        let was_slow = self.was_only_slow(program, &errand.case, &attempt);
        if matches!(was_slow, Ok(true)) {
            tell(Bulletin::Missed(errand.number));
            return Ok(());
        }
        tell(Bulletin::Doubted(errand.number));
        if is_single {
            attempt.case = errand.case.clone();
        }
        self.accuse(program, &attempt, &mut result);
        let checked = was_slow.and_then(|_| match is_single {
            true => self.check(program, &attempt, &mut result),
            false => self.check_laps(program, &errand, &attempt, &mut result),
        });
        if checked.is_ok() || self.setup.lookout.is_overdue() {
            let failure = result.failure.as_mut().filter(|_| checked.is_err());
            failure.into_iter().for_each(Failure::leave_unconfirmed);
            tell(Bulletin::Tried(result.into()));
        }
        checked
    }

    /// A restart that brings the records shows a store of which there was no sign. Gives whether they would have come
    /// by themselves, in the long wait. If so, all later runs have that.
    fn was_only_slow<P: Program>(
        &self,
        program: &mut P,
        case: &Case,
        attempt: &Attempt,
    ) -> Result<bool, P::Abort> {
        let mut services = attempt.setup.services.iter();
        if !services.any(|it| it.were_hurried(attempt.run.quiet))
            || !attempt.verdict.has_only(&[Stuck])
        {
            return Ok(false);
        }
        if self.tally().patience == Patience::Usual {
            let Attempt { verdict, run, .. } =
                self.repeat_waiting(program, case, Patience::Long)?;
            // A pass alone may be luck.
            if !verdict.lacks_records() && run.habits.is_some_and(|it| it.0.has_paused_long()) {
                self.tally().note_long_wait(Patience::Long);
            }
        }
        Ok(self.tally().patience == Patience::Long)
    }

    /// Records in a topic that the clean runs leave empty may have come of the time, and not of the fault.
    fn look_for_late_output<P: Program>(
        &self,
        program: &mut P,
        attempt: &Attempt,
    ) -> Result<(), P::Abort> {
        let run = &attempt.run;
        let mut topics = attempt
            .verdict
            .tolerated
            .iter()
            .filter_map(|it| it.output_if(&[Diverted]));
        if run.recording.waited.is_none()
            || !topics.any(|it| self.tally().dead_ends.insert(it.into()))
        {
            return Ok(());
        }
        let patience = Patience::Lingering((run.took + run.quiet).min(LONG_PATIENCE));
        let Attempt { setup, verdict, .. } =
            self.repeat_waiting(program, &Case::default(), patience)?;
        if verdict
            .marks()
            .any(|it| it.output_if(&[Diverted]).is_some())
        {
            self.tally().late_output = Some(Obstacle::of(&setup.terms, &verdict));
        }
        Ok(())
    }

    /// Unlike an output, a check does not show that stored work is still to come.
    fn may_be_too_early<P: Program>(
        &self,
        program: &mut P,
        attempt: &Attempt,
    ) -> Result<bool, P::Abort> {
        let run = &attempt.run.recording;
        let is_a_guess = run.may_store && run.waited.is_some_and(|it| it < LONG_PATIENCE);
        if !is_a_guess || attempt.run.is_faultless || !attempt.verdict.fails_only_its_check() {
            return Ok(false);
        }
        if let Some(known) = self.tally().checks_too_early {
            return Ok(known);
        }
        let later =
            self.repeat_waiting(program, &attempt.case, Patience::Lingering(LONG_PATIENCE))?;
        let was_early = later.verdict.has_passed() && later.leg.reached;
        // An accepted failure does not settle the verdict, so it says nothing of the others.
        if was_early || self.accepted.is_empty() && !later.verdict.offences.is_empty() {
            self.tally().checks_too_early.get_or_insert(was_early);
        }
        Ok(was_early)
    }

    /// The result becomes the failure of this attempt.
    fn accuse(&self, program: &impl Program, attempt: &Attempt, result: &mut CaseResult) {
        let mut failure = self.describe(program, result.number, attempt);
        failure.accept(&attempt.case, &self.accepted);
        result.reached = attempt
            .setup
            .own_rules
            .iter()
            .any(|id| attempt.run.was_struck_by(*id));
        (result.case, result.failure) = (attempt.case.clone(), Some(failure));
    }

    /// Gives the run of these faults, if that fails as the `other` has.
    fn fails_like<P: Program>(
        &self,
        program: &mut P,
        case: &Case,
        other: &Attempt,
        patience: Patience,
    ) -> Result<Option<Attempt>, P::Abort> {
        let attempt = self.repeat_waiting(program, case, patience)?;
        let [own, other] = [&attempt, other].map(|it| it.verdict.gravest().map(|it| &it.title));
        Ok((own == other && !attempt.run.is_faultless).then_some(attempt))
    }

    /// For the failure of a run that had only these faults.
    fn check<P: Program>(
        &self,
        program: &mut P,
        attempt: &Attempt,
        result: &mut CaseResult,
    ) -> Result<(), P::Abort> {
        if let Some(failure) = result
            .failure
            .as_mut()
            .filter(|it| it.outcome == RunOutcome::Failed)
            && self.may_be_too_early(program, attempt)?
        {
            failure.outcome = RunOutcome::Undecided;
            failure.offences[0].explanation += TOO_EARLY;
            return Ok(());
        }
        let gravest = attempt.verdict.gravest();
        if let Some(gravest) = gravest.filter(|_| self.checks_failures && !attempt.run.is_faultless)
        {
            if self.tally().wants_a_clean_run(gravest) {
                self.repeat(program, &Case::default())?;
            }
            // One fault of a pair may be enough.
            for alone in attempt.case.parts().filter(|_| !attempt.verdict.has_hung()) {
                if let Some(its_own) = self.fails_like(program, &alone, attempt, Patience::Usual)? {
                    self.accuse(program, &its_own, result);
                    break;
                }
            }
        }
        self.confirm(program, result)
    }

    /// Repeats it until it has come twice, or is known to come only sometimes. A hang would cost its time-out again.
    fn confirm<P: Program>(
        &self,
        program: &mut P,
        result: &mut CaseResult,
    ) -> Result<(), P::Abort> {
        let Some(failure) = &mut result.failure else {
            return Ok(());
        };
        self.tally().review(failure);
        let (gravest, has_laps) = (
            failure.offences[0].clone(),
            result.case.last_lap().is_some(),
        );
        let is_spared = {
            let tally = self.tally();
            failure.has_hung() || !has_laps && (tally.repeats_alone || tally.is_confirmed(&gravest))
        };
        if is_spared || !self.checks_failures || failure.outcome != RunOutcome::Failed {
            return Ok(());
        }
        while failure.tries < TRIES && (failure.failed < 2 || failure.is_sporadic()) {
            let has_failed = !self
                .repeat(program, &result.case)?
                .verdict
                .offences
                .is_empty();
            failure.tries += 1;
            failure.failed += u32::from(has_failed);
        }
        if !failure.is_sporadic() {
            self.tally().confirm(&gravest);
        }
        Ok(())
    }

    /// For a failure in a lap. Mostly its last fault fails by itself, in a run of its own.
    fn check_laps<P: Program>(
        &self,
        program: &mut P,
        errand: &Errand,
        packed: &Attempt,
        result: &mut CaseResult,
    ) -> Result<(), P::Abort> {
        let title = packed
            .verdict
            .gravest()
            .map(|it| it.title.clone())
            .unwrap_or_default();
        let soundness = packed
            .verdict
            .has_hung()
            .then(|| self.has_sound_laps(program, packed.lap))
            .transpose()?;
        let patience = if soundness == Some(true) {
            Patience::Brief
        } else {
            Patience::Usual
        };
        let single = self.repeat_waiting(program, &errand.case, patience)?;
        let mut alone = CaseResult {
            lap: 0,
            ..self::result(errand, single.leg.clone())
        };
        if !single.verdict.has_passed() {
            self.accuse(program, &single, &mut alone);
        }
        let explains =
            |it: &Failure| it.outcome == RunOutcome::Failed || it.offences[0].title == title;
        let is_explained = alone.failure.as_ref().is_some_and(explains)
            || !self.tally().narrowed.insert(title.clone());
        if is_explained
            || !soundness.map_or_else(|| self.has_sound_laps(program, packed.lap), Ok)?
        {
            *result = alone;
            return self.check(program, &single, result);
        }
        let mut fewest = None;
        narrow(&packed.case, |fewer| {
            let Some(attempt) = self.fails_like(program, fewer, packed, patience)? else {
                return Ok::<_, P::Abort>(None);
            };
            self.accuse(program, &attempt, result);
            result
                .failure
                .iter_mut()
                .for_each(|it| (it.tries, it.failed) = (2, 2));
            Ok(Some(fewest.insert(attempt).case.clone()))
        })?;
        self.confirm(program, result)?;
        let Attempt {
            case,
            setup,
            verdict,
            ..
        } = fewest.as_ref().unwrap_or(packed);
        let failure = result.failure.as_mut().expect("it has been accused");
        // One fault is enough to change the order in which partitions are read.
        let is_a_sequence = case.laps().len() > 1 && failure.failed > 1;
        if failure.outcome == RunOutcome::Accepted {
            self.tally().narrowed.remove(&title);
        } else if !(is_a_sequence || failure.has_hung() || setup.terms.is_beyond_doubt(verdict)) {
            failure.outcome = RunOutcome::Undecided;
            failure.offences[0].explanation += UNCERTAIN;
        }
        Ok(())
    }

    /// Whether a second clean run keeps the terms of the laps up to the one after this. If not, no run takes them
    /// again. It differs from the first on purpose: each lap's input comes all at once.
    fn has_sound_laps<P: Program>(&self, program: &mut P, lap: usize) -> Result<bool, P::Abort> {
        let course = self.course.as_ref().expect("there are laps");
        let last = course.lap(lap + 1).map_or(lap, |it| it.index);
        let Attempt {
            lap,
            verdict,
            setup,
            ..
        } = self.repeat_through(
            program,
            &Case::backlogs(last + 1),
            Some(last),
            Patience::Usual,
        )?;
        let is_sound = lap == last && verdict.has_passed();
        if !is_sound {
            course.close(lap, Obstacle::of(&setup.terms, &verdict));
            self.tally().narrowed.clear();
        }
        Ok(is_sound)
    }

    fn describe(&self, program: &impl Program, number: usize, attempt: &Attempt) -> Failure {
        let Attempt {
            case,
            setup,
            run,
            verdict,
            ..
        } = attempt;
        let save = |path: PathBuf| {
            run.save_trace(&path, program.name(), &setup.cluster.identity, verdict)
                .map(|()| path)
        };
        let trace = self.setup.cluster.trace.as_deref();
        let (outcome, offences) = match verdict.offences.is_empty() {
            true => (RunOutcome::Undecided, &verdict.doubts),
            false => (RunOutcome::Failed, &verdict.offences),
        };
        let mut offences = offences.clone();
        let was_spared = run.recording.waited.is_some_and(|it| it < LONG_PATIENCE)
            && self.tally().patience == Patience::Spent;
        let is_lacking =
            |it: &&mut Offence| was_spared && it.output_if(&[Missing, Stuck]).is_some();
        for offence in offences.iter_mut().filter(is_lacking) {
            let seconds = LONG_PATIENCE.as_secs();
            offence.explanation += &format!(" Another run still lacked records after {seconds} s.");
        }
        Failure {
            outcome,
            offences,
            faults: setup.cluster.faults.iter().map(Fault::to_string).collect(),
            line: program.repeat_line(
                &case.to_string(),
                &self.flags(attempt),
                case.last_lap().is_some(),
            ),
            trace: trace.map(|path| save(sibling(path, number))),
            output: run.recording.endings.output.clone(),
            tries: 1,
            failed: 1,
        }
    }

    /// Those with which `klamm run` fails as this run did.
    fn flags(
        &self,
        Attempt {
            setup,
            run,
            verdict,
            ..
        }: &Attempt,
    ) -> Vec<Flag> {
        let own = &setup.cluster.faults[self.setup.cluster.faults.len()..];
        let mut flags =
            Vec::from_iter(own.iter().map(|fault| ("--fault", Some(fault.to_string()))));
        // So that the line passes once the program is mended by failing aloud.
        let has_command = setup
            .cluster
            .processes
            .iter()
            .any(|it| it.instance.is_none());
        if has_command && setup.excusing_rules.iter().any(|id| run.was_struck_by(*id)) {
            flags.push(("--may-give-up", None));
        }
        flags.extend(
            self.denies_by_default
                .then(|| ("--deny", Some(joined(DENIED_BY_DEFAULT, ",")))),
        );
        flags.push(("--compare", None));
        let is_repeated = setup.supply.rounds.is_none() && setup.input.rounds > 1;
        flags.extend(is_repeated.then(|| ("--rounds", Some(setup.input.rounds.to_string()))));
        let timed_out = verdict.has_hung() && run.recording.last_chance.is_none();
        let is_needed = |_: &_| {
            self.setup
                .timeout
                .map_or(timed_out, |given| Some(given) != setup.timeout)
        };
        let timeout = setup.timeout.filter(is_needed);
        flags.extend(timeout.map(|it| ("--timeout", Some(format!("{}s", it.as_secs_f64())))));
        flags
    }
}
