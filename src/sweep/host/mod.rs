//! Makes one run on a fresh cluster. It has the clock and the cluster, and tells `run` of both.

pub(crate) mod lookout;
pub(crate) mod services;
pub(crate) mod setup;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use self::lookout::{Outing, Probe};
use self::services::Relay;
use self::setup::Setup;
use super::judge::judging::{Restart, restart};
use super::judge::verdict::{Offence, Verdict};
use super::plan::census::Census;
use super::run::recorder::Recorder;
use super::run::recording::{LastChance, Recording};
use super::run::services::Feeding;
use super::run::services::habits::Habits;
use super::run::services::work::Work;
use super::run::{Ending, Endings, Printed};
use crate::broker::faults::Witness;
use crate::model::error::Error;
use crate::model::fault::{Action, Fault, Rule};
use crate::model::kafka::{Api, Name};
use crate::model::process::Process;
use crate::model::request::Cue;
use crate::model::secrets::Secrets;
use crate::observe::page::{Judgement, Page};
use crate::observe::report::Identity;
use crate::shell::cluster::{Cluster, write_trace};

/// How long each delivery takes where the input comes slowly: enough for a processor to commit.
const SLOW_DELIVERY_MS: u32 = 500;

/// A flag of `klamm run`, with its value if it takes one.
pub(crate) type Flag = (&'static str, Option<String>);

/// Takes lines for people.
pub(crate) type Say<'a> = &'a (dyn Fn(&str) + Sync);

/// What is tested. Each job of a sweep has one of its own.
pub(crate) trait Program: Send {
    /// Why a run has no verdict. It ends the sweep.
    type Abort: From<Error> + Send;

    /// Runs once: its set-up, [`Host::begin`], its work, [`Host::end`], its outputs and its check, and
    /// [`Host::conclude`], which may ask for the work once more.
    fn run(&mut self, host: &Host<'_>) -> Result<(), Self::Abort>;

    /// What a person would call it.
    fn name(&self) -> String;

    /// How a person repeats the run of this name, which `flags` describe as those of `klamm run` would.
    /// If it `needs_a_sweep`, no flags can.
    fn repeat_line(&self, run: &str, flags: &[Flag], needs_a_sweep: bool) -> String;
}

/// The cluster locks this while it holds its own lock, so no call to the cluster may hold this one.
#[derive(Default)]
struct Observations {
    /// `None` while it waits for its next lap.
    outing: Option<Outing>,
    /// Whether it has no time-out.
    is_unlimited: bool,
    recorder: Recorder,
    census: Census,
    work: Option<Work>,
    /// The proxies through which a call has gone.
    called: BTreeSet<Name>,
    /// Whether its time ran out or its services keep dying, so that it is not started once more.
    is_cut_short: bool,
    /// For how long the services had been quiet when their work was taken to be done.
    quiet: Duration,
    caveats: Vec<String>,
    recording: Option<Recording>,
    restart: Option<Restart>,
}

/// What a program is given for one run.
pub(crate) struct Host<'a> {
    pub cluster: &'a Cluster,
    pub timeout: Option<Duration>,
    pub secrets: Secrets,
    /// The run's `KLAMM_TMP`. Unless the program sets this, it is taken to keep files.
    pub folder: OnceCell<PathBuf>,
    setup: &'a Setup,
    /// That of its latest lap.
    lap: RefCell<Setup>,
    relay: Option<Relay<'a>>,
    started: Instant,
    observations: Arc<Mutex<Observations>>,
}

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The program may have removed the rule.
pub(super) fn has_struck(rules: &[Rule], id: u64) -> bool {
    rules.iter().any(|rule| rule.id == id && rule.has_struck())
}

impl Host<'_> {
    fn observed(&self) -> MutexGuard<'_, Observations> {
        lock(&self.observations)
    }

    fn witness(&self) -> Witness {
        let (observations, started) = (self.observations.clone(), self.started);
        let takes_census = self.setup.takes_census;
        Box::new(move |request| {
            let (mut seen, now) = (lock(&observations), started.elapsed());
            match (&request.callee, request.cue) {
                (Some(callee), _) => _ = seen.called.insert(callee.proxy.clone()),
                (_, Some(Cue::Rebalance | Cue::Input)) => return,
                _ => seen.recorder.note(request, now),
            }
            seen.work
                .iter_mut()
                .for_each(|work| work.at(now).note(request));
            if takes_census && seen.restart.is_none() {
                seen.census.note(request, now.as_millis() as u32);
            }
        })
    }

    pub(crate) fn run_name(&self) -> &str {
        &self.setup.name
    }

    /// How many rounds of input it has had by the end of its lap.
    pub(crate) fn rounds(&self) -> u32 {
        self.lap.borrow().input.rounds
    }

    /// Fails if the run is to end now. It then counts as not made.
    pub(crate) fn go_on(&self) -> Result<(), Error> {
        self.setup.lookout.go_on()
    }

    /// The longest wait for a step that cannot ask [`Host::go_on`] meanwhile.
    pub(crate) fn patience(&self) -> Duration {
        self.timeout
            .unwrap_or(Duration::MAX)
            .min(self.setup.lookout.time_left())
    }

    /// The processes of the program. Each one's place is its id.
    pub(crate) fn processes(&self) -> &[Process] {
        &self.setup.cluster.processes
    }

    /// From here on, faults strike and requests count.
    pub(crate) fn begin(&self) -> Result<(), Error> {
        let (cluster, setup) = (self.cluster, self.setup);
        let has_services = setup.services.is_some();
        cluster.load_inputs(
            &setup.input.inputs,
            if has_services {
                setup.feeding.instalments()
            } else {
                1
            },
        )?;
        if setup.feeding == Feeding::Slowly && !setup.feeds_services() {
            let slow = Fault::delay_response().api(Api::Fetch).delivery(true);
            let id = cluster.add_fault(slow.ms(SLOW_DELIVERY_MS).always())?;
            cluster.make_optional(&[id])?;
            cluster.ration_fetches()?;
        }
        cluster.arm_faults(true)?;
        if !has_services {
            cluster.feed_all()?;
        }
        self.begin_spell()
    }

    fn begin_spell(&self) -> Result<(), Error> {
        let seq = self.cluster.last_seq()?;
        let mut seen = self.observed();
        seen.recorder.spells.push(seq + 1..u64::MAX);
        seen.work
            .iter_mut()
            .for_each(|work| work.at(self.started.elapsed()).note_progress());
        Ok(())
    }

    /// Its time is up. This comes before it is told to stop, which changes what it asks for.
    pub(crate) fn timed_out(&self) {
        // A cluster that has failed is reported when the run ends.
        if let Ok(page) = self.cluster.page() {
            self.observed()
                .recorder
                .note_time_out(&page, self.started.elapsed());
        }
    }

    /// What it was waiting for when its time was up.
    pub(crate) fn last_words(&self) -> String {
        let trouble = self.observed().recorder.trouble.clone();
        trouble.map(|it| it.words).unwrap_or_default()
    }

    /// Disarms the faults, and heals the cluster.
    pub(crate) fn end(&self, command: &Ending) -> Result<(), Error> {
        let (cluster, ms) = (self.cluster, self.started.elapsed().as_millis() as u32);
        let orphans = cluster.orphans()?;
        cluster.end_program()?;
        for orphan in orphans.iter().filter(|_| self.setup.expire_orphans) {
            // It may have timed out by itself meanwhile.
            let _ = cluster
                .act(Action::expire_transaction().transactional_id(&orphan.transactional_id));
        }
        let excuses =
            |rule: &Rule| rule.has_struck() && self.setup.excusing_rules.contains(&rule.id);
        let is_excused = cluster.rules()?.iter().any(excuses);
        let (standing, seq) = (cluster.standing()?, cluster.last_seq()?);
        let mut seen = self.observed();
        if seen.work.is_none() && seen.restart.is_none() {
            seen.census.end_ms = ms;
        }
        seen.recorder.gave_up =
            is_excused && seen.restart.is_none() && matches!(command, Ending::Failed { .. });
        seen.recorder.orphans = orphans;
        seen.recorder.note_offsets(&standing);
        seen.recorder
            .spells
            .last_mut()
            .into_iter()
            .for_each(|spell| spell.end = seq + 1);
        Ok(())
    }

    /// Whether the work is to be checked: not if it was given up, nor if its copies are not held against it.
    pub(crate) fn wants_check(&self) -> bool {
        let seen = self.observed();
        !seen.recorder.gave_up && seen.restart != Some(Restart::Owing)
    }

    fn record(&self, printed: &[Printed]) -> Result<Recording, Error> {
        let (page, terms) = (self.cluster.page()?, &self.lap.borrow().terms);
        let report = page
            .snapshot
            .report_by(|topic| terms.demands.identity(topic));
        let topics = terms.reads_records().then(|| page.snapshot.logs());
        let input_changes = self.cluster.input_changes()?;
        let seen = self.observed();
        let mut run = seen
            .recorder
            .record(&page, report, topics.unwrap_or_default(), printed);
        run.input_changes = input_changes;
        let has_guessed = self.setup.services.as_ref().is_some_and(|it| !it.has_until);
        run.waited = (has_guessed && run.trouble.is_none()).then_some(seen.quiet);
        seen.work
            .iter()
            .for_each(|work| work.complete(&mut run, seen.recorder.stopped));
        Ok(run)
    }

    /// Gives why the program is to be started once more, if it is. Then the steps from its work on are repeated.
    pub(crate) fn conclude(
        &self,
        endings: Endings,
        printed: &[Printed],
    ) -> Result<Option<Restart>, Error> {
        let mut run = self.record(printed)?;
        run.endings = endings;
        let mut seen = self.observed();
        let mut again = None;
        match seen.recording.take() {
            Some(mut first) if seen.restart == Some(Restart::Owing) => {
                let ended_well = run.ended_well();
                first.last_chance = Some(LastChance {
                    logs: run.logs,
                    ended_well,
                });
                first.endings.output = run.endings.output;
                run = first;
            }
            Some(_) => run.was_resumed = true,
            None if seen.is_cut_short => {}
            None => again = restart(&self.lap.borrow().terms, &run),
        }
        seen.recording = Some(run);
        if again.is_some() {
            (seen.restart, seen.recorder.trouble, seen.recorder.stopped) = (again, None, None);
            seen.work
                .iter_mut()
                .for_each(|work| work.resume(again == Some(Restart::Owing)));
            drop(seen);
            self.begin_spell()?;
            self.cluster.resume_program(self.witness())?;
        }
        Ok(again)
    }
}

