//! Keeps other web pages out. A browser lets any page send requests here, and DNS rebinding lets it read the answers.

use std::net::IpAddr;

use hyper::{HeaderMap, header};

/// The names by which a request may call this server. An address needs no leave, since no one can rebind it.
#[derive(Clone)]
pub(crate) struct HostNames(pub Vec<String>);

/// Without its port, its brackets and the dot that may end it.
fn bare(host: &str) -> &str {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if !port.ends_with(']') => name,
        _ => host,
    };
    name.trim_matches(['[', ']']).trim_end_matches('.')
}

impl HostNames {
    /// Gives the reason for a refusal.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), String> {
        let get = |name| Some(headers.get(name)?.to_str().unwrap_or("?"));
        let host = get(header::HOST);
        if let Some(name) = host.map(bare).filter(|name| !self.allows(name)) {
            return Err(format!(
                "the Host header names {name:.100?}, which is not known to be this machine; \
                 if it is, start klamm with that name as --allow-host"
            ));
        }
        match get(header::ORIGIN) {
            Some(origin) if host.is_none() || origin.strip_prefix("http://") != host => {
                Err("requests from other web pages are refused".into())
            }
            _ => Ok(()),
        }
    }

    fn allows(&self, name: &str) -> bool {
        let mut known = self.0.iter().map(|it| bare(it)).chain(["localhost"]);
        name.parse::<IpAddr>().is_ok() || known.any(|it| it.eq_ignore_ascii_case(name))
    }
}
