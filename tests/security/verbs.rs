//! What a line of cases.txt sends, and its answer in words.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::{Instant, SystemTime};

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use klamm::ErrorCode;
use serde_json::{Map, json};

use crate::scram::Scram;
use crate::support::batch::Batch;
use crate::support::client::{Client, PATIENCE};
use crate::support::requests;
use crate::support::wire::text;

pub struct Player {
    /// Each listener's bootstrap list.
    listeners: BTreeMap<&'static str, String>,
    client: Option<Client>,
}

fn outcome(code: i16, message: &Option<StrBytes>) -> String {
    let name = code
        .to_string()
        .parse()
        .map_or("ok".into(), |it: ErrorCode| it.to_string());
    match message {
        Some(message) => format!("{name} {:?}", message.as_str()),
        None => name,
    }
}

fn unescape(token: &str) -> Vec<u8> {
    token.replace("\\0", "\0").replace("\\1", "\x01").into()
}

/// A name of cases.txt has `;` for a comma.
fn user(name: &str) -> String {
    name.replace(';', ",")
}

fn until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "the condition never held");
    }
}

impl Player {
    pub fn new(listeners: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        Self {
            listeners: listeners.into_iter().collect(),
            client: None,
        }
    }

    fn connect(&self, listener: &str, broker: usize) -> Client {
        Client::connect(
            self.listeners[listener]
                .trim()
                .split(',')
                .nth(broker - 1)
                .unwrap(),
        )
        .unwrap()
    }

    fn client(&mut self) -> &mut Client {
        self.client.as_mut().expect("a case begins with connect")
    }

    pub fn play(&mut self, line: &str) -> String {
        self.answer(line).unwrap_or_else(|error| {
            assert_ne!(
                error.kind(),
                io::ErrorKind::WouldBlock,
                "{line} got no answer"
            );
            "closed".into()
        })
    }

    fn answer(&mut self, line: &str) -> io::Result<String> {
        Ok(match Vec::from_iter(line.split(' '))[..] {
            ["connect", listener] => {
                self.client = Some(self.connect(listener, 1));
                String::new()
            }
            ["versions"] => {
                let response = self.client().call(2, &ApiVersionsRequest::default())?;
                let own = response
                    .api_keys
                    .iter()
                    .filter(|it| [17, 36, 50, 51].contains(&it.api_key));
                let ranges = own.map(|it| (it.api_key, it.min_version..=it.max_version));
                format!(
                    "{} {:?}",
                    outcome(response.error_code, &None),
                    BTreeMap::from_iter(ranges)
                )
            }
            ["metadata"] => {
                let response = self.client().call(12, &MetadataRequest::default())?;
                format!("{} brokers", response.brokers.len())
            }
            ["until-closed"] => {
                until(|| self.play("metadata") == "closed");
                "closed".into()
            }
            ["first-byte"] => {
                let mut byte = [0];
                self.client().send(12, &MetadataRequest::default())?;
                self.client().stream.read_exact(&mut byte)?;
                format!("{:#x}", byte[0])
            }
            ["handshake", version, mechanism] => {
                let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
                let mut response = self.client().call(version.parse().unwrap(), &request)?;
                response.mechanisms.sort();
                format!(
                    "{} {:?}",
                    outcome(response.error_code, &None),
                    response.mechanisms
                )
            }
            ["auth", version, ref token @ ..] => {
                self.send_token(version.parse().ok(), &unescape(&token.join(" ")))?
                    .0
            }
            ["bare", token] => self.send_token(None, &unescape(token))?.0,
            ["login-with", token] => {
                self.play("connect sasl");
                self.play("handshake 1 PLAIN");
                self.send_token(Some(2), &unescape(token))?.0
            }
            ["scram", bits, name, password, ref options @ ..] => {
                self.scram(Scram(bits.parse().unwrap()), &user(name), password, options)?
            }
            ["bearer", ref options @ ..] => self.send_token(Some(2), bearer(options).as_bytes())?.0,
            ["describe", ref names @ ..] => describe(self.client(), names)?,
            ["alter", ref changes @ ..] => self.alter(changes)?,
            ["racks"] => self.racks()?,
            ["create", topic, replicas] => self.create(topic, replicas)?,
            ["fetch", topic, broker, version, rack, offset] => {
                let request = requests::fetch(topic, 0, offset.parse().unwrap(), 1000);
                let request = request
                    .with_rack_id(text(rack.trim_matches('-')))
                    .with_isolation_level(1);
                fetch(
                    &mut self.connect("plain", broker.parse().unwrap()),
                    version.parse().unwrap(),
                    &request,
                )?
            }
            _ => panic!("no verb for {line:?}"),
        })
    }