pub(crate) struct Run {
    pub recording: Recording,
    /// The cluster as the run left it.
    page: Page,
    pub(super) took: Duration,
    /// For how long it had been quiet when it ended.
    pub(super) quiet: Duration,
    pub(super) census: Census,
    /// Whether no fault has made any difference to it.
    pub(super) is_faultless: bool,
    pub(super) has_hurried_an_orphan: bool,
    pub(super) auto_created: Vec<Name>,
    /// Of its services, and whether one began to consume after its input had begun.
    pub(super) habits: Option<(Habits, bool)>,
    /// What was only guessed about the end of their work.
    pub caveats: Vec<String>,
    called: BTreeSet<Name>,
    /// Whether a `.jsonl` trace of the whole run was written.
    streamed: Result<bool, Error>,
}

impl Run {
    pub(crate) fn execute<P: Program>(
        program: &mut P,
        setup: &Setup,
        relay: Option<Relay<'_>>,
    ) -> Result<Self, P::Abort> {
        setup.lookout.go_on()?;
        let cluster = setup.cluster.clone().start()?;
        let mut seen = Observations {
            outing: Some(setup.outing()),
            is_unlimited: setup.timeout.is_none(),
            work: setup.work(),
            ..Observations::default()
        };
        seen.recorder.form = setup.form;
        let host = Host {
            cluster: &cluster,
            timeout: setup.timeout,
            secrets: setup.secrets.clone(),
            folder: OnceCell::new(),
            setup,
            lap: setup.clone().into(),
            relay,
            started: Instant::now(),
            observations: Arc::new(seen.into()),
        };
        cluster.arm_faults(false)?;
        cluster.make_optional(&setup.own_rules)?;
        cluster.watch_requests(
            host.witness(),
            setup.terms.is_learnt || setup.services.is_some(),
        )?;
        let probe = Arc::new(Probe {
            cluster: cluster.lend(),
            observations: host.observations.clone(),
            started: host.started,
        });
        setup.lookout.follow(&probe);
        let outcome = program.run(&host);
        drop(probe);
        let (took, mut seen) = (
            host.started.elapsed(),
            std::mem::take(&mut *host.observed()),
        );
        let mut cluster = cluster.into_healthy()?;
        // A plain `run` may be a test of a full cluster.
        if let Some(shortage) = cluster.shortage(setup.terms.reads_records())? {
            let why = format!("no verdict, through no fault of the program: {shortage}");
            return Err(Error::io(why).into());
        }
        outcome?;
        setup.lookout.go_on()?;
        let page = cluster.page()?;
        let recording = seen.recording.expect("a run that ends well is concluded");
        let idle_rules = page.snapshot.rules.iter().filter(|it| !it.has_struck());
        let standing = cluster.standing()?;
        seen.census.note_replicas(&page.partitions);
        seen.census.note_processes(&setup.cluster.processes);
        seen.census.topology.note_end(&standing, &recording);
        Ok(Self {
            is_faultless: recording.counts.faults_fired
                == idle_rules.map(|it| it.hits).sum::<u64>(),
            recording,
            page,
            took: took.saturating_sub(seen.quiet),
            quiet: seen.quiet,
            census: seen.census,
            has_hurried_an_orphan: standing.has_hurried_an_orphan,
            auto_created: standing.auto_created,
            habits: seen.work.as_ref().map(Work::habits),
            caveats: seen.caveats,
            called: seen.called,
            streamed: cluster.close_trace(),
        })
    }

