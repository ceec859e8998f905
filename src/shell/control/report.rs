//! `/v1/trace`, `/v1/report` and the timeline at `/`.

use std::time::Duration;

use serde::Serialize;

use super::query::QueryString;
use super::{Reply, json, off_thread, reply};
use crate::model::error::Error;
use crate::model::time::Millis;
use crate::observe::report::{Identity, Report};
use crate::observe::trace;
use crate::shell::net::Hub;

#[derive(Serialize)]
struct WordedReport {
    #[serde(flatten)]
    report: Report,
    /// As `klamm report` prints it.
    text: String,
}

pub(super) async fn trace(hub: &Hub, query: &QueryString) -> Result<Reply, Error> {
    let since: u64 = query.get("since")?.unwrap_or(0);
    let limit = query.get("limit")?.unwrap_or(usize::MAX);
    if let Some(Millis(wait_ms)) = query.get("wait_ms")? {
        let new_event = hub.watch(|server| server.trace().last_seq() > since);
        // Running out of time is no error: the answer is then empty.
        let _ = tokio::time::timeout(Duration::from_millis(wait_ms.into()), new_event).await;
    }
    let (events, dropped) = hub.step(|server| {
        let events = server.trace().since(since).take(limit);
        (Vec::from_iter(events), server.trace().dropped())
    })?;
    let render = move || reply("application/x-ndjson", trace::lines(&events));
    let mut reply = signed(hub, off_thread(render).await?);
    let headers = reply.headers_mut();
    headers.insert("klamm-dropped-events", dropped.into());
    Ok(reply)
}

pub(super) async fn report(hub: &Hub, query: &QueryString) -> Result<Reply, Error> {
    let identity: Identity = query.get("identity")?.unwrap_or_default();
    let snapshot = hub.step(|server| server.snapshot())?;
    let render = move || {
        let report = snapshot.report(&identity);
        json(&WordedReport {
            text: report.to_string(),
            report,
        })
    };
    Ok(signed(hub, off_thread(render).await?))
}

pub(super) async fn page(hub: &Hub, query: &QueryString) -> Result<Reply, Error> {
    let identity: Identity = query.get("identity")?.unwrap_or_default();
    let live = query.get("live")?.unwrap_or(true).then_some(hub.id);
    let page = hub.step(|server| server.page())?;
    let render = move || page.render(&identity, live, None);
    let render = move || reply("text/html; charset=utf-8", render());
    Ok(signed(hub, off_thread(render).await?))
}

/// So that whoever follows a cluster can tell when another has taken over its port.
fn signed(hub: &Hub, mut reply: Reply) -> Reply {
    reply.headers_mut().insert("klamm-id", hub.id.into());
    reply
}
