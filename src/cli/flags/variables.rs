//! People paste `KAFKA_*` variables from compose files. klamm reads none of them, and says what to write instead.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::model::config::{are_synonyms, config_of_variable, has_effect};
use crate::model::quoting::command_line;
use crate::model::wording::joined;

/// The configs, by how their names begin, for which klamm has flags of its own.
const FLAGS: [(&str, &str); 6] = [
    ("advertised.listeners", "--advertise or --listener"),
    ("listener", "--host, --port or --listener"),
    ("sasl.jaas.config", "--user"),
    ("ssl.client.auth", "--tls-client-ca"),
    ("ssl.key", "--tls or --tls-cert"),
    ("ssl.truststore", "--tls-client-ca"),
];

/// `is_set` tells the configs that the flags have set already.
pub(in crate::cli) fn warning(
    variables: impl Iterator<Item = (OsString, OsString)>,
    is_set: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut advice = Vec::new();
    let mut needless = Vec::new();
    for (variable, value) in BTreeMap::from_iter(variables) {
        let variable = variable.to_string_lossy();
        let Some(config) = config_of_variable(&variable).filter(|it| !is_set(it)) else {
            continue;
        };
        match FLAGS.iter().find(|(start, _)| config.starts_with(start)) {
            Some((_, flags)) => advice.push(format!("for {variable}, see {flags}")),
            None if has_effect(config) && !(are_synonyms(config, "node.id") && value == "1") => {
                let flag =
                    command_line(&["--set", &format!("{config}={}", value.to_string_lossy())]);
                advice.push(format!("for {variable}, give {flag}"));
            }
            None => needless.push(variable.into_owned()),
        }
    }
    if !needless.is_empty() {
        advice.push(format!("nothing is needed for {}", joined(&needless, ", ")));
    }
    (!advice.is_empty()).then(|| {
        format!(
            "KAFKA_* variables have no effect: {}",
            joined(&advice, "; ")
        )
    })
}
