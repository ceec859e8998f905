//! The flags that say how COMMAND is run and judged.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::cluster_flags::ClusterFlags;
use super::repeat;
use crate::model::config::Timing;
use crate::model::process::Process;
use crate::model::spelling;
use crate::model::wording::joined;
use crate::observe::finding::FindingKind;
use crate::observe::report::Identity;
use crate::sweep::judge::{ALWAYS_DENIED, ANY, Judge};
use crate::sweep::run::Setup;
use crate::sweep::services::Services;

const INSTANCES: i64 = 32;
/// Instances start together. Without it, the second joins just too late, and waits for a heartbeat of the first.
const JOIN_TOGETHER: (&str, &str) = ("group.initial.rebalance.delay.ms", "250");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Denial {
    Finding(FindingKind),
    GivingUp,
}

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
    /// A shell command to run before COMMAND; no fault strikes or counts its requests
    #[arg(long, value_name = "CMD")]
    pub before: Option<OsString>,
    /// A shell command to run after COMMAND, on the healed cluster; the run fails if it does
    #[arg(long, value_name = "CMD")]
    pub check: Option<OsString>,
    /// Fail on these findings, or on gave-up
    /// [default: none for run; duplicate,lost,open-transaction,reordered for sweep]
    #[arg(long, value_name = "KIND,…", value_delimiter = ',', value_parser = denial)]
    deny: Vec<Denial>,
    /// Tolerate up to N, or `any`, of a denied kind in a topic or glob; may be repeated
    #[arg(long, value_name = "KIND:TOPIC:N", value_parser = allowance)]
    allow: Vec<(FindingKind, String, u64)>,
    /// Fail if a topic or glob has fewer than N distinct committed operations; may be repeated
    #[arg(long, value_name = "TOPIC:N", value_parser = expectation)]
    expect: Vec<(String, u64)>,
    /// Do not judge the topics that match, such as 'connect-*'; may be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = glob)]
    ignore: Vec<String>,
    /// Time out the transactions that killed processes left open, before judging [default with --service]
    #[arg(long)]
    expire_orphans: bool,
    /// What makes two records the same operation: record, key, value or header:NAME
    #[arg(long, value_name = "ID", default_value = "record")]
    identity: Identity,
    /// Start COMMAND again when it fails, up to N times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub restarts: u32,
    /// End COMMAND after this long, such as 90s, restarts included; --before and --check each get as long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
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
    pub(super) fn judge(&self) -> Judge {
        let mut judge = Judge::default();
        for denial in &self.deny {
            match denial {
                Denial::Finding(kind) => judge.deny.push(*kind),
                Denial::GivingUp => judge.denies_giving_up = true,
            }
        }
        judge.allow.clone_from(&self.allow);
        judge.expect.clone_from(&self.expect);
        judge.ignore.clone_from(&self.ignore);
        judge.identity = self.identity.clone();
        judge
    }

    pub(super) fn setup(&self, cluster: &ClusterFlags) -> Setup {
        let inputs = cluster.inputs();
        let mut cluster = cluster.builder(0);
        cluster.identity = self.identity.clone();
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
        let services = || {
            Services::new(
                self.judge(),
                self.until.is_some(),
                self.timeout.is_some(),
                self.restarts,
            )
        };
        Setup {
            cluster,
            timeout: self.timeout,
            inputs,
            services: has_services.then(services),
            expire_orphans: self.expire_orphans || has_services,
            own_rules: Vec::new(),
            excusing_rules: Vec::new(),
            takes_census: false,
        }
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
    pub(super) fn name(&self) -> String {
        let words = Vec::from_iter(self.command.iter().map(|it| it.to_string_lossy()));
        let command = (!words.is_empty()).then(|| repeat::command_line(&words).into());
        joined(
            self.services
                .iter()
                .map(|it| it.to_string_lossy())
                .chain(command),
            " & ",
        )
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

fn denial(text: &str) -> Result<Denial, String> {
    if spelling::choose("", text, &["gave-up"]).is_ok() {
        return Ok(Denial::GivingUp);
    }
    let kind = text
        .parse()
        .map_err(|error| format!("{error} --deny also takes gave-up"))?;
    Ok(Denial::Finding(kind))
}

fn glob(text: &str) -> Result<String, &'static str> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-*?".contains(c);
    let glob = Some(text.trim().to_owned());
    glob.filter(|glob| !glob.is_empty() && glob.chars().all(is_legal))
        .ok_or("give a topic's name, with * for any characters and ? for one")
}

fn expectation(text: &str) -> Result<(String, u64), &'static str> {
    text.split_once(':')
        .filter(|(topic, _)| !topic.is_empty())
        .and_then(|(topic, count)| Some((topic.to_owned(), count.parse().ok()?)))
        .ok_or("give TOPIC:N, such as orders:100")
}

fn allowance(text: &str) -> Result<(FindingKind, String, u64), String> {
    const HELP: &str = "give KIND:TOPIC:N, such as duplicate:orders:2 or duplicate:orders:any";
    let (kind, rest) = text.split_once(':').ok_or(HELP)?;
    let (topic, count) = match rest.split_once(':') {
        Some((topic, count)) if count.eq_ignore_ascii_case("any") => (glob(topic)?, ANY),
        _ => expectation(rest).map_err(|_| HELP)?,
    };
    match kind.parse() {
        Ok(kind) if ALWAYS_DENIED.contains(&kind) => Err(format!("{kind} is always denied")),
        Ok(kind) => Ok((kind, topic, count)),
        Err(error) => Err(format!("{error}")),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|duration| (1..=u32::MAX.into()).contains(&duration.as_millis()))
        .ok_or("give a time from 1ms to 49 days, such as 500ms, 90s or 5m")
}
