//! `klamm trace` and `klamm report`.

use clap::Args;
use serde_json::Value;

use super::client::ControlClient;
use crate::cli::console::{print, say};
use crate::model::error::{Error, ErrorKind};
use crate::model::table::list;
use crate::model::wording::{escape, joined};
use crate::observe::report::{Identity, Report};
use crate::observe::trace::Event;

const FOLLOW_WAIT_MS: &str = "30000";
/// So many are held at a time.
const PAGE_EVENTS: usize = 1000;

#[derive(Args)]
pub(in crate::cli) struct TraceFlags {
    #[command(flatten)]
    client: ControlClient,
    /// Go on printing events until the cluster stops
    #[arg(long, short)]
    follow: bool,
    /// Begin after the event with this number
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    since: u64,
}

#[derive(Args)]
pub(in crate::cli) struct ReportFlags {
    #[command(flatten)]
    client: ControlClient,
    /// What names an operation: record, key, value, header:NAME or json:PATH
    #[arg(long, value_name = "ID", default_value_t)]
    identity: Identity,
}

pub(in crate::cli) fn report(ReportFlags { client, identity }: &ReportFlags) -> Result<(), Error> {
    let answer = client.get("/v1/report", &[("identity", &identity.to_string())])?;
    client.show(&answer, |report: Report| format!("{report}\n"))
}

pub(in crate::cli) fn trace(flags: &TraceFlags) -> Result<(), Error> {
    let client = &flags.client;
    let mut since = flags.since;
    let ask = |since: u64, wait_ms| {
        let query = [
            ("since", &*since.to_string()),
            ("limit", &PAGE_EVENTS.to_string()),
            ("wait_ms", wait_ms),
        ];
        client.get("/v1/trace", &query)
    };
    let mut answer = ask(since, "")?;
    let mut text = match client.json {
        true => String::new(),
        false => row([
            "SEQ",
            "TIME (UTC)",
            "REQUEST",
            "CLIENT",
            "PARTITION",
            "EVENT",
            "DETAILS",
        ]),
    };
    loop {
        for line in answer.lines() {
            let event: Event = client.parse(line)?;
            if event.seq.saturating_sub(1) > since {
                say(format_args!(
                    "klamm: the trace has dropped the events {} to {}",
                    since + 1,
                    event.seq - 1
                ));
            }
            since = event.seq;
            text += &match client.json {
                true => format!("{line}\n"),
                false => describe(&event),
            };
        }
        let is_last = !flags.follow && answer.lines().count() < PAGE_EVENTS;
        if !print(&std::mem::take(&mut text))? || is_last {
            return Ok(());
        }
        answer = match ask(since, if flags.follow { FOLLOW_WAIT_MS } else { "" }) {
            // It has answered before, so this is its end.
            Err(error) if flags.follow && error.kind() == ErrorKind::Io => {
                say("klamm: the cluster has stopped");
                return Ok(());
            }
            next => next?,
        };
    }
}

/// Fixed widths, because under `--follow` the later rows are not known yet.
fn row([seq, time, request, client, partition, event, details]: [&str; 7]) -> String {
    let line = format!(
        "{seq:>6}  {time:12}  {request:>7}  {client:12}  {partition:12}  {event:17}  {details}"
    );
    escape(line.trim_end()) + "\n"
}

fn describe(event: &Event) -> String {
    let mut fields = serde_json::to_value(&event.kind).expect("an event has only strings for keys");
    let name = fields["event"].take();
    let partition = event.topic.as_ref().zip(event.partition);
    row([
        &event.seq.to_string(),
        &time_of_day(event.time_ms),
        &list(event.request),
        event.client_id.as_deref().unwrap_or("-"),
        &list(partition.map(|(topic, index)| format!("{topic}/{index}"))),
        name.as_str().unwrap_or_default(),
        &details(&fields),
    ])
}

fn time_of_day(unix_ms: i64) -> String {
    let hours = unix_ms / 3_600_000 % 24;
    let minutes = unix_ms / 60_000 % 60;
    let seconds = unix_ms / 1000 % 60;
    format!("{hours:02}:{minutes:02}:{seconds:02}.{:03}", unix_ms % 1000)
}

/// As `field=value` pairs, without the fields that have nothing to say.
fn details(value: &Value) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match value {
        Value::Object(fields) => {
            let pairs = fields.iter().filter_map(|(name, value)| match value {
                Value::Null => None,
                Value::Array(items) if items.is_empty() && name != "isr" => None,
                _ => Some(format!("{name}={}", details(value))),
            });
            joined(pairs, " ")
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(details), ", ")),
        Value::String(text) if !text.is_empty() && text.chars().all(is_plain) => text.clone(),
        other => other.to_string(),
    }
}
