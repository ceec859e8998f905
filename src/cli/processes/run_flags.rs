//! The flags that say how COMMAND is run and judged.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::dependency::{is_variable, passwords, passwords_in_script};
use crate::cli::flags::cluster::ClusterFlags;
use crate::cli::flags::judge::JudgeFlags;
use crate::model::config::Timing;
use crate::model::error::Error;
use crate::model::process::Process;
use crate::model::quoting::command_line;
use crate::model::secrets::Secrets;
use crate::model::wording::joined;
use crate::sweep::host::setup::Setup;
use crate::sweep::run::Form;
use crate::sweep::run::services::Services;

const INSTANCES: i64 = 32;
/// Instances start together. Without it, the second joins just too late, and waits for a heartbeat of the first.
const JOIN_TOGETHER: (&str, &str) = ("group.initial.rebalance.delay.ms", "250");

#[derive(Args, Clone)]
#[command(next_help_heading = "Judging")]
pub(super) struct RunFlags {
    /// A shell command that never ends by itself; it is started again when it dies, and stopped when its work is
    /// done; may be repeated
    #[arg(long = "service", value_name = "CMD", value_parser = script(), help_heading = "Services")]
    pub services: Vec<OsString>,
    /// How many copies of each service; each gets KLAMM_INSTANCE, from 0
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        requires = "services",
        help_heading = "Services"
    )]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=INSTANCES))]
    instances: u16,
    /// A shell command that succeeds once the services' work is done [default: when every group has caught up]
    #[arg(long, value_name = "CMD", value_parser = script(), requires = "services",
        help_heading = "Services"
    )]
    pub until: Option<OsString>,
    /// Stand between the program and the dependency whose address this variable holds, such as DATABASE_URL, so
    /// that faults strike its calls; may be repeated
    // It has no parser, whose errors would quote a URL that is given by mistake.
    #[arg(
        long = "proxy",
        value_name = "VARIABLE",
        value_delimiter = ',',
        help_heading = "Services"
    )]
    pub proxies: Vec<String>,
    /// Take flags from this file, as keys; those on the line win [default: klamm.toml, if no program is given]
    #[arg(long, value_name = "FILE", help_heading = "Options")]
    pub config: Option<PathBuf>,
    /// A shell command to run before COMMAND; no fault strikes or counts its requests; it may append NAME=value
    /// lines to $KLAMM_ENV
    #[arg(long, value_name = "CMD")]
    pub before: Option<OsString>,
    /// A shell command to run after COMMAND, on the healed cluster; the run fails if it does; it may be run twice
    #[arg(long, value_name = "CMD")]
    pub check: Option<OsString>,
    #[command(flatten)]
    pub judging: JudgeFlags,
    /// Time out the transactions that killed processes left open, before judging [default with --service]
    #[arg(long)]
    expire_orphans: bool,
    /// Start COMMAND again when it fails, up to N times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub restarts: u32,
    /// The program to run, and its arguments; with --service it is optional, and runs beside the services
    #[arg(
        last = true,
        required_unless_present = "services",
        value_name = "COMMAND",
        help_heading = "Arguments"
    )]
    pub command: Vec<OsString>,
}

impl RunFlags {
    pub(super) fn setup(&self, cluster: &ClusterFlags) -> Result<Setup, Error> {
        let mut setup = self.judging.setup(Form::Command, cluster)?;
        if !self.proxies.iter().all(|name| is_variable(name)) {
            return Err(Error::invalid(
                "--proxy takes the name of a variable, such as DATABASE_URL, and not its value",
            ));
        }
        if BTreeSet::from_iter(&self.proxies).len() < self.proxies.len() {
            return Err(Error::invalid("--proxy names a variable twice"));
        }
        if !self.proxies.is_empty() {
            setup.secrets.add(self.passwords());
        }
        let cluster = &mut setup.cluster;
        cluster.proxies.clone_from(&self.proxies);
        cluster.processes = self.processes();
        let has_services = self.instances() > 0;
        if has_services {
            // One for each process, and one for the set-up and the checks.
            cluster.listener_copies = cluster.processes.len() + 1;
        }
        if self.instances() > 1 && cluster.timing == Timing::Prompt {
            cluster
                .settings
                .insert(0, (JOIN_TOGETHER.0.into(), JOIN_TOGETHER.1.into()));
        }
        let mut services = Services::default();
        services.has_until = self.until.is_some();
        services.has_timeout = setup.timeout.is_some();
        services.has_printed_output = !self.judging.outputs.is_empty();
        services.restarts = self.restarts;
        setup.services = has_services.then_some(services);
        setup.has_check = self.check.is_some();
        setup.expire_orphans = self.expire_orphans || has_services;
        Ok(setup)
    }

    /// Those of the dependencies, also where a script sets their variables.
    fn passwords(&self) -> Vec<String> {
        let values = self.proxies.iter().filter_map(std::env::var_os);
        let scripts = self
            .before
            .iter()
            .chain(&self.services)
            .chain(&self.until)
            .chain(&self.check);
        let outputs = self.judging.outputs.iter().map(|(_, script)| script.into());
        let scripts = scripts.chain(&self.command).cloned().chain(outputs);
        let written = scripts.flat_map(|it| passwords_in_script(&it.to_string_lossy()));
        values
            .flat_map(|it| passwords(&it.to_string_lossy()))
            .chain(written)
            .collect()
    }

    /// Of each service, or 0 if there is none.
    pub(super) fn instances(&self) -> u16 {
        if self.services.is_empty() {
            0
        } else {
            self.instances
        }
    }

    pub(super) fn processes(&self) -> Vec<Process> {
        let command = (!self.command.is_empty()).then(Process::command);
        let instances = |service| {
            (0..self.instances).map(move |instance| Process::of_service(service, instance))
        };
        command
            .into_iter()
            .chain((0..self.services.len()).flat_map(instances))
            .collect()
    }

    /// COMMAND and the services, as a shell would run them side by side.
    pub(super) fn name(&self, secrets: &Secrets) -> String {
        let mask = |word: &OsString| secrets.mask(&word.to_string_lossy());
        let words = Vec::from_iter(self.command.iter().map(mask));
        let command = (!words.is_empty()).then(|| command_line(&words));
        joined(self.services.iter().map(mask).chain(command), " & ")
    }
}

/// An empty one, as from a variable that is not set, would succeed at once.
fn script() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new().try_map(|text| {
        let is_blank = text.as_encoded_bytes().trim_ascii().is_empty();
        if is_blank {
            Err("give a shell command")
        } else {
            Ok(text)
        }
    })
}
