//! Carries out what the work of the services asks for, and tells it what their supervisor sees.

use std::path::Path;
use std::time::Duration;

use super::Host;
use super::setup::Setup;
use crate::model::error::Error;
use crate::model::fault::{Action, Rule, Times};
use crate::model::kafka::ProcessId;
use crate::observe::finding::FindingKind;
use crate::sweep::judge::debts::debts;
use crate::sweep::plan::census::Census;
use crate::sweep::run::Printed;
use crate::sweep::run::recording::Recording;
use crate::sweep::run::services::finish::advance;
use crate::sweep::run::services::words::{self, Tails};
use crate::sweep::run::services::work::{Look, NextStep, Work};

/// How a run stands when its services have done a lap, and could take another.
pub(crate) struct LapEnd<'a> {
    pub recording: Recording,
    /// That of this lap alone.
    pub(in crate::sweep) census: Census,
    pub rules: Vec<Rule>,
    /// Whether `--check` passes, when it is told of so many rounds.
    pub check: &'a mut dyn FnMut(u32) -> bool,
}

/// Gives the next lap, if there is one. Otherwise the run ends as any other does.
pub(crate) type Relay<'a> = &'a dyn Fn(LapEnd<'_>) -> Option<Setup>;

/// Beside klamm's own.
fn has_files(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|it| !it.file_name().as_encoded_bytes().starts_with(b".klamm-"))
}

#[derive(Clone, Copy)]
pub(crate) struct ServiceHost<'a>(&'a Host<'a>);

impl<'a> ServiceHost<'a> {
    /// `None` if there are no services.
    pub(crate) fn of(host: &'a Host<'a>) -> Option<Self> {
        host.setup.services.as_ref().map(|_| Self(host))
    }

    /// For the news that needs no cluster.
    pub(crate) fn tell<T>(self, news: impl FnOnce(&mut Work) -> T) -> T {
        let mut seen = self.0.observed();
        let work = seen.work.as_mut().expect("there are services");
        news(work.at(self.0.started.elapsed()))
    }

    /// Whether the services are being started once more, which COMMAND is not.
    pub(crate) fn is_restart(self) -> bool {
        self.0.observed().restart.is_some()
    }

    /// Writes input, and thaws and restarts processes, when their time has come. Any other step is left to the caller.
    pub(crate) fn advance(self) -> Result<NextStep, Error> {
        let cluster = self.0.cluster;
        let rules = cluster.rules()?;
        let is_struck = rules.iter().any(Rule::has_struck);
        let counted = rules
            .iter()
            .filter(|it| matches!(it.fault.times, Some(Times::Count(2..))));
        self.tell(|work| work.note_strikes(counted.map(|it| it.hits).sum()));
        let standing = cluster.standing()?;
        match self.tell(|work| advance(work, &standing, is_struck))? {
            NextStep::Feed(due) => {
                if cluster.feed(&due)? {
                    self.tell(Work::note_progress);
                }
            }
            NextStep::Redeploy(process) => {
                let stop = Action::stop_client().process(&self.0.processes()[process].name);
                // It may be on its way to a restart already.
                let _ = cluster.act(stop.all(true));
            }
            NextStep::EndSessions(process) => cluster.end_sessions(process)?,
            NextStep::Thaw(process) => {
                let thaw = Action::thaw_client().process(&self.0.processes()[process].name);
                // A rule may have killed it meanwhile.
                if cluster.act(thaw).is_ok() {
                    self.tell(Work::note_progress);
                }
            }
            other => return Ok(other),
        }
        Ok(NextStep::Wait)
    }

