//! Keeps the services of a run going, with COMMAND beside them, until their work is done.

mod member;
mod until;

use std::ffi::OsStr;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use self::member::Member;
use self::until::Until;
use super::launch::{Abort, Launcher, shell};
use super::printing::{self, Printing, TICK};
use super::run_flags::RunFlags;
use super::supervise::{Exit, GRACE, Supervisor, pass_on};
use crate::model::kafka::ProcessId;
use crate::model::process::Condition;
use crate::model::secrets::Secrets;
use crate::sweep::host::services::ServiceHost;
use crate::sweep::run::services::work::{NextStep, Work};
use crate::sweep::run::{Ending, Printed};

pub(super) struct Crew<'a> {
    supervisor: &'a mut Supervisor,
    launcher: Launcher<'a>,
    work: ServiceHost<'a>,
    members: Vec<Member<'a>>,
    outputs: &'a [(String, String)],
    /// What those last printed.
    printed: Vec<Printed>,
    check: Option<&'a OsStr>,
    until: Option<Until<'a>>,
    /// COMMAND's.
    restarts: u32,
    exit: Exit,
}

fn tails<'a>(
    members: &'a [Member<'_>],
    until: Option<&'a Until<'_>>,
    secrets: &'a Secrets,
) -> impl Fn(Option<ProcessId>) -> String {
    move |process| match process {
        Some(id) => members[id].output.tail.text(secrets),
        None => until.map(|it| it.output.clone()).unwrap_or_default(),
    }
}

impl<'a> Crew<'a> {
    pub(super) fn new(
        supervisor: &'a mut Supervisor,
        launcher: Launcher<'a>,
        flags: &'a RunFlags,
        work: ServiceHost<'a>,
    ) -> Self {
        let members = launcher
            .host
            .processes()
            .iter()
            .enumerate()
            .map(|(id, process)| {
                let words = match process.service() {
                    Some(service) => shell(&flags.services[service]).to_vec(),
                    None => flags.command.iter().map(AsRef::as_ref).collect(),
                };
                Member::new(id, process, words)
            });
        Self {
            supervisor,
            launcher,
            work,
            members: members.collect(),
            outputs: &flags.judging.outputs,
            printed: Vec::new(),
            check: flags.check.as_deref(),
            until: flags.until.as_deref().map(Until::new),
            restarts: flags.restarts,
            exit: Exit::SUCCESS,
        }
    }

    /// Gives how COMMAND has ended. Without one, that is well.
    pub(super) fn run(mut self) -> Result<(Exit, Ending), Abort> {
        let outcome = self.supervise();
        let ended = self.work.end();
        let stopped = self.stop();
        outcome?;
        ended?;
        stopped?;
        let said = self.members[0]
            .output
            .tail
            .text(&self.launcher.host.secrets);
        Ok((self.exit, self.exit.ending(said)))
    }

    fn supervise(&mut self) -> Result<(), Abort> {
        let (host, work) = (self.launcher.host, self.work);
        if work.is_restart() && self.members[0].process.instance.is_none() {
            host.cluster
                .drop_process(0, Exit::SUCCESS, Condition::Ended)?;
        }
        let mut printing = None;
        let mut deadline = host.timeout.map(|timeout| Instant::now() + timeout);
        loop {
            let conditions = host.cluster.conditions()?;
            for (id, condition) in conditions.iter().enumerate() {
                if !self.tend(id, *condition)? {
                    return Ok(());
                }
            }
            let step = work.advance()?;
            let is_overdue = deadline.is_some_and(|it| it <= Instant::now());
            if step == NextStep::Done {
                let Some(timeout) = self.next_lap()? else {
                    return Ok(());
                };
                deadline = Some(Instant::now() + timeout);
                continue;
            }
            if step == NextStep::Stalled || is_overdue {
                return Ok(work.fail(
                    None,
                    is_overdue,
                    &tails(&self.members, self.until.as_ref(), &host.secrets),
                )?);
            }
            if let Some(until) = &mut self.until {
                if step != NextStep::Ask {
                    until.cancel();
                } else if until.poll(self.launcher)? {
                    work.tell(Work::note_until_passed);
                }
            }
            // Otherwise what it would print is out of date.
            let running = printing.take();
            if step == NextStep::Look {
                let mut running =
                    running.map_or_else(|| Printing::start(self.outputs, self.launcher), Ok)?;
                match running.poll(host) {
                    Some(printed) => {
                        work.look(&printed, running.started.elapsed())?;
                        self.printed = printed;
                    }
                    None => printing = Some(running),
                }
            }
            let signal = self.supervisor.pause(host, &conditions, TICK)?;
            if let Some(signal) = self.supervisor.interrupted {
                return Err(Abort::Interrupted(signal));
            }
            if let Some(signal) = signal {
                let running = self.members.iter().filter(|member| !member.is_frozen);
                pass_on(signal, &Vec::from_iter(running.flat_map(|it| &it.group)));
            }
        }
    }

