//! The control API: HTTP, and the checks that keep other web pages out of it.

mod connection;
mod query;
mod records;
mod report;
mod routes;

use std::net::IpAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Request, Response, StatusCode};
use serde::Serialize;

pub(crate) use connection::serve;

use crate::model::error::{Error, ErrorKind};
use crate::model::limits;

type Reply = Response<Full<Bytes>>;

/// A status other than 200, with the text for its `error` field.
struct HttpError(StatusCode, String);

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::TimedOut => StatusCode::REQUEST_TIMEOUT,
            ErrorKind::Io => StatusCode::CONFLICT,
            ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl HttpError {
    fn reply(self) -> Reply {
        let mut reply = json(&serde_json::json!({ "error": self.1 }));
        *reply.status_mut() = self.0;
        reply
    }
}

async fn read(request: Request<Incoming>, on_loopback: bool) -> Result<(Parts, Bytes), HttpError> {
    let (head, body) = request.into_parts();
    check_origin(&head.headers, on_loopback)?;
    let limit = limits::CONTROL_BODY_BYTES;
    let too_large = || {
        let reason = format!("the body is cut short, or exceeds {limit} bytes");
        HttpError(StatusCode::PAYLOAD_TOO_LARGE, reason)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let body = Limited::new(body, limit).collect().await;
    Ok((head, body.map_err(|_| too_large())?.to_bytes()))
}

/// A browser lets any page send requests to localhost, and DNS rebinding lets it read the answers.
fn check_origin(headers: &HeaderMap, on_loopback: bool) -> Result<(), HttpError> {
    let get = |name| Some(headers.get(name)?.to_str().unwrap_or("?"));
    let host = get(header::HOST);
    let is_foreign = |origin: &str| host.is_none() || origin.strip_prefix("http://") != host;
    let reason = if on_loopback && !host.is_none_or(is_loopback) {
        "the Host header must name this machine: localhost or a loopback address"
    } else if get(header::ORIGIN).is_some_and(is_foreign) {
        "requests from other web pages are refused"
    } else {
        return Ok(());
    };
    Err(HttpError(StatusCode::FORBIDDEN, reason.into()))
}

fn is_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if !port.ends_with(']') => name,
        _ => host,
    };
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.is_loopback())
}

/// Does long work off the thread that serves the clients.
async fn off_thread(work: impl FnOnce() -> Reply + Send + 'static) -> Result<Reply, Error> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Error::new(ErrorKind::Failed, error.to_string()))
}

fn reply(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    let headers = reply.headers_mut();
    let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
    set(header::CONTENT_TYPE, content_type);
    set(header::CACHE_CONTROL, "no-store");
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    reply
}

fn json(value: &impl Serialize) -> Reply {
    let text = serde_json::to_string(value).expect("these types have only strings for keys");
    reply("application/json", text + "\n")
}
