//! How a Rust test asks for its own sweep.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::closure::{Closure, Closures, OutputReader};
use crate::model::error::Error;
use crate::observe::finding::FindingKind;
use crate::observe::report::Identity;
use crate::shell::cluster::{Builder, Cluster};
use crate::sweep::Planner;
use crate::sweep::host::setup::Setup;
use crate::sweep::judge::demands::{Demands, check_output_names};
use crate::sweep::plan::choice::{Choice, Extent};
use crate::sweep::run::Form;

const LONGEST: Duration = Duration::from_millis(u32::MAX as u64);

/// Runs one test once for each fault that could strike it, each time on a fresh [`Cluster`].
/// Each setting is the flag of `klamm sweep` that has its name.
///
/// ```no_run
/// # fn place_orders(bootstrap: &str) -> std::io::Result<()> { Ok(()) }
/// klamm::Sweep::new().run(|cluster| {
///     place_orders(cluster.bootstrap())?;
///     cluster.report().assert_operations("orders", 3);
///     Ok(())
/// });
/// ```
#[must_use = "it does nothing until it is run"]
pub struct Sweep {
    planner: Planner,
    demands: Demands,
    faults: Vec<String>,
    promises: Vec<String>,
    outputs: Vec<(String, OutputReader)>,
    before: Option<Closure>,
    depth: u8,
    jobs: usize,
}

impl Default for Sweep {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweep")
            .field("cluster", &self.planner.setup.cluster)
            .finish_non_exhaustive()
    }
}

impl Sweep {
    /// With the default faults, on three brokers.
    pub fn new() -> Self {
        let setup = Setup::new(Form::Test, Cluster::builder(), Demands::default());
        Self {
            planner: Planner::new(setup, Choice::default()),
            demands: Demands::default(),
            promises: Vec::new(),
            outputs: Vec::new(),
            faults: Vec::new(),
            before: None,
            depth: 1,
            jobs: 1,
        }
    }

    /// The settings of each run's cluster. With [`Builder::trace`], each failed run's trace is saved too.
    pub fn cluster(mut self, cluster: Builder) -> Self {
        self.planner.setup.cluster = cluster;
        self
    }

    /// Sets up each run, as by writing its input. No fault strikes this.
    pub fn before(
        mut self,
        before: impl Fn(&Cluster) -> Result<(), Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) -> Self {
        self.before = Some(Arc::new(before));
        self
    }

    /// `--try`: families or single faults in place of the default, such as `"basic,errors"` or `"-outage"`.
    pub fn faults(mut self, names: &str) -> Self {
        self.faults.extend(names.split(',').map(String::from));
        self
    }

    /// What the outputs promise, such as `"at-least-once"` or `"balances=last-value"`. It may be repeated.
    pub fn promise(mut self, promise: impl Into<String>) -> Self {
        self.promises.push(promise.into());
        self
    }

    /// An output outside Kafka, such as the rows of a table. After each run, `read` gives them, one record a line.
    pub fn output(
        mut self,
        name: impl Into<String>,
        read: impl Fn(&Cluster) -> Result<String, Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) -> Self {
        self.outputs.push((name.into(), Arc::new(read)));
        self
    }

    /// The findings that fail a run, in place of duplicates, losses, open transactions and reordering.
    /// If they are all of other kinds, they are denied as well as those.
    pub fn deny(mut self, kinds: impl IntoIterator<Item = FindingKind>) -> Self {
        self.demands.deny.extend(kinds);
        self
    }

    /// `--deny gave-up`: an `Err` fails the run even under a fault that allows giving up.
    pub fn deny_giving_up(mut self) -> Self {
        self.demands.denies_giving_up = true;
        self
    }

    /// Tolerates up to `count` of a denied kind in a topic or glob.
    pub fn allow(mut self, kind: FindingKind, topic: impl Into<String>, count: u64) -> Self {
        self.demands.allow.push((kind, topic.into(), count));
        self
    }

    /// A topic or glob must hold so many distinct committed operations.
    /// If the clean runs have more, the rest may be missing.
    pub fn expect(mut self, topic: impl Into<String>, operations: u64) -> Self {
        self.demands.expect.push((topic.into(), operations));
        self
    }

    /// Leaves the matching topics out of the verdict.
    pub fn ignore(mut self, glob: impl Into<String>) -> Self {
        self.demands.ignore.push(glob.into());
        self
    }

    /// What makes two records the same operation, in place of what the clean runs show.
    pub fn identity(self, identity: Identity) -> Self {
        self.identity_of("*", identity)
    }

    /// The same for the outputs that match a glob.
    pub fn identity_of(mut self, output: impl Into<String>, identity: Identity) -> Self {
        self.demands.identities.push((output.into(), identity));
        self
    }

    /// How long a late reply or an outage lasts; 3 s by default.
    pub fn stall(mut self, stall: Duration) -> Self {
        self.planner.stall = stall.min(LONGEST);
        self
    }

    /// Fails a run that takes longer. Its thread is left behind.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.planner.setup.timeout = Some(timeout);
        self
    }

    /// With 2, also tries a second fault in the recovery from each first one.
    pub fn depth(self, depth: u8) -> Self {
        Self { depth, ..self }
    }

    /// How many runs go at a time; 1 by default. Runs that go together must share nothing.
    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs, ..self }
    }

    /// Tries the most telling faults first, and stops at the first failure.
    pub fn fail_fast(mut self) -> Self {
        self.planner.fail_fast = true;
        self
    }

    /// Tries the most telling faults first, and ends after this long. The threads of unfinished runs are left behind.
    pub fn budget(mut self, budget: Duration) -> Self {
        self.planner.budget = Some(budget.min(LONGEST));
        self
    }

    /// Sweeps the test, and prints its progress and its summary.
    ///
    /// A panic in the test is a failed check. An `Err` is a failure too, except under a fault that allows giving up.
    ///
    /// # Panics
    ///
    /// With the summary, unless the test passes its sweep.
    #[track_caller]
    pub fn run(
        self,
        test: impl Fn(&Cluster) -> Result<(), Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) {
        let name = std::thread::current().name().map(str::to_owned);
        let job = Closures {
            name: name.filter(|name| name != "main"),
            before: self.before.clone(),
            test: Arc::new(test),
            outputs: self.outputs.clone(),
        };
        let mut jobs = vec![job; self.jobs];
        let planner = match self.planner() {
            Ok(planner) => planner,
            Err(error) => panic!("{error}"),
        };
        let conclusion = super::sweep(planner, &mut jobs, &|line| eprintln!("{line}"));
        assert!(conclusion.passed == Ok(true), "{}", conclusion.text);
        eprintln!("{}", conclusion.text);
    }

    fn planner(mut self) -> Result<Planner, Error> {
        if !(1..=2).contains(&self.depth) {
            return Err(Error::invalid("a sweep's depth is 1 or 2"));
        }
        if self.jobs == 0 {
            return Err(Error::invalid("a sweep needs at least 1 job"));
        }
        self.promises
            .iter()
            .try_for_each(|it| self.demands.add_promise(it))?;
        check_output_names(self.outputs.iter().map(|it| it.0.as_str()))?;
        if let Some(mistake) = self.demands.mistakes().next() {
            return Err(Error::invalid(mistake));
        }
        let mut planner = self.planner;
        planner.choice = Choice::of(&self.faults, Extent::default())?;
        planner.tries_pairs = self.depth == 2;
        let Setup {
            cluster, timeout, ..
        } = planner.setup;
        planner.setup = Setup {
            timeout,
            ..Setup::new(Form::Test, cluster, self.demands)
        };
        Ok(planner)
    }
}
