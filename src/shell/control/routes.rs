//! What each route of the control API does.

use std::str::FromStr;
use std::time::Duration;

use hyper::StatusCode;
use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::query::QueryString;
use super::{HttpError, Reply, json, records, registry, report};
use crate::model::error::Error;
use crate::model::fault::{Action, Fault, Rule};
use crate::model::spelling;
use crate::model::time::Millis;
use crate::shell::net::Hub;

const ROUTES: &[&str] = &[
    "/v1/faults",
    "/v1/actions",
    "/v1/state",
    "/v1/records",
    "/v1/trace",
    "/v1/report",
    "/",
];
/// Under a sweep, a test sees these only once the fault has run its course.
const LOOKS: [&str; 3] = ["/v1/state", "/v1/records", "/v1/report"];
const DEFAULT_WAIT: Millis = Millis(30_000);

pub(super) async fn route(hub: &Hub, head: &Parts, body: &[u8]) -> Result<Reply, HttpError> {
    let method = head.method.as_str();
    let path = head.uri.path();
    if path != "/"
        && !path.starts_with("/v1/")
        && let Some(registry) = hub.step(|server| server.schemas())?.0
    {
        return Ok(registry::answer(registry, head, body).await?);
    }
    let parse_id = |id: &str| {
        let unknown = |_| Error::not_found(format!("there is no fault rule {id:?}"));
        id.parse().map_err(unknown)
    };
    let (path, id) = match path.strip_prefix("/v1/faults/") {
        Some(id) => ("/v1/faults", Some(parse_id(id)?)),
        None => (path, None),
    };
    let takes = |names| QueryString::parse(head.uri.query().unwrap_or_default(), names);
    if let Some(patience) = hub.calm_wait.filter(|_| LOOKS.contains(&path)) {
        // A fault that outlasts it is the test's own.
        let _ = tokio::time::timeout(patience, hub.watch(|server| !server.is_disturbed())).await;
    }
    Ok(match (method, path, id) {
        ("POST", "/v1/faults", None) => {
            takes(&[])?;
            let fault = read_body(body, Fault::from_json)?;
            let rule = hub.step(|server| server.add_fault(fault))??;
            warned(rule_json(&rule), rule.warnings())
        }
        ("GET", "/v1/faults", Some(id)) => {
            let query = takes(&["wait_hits", "timeout_ms"])?;
            json(&rule_json(&wait_for_rule(hub, id, &query).await?))
        }
        ("GET", "/v1/faults", None) => {
            takes(&[])?;
            let rules = hub.step(|server| server.faults().rules().to_vec())?;
            json(&json!({ "faults": Vec::from_iter(rules.iter().map(rule_json)) }))
        }
        ("DELETE", "/v1/faults", Some(id)) => {
            takes(&[])?;
            json(&rule_json(&hub.step(|server| server.remove_fault(id))??))
        }
        ("POST", "/v1/actions", _) => {
            takes(&[])?;
            let action = read_body(body, Action::from_json)?;
            hub.act(&action)?;
            warned(action.to_json().into(), action.warnings())
        }
        ("GET", "/v1/state", _) => {
            takes(&[])?;
            json(&hub.step(|server| server.state())?)
        }
        ("GET", "/v1/records", _) => {
            records::page(hub, &takes(&["topic", "partition", "from", "limit"])?).await?
        }
        ("GET", "/v1/trace", _) => {
            report::trace(hub, &takes(&["since", "limit", "wait_ms"])?).await?
        }
        ("GET", "/v1/report", _) => report::report(hub, &takes(&["identity"])?).await?,
        ("GET", "/", _) => report::page(hub, &takes(&["identity", "live"])?).await?,
        _ if ROUTES.contains(&path) => {
            let message = format!("{method} does not apply to this route");
            return Err(HttpError(StatusCode::METHOD_NOT_ALLOWED, message));
        }
        _ => {
            let message = spelling::unknown("route", path, ROUTES).to_string();
            return Err(HttpError(StatusCode::NOT_FOUND, message));
        }
    })
}

/// A fault or an action: a JSON object of its fields, or a JSON string of its WORDS.
fn read_body<T: FromStr<Err = Error>>(
    body: &[u8],
    from_json: fn(&Value) -> Result<T, Error>,
) -> Result<T, Error> {
    // Some editors and shells on Windows begin every file with it.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice(body) {
        Ok(Value::String(words)) => words.parse(),
        Ok(json) => from_json(&json),
        Err(error) => Err(Error::invalid(format!("the body is not JSON: {error}"))),
    }
}

fn warned(mut answer: Value, warnings: Vec<String>) -> Reply {
    if !warnings.is_empty() {
        answer["warnings"] = warnings.into();
    }
    json(&answer)
}

fn rule_json(rule: &Rule) -> Value {
    let mut object = rule.fault.to_json();
    object.insert("id".into(), rule.id.into());
    object.insert("hits".into(), rule.hits.into());
    object.into()
}

async fn wait_for_rule(hub: &Hub, id: u64, query: &QueryString) -> Result<Rule, Error> {
    let Millis(timeout_ms) = query.get("timeout_ms")?.unwrap_or(DEFAULT_WAIT);
    let hits = query.get("wait_hits")?.unwrap_or(0);
    let fired = hub.watch(|server| !server.faults().is_short_of(id, hits));
    // The rule itself says whether the wait ran out.
    let _ = tokio::time::timeout(Duration::from_millis(timeout_ms.into()), fired).await;
    hub.step(|server| server.faults().fired(id, hits))?
}
