//! A listener: one port on every broker, and the address that its clients are told.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::model::error::Error;
use crate::model::kafka::Address;
use crate::model::security::SecurityProtocol;
use crate::model::spelling;
use crate::shell::net::Port;

#[derive(Clone, Debug)]
pub(crate) struct Listener {
    /// Empty for the first.
    pub name: String,
    pub protocol: SecurityProtocol,
    pub host: IpAddr,
    /// The first broker's. With 0, each broker takes a free one.
    pub port: u16,
    /// A host, and perhaps a first port.
    pub advertise: Option<(String, Option<u16>)>,
}

impl Listener {
    pub(crate) const LOOPBACK: Self = Self {
        name: String::new(),
        protocol: SecurityProtocol {
            has_tls: false,
            has_sasl: false,
        },
        host: IpAddr::V4(Ipv4Addr::LOCALHOST),
        port: 0,
        advertise: None,
    };

    /// Reads a name and then `field=value` pairs. It has this one's protocol and host unless they say otherwise.
    pub(super) fn sibling(&self, words: &str) -> Result<Self, Error> {
        let mut words = words.split_whitespace();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let name = words.next().filter(|name| name.chars().all(is_plain)).ok_or_else(|| {
            Error::invalid("give a name and then fields, as in 'docker host=0.0.0.0 port=19092 advertise=kafka'")
        })?;
        let mut sibling = Self {
            name: name.into(),
            port: 0,
            advertise: None,
            ..*self
        };
        let mut given = Vec::new();
        for word in words {
            let (field, value) = word
                .split_once('=')
                .ok_or_else(|| Error::invalid(format!("expected field=value, not {word:?}")))?;
            if given.contains(&field) {
                return Err(Error::invalid(format!("{field:?} is given twice")));
            }
            given.push(field);
            match field {
                "protocol" => sibling.protocol = value.parse()?,
                "host" => sibling.host = parse_host(value).map_err(Error::invalid)?,
                "port" => sibling.port = parse_port(value).map_err(Error::invalid)?,
                "advertise" => {
                    sibling.advertise = Some(parse_advertised(value).map_err(Error::invalid)?)
                }
                _ => {
                    return Err(spelling::unknown(
                        "field",
                        field,
                        ["protocol", "host", "port", "advertise"],
                    ));
                }
            }
        }
        Ok(sibling)
    }

    /// Its like, for another process.
    pub(super) fn on_free_ports(&self) -> Self {
        Self {
            port: 0,
            advertise: self.advertise.clone().map(|(host, _)| (host, None)),
            ..self.clone()
        }
    }

    /// How the user sets one of its fields.
    fn flag(&self, field: &str) -> String {
        match self.name.as_str() {
            "" => format!("--{field}"),
            name => format!("{field}= of the listener {name}"),
        }
    }

    /// Those by which clients may reach it.
    pub(super) fn hosts(&self) -> impl Iterator<Item = String> {
        let advertised = self.advertise.clone().map(|(host, _)| host);
        advertised
            .into_iter()
            .chain([self.local_host().to_string()])
    }

    /// Where this machine reaches it.
    pub(super) fn local_host(&self) -> IpAddr {
        match self.host.is_unspecified() {
            true => Ipv4Addr::LOCALHOST.into(),
            false => self.host,
        }
    }

    /// Gives each broker's port and its advertised address.
    pub(super) fn open(&self, brokers: u16) -> Result<(Vec<Port>, Vec<Address>), Error> {
        let local = (self.local_host().to_string(), None);
        let (host, first_advertised) = self.advertise.clone().unwrap_or(local);
        let first_advertised = first_advertised.unwrap_or(0);
        for (flag, first) in [("port", self.port), ("advertise", first_advertised)] {
            let flag = self.flag(flag);
            if first.checked_add(brokers - 1).is_none() {
                let message = format!(
                    "{flag}: a first port of {first} leaves no room for {brokers} brokers below 65536"
                );
                return Err(Error::invalid(message));
            }
        }
        if !(1..=253).contains(&host.len()) {
            return Err(Error::invalid(
                self.flag("advertise") + " needs a host name or address",
            ));
        }
        let open = |index| {
            let nth = |first: u16| (first != 0).then(|| first + index);
            let port = Port::open(self.host, nth(self.port).unwrap_or(0), &self.flag("port"))?;
            let address = Address {
                host: host.as_str().into(),
                port: nth(first_advertised).unwrap_or(port.number()),
            };
            Ok((port, address))
        };
        (0..brokers).map(open).collect()
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        const EXPOSED: &str =
            "with this --host the control API is open to the network, without any authentication";
        let unreachable = self.host.is_unspecified() && self.advertise.is_none();
        let unreachable = unreachable.then(|| {
            let flag = self.flag("advertise");
            format!("clients will be told to use 127.0.0.1, which other machines cannot reach: give {flag} a HOST")
        });
        let exposed = self.name.is_empty() && !self.host.is_loopback();
        unreachable
            .into_iter()
            .chain(exposed.then(|| EXPOSED.into()))
    }
}

pub(crate) fn parse_host(text: &str) -> Result<IpAddr, &'static str> {
    let text = text.trim().trim_matches(['[', ']']);
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.parse()
        .or(Err("give an IP address, such as 127.0.0.1"))
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    text.parse().or(Err("a port is a number up to 65535"))
}

pub(crate) fn parse_advertised(text: &str) -> Result<(String, Option<u16>), &'static str> {
    let (host, port) = match text.rsplit_once(':') {
        // The colons of a bare IPv6 address are its own.
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, Some(parse_port(port)?))
        }
        _ => (text, None),
    };
    let host = host.trim_matches(['[', ']']);
    let address = host.split('%').next().unwrap_or_default();
    let is_name =
        !host.contains(|c: char| c.is_whitespace() || c.is_control() || ":/,=@[]".contains(c));
    if !is_name && address.parse::<Ipv6Addr>().is_err() {
        return Err("give one host, with no protocol, such as kafka or kafka:19092");
    }
    Ok((host.to_owned(), port))
}

#[test]
fn listening_beyond_loopback_is_warned_about() {
    let warnings = |listener: &Listener| listener.warnings().collect::<Vec<_>>().join("; ");
    let mut listener = Listener::LOOPBACK;
    assert_eq!(warnings(&listener), "");
    listener.host = Ipv4Addr::UNSPECIFIED.into();
    assert!(warnings(&listener).contains("--advertise"));
    listener.advertise = Some(("kafka".into(), None));
    let advertised = warnings(&listener);
    assert!(advertised.contains("open to the network") && !advertised.contains("--advertise"));
}