    /// Without a version it is bare. Gives the answer in words, and its token unless it is an error.
    fn send_token(
        &mut self,
        version: Option<i16>,
        token: &[u8],
    ) -> io::Result<(String, Option<String>)> {
        let readable = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let Some(version) = version else {
            self.client().send_frame(token)?;
            let token = readable(&self.client().receive_frame()?);
            return Ok((format!("token {token:?}"), Some(token)));
        };
        let request = SaslAuthenticateRequest::default().with_auth_bytes(token.to_vec().into());
        let response = self.client().call(version, &request)?;
        let token = readable(&response.auth_bytes);
        let lifetime = match response.session_lifetime_ms {
            0 => String::new(),
            ms => format!(" for about {} minutes", (ms + 300_000) / 600_000 * 10),
        };
        let words = format!(
            "{} token {token:?}{lifetime}",
            outcome(response.error_code, &response.error_message)
        );
        Ok((words, (response.error_code == 0).then_some(token)))
    }

    fn scram(
        &mut self,
        scram: Scram,
        name: &str,
        password: &str,
        options: &[&str],
    ) -> io::Result<String> {
        let version = (!options.contains(&"bare")).then_some(2);
        let identity = options.iter().find_map(|it| it.strip_prefix("as="));
        let header = format!(
            "n,{},",
            identity.map(|it| format!("a={it}")).unwrap_or_default()
        );
        let first = format!("n={},r=own", name.replace('=', "=3D").replace(',', "=2C"));
        let challenge = match self.send_token(version, format!("{header}{first}").as_bytes())? {
            (_, Some(challenge)) => challenge,
            (refusal, None) => return Ok(format!("first: {refusal}")),
        };
        let fields = BTreeMap::from_iter(challenge.split(',').filter_map(|it| it.split_once('=')));
        assert!(
            fields["r"].starts_with("own") && fields["r"].len() > 20,
            "{challenge}"
        );
        let nonce = match options {
            ["other-nonce"] => "other".into(),
            ["doubled-nonce"] => format!("own{}", fields["r"]),
            _ => fields["r"].into(),
        };
        let salted = scram.salt(
            password,
            &BASE64_STANDARD.decode(fields["s"]).unwrap(),
            fields["i"].parse().unwrap(),
        );
        let last = format!("c={},r={nonce}", BASE64_STANDARD.encode(header));
        let signed = format!("{first},{challenge},{last}");
        let proof = BASE64_STANDARD.encode(scram.proof(&salted, &signed));
        let (words, _) = self.send_token(version, format!("{last},p={proof}").as_bytes())?;
        let signature = BASE64_STANDARD.encode(scram.server_signature(&salted, &signed));
        Ok(format!(
            "{} iterations, last: {}",
            fields["i"],
            words.replace(&signature, "RIGHT")
        ))
    }

    /// `+NAME,BITS,ITERATIONS,PASSWORD` or `-NAME,BITS`. Other bits than 256 and 512 are a mechanism's number.
    fn alter(&mut self, changes: &[&str]) -> io::Result<String> {
        let mechanism = |bits: &str| bits.parse().unwrap_or(if bits == "256" { 1 } else { 2 });
        let mut request = AlterUserScramCredentialsRequest::default();
        for change in changes {
            match Vec::from_iter(change[1..].split(','))[..] {
                [name, bits, iterations, password] => {
                    let salted = Scram(bits.parse().unwrap()).salt(
                        password,
                        b"salt",
                        iterations.parse().unwrap(),
                    );
                    let upsertion = ScramCredentialUpsertion::default()
                        .with_name(text(&user(name)))
                        .with_mechanism(mechanism(bits))
                        .with_iterations(iterations.parse().unwrap())
                        .with_salt("salt".into());
                    request
                        .upsertions
                        .push(upsertion.with_salted_password(salted.into()));
                }
                [name, bits] => {
                    let deletion = ScramCredentialDeletion::default().with_name(text(&user(name)));
                    request
                        .deletions
                        .push(deletion.with_mechanism(mechanism(bits)));
                }
                _ => panic!("no change: {change}"),
            }
        }
        let before = describe(self.client(), &[])?;
        let results = self.client().call(0, &request)?.results;
        // Kafka's broker hears of a change after the controller has answered.
        if results.iter().any(|it| it.error_code == 0) {
            until(|| describe(self.client(), &[]).unwrap() != before);
        }
        let results = results
            .iter()
            .map(|it| format!("{}: {}", it.user, outcome(it.error_code, &it.error_message)));
        Ok(sorted(results))
    }

