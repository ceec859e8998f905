//! The runs without faults. They differ on purpose in what must not matter, and give the terms.

use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use super::host::lookout::SILENCE;
use super::host::setup::Setup;
use super::host::{Program, Run, Say};
use super::judge::output::Unsettled;
use super::judge::terms::Terms;
use super::judge::verdict::cause;
use super::plan::census::Census;
use super::run::Form;
use super::run::services::Feeding;
use super::summary::SHARING;
use crate::model::error::Error;
use crate::model::fault::Action;
use crate::model::kafka::Name;
use crate::model::wording::escape;

/// When a command of unknown length says how it stands. Services take longer to start and to commit.
const OVERDUE: Duration = Duration::from_secs(5);
/// What the run with slow input may take beyond the others.
const SLOW_RUN: Duration = Duration::from_secs(180);
/// A record or a name may hold the time in seconds, and must be seen to vary.
const GAP: Duration = Duration::from_millis(1050);

/// What the clean runs have shown, besides the terms.
pub(crate) struct CleanRuns {
    pub(super) census: Census,
    /// That of a run which had all its input together.
    pub(super) at_once: Census,
    pub(super) took: Duration,
    pub(super) caveats: Vec<String>,
}

/// Makes them, prints the terms, and gives `setup` those. With several `programs`, two of the runs go side by side.
pub(crate) fn learn<P: Program>(
    programs: &mut [P],
    setup: &mut Setup,
    say: Say<'_>,
) -> Result<CleanRuns, P::Abort> {
    let overdue = if setup.services.is_some() {
        SILENCE
    } else {
        OVERDUE
    };
    let lookout = setup.lookout.clone();
    lookout.telling(overdue, SILENCE, say, || {
        make(programs, setup, &|line| say(&escape(line)))
    })
}

fn make<P: Program>(
    programs: &mut [P],
    setup: &mut Setup,
    say: Say<'_>,
) -> Result<CleanRuns, P::Abort> {
    if !setup.cluster.faults.is_empty() {
        // A mistaken rule is refused now, rather than after a long run.
        let mut builder = setup.cluster.clone();
        builder.trace = None;
        builder.start()?;
    }
    let given = setup.clone();
    let demands = setup.terms.demands.clone();
    setup.terms = Terms::before_learning(demands.clone()).into();
    let mut clean = Setup {
        takes_census: true,
        ..setup.faultless()
    };
    let first = first_run(&mut programs[0], &mut clean)?;
    let rounds = match setup.input.rounds {
        ..=1 => String::new(),
        rounds => format!(". It had {rounds} rounds of --input, as $KLAMM_ROUNDS tells"),
    };
    require_pass(
        &first,
        &clean,
        "the run without faults failed",
        &rounds,
        say,
    )?;
    first.require_calls(&clean)?;
    thread::sleep(GAP.saturating_sub(first.quiet));
    if let Some(services) = &mut setup.services {
        services.habits = first.habits.clone().map(|it| it.0);
        // A consumer may take minutes to notice a new topic, but notices it at once if a fault restarts it.
        let create = |name: &Name| Action::create_topic().topic(&**name);
        setup
            .cluster
            .topics
            .extend(first.auto_created.iter().map(create));
    }
    clean = Setup {
        services: setup.services.clone(),
        ..clean.silent()
    };
    clean.cluster.topics.clone_from(&setup.cluster.topics);
    let mut runs = vec![first];
    runs.extend(later_runs(programs, &clean)?);
    let is_read = |run: &Run, topic: &Name| run.recording.reads.has_read(topic);
    let was_overlooked = |topic| !is_read(&runs[0], topic) && is_read(&runs[1], topic);
    if setup.services.is_some() && runs[0].auto_created.iter().any(was_overlooked) {
        let topics = std::mem::take(&mut setup.cluster.topics);
        *setup = given;
        setup.cluster.topics = topics;
        return make(programs, setup, say);
    }
    let advice = match programs.len() {
        1 => format!(". {SHARING}"),
        _ => format!(". Two of them went side by side. {SHARING} Then give --jobs 1"),
    };
    for run in &runs[1..] {
        require_pass(
            run,
            &clean,
            "a later run without faults failed",
            &advice,
            say,
        )?;
    }
    let learn = |runs: &[Run]| {
        let recordings = Vec::from_iter(runs.iter().map(|it| &it.recording));
        Terms::learn(&demands, &recordings, setup.has_check)
    };
    // As a file does that each run adds to. One that got its input at once may differ for that reason.
    let sizes = |run: &Run| Vec::from_iter(run.recording.logs.iter().map(|log| log.records.len()));
    let mut alike = runs.iter().take(if setup.feeds_services() { 2 } else { 3 });
    let grows = alike.any(|run| sizes(run) != sizes(&runs[0]));
    let secrets = &setup.secrets;
    let refuse = |why: Unsettled| {
        let advice = if grows && !why.is_merged { &advice } else { "" };
        Error::invalid(format!("no verdict: {}{advice}", secrets.mask(&why.words)))
    };
    let mut terms = learn(&runs).map_err(refuse)?;
    if terms.wants_a_slow_run() {
        clean.feeding = Feeding::Slowly;
        clean.timeout.get_or_insert(SLOW_RUN + 5 * runs[0].took);
        let slow = Run::execute(&mut programs[0], &clean, None)?;
        let ended_well = slow.recording.ended_well();
        runs.push(slow);
        // It counts only as a sign of merging: a program need not be patient with so slow a broker.
        match learn(&runs) {
            Ok(wider) if ended_well && wider.outputs.len() == terms.outputs.len() => terms = wider,
            Err(why) if ended_well && why.is_merged => return Err(refuse(why).into()),
            _ => {}
        }
    }
    terms.words().iter().for_each(|line| say(line));
    setup.terms = terms.into();
    // A test's process is cold in its first run only, so the second shows when things will happen.
    let (typical, other) = match setup.form {
        Form::Command => (&runs[0], &runs[1]),
        Form::Test => (&runs[1], &runs[0]),
    };
    let mut census = typical.census.clone();
    census.merge(&other.census);
    census.is_judged_outside =
        setup.has_check || setup.terms.outputs.iter().any(|it| it.is_printed);
    Ok(CleanRuns {
        at_once: if setup.feeds_services() {
            &runs[2]
        } else {
            typical
        }
        .census
        .clone(),
        census,
        took: typical.took,
        caveats: runs[0].caveats.clone(),
    })
}

