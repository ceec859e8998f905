//! What makes a run's state its own: its name, a port for each process, the variables that `--before` sets, and the
//! proxies that stand in for its dependencies.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use socket2::{Domain, Socket, Type};

use super::dependency::{Dependency, is_variable, passwords};
use crate::model::error::Error;
use crate::model::kafka::ProcessId;
use crate::sweep::host::Host;

/// Below those that systems hand out by themselves, which any connection may take while a process is down.
const PORTS: Range<u16> = 12_000..32_000;

static NEXT_PORT: LazyLock<AtomicUsize> =
    LazyLock::new(|| (random() as usize % PORTS.len()).into());

pub(super) struct Surroundings {
    name: String,
    file: PathBuf,
    variables: BTreeMap<String, String>,
    /// For each process, and last for the set-up and the checks.
    own: Vec<Quarters>,
}

struct Quarters {
    port: u16,
    /// Keeps other klamms from choosing the port, and no TCP server from binding it.
    _claim: UdpSocket,
    proxied: BTreeMap<String, String>,
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

impl Quarters {
    fn new() -> Result<Self, Error> {
        let claim = || {
            let port =
                PORTS.start + (NEXT_PORT.fetch_add(1, Ordering::Relaxed) % PORTS.len()) as u16;
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
            let _claim = UdpSocket::bind(address)?;
            Socket::new(Domain::IPV4, Type::STREAM, None)?.bind(&address.into())?;
            let proxied = BTreeMap::new();
            Ok(Self {
                port,
                _claim,
                proxied,
            })
        };
        let found: std::io::Result<Self> =
            (0..100).fold(claim(), |found, _| found.or_else(|_| claim()));
        found.map_err(|error| Error::io(format!("cannot find a free port for KLAMM_PORT: {error}")))
    }
}

impl Surroundings {
    pub(super) fn new(host: &Host<'_>, folder: &Path) -> Result<Self, Error> {
        let own = (0..=host.processes().len()).map(|_| Quarters::new());
        Ok(Self {
            name: format!("klamm_{:016x}", random()),
            // Hidden, so that `rm $KLAMM_TMP/*` spares it.
            file: folder.join(".klamm-env"),
            variables: BTreeMap::new(),
            own: own.collect::<Result<_, _>>()?,
        })
    }

    /// Takes in what `--before` has written, and the passwords in it.
    pub(super) fn read_variables(&mut self, host: &Host<'_>) -> Result<(), Error> {
        let text = match std::fs::read_to_string(&self.file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            text => text.map_err(|error| Error::io(format!("cannot read KLAMM_ENV: {error}")))?,
        };
        host.secrets.add(passwords(&text));
        self.variables = variables(&text)?;
        Ok(())
    }

    pub(super) fn open_proxies(
        &mut self,
        host: &Host<'_>,
        proxies: &[String],
    ) -> Result<(), Error> {
        for name in proxies {
            let refuse = |why: &str| Error::invalid(format!("--proxy {name}: {name} {why}"));
            let value = self
                .variables
                .get(name)
                .cloned()
                .or(std::env::var(name).ok());
            let value = value.ok_or_else(|| {
                refuse("is not set. Export it, or let --before append it to $KLAMM_ENV")
            })?;
            let dependency = Dependency::of(&value).ok_or_else(|| {
                refuse(
                    "must hold one address: HOST:PORT, or a URL such as postgres://HOST:PORT/NAME",
                )
            })?;
            let address = dependency.reach(name)?;
            for (process, own) in self.own[..host.processes().len()].iter_mut().enumerate() {
                let port = host.cluster.open_proxy(name, process, address)?;
                own.proxied.insert(name.clone(), dependency.through(port));
            }
        }
        Ok(())
    }

    /// `None` stands for the set-up and the checks, which get the real addresses.
    pub(super) fn equip(&self, command: &mut Command, process: Option<ProcessId>) {
        let own = &self.own[process.unwrap_or(self.own.len() - 1)];
        command
            .envs(&self.variables)
            .envs(&own.proxied)
            .env("KLAMM_ENV", &self.file)
            .env("KLAMM_RUN", &self.name)
            .env("KLAMM_PORT", own.port.to_string());
    }
}

fn variables(text: &str) -> Result<BTreeMap<String, String>, Error> {
    let lines = (1..).zip(text.lines().map(str::trim_start));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let variable = |(number, line): (usize, &str)| {
        let pair = line.trim_start_matches("export ").split_once('=');
        let (name, value) = pair
            .filter(|it| is_variable(it.0) && !it.1.contains('\0'))
            .ok_or_else(|| {
                Error::invalid(format!("line {number} of KLAMM_ENV is not NAME=value"))
            })?;
        // As in a .env file, which people copy there.
        let unquoted = ['"', '\'']
            .iter()
            .find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        Ok((name.to_owned(), unquoted.unwrap_or(value).to_owned()))
    };
    lines.map(variable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_of_a_name_counts_and_a_bad_line_is_not_quoted() {
        let read = variables("# why\r\nA=1\r\n\r\nexport B=\"x y\"\nA=a=$b").unwrap();
        assert_eq!(format!("{read:?}"), r#"{"A": "a=$b", "B": "x y"}"#);
        let refusal = variables("A=1\npg://a:sesame@db?b=1").unwrap_err();
        assert_eq!(refusal.to_string(), "line 2 of KLAMM_ENV is not NAME=value");
    }
}
