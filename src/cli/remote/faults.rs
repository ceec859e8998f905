//! `klamm fault` and `klamm do`.

use std::time::Duration;

use clap::Subcommand;
use serde_json::{Map, Value};

use super::client::ControlClient;
use crate::cli::flags::judge::duration;
use crate::model::error::Error;
use crate::model::fault::{Action, Effect, Fault};
use crate::model::table::table;

const SHARED_FIELDS: &str = "Every effect takes:
  api= topic= partition= broker= client_id= user= transactional_id= group=
  delivery= rebalance= input= proxy= call= after= skip= times= probability= ms= then=";

#[derive(Subcommand)]
pub(in crate::cli) enum FaultCommand {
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
        #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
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

pub(in crate::cli) fn fault(client: &ControlClient, command: FaultCommand) -> Result<(), Error> {
    match command {
        FaultCommand::Add { words } => {
            let fault: Fault = join(&words)?.parse()?;
            // JSON has no such number, so the cluster never learns of it.
            if let Some(chance) = fault.probability.filter(|it| !it.is_finite()) {
                tracing::warn!(
                    "probability={chance} has no effect, so every match fires: give a number from 0 to 1"
                );
            }
            let answer = client.post("/v1/faults", fault.to_json().into())?;
            client.show(&answer, |rule: Value| format!("{}\n", rule["id"]))
        }
        FaultCommand::List => client.show(&client.get("/v1/faults", &[])?, |answer: Value| {
            let rules = answer["faults"].as_array().into_iter().flatten();
            let rows = rules.filter_map(Value::as_object).cloned().map(row);
            table(["ID", "HITS", "RULE"], rows)
        }),
        FaultCommand::Remove { id } => {
            let answer = client.delete(&format!("/v1/faults/{id}"))?;
            client.show(&answer, nothing)
        }
        FaultCommand::Wait { id, hits, timeout } => {
            let hits = hits.to_string();
            let timeout_ms = timeout.as_millis().min(u32::MAX.into()).to_string();
            let query = [("wait_hits", &*hits), ("timeout_ms", &timeout_ms)];
            client.show(&client.get(&format!("/v1/faults/{id}"), &query)?, nothing)
        }
    }
}

fn row(mut rule: Map<String, Value>) -> [String; 3] {
    let id = rule.remove("id").unwrap_or_default();
    let hits = rule.remove("hits").unwrap_or_default();
    let rule = Value::from(rule);
    let words = Fault::from_json(&rule).map_or_else(|_| rule.to_string(), |it| it.to_string());
    [id.to_string(), hits.to_string(), words]
}

pub(in crate::cli) fn act(client: &ControlClient, words: &[String]) -> Result<(), Error> {
    let action: Action = join(words)?.parse()?;
    let answer = client.post("/v1/actions", action.to_json().into())?;
    client.show(&answer, nothing)
}

/// For a command that prints its answer only with `--json`.
fn nothing(_: Value) -> String {
    String::new()
}
