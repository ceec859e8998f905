//! One run with faults, and the checks that its failure must survive before it is believed.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::judge::{Flag, Judge};
use super::knowledge::Knowledge;
use super::outcome::{CaseResult, Failure};
use super::plan::Case;
use super::plan::pairs::Pairing;
use super::run::{Program, Run, Setup};
use super::services::Services;
use super::verdict::Verdict;
use crate::model::fault::Fault;
use crate::model::wording::joined;
use crate::observe::finding::FindingKind;
use crate::shell::cluster::sibling;

/// A failure that does not come again at once is tried this often in all.
const TRIES: u32 = 5;

/// What all the runs of a sweep share.
pub(super) struct Trial {
    pub setup: Setup,
    pub knowledge: Mutex<Knowledge>,
    /// What the sweep denies unasked, and `klamm run` must be told.
    pub implied: Vec<FindingKind>,
    /// The time-out, unless one is given.
    pub patience: Duration,
    pub stall_ms: u32,
    pub pairing: Option<Pairing>,
    /// Off where a person repeats one run, and wants no others.
    pub checks_failures: bool,
}

impl Trial {
    pub(super) fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        self.knowledge
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn judge(&self) -> Judge {
        self.knowledge().judge.clone()
    }

    fn setup_for(&self, case: &Case) -> Setup {
        let mut setup = self.setup.silent();
        setup.name = case.to_string();
        setup.timeout.get_or_insert(self.patience);
        for strike in &case.0 {
            for rule in strike.rules(self.stall_ms) {
                setup.cluster.faults.push(rule);
                let id = setup.cluster.faults.len() as u64;
                setup.own_rules.push(id);
                setup
                    .excusing_rules
                    .extend(strike.kind.allows_giving_up().then_some(id));
            }
        }
        setup
    }

    pub(super) fn make<P: Program>(
        &self,
        program: &mut P,
        number: usize,
        case: &Case,
    ) -> Result<CaseResult, P::Abort> {
        let started = Instant::now();
        let mut setup = self.setup_for(case);
        let pairing = self.pairing.as_ref();
        let pairing = pairing.filter(|it| case.0.len() == 1 && it.begins_with(case.last()));
        setup.takes_census = pairing.is_some();
        let mut run = Run::execute(program, &setup, None)?;
        let judge = self.judge();
        self.knowledge()
            .note(&run, &judge, self.setup.cluster.faults.len() as u64);
        let mut result = CaseResult {
            number,
            case: case.clone(),
            reached: setup.own_rules.iter().all(|id| run.was_struck_by(*id)),
            gave_up: run.gave_up,
            took: started.elapsed(),
            excused: None,
            failure: None,
            pairs: Vec::new(),
        };
        let first_sight = run.verdict(&judge);
        if let Some(gravest) = first_sight.offences.first() {
            if run.is_faultless {
                self.knowledge().learn(&run);
            } else if self.checks_failures && self.knowledge().wants_clean_run(&gravest.title) {
                let clean = Run::execute(program, &setup.faultless(), None)?;
                self.knowledge().learn(&clean);
            }
            let judge = self.judge();
            if run.verdict(&judge).offences.is_empty() {
                result.excused = Some(first_sight.cause());
            } else {
                if let Some((alone, its_run)) = self.shrink(program, case, &run, &judge)? {
                    setup = self.setup_for(&alone);
                    result.case = alone;
                    run = its_run;
                }
                result.reached = setup.own_rules.iter().any(|id| run.was_struck_by(*id));
                result.failure = Some(self.confirm(program, number, &setup, run, judge)?);
                return Ok(result);
            }
        }
        if let Some(pairing) = pairing.filter(|_| result.reached) {
            result.pairs = pairing.pairs(case.last(), &run.census);
        }
        Ok(result)
    }

    /// The one fault of a pair that fails in the same way without the other, if there is one, and its run.
    fn shrink<P: Program>(
        &self,
        program: &mut P,
        pair: &Case,
        failed: &Run,
        judge: &Judge,
    ) -> Result<Option<(Case, Run)>, P::Abort> {
        if pair.0.len() < 2 || !self.checks_failures {
            return Ok(None);
        }
        let wanted = failed.verdict(judge);
        for strike in pair.0.iter().rev() {
            let alone = Case(vec![strike.clone()]);
            let run = Run::execute(program, &self.setup_for(&alone), None)?;
            if !run.is_faultless && run.verdict(judge).gravest() == wanted.gravest() {
                return Ok(Some((alone, run)));
            }
        }
        Ok(None)
    }

    /// Describes a failure, and tries whether it comes again.
    fn confirm<P: Program>(
        &self,
        program: &mut P,
        number: usize,
        setup: &Setup,
        run: Run,
        judge: Judge,
    ) -> Result<Failure, P::Abort> {
        let verdict = run.verdict(&judge);
        let mut failure = Failure {
            line: program.repeat_line(&setup.name, &self.flags(setup, &run, &verdict, &judge)),
            faults: setup.cluster.faults.iter().map(Fault::to_string).collect(),
            trace: self.setup.cluster.trace.as_deref().map(|path| {
                let path = sibling(path, number);
                run.save_trace(&path, program.name(), &judge, &verdict)
                    .map(|()| path)
            }),
            offences: verdict.offences,
            is_own: run.is_faultless,
            output: run.endings.output,
            judge,
            tries: 1,
            failed: 1,
        };
        failure.is_own |= self.knowledge().is_own(&failure);
        while self.checks_failures
            && !failure.is_own
            && failure.tries < TRIES
            && (failure.tries < 2 || failure.is_sporadic())
        {
            let again = Run::execute(program, setup, None)?.verdict(&failure.judge);
            failure.tries += 1;
            failure.failed += u32::from(!again.offences.is_empty());
        }
        Ok(failure)
    }

    /// Those with which `klamm run` fails as this run did.
    fn flags(&self, setup: &Setup, run: &Run, verdict: &Verdict, judge: &Judge) -> Vec<Flag> {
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
        let mut by_number = judge.clone();
        by_number.compare.clear();
        by_number.order.clear();
        let compares = run.verdict(&by_number).gravest() != verdict.gravest()
            || setup
                .services
                .as_ref()
                .is_some_and(Services::rests_on_habits);
        let mut denied = self.implied.clone();
        denied.retain(|kind| compares || *kind != FindingKind::Reordered);
        if !denied.is_empty() {
            flags.push(("--deny", Some(joined(denied, ","))));
        }
        if compares {
            flags.push(("--compare", None));
        } else {
            flags.extend(self.knowledge().standard.learnt().0.flags());
        }
        if self.setup.timeout.is_none() && verdict.offences.iter().any(|it| it.timed_out) {
            flags.push(("--timeout", Some(format!("{}s", self.patience.as_secs()))));
        }
        flags
    }
}
