//! What is wrong with a builder's users, racks and listeners, or unlikely to do what was meant.

use std::collections::BTreeSet;

use super::Builder;
use super::listener::Listener;
use crate::broker::sasl::MECHANISMS;
use crate::model::config::{BrokerConfig, RACK_AWARE_SELECTOR, REPLICA_SELECTOR, SASL_MECHANISMS};
use crate::model::error::Error;

/// Kafka's default mechanism, which many lists carry along.
const KERBEROS: &str = "GSSAPI";

impl Builder {
    pub(super) fn check_users(&self) -> Result<(), Error> {
        let mut names = BTreeSet::new();
        for user in &self.users {
            if user.name.is_empty() || user.password.is_empty() {
                return Err(Error::invalid(
                    "--user needs a name and a password, as in alice:secret",
                ));
            }
            if !names.insert(&user.name) {
                return Err(Error::invalid(format!(
                    "--user names {:?} twice",
                    user.name
                )));
            }
        }
        Ok(())
    }

    pub(super) fn check_racks(&self) -> Result<(), Error> {
        let is_name =
            |rack: &String| (1..=255).contains(&rack.len()) && !rack.contains(char::is_whitespace);
        if !self.racks.iter().all(is_name) {
            return Err(Error::invalid(
                "--racks takes names of 1 to 255 bytes with no spaces, as in a,b,c",
            ));
        }
        if self.racks.len() > self.brokers as usize {
            let racks = self.racks.len();
            return Err(Error::invalid(format!(
                "--racks names {racks} racks, which is more than --brokers"
            )));
        }
        Ok(())
    }

    pub(super) fn warnings(&self, listeners: &[Listener], config: &BrokerConfig) -> Vec<String> {
        let mut warnings = Vec::from_iter(listeners.iter().flat_map(Listener::warnings));
        let given = |config: &str| self.settings.iter().rfind(|(name, _)| name == config);
        if listeners.iter().any(|it| it.protocol.has_sasl) {
            if self.users.is_empty() {
                warnings.push("a listener requires SASL, and there is no --user".into());
            }
            let is_known =
                |name: &str| name == KERBEROS || MECHANISMS.iter().any(|it| it.name == name);
            let unknown = config.sasl.mechanisms.iter().filter(|name| !is_known(name));
            warnings.extend(unknown.map(|name| {
                format!("{SASL_MECHANISMS} names {name:.40?}, which klamm does not have")
            }));
        } else if given(SASL_MECHANISMS).is_some() {
            warnings.push(format!("{SASL_MECHANISMS} has no effect without --user"));
        }
        if given(REPLICA_SELECTOR).is_some_and(|(_, class)| !class.trim().is_empty())
            && !config.selects_by_rack
        {
            warnings.push(format!(
                "consumers will read only from leaders: klamm's one {REPLICA_SELECTOR} is {RACK_AWARE_SELECTOR}"
            ));
        }
        warnings
    }
}
