//! One run with faults, and the checks that its failure must survive before it is believed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::host::setup::Setup;
use super::host::{Flag, Program, Run, lock};
use super::judge::demands::DENIED_BY_DEFAULT;
use super::judge::verdict::{Culprit, Offence, Verdict, cause};
use super::plan::Case;
use super::plan::pairs::Pairing;
use super::plan::rules::PlannedRule;
use super::run::hearing::has_heard;
use super::summary::outcome::{CaseResult, Failure, RunOutcome};
use crate::model::fault::Fault;
use crate::model::wording::joined;
use crate::shell::cluster::sibling;

/// A failure that does not come again at once is tried this often in all.
pub(super) const TRIES: u32 = 5;
/// So many failures of one cause are each set against a fresh clean run.
const FRESH_CLEAN_RUNS: u32 = 3;

/// What all the runs of a sweep share.
pub(super) struct SweepContext {
    pub setup: Setup,
    /// Whether `--deny` leaves the default in place.
    pub denies_by_default: bool,
    /// The time-out, unless one is given.
    pub patience: Duration,
    pub stall_ms: u32,
    pub pairing: Option<Pairing>,
    /// Off where a person repeats one run, and wants no others.
    pub checks_failures: bool,
    /// The patterns of `--accept`.
    pub accepted: Vec<String>,
    pub tally: Mutex<SweepTally>,
}

#[derive(Default)]
pub(super) struct SweepTally {
    /// How the first run without a fault failed, if one has.
    pub own_cause: Option<String>,
    /// The outputs, or else the ways, in which such runs have failed.
    own_subjects: BTreeSet<String>,
    /// By the title of the offence that they were made for.
    fresh_clean_runs: BTreeMap<String, u32>,
    /// The ids of the user's rules that have fired.
    pub fired: BTreeSet<u64>,
    /// In how many runs a consumer waited behind an orphan.
    pub orphans: u64,
}

fn subject(offence: &Offence) -> &String {
    match &offence.culprit {
        Culprit::Finding(_, Some(output)) => output,
        _ => &offence.title,
    }
}

impl SweepTally {
    fn note_faultless(&mut self, verdict: &Verdict) {
        let all = [&verdict.offences[..], &verdict.doubts].concat();
        self.own_subjects.extend(all.iter().map(subject).cloned());
        if !all.is_empty() {
            self.own_cause.get_or_insert(cause(&all));
        }
    }

    /// Marks it if runs without faults have failed wherever this one did.
    pub(super) fn review(&self, failure: &mut Failure) {
        if failure.outcome != RunOutcome::Accepted
            && failure
                .offences
                .iter()
                .all(|it| self.own_subjects.contains(subject(it)))
        {
            failure.outcome = RunOutcome::Own;
        }
    }
}

