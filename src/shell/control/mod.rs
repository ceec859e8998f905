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
    let too_large = || {
        HttpError(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!(
                "the body is cut short, or exceeds {} bytes",
                limits::CONTROL_BODY_BYTES
            ),
        )
    };
    if body.size_hint().lower() > limits::CONTROL_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let body = Limited::new(body, limits::CONTROL_BODY_BYTES)
        .collect()
        .await
        .map_err(|_| too_large())?
        .to_bytes();
    Ok((head, body))
}

/// A browser lets any page send requests to localhost, and DNS rebinding lets it read the answers.
fn check_origin(headers: &HeaderMap, on_loopback: bool) -> Result<(), HttpError> {
    let get = |name| {
        headers
            .get(name)
            .map(|value: &HeaderValue| value.to_str().unwrap_or("?"))
    };
    let host = get(header::HOST);
    let is_local = |host: &str| {
        let name = host
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .map_or(host, |(name, _)| name);
        name.eq_ignore_ascii_case("localhost")
            || name
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if on_loopback && !host.is_none_or(is_local) {
        return Err(HttpError(
            StatusCode::FORBIDDEN,
            "the Host header must name this machine: localhost or a loopback address".into(),
        ));
    }
    if get(header::ORIGIN)
        .is_some_and(|origin| host.is_none() || origin.strip_prefix("http://") != host)
    {
        return Err(HttpError(
            StatusCode::FORBIDDEN,
            "requests from other web pages are refused".into(),
        ));
    }
    Ok(())
}

/// Does long work off the thread that serves the clients.
async fn aside(work: impl FnOnce() -> Reply + Send + 'static) -> Result<Reply, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::new(ErrorKind::Failed, error.to_string()))
}

fn reply(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    reply
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    reply
}

fn json(value: &impl Serialize) -> Reply {
    reply(
        "application/json",
        serde_json::to_string(value).expect("these types have only strings for keys") + "\n",
    )
}
