//! `/v1/trace`, `/v1/report` and the timeline at `/`.

use std::time::Duration;

use hyper::header::HeaderValue;

use super::query::Query;
use super::{Reply, aside, json, reply};
use crate::model::error::Error;
use crate::observe::report::Identity;
use crate::observe::trace;
use crate::shell::net::Hub;

pub(super) async fn trace(hub: &Hub, query: &Query) -> Result<Reply, Error> {
    let since: u64 = query.get("since")?.unwrap_or(0);
    if let Some(wait_ms) = query.get::<u32>("wait_ms")? {
        let news = hub.watch(|server| server.trace().last_seq() > since);
        // Running out of time is no error: the answer is then empty.
        drop(tokio::time::timeout(Duration::from_millis(wait_ms.into()), news).await);
    }
    let (events, dropped) = hub.step(|server| (server.events(since), server.trace().dropped()))?;
    let mut reply = aside(move || reply("application/x-ndjson", trace::lines(&events))).await?;
    reply
        .headers_mut()
        .insert("klamm-dropped-events", HeaderValue::from(dropped));
    Ok(reply)
}

pub(super) async fn report(hub: &Hub, query: &Query) -> Result<Reply, Error> {
    let identity: Identity = query.get("identity")?.unwrap_or_default();
    let snapshot = hub.step(|server| server.snapshot())?;
    aside(move || json(&snapshot.report(&identity))).await
}

pub(super) async fn page(hub: &Hub, query: &Query) -> Result<Reply, Error> {
    let identity: Identity = query.get("identity")?.unwrap_or_default();
    let page = hub.step(|server| server.page())?;
    aside(move || reply("text/html; charset=utf-8", page.render(&identity, true))).await
}
