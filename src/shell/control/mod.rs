//! The control API over HTTP.

mod connection;
mod guard;
mod query;
mod records;
mod registry;
mod report;
mod routes;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use serde::Serialize;

pub(crate) use connection::serve;
pub(crate) use guard::HostNames;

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

async fn read(request: Request<Incoming>, names: &HostNames) -> Result<(Parts, Bytes), HttpError> {
    let (head, body) = request.into_parts();
    let forbidden = |reason| HttpError(StatusCode::FORBIDDEN, reason);
    names.check(&head.headers).map_err(forbidden)?;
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
