//! What each route of the control API does.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use hyper::StatusCode;
use serde_json::{Value, json};

use super::{Failure, Reply, json, records, report};
use crate::fault::{Action, Fault, Rule};
use crate::net::Hub;
use crate::{Error, ErrorKind, spelling};

const ROUTES: &[&str] = &[
    "/v1/faults",
    "/v1/actions",
    "/v1/state",
    "/v1/records",
    "/v1/trace",
    "/v1/report",
    "/",
];
const DEFAULT_WAIT_MS: u32 = 30_000;

pub(super) async fn route(
    hub: &Hub,
    method: &str,
    path: &str,
    query: &str,
    body: &[u8],
) -> Result<Reply, Failure> {
    let (path, id) = match path.strip_prefix("/v1/faults/") {
        Some(id) => (
            "/v1/faults",
            Some(id.parse().map_err(|_| {
                Error::new(
                    ErrorKind::NotFound,
                    format!("there is no fault rule {id:?}"),
                )
            })?),
        ),
        None => (path, None),
    };
    let takes = |names| Query::parse(query, names);
    let body = || {
        serde_json::from_slice::<Value>(body)
            .map_err(|error| Error::invalid(format!("the body is not JSON: {error}")))
    };
    Ok(match (method, path, id) {
        ("POST", "/v1/faults", None) => {
            takes(&[])?;
            let fault = Fault::from_json(&body()?)?;
            json(&rule_json(&hub.step(|server| server.add_fault(fault))??))
        }
        ("GET", "/v1/faults", Some(id)) => json(&Wait::parse(query)?.on(hub, id).await?),
        ("GET", "/v1/faults", None) => {
            takes(&[])?;
            json(
                &json!({ "faults": hub.step(|server| server.faults.rules().iter().map(rule_json).collect::<Vec<_>>())? }),
            )
        }
        ("DELETE", "/v1/faults", Some(id)) => {
            takes(&[])?;
            json(&rule_json(&hub.step(|server| server.remove_fault(id))??))
        }
        ("POST", "/v1/actions", _) => {
            takes(&[])?;
            let action = Action::from_json(&body()?)?;
            hub.act(&action)?;
            json(&action.to_json())
        }
        ("GET", "/v1/state", _) => {
            takes(&[])?;
            json(&hub.step(|server| server.engine.state())?)
        }
        ("GET", "/v1/records", _) => {
            records::page(hub, &takes(&["topic", "partition", "from", "limit"])?).await?
        }
        ("GET", "/v1/trace", _) => report::trace(hub, &takes(&["since", "wait_ms"])?).await?,
        ("GET", "/v1/report", _) => report::report(hub, &takes(&["identity"])?).await?,
        ("GET", "/", _) => report::page(hub, &takes(&["identity"])?).await?,
        _ if ROUTES.contains(&path) => {
            return Err(Failure(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("{method} does not apply to this route"),
            ));
        }
        _ => {
            return Err(Failure(
                StatusCode::NOT_FOUND,
                spelling::unknown("route", path, ROUTES).to_string(),
            ));
        }
    })
}

fn rule_json(rule: &Rule) -> Value {
    let mut object = rule.fault.to_json();
    object.extend([
        ("id".into(), rule.id.into()),
        ("hits".into(), rule.hits.into()),
    ]);
    object.into()
}

struct Wait {
    hits: u64,
    timeout: Duration,
}

impl Wait {
    fn parse(query: &str) -> Result<Self, Error> {
        let query = Query::parse(query, &["wait_hits", "timeout_ms"])?;
        let timeout_ms: u32 = query.get("timeout_ms")?.unwrap_or(DEFAULT_WAIT_MS);
        Ok(Self {
            hits: query.get("wait_hits")?.unwrap_or(0),
            timeout: Duration::from_millis(timeout_ms.into()),
        })
    }

    async fn on(self, hub: &Hub, id: u64) -> Result<Value, Error> {
        match tokio::time::timeout(
            self.timeout,
            hub.watch(|server| server.faults.reached(id, self.hits)),
        )
        .await
        {
            Ok(reached) => Ok(rule_json(&reached??)),
            Err(_) => Err(hub.step(|server| server.faults.timed_out(id, self.hits))?),
        }
    }
}

/// A query string. A parameter with an empty value counts as absent.
pub(super) struct Query(BTreeMap<String, String>);

impl Query {
    fn parse(query: &str, names: &[&str]) -> Result<Self, Error> {
        let parameters: BTreeMap<String, String> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        match parameters
            .keys()
            .find(|name| !names.contains(&name.as_str()))
        {
            Some(name) => Err(spelling::unknown("parameter", name, names)),
            None => Ok(Self(parameters)),
        }
    }

    pub(super) fn get<T: FromStr<Err: std::fmt::Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let parse = |value: &String| {
            value
                .parse()
                .map_err(|error| Error::invalid(format!("{name} cannot be {value:?}: {error}")))
        };
        self.0
            .get(name)
            .filter(|value| !value.is_empty())
            .map(parse)
            .transpose()
    }
}
