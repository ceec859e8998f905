//! Where a cluster's control API is. No part of it is ever guessed.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

const HELP: &str = "give the control address from the ready line, such as http://127.0.0.1:9191";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ControlAddress {
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
    /// What comes before each route, as behind a proxy.
    pub prefix: String,
}

impl ControlAddress {
    /// As in `[::1]:9191`.
    pub(super) fn authority(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.port),
            false => format!("{}:{}", self.host, self.port),
        }
    }
}

impl fmt::Display for ControlAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}{}", self.authority(), self.prefix)
    }
}

impl FromStr for ControlAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text.trim()).map_err(|problem| format!("{problem}; {HELP}"))
    }
}

fn parse(text: &str) -> Result<ControlAddress, &'static str> {
    let (is_url, rest) = match text.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (true, rest),
        Some(_) => return Err("the control API speaks only http"),
        None => (false, text),
    };
    let (authority, prefix) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, parse_port(port)?),
        // That is what such a URL means.
        _ if is_url => (authority, 80),
        _ => return Err("it has no port"),
    };
    let is_of_a_path = |c: char| c.is_ascii_alphanumeric() || "/-._~%:@".contains(c);
    if !prefix.chars().all(is_of_a_path) {
        return Err("it goes on after its port");
    }
    Ok(ControlAddress {
        host: parse_host(host).ok_or("it does not name one host")?.into(),
        port,
        prefix: prefix.trim_end_matches('/').into(),
    })
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    let port = text.parse().ok().filter(|port| *port > 0);
    port.ok_or("its port is not a number from 1 to 65535")
}

fn parse_host(text: &str) -> Option<&str> {
    if let Some(bracketed) = text.strip_prefix('[') {
        let address = bracketed.strip_suffix(']')?;
        return address.parse::<Ipv6Addr>().is_ok().then_some(address);
    }
    let is_of_a_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    // A resolver would take a lone number, such as a port, for an IPv4 address.
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    (text.chars().all(is_of_a_name) && !is_number).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_it_was_meant() {
        for (text, host, port, prefix) in [
            ("http://127.0.0.1:9191", "127.0.0.1", 9191, ""),
            ("http://127.0.0.1:9191 ", "127.0.0.1", 9191, ""),
            (" http://127.0.0.1:9191/\r\n", "127.0.0.1", 9191, ""),
            ("localhost:1\r", "localhost", 1, ""),
            ("HTTP://[::1]:9191", "::1", 9191, ""),
            ("[::1]:9191/", "::1", 9191, ""),
            ("http://proxy/klamm/", "proxy", 80, "/klamm"),
        ] {
            let address: ControlAddress = text.parse().unwrap();
            assert_eq!(
                (&*address.host, address.port, &*address.prefix),
                (host, port, prefix)
            );
            assert_eq!(address.to_string().parse(), Ok(address));
        }
    }

    #[test]
    fn no_other_address_takes_the_place_of_a_mistaken_one() {
        for text in [
            "",
            "9191",
            ":9191",
            "localhost",
            "[::1]",
            "::1:9191",
            "http://",
            "http://9191",
            "http://localhost:",
            "http://localhost:0",
            "http://localhost:65536",
            "http://localhost:9191x",
            "http://localhost: 9191",
            "http://localhost 9191",
            "http://localhost:9191?x",
            "http://localhost:9191/#step=1",
            "http://localhost:9191/ x",
            "http://me@localhost:9191",
            "http://[nowhere]:9191",
            "http:/localhost:9191",
            "https://localhost:9191",
            "\"http://localhost:9191\"",
            "127.0.0.1:9092,127.0.0.1:9093",
        ] {
            assert!(text.parse::<ControlAddress>().is_err(), "{text:?}");
        }
    }
}