    fn racks(&mut self) -> io::Result<String> {
        let listed = self.client().call(12, &MetadataRequest::default())?.brokers;
        let described = self
            .client()
            .call(1, &DescribeClusterRequest::default())?
            .brokers;
        let listed = listed
            .iter()
            .map(|it| format!("listed {} {:?}", it.node_id.0, it.rack));
        Ok(sorted(listed.chain(described.iter().map(|it| {
            format!("described {} {:?}", it.broker_id.0, it.rack)
        }))))
    }

    /// With one record, which all its replicas serve.
    fn create(&mut self, topic: &str, replicas: &str) -> io::Result<String> {
        let replicas = Vec::from_iter(replicas.split(',').map(|id| BrokerId(id.parse().unwrap())));
        let created = CreatableTopic::default()
            .with_name(text(topic))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(vec![
                CreatableReplicaAssignment::default().with_broker_ids(replicas.clone()),
            ]);
        let request = CreateTopicsRequest::default()
            .with_topics(vec![created])
            .with_timeout_ms(30_000);
        assert_eq!(self.client().call(7, &request)?.topics[0].error_code, 0);
        let produce = requests::produce(topic, 0, Batch::of(["x"]).encode());
        until(|| {
            self.client().call(9, &produce).unwrap().responses[0].partition_responses[0].error_code
                == 0
        });
        for replica in replicas {
            let mut client = self.connect("plain", replica.0 as usize);
            until(|| {
                fetch(&mut client, 12, &requests::fetch(topic, 0, 0, 1000))
                    .unwrap()
                    .contains("some records")
            });
        }
        Ok(String::new())
    }
}

fn sorted(entries: impl Iterator<Item = String>) -> String {
    let mut entries = Vec::from_iter(entries);
    entries.sort();
    format!("[{}]", entries.join("; "))
}

fn describe(client: &mut Client, names: &[&str]) -> io::Result<String> {
    let users = names
        .iter()
        .map(|name| UserName::default().with_name(text(&user(name))));
    let response = client.call(
        0,
        &DescribeUserScramCredentialsRequest::default().with_users(Some(users.collect())),
    )?;
    let results = response.results.iter().map(|it| {
        let credentials = it
            .credential_infos
            .iter()
            .map(|it| format!("{}/{}", it.mechanism, it.iterations));
        format!(
            "{}: {} {}",
            it.user,
            outcome(it.error_code, &it.error_message),
            sorted(credentials)
        )
    });
    Ok(format!(
        "{} {}",
        outcome(response.error_code, &response.error_message),
        sorted(results)
    ))
}

fn fetch(client: &mut Client, version: i16, request: &FetchRequest) -> io::Result<String> {
    let answer = &client.call(version, request)?.responses[0].partitions[0];
    Ok(format!(
        "{}, {} records, preferred replica {}, offsets {:?}, aborted {:?}",
        outcome(answer.error_code, &None),
        if answer.records.as_ref().is_some_and(|it| !it.is_empty()) {
            "some"
        } else {
            "no"
        },
        answer.preferred_read_replica.0,
        [
            answer.log_start_offset,
            answer.last_stable_offset,
            answer.high_watermark
        ],
        answer.aborted_transactions,
    ))
}

/// `iat` and `exp` are seconds from now.
fn bearer(options: &[&str]) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let mut claims = Map::new();
    let mut identity = String::new();
    for (name, value) in options.iter().filter_map(|it| it.split_once('=')) {
        match name {
            "as" => identity = format!("a={value}"),
            "sub" => _ = claims.insert(name.into(), value.into()),
            _ => _ = claims.insert(name.into(), (now + value.parse::<f64>().unwrap()).into()),
        }
    }
    let (algorithm, signature) = if options.contains(&"signed") {
        ("HS256", "c2ln")
    } else {
        ("none", "")
    };
    let [header, claims] = [json!({ "alg": algorithm }), claims.into()]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
    let extension = if options.contains(&"extension") {
        "cluster=lkc-1\x01"
    } else {
        ""
    };
    format!("n,{identity},\x01auth=Bearer {header}.{claims}.{signature}\x01{extension}\x01")
}
