//! The flags that say how a run is judged.

use std::time::Duration;

use clap::Args;

use super::cluster::ClusterFlags;
use crate::model::error::Error;
use crate::model::spelling;
use crate::observe::finding::FindingKind;
use crate::observe::report::Identity;
use crate::sweep::host::setup::Setup;
use crate::sweep::judge::demands::{ALWAYS_DENIED, ANY, Demands, check_output_names, split_output};
use crate::sweep::run::Form;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Denial {
    Finding(FindingKind),
    GivingUp,
}

#[derive(Args, Clone)]
pub(in crate::cli) struct JudgeFlags {
    /// What the outputs, or those that match, promise: exactly-once, at-least-once or last-value, and after a comma
    /// ordered or unordered; may be repeated [default: exactly-once; last-value if compacted or merged]
    #[arg(long = "promise", value_name = "[OUTPUT=]PROMISE", value_parser = promise)]
    pub promises: Vec<String>,
    /// An output outside Kafka: a shell command that prints it after the work, one record a line; may be repeated
    #[arg(long = "output", value_name = "NAME=CMD", value_parser = output)]
    pub outputs: Vec<(String, String)>,
    /// Fail on these findings, or on gave-up; kinds outside the default add to it
    /// [default: duplicate,lost,open-transaction,reordered; none for run without --compare]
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
    /// What makes two records the same operation: record, key, value, header:NAME or json:PATH; may be repeated
    /// [default: the record, without the parts that vary between clean runs]
    #[arg(long = "identity", value_name = "[OUTPUT=]ID", value_parser = identity)]
    identities: Vec<(String, Identity)>,
    /// End a run after this long, such as 90s, restarts included; its set-up and its check each get as long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
}

impl JudgeFlags {
    pub(in crate::cli) fn setup(&self, form: Form, cluster: &ClusterFlags) -> Result<Setup, Error> {
        let mut demands = Demands {
            allow: self.allow.clone(),
            expect: self.expect.clone(),
            ignore: self.ignore.clone(),
            identities: self.identities.clone(),
            ..Demands::default()
        };
        for denial in &self.deny {
            match denial {
                Denial::Finding(kind) => demands.deny.push(*kind),
                Denial::GivingUp => demands.denies_giving_up = true,
            }
        }
        self.promises
            .iter()
            .try_for_each(|it| demands.add_promise(it))?;
        check_output_names(self.outputs.iter().map(|it| it.0.as_str()))?;
        for mistake in demands.mistakes() {
            tracing::warn!("{mistake}");
        }
        let (cluster, supply) = cluster.load(0)?;
        Ok(Setup {
            input: supply.once()?,
            supply,
            timeout: self.timeout,
            ..Setup::new(form, cluster, demands)
        })
    }
}

fn promise(text: &str) -> Result<String, Error> {
    Demands::default().add_promise(text).map(|()| text.into())
}

fn output(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('=')
        .filter(|(_, script)| !script.trim().is_empty());
    let (name, script) = parts.ok_or("give NAME=CMD, such as rows='cat $KLAMM_TMP/rows'")?;
    Ok((name.trim().into(), script.into()))
}

fn identity(text: &str) -> Result<(String, Identity), Error> {
    let (output, identity) = split_output(text);
    Ok((output.into(), identity.parse()?))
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

pub(in crate::cli) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|duration| (1..=u32::MAX.into()).contains(&duration.as_millis()))
        .ok_or("give a time from 1ms to 49 days, such as 500ms, 90s or 5m")
}
