//! The address in the variable of a `--proxy`. No message quotes its value, which may hold a password.

use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::time::{Duration, Instant};

use regex_lite::Regex;

use crate::model::error::Error;

/// How long a dependency that `--before` has left in the background is given to listen.
const START_TIME: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(20);
const DEFAULT_PORTS: [(&str, u16); 10] = [
    ("http", 80),
    ("https", 443),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("mysql", 3306),
    ("mariadb", 3306),
    ("redis", 6379),
    ("rediss", 6379),
    ("mongodb", 27017),
    ("amqp", 5672),
];

pub(super) struct Dependency {
    value: String,
    /// Where the value has the host and the port.
    place: Range<usize>,
    host: String,
    port: u16,
}

pub(super) fn is_variable(name: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_';
    name.chars().all(is_legal) && name.starts_with(|c: char| !c.is_ascii_digit())
}

/// Those in the URLs of a text, each as it is written and as it is meant.
pub(super) fn passwords(text: &str) -> Vec<String> {
    let pattern = r#"://[^\s:/@]*:([^\s/]+)@|(?i:[?&;]password=)([^\s&;'"]+)"#;
    let pattern = Regex::new(pattern).expect("the pattern is valid");
    let found = pattern
        .captures_iter(text)
        .filter_map(|it| it.get(1).or(it.get(2)));
    let forms = found.map(|it| {
        let meant = percent_encoding::percent_decode_str(it.as_str()).decode_utf8_lossy();
        [it.as_str().to_owned(), meant.into_owned()]
    });
    forms.flatten().collect()
}

/// A shell's variable is none.
pub(super) fn passwords_in_script(script: &str) -> Vec<String> {
    let mut found = passwords(script);
    found.retain(|it| !it.starts_with('$'));
    found
}

impl Dependency {
    /// `None` unless the value has exactly one address.
    pub(super) fn of(value: &str) -> Option<Self> {
        // Not even a URL parser takes `jdbc:mysql://…`, and none gives back the rest as it was written.
        let pattern = concat!(
            r"^\s*(?:(?:jdbc:|r2dbc:)?([a-zA-Z]+)[\w+.:-]*?://(?:[^/?#]*@)?)?",
            r"((\[[\w:.]+\]|[\w.-]+)(?::(\d+))?)",
            r"(?:[/?#;].*)?\s*$"
        );
        let found = Regex::new(pattern)
            .expect("the pattern is valid")
            .captures(value)?;
        let scheme = found.get(1).map(|it| it.as_str().to_ascii_lowercase());
        let usual = DEFAULT_PORTS
            .iter()
            .find(|(name, _)| Some(*name) == scheme.as_deref());
        Some(Self {
            value: value.into(),
            place: found.get(2)?.range(),
            host: found[3].trim_matches(['[', ']']).into(),
            port: match found.get(4) {
                Some(port) => port.as_str().parse().ok()?,
                None => usual?.1,
            },
        })
    }

    /// The value with this loopback port in place of its address. A certificate may be for `localhost`, so that stays.
    pub(super) fn through(&self, port: u16) -> String {
        let host = if self.host == "localhost" {
            "localhost"
        } else {
            "127.0.0.1"
        };
        let mut value = self.value.clone();
        value.replace_range(self.place.clone(), &format!("{host}:{port}"));
        value
    }

    /// The address at which it takes a connection.
    pub(super) fn reach(&self, variable: &str) -> Result<SocketAddr, Error> {
        let down = |why| {
            Error::io(format!(
                "--proxy {variable}: cannot connect to the address in {variable}: {why}. Start it before klamm, or \
                 in --before"
            ))
        };
        let addresses = Vec::from_iter((&*self.host, self.port).to_socket_addrs().map_err(down)?);
        let deadline = Instant::now() + START_TIME;
        loop {
            let mut last = std::io::ErrorKind::NotFound.into();
            for address in &addresses {
                match TcpStream::connect_timeout(address, START_TIME) {
                    Ok(_) => return Ok(*address),
                    Err(error) => last = error,
                }
            }
            if Instant::now() >= deadline {
                return Err(down(last));
            }
            std::thread::sleep(RETRY);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_address_is_replaced() {
        for (value, address, proxied) in [
            ("db:5432", "db 5432", "127.0.0.1:7"),
            ("[::1]:6379\r", "::1 6379", "127.0.0.1:7\r"),
            (
                "postgres://a:p@ss:1@localhost/shop",
                "localhost 5432",
                "postgres://a:p@ss:1@localhost:7/shop",
            ),
            (
                "postgresql+psycopg2://db",
                "db 5432",
                "postgresql+psycopg2://127.0.0.1:7",
            ),
            (
                "jdbc:mysql://db/x?user=a@b:9",
                "db 3306",
                "jdbc:mysql://127.0.0.1:7/x?user=a@b:9",
            ),
            (
                "jdbc:sqlserver://db:1433;user=a",
                "db 1433",
                "jdbc:sqlserver://127.0.0.1:7;user=a",
            ),
            (
                "redis://:sesame@10.0.0.1:1/2",
                "10.0.0.1 1",
                "redis://:sesame@127.0.0.1:7/2",
            ),
            ("HTTP://api", "api 80", "HTTP://127.0.0.1:7"),
        ] {
            let found = Dependency::of(value).expect(value);
            assert_eq!(format!("{} {}", found.host, found.port), address);
            assert_eq!(found.through(7), proxied);
        }
        for value in [
            "",
            "localhost",
            "db:99999",
            "a:1,b:2",
            "mongodb://a:1,b:2/x",
            "postgres:///shop",
            "host=db port=5432",
            "sqlite:///tmp/a.db",
            "nats://db",
        ] {
            assert!(Dependency::of(value).is_none(), "{value}");
        }
    }

    #[test]
    fn a_password_is_found_in_a_url_or_its_query_unless_a_shell_fills_it_in() {
        let text =
            r#"A=pg://a:p%40ss@x@db/1 'B=x://db?a=b&Password=sesame&b' "pg://a:$P@db" pg://a@db:1"#;
        assert_eq!(
            passwords_in_script(text),
            ["p%40ss@x", "p@ss@x", "sesame", "sesame"]
        );
        assert_eq!(passwords("pg://a:$esame@db"), ["$esame", "$esame"]);
    }
}