impl SweepContext {
    pub(super) fn tally(&self) -> MutexGuard<'_, SweepTally> {
        lock(&self.tally)
    }

    fn rules(&self, case: &Case) -> Vec<PlannedRule> {
        case.rules(self.stall_ms, self.setup.cluster.faults.len() as u64 + 1)
    }

    fn setup_for(&self, case: &Case) -> Setup {
        let mut setup = self.setup.silent();
        setup.name = case.to_string();
        let waits = case.waits_ms(self.stall_ms, setup.cluster.processes.len());
        setup.timeout = Some(setup.timeout.unwrap_or(self.patience) + Duration::from_millis(waits));
        for rule in self.rules(case) {
            let excuses = rule.is_essential && rule.kind.allows_giving_up();
            setup.excusing_rules.extend(excuses.then_some(rule.id));
            setup.own_rules.push(rule.id);
            setup.cluster.faults.push(rule.fault);
        }
        setup
    }

    /// Whether each of its faults has struck, and the program has heard of it.
    fn has_reached(&self, case: &Case, run: &Run) -> bool {
        self.rules(case)
            .iter()
            .filter(|it| it.is_essential)
            .all(|rule| {
                run.was_struck_by(rule.id)
                    && (!rule.may_go_unheard() || has_heard(&run.recording.events, rule.id))
            })
    }

    fn execute<P: Program>(
        &self,
        program: &mut P,
        setup: &Setup,
    ) -> Result<(Run, Verdict), P::Abort> {
        let run = Run::execute(program, setup, None)?;
        let verdict = run.verdict(setup);
        if run.is_faultless {
            self.tally().note_faultless(&verdict);
        }
        Ok((run, verdict))
    }

    pub(super) fn fails<P: Program>(&self, program: &mut P, case: &Case) -> Result<bool, P::Abort> {
        Ok(!self
            .execute(program, &self.setup_for(case))?
            .1
            .offences
            .is_empty())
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
        let (mut run, mut verdict) = self.execute(program, &setup)?;
        let given = 1..=self.setup.cluster.faults.len() as u64;
        self.tally()
            .fired
            .extend(given.filter(|id| run.was_struck_by(*id)));
        self.tally().orphans += u64::from(run.has_hurried_an_orphan);
        let mut result = CaseResult {
            number,
            case: case.clone(),
            reached: self.has_reached(case, &run),
            gave_up: run.recording.gave_up,
            took: started.elapsed(),
            tolerated: std::mem::take(&mut verdict.tolerated),
            failure: None,
            pairs: Vec::new(),
        };
        if verdict.offences.is_empty() && verdict.doubts.is_empty() {
            let pairs = pairing
                .filter(|_| result.reached)
                .map(|it| it.pairs(case.last(), &run.census));
            return Ok(CaseResult {
                pairs: pairs.unwrap_or_default(),
                ..result
            });
        }
        let title = verdict
            .offences
            .first()
            .or(verdict.doubts.first())
            .map(|it| it.title.clone());
        if let Some(title) = title.filter(|_| self.checks_failures && !run.is_faultless) {
            let made = *self
                .tally()
                .fresh_clean_runs
                .entry(title.clone())
                .and_modify(|it| *it += 1)
                .or_insert(1);
            if made <= FRESH_CLEAN_RUNS {
                self.execute(program, &setup.faultless())?;
            }
            // One fault of a pair may be enough.
            for alone in case.parts() {
                let (its_run, its_verdict) = self.execute(program, &self.setup_for(&alone))?;
                if !its_run.is_faultless
                    && its_verdict
                        .offences
                        .first()
                        .is_some_and(|it| it.title == title)
                {
                    (setup, result.case, run, verdict) =
                        (self.setup_for(&alone), alone, its_run, its_verdict);
                    break;
                }
            }
        }
        result.reached = setup.own_rules.iter().any(|id| run.was_struck_by(*id));
        let mut failure = self.describe(program, number, &setup, &run, verdict);
        self.tally().review(&mut failure);
        failure.accept(&result.case, &self.accepted);
        while self.checks_failures
            && failure.outcome == RunOutcome::Failed
            && failure.tries < TRIES
            && (failure.tries < 2 || failure.is_sporadic())
        {
            failure.tries += 1;
            failure.failed += u32::from(self.fails(program, &result.case)?);
        }
        Ok(CaseResult {
            failure: Some(failure),
            ..result
        })
    }

    fn describe(
        &self,
        program: &impl Program,
        number: usize,
        setup: &Setup,
        run: &Run,
        verdict: Verdict,
    ) -> Failure {
        let save = |path: PathBuf| {
            run.save_trace(&path, program.name(), &setup.cluster.identity, &verdict)
                .map(|()| path)
        };
        let trace = self
            .setup
            .cluster
            .trace
            .as_deref()
            .map(|path| sibling(path, number))
            .map(save);
        let line = program.repeat_line(&setup.name, &self.flags(setup, run, &verdict));
        let (outcome, offences) = match verdict.offences.is_empty() {
            true => (RunOutcome::Undecided, verdict.doubts),
            false => (RunOutcome::Failed, verdict.offences),
        };
        Failure {
            outcome,
            offences,
            faults: setup.cluster.faults.iter().map(Fault::to_string).collect(),
            line,
            trace,
            output: run.recording.endings.output.clone(),
            tries: 1,
            failed: 1,
        }
    }

    /// Those with which `klamm run` fails as this run did.
    fn flags(&self, setup: &Setup, run: &Run, verdict: &Verdict) -> Vec<Flag> {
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
        let timed_out =
            verdict.offences.iter().any(|it| it.timed_out) && run.recording.last_chance.is_none();
        let is_needed = |_: &Duration| {
            self.setup
                .timeout
                .map_or(timed_out, |given| Some(given) != setup.timeout)
        };
        let timeout = setup.timeout.filter(is_needed);
        flags.extend(timeout.map(|it| ("--timeout", Some(format!("{}s", it.as_secs_f64())))));
        flags
    }
}