    /// It `took` so long to read the outputs.
    pub(crate) fn look(self, printed: &[Printed], took: Duration) -> Result<(), Error> {
        let time = self.0.started.elapsed().saturating_sub(took);
        let run = self.0.record(printed)?;
        let lines = run.logs.iter().filter(|log| log.is_printed);
        let unacknowledged = run
            .findings
            .iter()
            .filter(|it| it.kind == FindingKind::Unacknowledged);
        let look = Look {
            time,
            lines: lines.map(|log| log.records.len()).collect(),
            debts: debts(&self.0.lap.borrow().terms, &run, false),
            unacknowledged: unacknowledged.map(|it| it.count).sum(),
            has_files: self.0.folder.get().is_none_or(|it| has_files(it)),
        };
        self.tell(|work| work.note_look(look));
        Ok(())
    }

    /// The work is done, and the outputs have `printed` this. If another lap begins, gives its time-out.
    pub(crate) fn next_lap(
        self,
        printed: &[Printed],
        check: &mut dyn FnMut(u32) -> bool,
    ) -> Result<Option<Duration>, Error> {
        let (host, cluster) = (self.0, self.0.cluster);
        let Some(relay) = host.relay.filter(|_| !self.is_restart()) else {
            return Ok(None);
        };
        let standing = cluster.standing()?;
        if !self.tell(|work| work.is_intact(&standing)) {
            return Ok(None);
        }
        host.observed().recorder.note_offsets(&standing);
        let (outing, mut census) = {
            let mut seen = host.observed();
            (seen.outing.take(), std::mem::take(&mut seen.census))
        };
        census.note_processes(host.processes());
        let next = relay(LapEnd {
            recording: host.record(printed)?,
            census,
            rules: cluster.rules()?,
            check,
        });
        host.observed().outing = next.as_ref().map(Setup::outing).or(outing);
        let Some(lap) = next else {
            return Ok(None);
        };
        cluster.replace_faults(&lap.cluster.faults)?;
        cluster.load_inputs(&lap.input.inputs, lap.feeding.instalments())?;
        self.tell(Work::begin_lap);
        let timeout = lap.timeout.expect("a lap has a time-out");
        host.lap.replace(lap);
        Ok(Some(timeout))
    }

    /// A service's process has died by itself. Gives how long to wait before it is started again, or `None` if the
    /// run has failed. `how` goes on from "it".
    pub(crate) fn count_death(
        self,
        process: ProcessId,
        how: &str,
        tails: Tails<'_>,
    ) -> Result<Option<Duration>, Error> {
        let standing = self.0.cluster.standing()?;
        match self.tell(|work| work.count_death(process, &standing)) {
            Ok(backoff) => Ok(Some(backoff)),
            Err(count) => self
                .fail(Some((process, &count, how)), true, tails)
                .map(|()| None),
        }
    }

    /// The work has stalled or, if it `is_final`, its time is up or a process keeps dying.
    /// This comes before the processes are told to stop.
    pub(crate) fn fail(
        self,
        death: Option<(ProcessId, &str, &str)>,
        is_final: bool,
        tails: Tails<'_>,
    ) -> Result<(), Error> {
        let (standing, page) = (self.0.cluster.standing()?, self.0.cluster.page()?);
        let trouble = self.tell(|work| words::trouble(work, death, &standing, &page, tails));
        let mut seen = self.0.observed();
        (seen.recorder.trouble, seen.is_cut_short) = (Some(trouble), is_final);
        Ok(())
    }

    /// This comes before the services are told to stop. No fault strikes them while they do.
    pub(crate) fn end(self) -> Result<(), Error> {
        let cluster = self.0.cluster;
        cluster.arm_faults(false)?;
        let (standing, seq) = (cluster.standing()?, cluster.last_seq()?);
        let (quiet, caveats) = self.tell(|work| (work.quiet(), words::caveats(work, &standing)));
        let mut seen = self.0.observed();
        seen.recorder.stopped = Some(seq + 1);
        if seen.restart.is_none() {
            seen.census.end_ms = self.0.started.elapsed().saturating_sub(quiet).as_millis() as u32;
            seen.quiet = quiet;
            seen.caveats = if seen.recorder.trouble.is_none() {
                caveats
            } else {
                Vec::new()
            };
        }
        Ok(())
    }
}