/// One as the first was, and one whose input comes all at once, where that differs or they can go side by side.
fn later_runs<P: Program>(programs: &mut [P], setup: &Setup) -> Result<Vec<Run>, P::Abort> {
    let at_once = Setup {
        feeding: Feeding::AtOnce,
        ..setup.clone()
    };
    let [one, other, ..] = programs else {
        let setups = [Some(setup), setup.feeds_services().then_some(&at_once)];
        return setups
            .iter()
            .flatten()
            .map(|it| Run::execute(&mut programs[0], it, None))
            .collect();
    };
    thread::scope(|scope| {
        let third = scope.spawn(|| Run::execute(other, &at_once, None));
        let second = Run::execute(one, setup, None);
        let third = third.join().unwrap_or_else(|panic| resume_unwind(panic));
        Ok(vec![second?, third?])
    })
}

fn first_run<P: Program>(program: &mut P, setup: &mut Setup) -> Result<Run, P::Abort> {
    setup.services.iter_mut().for_each(|it| it.is_first = true);
    let mut run = Run::execute(program, setup, None)?;
    if let (Some(services), Some((habits, true)), None) =
        (&mut setup.services, &run.habits, &run.recording.trouble)
    {
        // Now it is known whom the input has to wait for.
        services.habits = Some(habits.clone());
        run = Run::execute(program, setup, None)?;
    }
    if let Some(path) = &setup.cluster.trace {
        run.save_trace(
            path,
            program.name(),
            &setup.cluster.identity,
            &setup.verdict(&run.recording),
        )?;
    }
    Ok(run)
}

fn require_pass(
    run: &Run,
    setup: &Setup,
    news: &str,
    advice: &str,
    say: Say<'_>,
) -> Result<(), Error> {
    let verdict = setup.verdict(&run.recording);
    if verdict.offences.is_empty() {
        return Ok(());
    }
    let output = &run.recording.endings.output;
    format!("{output}{}", verdict.report).lines().for_each(say);
    let unexplained = verdict.offences.iter().filter(|it| it.is_untold());
    unexplained.for_each(|offence| say(&offence.explanation));
    if let Some(first) = run.recording.events.iter().find_map(|it| it.kind.denial()) {
        say(&format!("A run without faults was denied {first}."));
    }
    Err(Error::invalid(format!(
        "{news}: {}{advice}",
        cause(&verdict.offences)
    )))
}
