//! Runs a program once for each fault that could strike it, and judges each run.

mod activity;
mod compacted_input;
mod expected;
pub(crate) mod form;
pub(crate) mod judge;
pub(crate) mod junit;
mod knowledge;
mod known_faults;
mod missing;
mod names;
mod order;
mod outcome;
mod overview;
pub(crate) mod plan;
mod reordered;
pub(crate) mod run;
pub(crate) mod services;
mod standard;
pub(crate) mod summary;
mod traffic;
mod trial;
pub(crate) mod trials;
pub(crate) mod verdict;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use self::form::Form;
use self::judge::Judge;
use self::knowledge::Knowledge;
use self::plan::Case;
use self::plan::census::Census;
use self::plan::kind::FaultKind;
use self::plan::pairs::Pairing;
use self::plan::selection::Shard;
use self::run::{Program, Reminder, Run, Setup};
use self::standard::Standard;
use self::trial::Trial;
use self::trials::{Limits, Trials};
use crate::model::error::Error;
use crate::model::wording::{counted, escape, joined};
use crate::observe::finding::FindingKind;

const DENIED: [FindingKind; 4] = [
    FindingKind::Duplicate,
    FindingKind::Lost,
    FindingKind::OpenTransaction,
    FindingKind::Reordered,
];

/// When a clean run of unknown length says how it stands.
const OVERDUE: Duration = Duration::from_secs(5);

/// The same for services, which take longer to start and to commit.
pub(crate) const SERVICES_OVERDUE: Duration = Duration::from_secs(25);

/// Takes lines for people.
type Say<'a> = &'a (dyn Fn(&str) + Sync);

/// What a sweep is asked to do.
pub(crate) struct Planner {
    /// Its faults are added to every run but the clean ones. Its trace file is numbered for each failure.
    pub setup: Setup,
    pub judge: Judge,
    /// Whether anything looks at what the program does outside Kafka.
    pub has_check: bool,
    pub kinds: BTreeSet<FaultKind>,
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
}

impl Planner {
    /// With the defaults, but for the faults to try.
    pub(crate) fn new(setup: Setup, judge: Judge, kinds: BTreeSet<FaultKind>) -> Self {
        Self {
            setup,
            judge,
            has_check: false,
            kinds,
            stall: Duration::from_secs(3),
            tries_pairs: false,
            max_runs: None,
            shard: None,
            fail_fast: false,
            budget: None,
            only: None,
        }
    }

    /// Makes the clean runs, and works out what to try.
    pub(crate) fn plan<P: Program>(
        mut self,
        program: &mut P,
        say: Say<'_>,
    ) -> Result<Trials, P::Abort> {
        let limits = Limits {
            max_runs: self.max_runs,
            shard: self.shard,
            fail_fast: self.fail_fast,
            deadline: self.budget.map(|budget| Instant::now() + budget),
            seed: self.setup.cluster.seed,
            only: self.only.clone(),
        };
        let implied = Vec::from_iter(DENIED.into_iter().filter(|_| self.judge.deny.is_empty()));
        self.judge.deny.extend(&implied);
        let (standard, census, took) = clean_runs(program, &self.setup, &self.judge, say)?;
        self.setup.learn(standard.first(), standard.judge());
        let mut notes = check_identity(standard.first(), &self.judge)?;
        notes.extend(standard.first().caveats.iter().cloned());
        notes.extend(plan::thinning(&census, &self.kinds));
        let points = census.points();
        // Nothing could be found wrong with a consumer that leaves no trace.
        let is_judged = points > 0 || self.has_check;
        let cases = if is_judged {
            plan::cases(&census, &self.kinds)
        } else {
            Vec::new()
        };
        let pairing = (self.tries_pairs && self.only.is_none()).then_some(Pairing {
            clean: census,
            kinds: self.kinds,
        });
        // Clients wait up to a minute before they retry, so a fault may cost that much.
        let mut patience = Duration::from_secs(90 + (5 * took + self.stall).as_secs());
        if self.setup.services.is_some() {
            patience += services::STALL;
        }
        let trial = Trial {
            knowledge: Knowledge::new(standard).into(),
            setup: self.setup,
            implied,
            patience,
            stall_ms: self.stall.as_millis() as u32,
            pairing,
            checks_failures: self.only.is_none(),
        };
        let trials = Trials::new(trial, limits, cases, points, notes);
        say(&format!(
            "A clean run takes {:.1} s and changes state at {}: trying {}",
            took.as_secs_f64(),
            counted(points, "point"),
            trials.extent()
        ));
        Ok(trials)
    }
}

