//! `klamm fault` and `klamm do`.

use std::time::Duration;

use clap::Subcommand;
use minreq::Method;
use serde_json::{Map, Value};

use super::client::Client;
use crate::model::error::Error;
use crate::model::fault::{Action, Effect, Fault};
use crate::model::table::table;

const SHARED_FIELDS: &str = "Every effect takes:
  api= topic= partition= broker= client_id= transactional_id= group=
  skip= times= probability= ms= then=";

#[derive(Subcommand)]
pub(super) enum FaultCommand {
    /// Add a rule, and print its id
    #[command(after_help = format!("Effects, with the fields of their own:{}\n\n{SHARED_FIELDS}", Effect::HELP))]
    Add {
        /// An effect and field=value pairs, such as: drop-response api=Produce topic=orders times=2
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// List the rules, with how often each has fired
    List,
    /// Remove a rule, with any requests that it holds
    Remove { id: u64 },
    /// Wait until a rule has fired; exit 124 if it does not in time
    Wait {
        id: u64,
        /// How often it must have fired
        #[arg(long, value_name = "N", default_value_t = 1)]
        hits: u64,
        /// How long to wait
        #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = super::run_flags::duration)]
        timeout: Duration,
    },
}

/// WORDS may come as one argument, or as the shell has split them.
fn join(words: &[String]) -> Result<String, Error> {
    match words {
        [all] => Ok(all.clone()),
        _ => shlex::try_join(words.iter().map(String::as_str))
            .map_err(|error| Error::invalid(error.to_string())),
    }
}

pub(super) fn fault(client: &Client, command: FaultCommand) -> Result<(), Error> {
    let quietly = |answer: String| client.show(&answer, |_: Value| String::new());
    match command {
        FaultCommand::Add { words } => {
            let rule = join(&words)?.parse::<Fault>()?.to_json();
            client.show(
                &client.call(Method::Post, "/v1/faults", &[], Some(rule.into()))?,
                |rule: Value| format!("{}\n", rule["id"]),
            )
        }
        FaultCommand::List => client.show(&client.get("/v1/faults", &[])?, |answer: Value| {
            table(
                ["ID", "HITS", "RULE"],
                answer["faults"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_object)
                    .cloned()
                    .map(row),
            )
        }),
        FaultCommand::Remove { id } => {
            quietly(client.call(Method::Delete, &format!("/v1/faults/{id}"), &[], None)?)
        }
        FaultCommand::Wait { id, hits, timeout } => {
            let timeout_ms = timeout.as_millis().min(u32::MAX.into()).to_string();
            quietly(client.get(
                &format!("/v1/faults/{id}"),
                &[
                    ("wait_hits", &hits.to_string()),
                    ("timeout_ms", &timeout_ms),
                ],
            )?)
        }
    }
}

fn row(mut rule: Map<String, Value>) -> [String; 3] {
    let [id, hits] = ["id", "hits"].map(|field| rule.remove(field).unwrap_or_default().to_string());
    let rule = Value::from(rule);
    [
        id,
        hits,
        Fault::from_json(&rule).map_or_else(|_| rule.to_string(), |fault| fault.to_string()),
    ]
}

pub(super) fn act(client: &Client, words: &[String]) -> Result<(), Error> {
    let action = join(words)?.parse::<Action>()?.to_json();
    client.show(
        &client.call(Method::Post, "/v1/actions", &[], Some(action.into()))?,
        |_: Value| String::new(),
    )
}
