//! Tells from what a caller sends whether it is a call, and what it is called. No answer is ever read.

use super::http;
use super::postgres::Frontend;

#[derive(Default)]
pub(super) enum Namer {
    #[default]
    Fresh,
    /// With the name of the last request, whose body may follow an interim answer.
    Http(Option<String>),
    Postgres(Frontend),
    /// Any other protocol, and TLS.
    Unread,
}

impl Namer {
    /// Takes the next bytes. Gives `None` if they make no call, and otherwise its name if it has one.
    /// `is_waiting` says that a call has had no answer yet, so that they belong to it.
    pub(super) fn read(&mut self, bytes: &[u8], is_waiting: bool) -> Option<Option<String>> {
        if let Self::Fresh = self {
            *self = match () {
                () if http::request(bytes).is_some() => Self::Http(None),
                () if Frontend::begins_with(bytes) => Self::Postgres(Frontend::default()),
                () => Self::Unread,
            };
        }
        let call = match self {
            Self::Http(_) if is_waiting => None,
            Self::Http(last) => {
                *last = http::request(bytes).unwrap_or(last.take());
                last.clone().map(Some)
            }
            Self::Postgres(frontend) => match frontend.read(bytes) {
                Some(name) => name.map(Some),
                None => {
                    *self = Self::Unread;
                    Some(None)
                }
            },
            Self::Fresh | Self::Unread => Some(None),
        };
        call.filter(|_| !is_waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::call::Callee;

    /// `-` is no call, and `?` one without a name.
    fn names(reads: &[&[u8]]) -> String {
        let mut namer = Namer::default();
        let name = |bytes: &&[u8]| match namer.read(bytes, false) {
            Some(name) => name.unwrap_or("?".into()),
            None => "-".into(),
        };
        Vec::from_iter(reads.iter().map(name)).join(", ")
    }

    fn message(tag: u8, body: &str) -> Vec<u8> {
        [
            &[tag][..],
            &(body.len() as u32 + 4).to_be_bytes(),
            body.as_bytes(),
        ]
        .concat()
    }

    const STARTUP: &[u8] = b"\0\0\0\x10\0\x03\0\0user\0a\0\0";
    const ASKS_FOR_TLS: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";

    fn execute(statement: &str) -> Vec<u8> {
        [
            message(b'B', &format!("\0{statement}\0values")),
            message(b'E', "\0"),
            message(b'S', ""),
        ]
        .concat()
    }

    #[test]
    fn an_http_call_is_named_without_its_ids_and_its_query() {
        let reads: [&[u8]; 6] = [
            b"GET /healthz HTTP/1.1\r\n\r\n",
            b"POST /v1/charge?token=sesame HTTP/1.1\r\nExpect: 100-continue\r\n\r\n",
            b"{\"card\": 1}",
            b"PUT /orders/ord-17/users/a%40b HTTP/1.1\r\nHost: a",
            b"GET /actuator/health/liveness HTTP/1.1\r\n\r\n",
            b"POST / HTTP/1.1\r\n\r\n",
        ];
        assert_eq!(
            names(&reads),
            "-, POST /v1/charge, POST /v1/charge, PUT /orders/:id/users/:id, -, POST /"
        );
    }

    #[test]
    fn a_postgres_call_is_named_by_its_statement_and_logins_and_pings_are_none() {
        let query = |text: &str| message(b'Q', &format!("{text}\0"));
        let reads = [
            ASKS_FOR_TLS,
            STARTUP,
            &message(b'p', "insert\0"),
            &query("SET application_name = 'a;b'"),
            &query(" select 1;"),
            &query("-- ping"),
            &message(b'P', "s1\0/* why */ insert into t values ($1)\0"),
            &[query("BEGIN"), execute("s1")].concat(),
            &query("begin; SET a = ';'; UPDATE t SET a = 1; commit"),
            &[message(b'P', "\0COMMIT\0"), execute("")].concat(),
            &query("SELECT 1 FROM shop_7.\"T\""),
            &query("commit"),
            &query("SELECT 'a gift from alice'"),
            &query("SELECT * FROM t_17"),
            &query("sesame"),
            &message(b'c', ""),
            &message(b'X', ""),
        ];
        assert_eq!(
            names(&reads),
            "-, -, -, -, -, -, -, INSERT t, UPDATE t, COMMIT t, \
             SELECT t 4605, COMMIT :read, SELECT 4441, SELECT 7790, SQL, COPY :done, -"
        );
    }

    #[test]
    fn work_is_not_taken_for_a_health_check() {
        let reads: [&[u8]; 3] = [
            b"GET /ready HTTP/1.1\r\n",
            b"GET /orders/ready HTTP/1.1\r\n",
            b"GET /cars/7/health HTTP/1.1\r\n",
        ];
        assert_eq!(names(&reads), "-, GET /orders/ready, GET /cars/:id/health");
    }

    #[test]
    fn the_name_of_one_statement_selects_no_other_and_holds_no_value() {
        let name =
            |text: &str| names(&[STARTUP, &message(b'Q', &format!("{text}\0"))])[3..].to_owned();
        let statements = [
            "SELECT a FROM t",
            "SELECT b FROM t",
            "SELECT f($1)",
            "UPDATE t",
            "UPDATE t_1",
            "COMMIT",
        ];
        let all = statements.map(name);
        for own in &all {
            let callee = Callee {
                proxy: "DB".into(),
                name: Some(own.as_str().into()),
            };
            assert_eq!(
                all.iter().filter(|it| callee.is_called(it)).count(),
                1,
                "{own}"
            );
        }
        assert_eq!(
            name("SELECT a FROM run_1.t WHERE n IN (1, 2) OR b = 'x'"),
            name("SELECT a FROM run_2.t WHERE n IN (3) OR b = 'y'")
        );
    }

    #[test]
    fn a_sync_that_comes_after_an_answer_is_a_call_since_it_commits() {
        let sent = [
            message(b'P', "\0DELETE FROM t\0"),
            message(b'B', "\0\0"),
            message(b'E', "\0"),
        ]
        .concat();
        let sync = message(b'S', "");
        assert_eq!(
            names(&[STARTUP, &sent, &sync, &sync]),
            "-, DELETE t, DELETE t, -"
        );
    }

    #[test]
    fn however_the_bytes_are_cut_the_same_calls_are_found() {
        let long = message(b'P', &format!("s\0INSERT INTO t {}\0", "x".repeat(5000)));
        let bytes = [long, execute("s"), message(b'Q', "COMMIT\0")].concat();
        for size in 1..=11 {
            let reads = Vec::from_iter([STARTUP].into_iter().chain(bytes.chunks(size)));
            let found = names(&reads);
            let mut found = Vec::from_iter(found.split(", ").filter(|it| *it != "-"));
            found.dedup();
            assert_eq!(found, ["INSERT t", "COMMIT t"], "{size}");
        }
    }

    #[test]
    fn tls_and_other_protocols_have_calls_without_names() {
        assert_eq!(
            names(&[ASKS_FOR_TLS, b"\x16\x03\x01\x02\0\x01\0\x01\xfc", b"\x17"]),
            "-, ?, ?"
        );
        assert_eq!(
            names(&[b"*1\r\n$4\r\nPING\r\n", b"GET / HTTP/1.1\r\n"]),
            "?, ?"
        );
        assert_eq!(names(&[b"GET key\r\n"]), "?");
        assert_eq!(Namer::default().read(b"more", true), None);
    }

    #[test]
    fn no_bytes_make_it_panic() {
        let mut chance = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut piece = || {
                let tag = b"QPBESc\0"[chance.usize(..7)];
                let body =
                    std::iter::repeat_with(|| b"\0\0;-/*a\xff \n"[chance.usize(..10)]).take(9);
                let body = Vec::from_iter(body);
                [&[tag, 0, 0, 0, chance.u8(..16)], &body[..]].concat()
            };
            assert!(names(&[STARTUP, &piece(), &piece(), &piece()]).starts_with('-'));
        }
    }
}