/// A judge that also holds a run to what the program does without faults, as a sweep's does.
pub(crate) fn compare<P: Program>(
    program: &mut P,
    setup: &mut Setup,
    judge: &Judge,
    say: Say<'_>,
) -> Result<Judge, P::Abort> {
    let (standard, ..) = clean_runs(program, &setup.silent(), judge, say)?;
    standard.learnt().1.iter().for_each(|note| say(note));
    setup.learn(standard.first(), standard.judge());
    Ok(standard.judge())
}

/// Two, to learn what varies. Both must pass. With how long a run takes.
fn clean_runs<P: Program>(
    program: &mut P,
    setup: &Setup,
    judge: &Judge,
    say: Say<'_>,
) -> Result<(Standard, Census, Duration), P::Abort> {
    if !setup.cluster.faults.is_empty() {
        // A mistaken rule is refused now, rather than after a long run.
        let mut builder = setup.cluster.clone();
        builder.trace = None;

        builder.start()?;
    }
    let say = &|line: &str| say(&escape(line));
    let mut setup = setup.faultless();
    setup.takes_census = true;
    let reminder = |after| Some(Reminder { after, say });
    let mut overdue = OVERDUE;
    if let Some(services) = &mut setup.services {
        services.lingers = true;
        overdue = SERVICES_OVERDUE;
    }
    let mut first = Run::execute(program, &setup, reminder(overdue))?;
    if let Some(services) = setup
        .services
        .as_mut()
        .filter(|_| first.was_fed_early && first.trouble.is_none())
    {
        // Now it is known whom the input has to wait for.
        services.habits = Some(first.habits);
        first = Run::execute(program, &setup, reminder(overdue))?;
    }
    let mut standard = Standard::new(judge.clone(), first);
    if let Some(path) = &setup.cluster.trace {
        let verdict = standard.first().verdict(&standard.judge());
        standard
            .first()
            .save_trace(path, program.name(), judge, &verdict)?;
    }
    require_pass(standard.first(), &standard.judge(), "the run", say)?;
    // A name may hold the time in seconds, and would then seem to stay the same.
    if standard.first().census.has_numbered_name() {
        std::thread::sleep(Duration::from_secs(1));
    }
    overdue += 2 * standard.first().took;
    setup.learn(standard.first(), standard.judge());
    let second = Run::execute(program, &setup.silent(), reminder(overdue))?;
    standard.learn(&second);
    require_pass(&second, &standard.judge(), "the second run", say)?;
    if !standard.loses_as_the_first(&second) {
        let message = "the runs without faults differ in the writes that they lose: the program's own flakiness";
        return Err(Error::invalid(message).into());
    }
    // A test's process is cold in its first run only, so the second shows when things will happen.
    let (typical, other) = match setup.form {
        Form::Command => (standard.first(), &second),
        Form::Test => (&second, standard.first()),
    };
    let mut census = typical.census.clone();
    census.merge(&other.census);
    let took = typical.took;
    Ok((standard, census, took))
}

fn require_pass(run: &Run, judge: &Judge, which: &str, say: Say<'_>) -> Result<(), Error> {
    let verdict = run.verdict(judge);
    if verdict.offences.is_empty() {
        return Ok(());
    }
    format!("{}{}", run.endings.output, verdict.report)
        .lines()
        .for_each(say);
    let unexplained = verdict.offences.iter().filter(|it| it.is_untold());
    unexplained.for_each(|offence| say(&offence.explanation));
    Err(Error::invalid(format!(
        "{which} without faults failed: {}",
        verdict.cause()
    )))
}

/// Refuses an identity that no record has, and gives a note for each topic with records that lack it.
pub(crate) fn check_identity(run: &Run, judge: &Judge) -> Result<Vec<String>, Error> {
    let counts = &run.report.counts;
    let identity = &judge.identity;
    // Where it is known what the command itself wrote, the topics of its set-up do not count.
    let written = run.census.topics();
    let is_judged = |topic: &&String| {
        !judge.ignores(topic) && (written.is_empty() || written.contains(topic.as_str()))
    };
    let topics = Vec::from_iter(counts.operations.keys().filter(is_judged));
    let lacking = |topic: &String| counts.unidentified.get(topic).copied().unwrap_or(0);
    let blind = Vec::from_iter(topics.iter().filter(|topic| lacking(topic) > 0));
    if !blind.is_empty()
        && topics
            .iter()
            .all(|it| lacking(it) == counts.operations[*it])
    {
        return Err(Error::invalid(format!(
            "no record in {} has the identity {identity}, so no duplicate could be found; correct --identity",
            joined(blind, " or ")
        )));
    }
    let note = |topic: &&String| {
        let records = counted(lacking(topic), "record");
        format!(
            "{topic} has {records} without the identity {identity}, whose duplicates cannot be found."
        )
    };
    Ok(blind.into_iter().map(note).collect())
}
