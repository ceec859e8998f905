//! The HTTP client through which subcommands reach a running cluster.

use clap::Args;
use http_body_util::BodyExt;
use hyper::{Method, Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;

use super::address::ControlAddress;
use crate::cli::console::print;
use crate::model::error::{Error, ErrorKind};
use crate::model::wording::escape;

#[derive(Args)]
pub(in crate::cli) struct ControlClient {
    /// The cluster's control address, from its ready line
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "KLAMM_CONTROL",
        default_value = "http://127.0.0.1:9191"
    )]
    control: ControlAddress,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Deserialize)]
struct Warned {
    #[serde(default)]
    warnings: Vec<String>,
}

/// One request, to this address alone: no proxy is asked, and no redirect followed.
fn exchange(
    address: &ControlAddress,
    method: Method,
    path: &str,
    body: String,
) -> Result<(StatusCode, String), Box<dyn std::error::Error>> {
    let request = Request::builder()
        .method(method)
        .uri(format!("{}{path}", address.prefix))
        .header(header::HOST, address.authority())
        .body(body)?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_io().build()?.block_on(async {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        Ok((head.status, String::from_utf8(body.into())?))
    })
}

impl ControlClient {
    pub(super) fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<String, Error> {
        let mut encoder = form_urlencoded::Serializer::new(String::new());
        let query = encoder.extend_pairs(query).finish();
        self.send(Method::GET, &format!("{path}?{query}"), String::new())
    }

    /// Passes on the cluster's warnings, whose own log may be out of sight.
    pub(super) fn post(&self, path: &str, body: Value) -> Result<String, Error> {
        let answer = self.send(Method::POST, path, body.to_string())?;
        let Warned { warnings } = self.parse(&answer)?;
        for warning in warnings {
            tracing::warn!("{}", escape(&warning));
        }
        Ok(answer)
    }

    pub(super) fn delete(&self, path: &str) -> Result<String, Error> {
        self.send(Method::DELETE, path, String::new())
    }

    /// Gives the body of a 200.
    fn send(&self, method: Method, path: &str, body: String) -> Result<String, Error> {
        let exchanged = exchange(&self.control, method, path, body);
        let (status, text) = exchanged.map_err(|error| self.no_cluster(error))?;
        let kind = match status {
            StatusCode::OK => return Ok(text),
            StatusCode::REQUEST_TIMEOUT => ErrorKind::TimedOut,
            StatusCode::INTERNAL_SERVER_ERROR => ErrorKind::Failed,
            _ => ErrorKind::Invalid,
        };
        let refusal: Value = self.parse(&text)?;
        Err(match refusal["error"].as_str() {
            Some(message) => Error::new(kind, message),
            None => self.no_cluster("the answer is not klamm's"),
        })
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T, Error> {
        serde_json::from_str(text).map_err(|_| self.no_cluster("the answer is not klamm's"))
    }

    /// Prints an answer as it came with `--json`, and otherwise as `render` has it.
    pub(super) fn show<T: DeserializeOwned>(
        &self,
        answer: &str,
        render: impl FnOnce(T) -> String,
    ) -> Result<(), Error> {
        let parsed = self.parse(answer)?;
        let printed = match self.json {
            true => print(answer),
            false => print(&render(parsed)),
        };
        printed.map(drop)
    }

    fn no_cluster(&self, cause: impl std::fmt::Display) -> Error {
        Error::io(format!(
            "no cluster answers at {} ({cause}); start one with `klamm`, \
             or give the control address from its ready line with --control or KLAMM_CONTROL",
            self.control
        ))
    }
}