    /// Fails if the program has gone round one of its proxies, so that no fault could strike there.
    pub(crate) fn require_calls(&self, setup: &Setup) -> Result<(), Error> {
        match setup
            .cluster
            .proxies
            .iter()
            .find(|it| !self.called.contains(it.as_str()))
        {
            Some(name) => Err(Error::invalid(format!(
                "no verdict: no process made a call through --proxy {name}, so that dependency was not tested. \
                 The program must take its address from ${name}, and from nowhere else"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn rules(&self) -> &[Rule] {
        &self.page.snapshot.rules
    }

    pub(crate) fn was_struck_by(&self, id: u64) -> bool {
        has_struck(self.rules(), id)
    }

    /// Writes the trace, unless it was written as the run went.
    pub(crate) fn save_trace(
        &self,
        path: &Path,
        command: String,
        identity: &Identity,
        verdict: &Verdict,
    ) -> Result<(), Error> {
        if self.streamed.clone()? {
            return Ok(());
        }
        let quoting = self.page.snapshot.payloads;
        let explain = |offence: &Offence| (offence.title.clone(), offence.in_full(quoting));
        let rules = self.page.snapshot.rules.iter();
        let judgement = Judgement {
            command,
            faults: rules.map(|rule| rule.fault.to_string()).collect(),
            failures: verdict
                .offences
                .iter()
                .chain(&verdict.doubts)
                .map(explain)
                .collect(),
            is_undecided: verdict.offences.is_empty() && !verdict.doubts.is_empty(),
            report: verdict.report.clone(),
        };
        write_trace(path, &self.page, identity, Some(&judgement))
    }
}