    /// Gives its time-out, if there is one.
    fn next_lap(&mut self) -> Result<Option<Duration>, Abort> {
        let mut outcome = Ok(());
        let timeout = self.work.next_lap(&self.printed, &mut |rounds| {
            let script = self
                .check
                .map(|it| ("check".into(), it.to_string_lossy().into()));
            let launcher = Launcher {
                rounds: Some(rounds),
                ..self.launcher
            };
            let printed = printing::print(script.as_slice(), launcher, self.supervisor);
            let has_passed = printed.iter().flatten().any(|it| it.text.is_ok());
            outcome = std::mem::replace(&mut outcome, Ok(())).and(printed.map(drop));
            has_passed
        })?;
        outcome.map(|()| timeout)
    }

    /// Brings a process into its condition, and sees to its death. Gives whether the run goes on.
    fn tend(&mut self, id: ProcessId, condition: Condition) -> Result<bool, Abort> {
        if let Condition::Stopping { grace_ms, .. } = condition {
            return self
                .deploy(id, Duration::from_millis(grace_ms.into()))
                .map(|()| true);
        }
        let member = &mut self.members[id];
        let is_wanted = member.group.is_none() && condition != Condition::Ended;
        if is_wanted && condition == Condition::Crashed {
            self.launcher
                .host
                .cluster
                .drop_process(id, Exit::Crashed, Condition::Running)?;
        } else if is_wanted && member.due.is_none_or(|due| due <= Instant::now()) {
            self.work.tell(|work| work.note_start(id));
            self.launcher.host.cluster.note_start(id)?;
            member.start(self.launcher)?;
        }
        let Some(group) = &member.group else {
            return Ok(true);
        };
        if let Some(exit) = (condition == Condition::Crashed)
            .then_some(Exit::Crashed)
            .or_else(|| group.exit())
        {
            return self.replace(id, exit);
        }
        if member.is_frozen != condition.is_frozen() {
            member.is_frozen = condition.is_frozen();
            group.freeze(member.is_frozen);
            let what = if member.is_frozen { "frozen" } else { "thawed" };
            self.launcher
                .scratch
                .note(&format!("klamm: {} is {what}", member.process.name));
        }
        Ok(true)
    }

    /// The cluster knows whether it is to be started again.
    fn deploy(&mut self, id: ProcessId, grace: Duration) -> Result<(), Abort> {
        let member = &mut self.members[id];
        let how = match member.stop(grace) {
            None => return Ok(()),
            Some(true) => "ended on SIGTERM",
            Some(false) => "outlived its grace after SIGTERM, and was killed",
        };
        member.bury(self.launcher);
        self.launcher
            .host
            .cluster
            .drop_process(id, how, Condition::Running)?;
        self.work.tell(|work| work.note_death(id, true));
        self.launcher
            .scratch
            .note(&format!("klamm: {} {how}", member.process.name));
        Ok(())
    }

    /// Gives whether the run goes on.
    fn replace(&mut self, id: ProcessId, exit: Exit) -> Result<bool, Abort> {
        let Launcher { host, scratch, .. } = self.launcher;
        self.members[id].bury(self.launcher);
        let exit = self.launcher.cause_of_death(id, exit)?;
        let backoff = if self.members[id].process.instance.is_some() && exit != Exit::Crashed {
            let how = match exit {
                Exit::SUCCESS => format!("{exit}, but a service must stay in the foreground"),
                _ => exit.to_string(),
            };
            let tails = tails(&self.members, None, &host.secrets);
            match self.work.count_death(id, &how, &tails)? {
                Some(backoff) => backoff,
                None => return Ok(false),
            }
        } else if exit.earns_a_restart(&mut self.restarts) {
            Duration::ZERO
        } else {
            self.exit = exit;
            host.cluster.drop_process(id, exit, Condition::Ended)?;
            self.work.tell(|work| work.note_death(id, false));
            return Ok(exit == Exit::SUCCESS);
        };
        host.cluster.drop_process(id, exit, Condition::Running)?;
        self.work.tell(|work| work.note_death(id, true));
        let member = &mut self.members[id];
        member.due = Some(Instant::now() + backoff);
        let name = &member.process.name;
        scratch.note(&format!("klamm: {name} {exit}; starting it again"));
        Ok(true)
    }

    /// They may end in any way.
    fn stop(&mut self) -> Result<(), Abort> {
        let host = self.launcher.host;
        self.until = None;
        while self
            .members
            .iter_mut()
            .map(|it| it.stop(GRACE))
            .filter(Option::is_none)
            .count()
            > 0
        {
            self.supervisor
                .pause(host, &host.cluster.conditions()?, TICK)?;
        }
        let groups = self.members.iter().flat_map(|member| &member.group);
        groups.for_each(|group| group.signal_all(Signal::KILL));
        for member in &mut self.members {
            member.bury(self.launcher);
            host.cluster.drop_process(
                member.id,
                "was stopped at the end of the run",
                Condition::Ended,
            )?;
        }
        Ok(())
    }
}
