//! A listener: one port on every broker, and the address that its clients are told.

use std::net::{IpAddr, Ipv4Addr};

use crate::model::error::Error;
use crate::model::kafka::Address;
use crate::shell::net::Port;

#[derive(Clone, Debug)]
pub(crate) struct Listener {
    pub host: IpAddr,
    /// The first broker's. With 0, each broker takes a free one.
    pub port: u16,
    /// A host, and perhaps a first port.
    pub advertise: Option<(String, Option<u16>)>,
}

impl Listener {
    pub(crate) const LOOPBACK: Self = Self {
        host: IpAddr::V4(Ipv4Addr::LOCALHOST),
        port: 0,
        advertise: None,
    };

    /// Another one on the same host.
    pub(crate) fn on_free_ports(&self) -> Self {
        Self {
            host: self.host,
            port: 0,
            advertise: self.advertise.clone().map(|(host, _)| (host, None)),
        }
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
        for (flag, first) in [("--port", self.port), ("--advertise", first_advertised)] {
            if first.checked_add(brokers - 1).is_none() {
                let message =
                    format!("{flag} {first} leaves no room for {brokers} brokers below port 65536");
                return Err(Error::invalid(message));
            }
        }
        if !(1..=253).contains(&host.len()) {
            return Err(Error::invalid("--advertise needs a host name or address"));
        }
        let open = |index| {
            let nth = |first: u16| (first != 0).then(|| first + index);
            let port = Port::open(self.host, nth(self.port).unwrap_or(0), "--port")?;
            let address = Address {
                host: host.as_str().into(),
                port: nth(first_advertised).unwrap_or(port.number()),
            };
            Ok((port, address))
        };
        (0..brokers).map(open).collect()
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = &'static str> {
        const UNREACHABLE: &str = "clients will be told to use 127.0.0.1, \
            which other machines cannot reach: give --advertise HOST";
        const EXPOSED: &str =
            "with this --host the control API is open to the network, without any authentication";
        let unreachable = self.host.is_unspecified() && self.advertise.is_none();
        let exposed = !self.host.is_loopback();
        let warnings = [
            unreachable.then_some(UNREACHABLE),
            exposed.then_some(EXPOSED),
        ];
        warnings.into_iter().flatten()
    }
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
