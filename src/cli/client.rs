//! The HTTP client through which subcommands reach a running cluster.

use clap::Args;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::console::print;
use crate::model::error::{Error, ErrorKind};

#[derive(Args)]
pub(super) struct ControlClient {
    /// The cluster's control address, from its ready line
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "KLAMM_CONTROL",
        default_value = "http://127.0.0.1:9191"
    )]
    control: String,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
}

impl ControlClient {
    pub(super) fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<String, Error> {
        self.send(minreq::get(self.url(path, query)))
    }

    pub(super) fn post(&self, path: &str, body: Value) -> Result<String, Error> {
        self.send(minreq::post(self.url(path, &[])).with_body(body.to_string()))
    }

    pub(super) fn delete(&self, path: &str) -> Result<String, Error> {
        self.send(minreq::delete(self.url(path, &[])))
    }

    fn url(&self, path: &str, query: &[(&str, &str)]) -> String {
        let has_scheme = self.control.contains("://");
        let scheme = if has_scheme { "" } else { "http://" };
        let address = self.control.trim_end_matches('/');
        let mut encoder = form_urlencoded::Serializer::new(String::new());
        let query = encoder.extend_pairs(query).finish();
        format!("{scheme}{address}{path}?{query}")
    }

    /// Gives the body of a 200.
    fn send(&self, request: minreq::Request) -> Result<String, Error> {
        let response = request.send().map_err(|error| self.no_cluster(error))?;
        let text = response.as_str().map_err(|error| self.no_cluster(error))?;
        let kind = match response.status_code {
            200 => return Ok(text.to_owned()),
            408 => ErrorKind::TimedOut,
            500 => ErrorKind::Failed,
            _ => ErrorKind::Invalid,
        };
        let refusal: Value = self.parse(text)?;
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
        match self.json {
            true => print(answer),
            false => print(&render(parsed)),
        };
        Ok(())
    }

    fn no_cluster(&self, cause: impl std::fmt::Display) -> Error {
        Error::io(format!(
            "no cluster answers at {} ({cause}); start one with `klamm`, \
             or give the control address from its ready line with --control or KLAMM_CONTROL",
            self.control
        ))
    }
}
