//! The HTTP client through which subcommands reach a running cluster.

use clap::Args;
use minreq::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::console::print;
use crate::model::error::{Error, ErrorKind};

#[derive(Args)]
pub(super) struct Client {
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

impl Client {
    /// Gives the body of a 200.
    pub(super) fn call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<String, Error> {
        let scheme = if self.control.contains("://") {
            ""
        } else {
            "http://"
        };
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .finish();
        let mut request = minreq::Request::new(
            method,
            format!(
                "{scheme}{}{path}?{query}",
                self.control.trim_end_matches('/')
            ),
        );
        if let Some(body) = body {
            request = request.with_body(body.to_string());
        }
        let response = request.send().map_err(|error| self.no_cluster(error))?;
        let text = response.as_str().map_err(|error| self.no_cluster(error))?;
        let kind = match response.status_code {
            200 => return Ok(text.to_owned()),
            408 => ErrorKind::TimedOut,
            500 => ErrorKind::Failed,
            _ => ErrorKind::Invalid,
        };
        let refusal: Value = self.parse(text)?;
        Err(refusal["error"].as_str().map_or_else(
            || self.no_cluster("the answer is not klamm's"),
            |message| Error::new(kind, message),
        ))
    }

    pub(super) fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<String, Error> {
        self.call(Method::Get, path, query, None)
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
        print(&if self.json {
            answer.to_owned()
        } else {
            render(parsed)
        });
        Ok(())
    }

    fn no_cluster(&self, cause: impl std::fmt::Display) -> Error {
        let advice = "start one with `klamm`, or give the control address from its ready line with --control or KLAMM_CONTROL";
        Error::io(format!(
            "no cluster answers at {} ({cause}); {advice}",
            self.control
        ))
    }
}
