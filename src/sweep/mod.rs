//! Runs a program once for each fault that could strike it, and judges each run.
//!
//! `plan` says what to try, `run` follows one run, `judge` gives its verdict, and `summary` tells of them all.
//! Only `host` and the files here have a cluster, a clock or a thread.

pub(crate) mod clean;
mod context;
mod course;
pub(crate) mod dispatch;
pub(crate) mod host;
mod inquiry;
pub(crate) mod judge;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod summary;
mod tally;
pub(crate) mod trials;
mod worklist;

use std::time::Duration;

use self::clean::CleanRuns;
use self::context::SweepContext;
use self::host::lookout::Lookout;
use self::host::setup::Setup;
use self::host::{Program, Say};
use self::plan::Case;
use self::plan::choice::Choice;
use self::plan::pairs::Pairing;
use self::plan::selection::Shard;
use self::run::services::PROGRESS_TIMEOUT;
use self::trials::{Limits, Trials};
use crate::model::wording::counted;

/// What a lap without faults may take, beyond five clean runs. Other runs wait for it.
const CLEAN_LAP: Duration = Duration::from_secs(30);

/// What a sweep is asked to do.
pub(crate) struct Planner {
    /// Its faults are added to every run but the clean ones. Its trace file is numbered for each failure.
    pub setup: Setup,
    pub choice: Choice,
    /// How long a slow fault lasts.
    pub stall: Duration,
    /// Whether a second fault is tried after each first.
    pub tries_pairs: bool,
    pub max_runs: Option<usize>,
    pub shard: Option<Shard>,
    pub fail_fast: bool,
    pub budget: Option<Duration>,
    /// The one run to make, in place of the plan.
    pub only: Option<Case>,
    /// The patterns of the failures that are known.
    pub accepted: Vec<String>,
}

impl Planner {
    /// With the defaults, but for the faults to try.
    pub(crate) fn new(setup: Setup, choice: Choice) -> Self {
        Self {
            setup,
            choice,
            stall: Duration::from_secs(3),
            tries_pairs: false,
            max_runs: None,
            shard: None,
            fail_fast: false,
            budget: None,
            only: None,
            accepted: Vec::new(),
        }
    }

    /// Makes the clean runs, and works out what to try. There are several `programs` if runs are to go side by side.
    pub(crate) fn plan<P: Program>(
        mut self,
        programs: &mut [P],
        say: Say<'_>,
    ) -> Result<Trials, P::Abort> {
        let limits = Limits {
            max_runs: self.max_runs,
            shard: self.shard,
            fail_fast: self.fail_fast,
            has_budget: self.budget.is_some(),
            seed: self.setup.cluster.seed,
            only: self.only.clone(),
        };
        self.setup.lookout = Lookout::new(self.budget).into();
        // A number of records is that of one round.
        if self.setup.terms.demands.expect.is_empty() {
            self.setup.input = self.setup.supply.enough()?;
        }
        let denies_by_default = self.setup.terms.demands.keeps_default();
        let CleanRuns {
            census,
            at_once,
            took,
            caveats: mut notes,
        } = clean::learn(programs, &mut self.setup, say)?;
        let (points, (cases, left_out)) = (
            census.points(),
            plan::cases(&census, &at_once, &self.choice),
        );
        notes.extend(left_out);
        let pairing = (self.tries_pairs && self.only.is_none()).then(|| Pairing {
            clean: census.clone(),
            kinds: self.choice.kinds,
        });
        // Clients wait up to a minute before they retry, so a fault may cost that much.
        let mut timeout = Duration::from_secs(90 + (5 * took + self.stall).as_secs());
        if self.setup.services.is_some() {
            timeout += PROGRESS_TIMEOUT;
        }
        let context = SweepContext {
            setup: self.setup,
            denies_by_default,
            timeout,
            stall_ms: self.stall.as_millis() as u32,
            pairing,
            course: None,
            checks_failures: self.only.is_none(),
            accepted: self.accepted,
            tally: Default::default(),
        };
        let mut trials = Trials::new(context, limits, cases, points, notes);
        trials.plan_laps(census, CLEAN_LAP + 5 * took)?;
        say(&format!(
            "A clean run takes {:.1} s and changes state at {}: trying {}",
            took.as_secs_f64(),
            counted(points, "point"),
            trials.extent()
        ));
        Ok(trials)
    }
}
