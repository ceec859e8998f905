//! Compares klamm with what Kafka has answered to cases.txt.
//!
//! `cargo test --test security -- --ignored` asks three real brokers again, and rewrites the fixture.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use klamm::Cluster;

use crate::verbs::Player;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/security.txt");
const BROKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/broker");
const HOUR_MS: u32 = 3_600_000;

/// The case, Kafka's line, and klamm's in its place.
const DEPARTURES: [(&str, &str, &str); 3] = [
    // Kafka answers with ILLEGAL_SASL_STATE before it closes. No client does this.
    (
        "nothing else is served in the middle of a login",
        "metadata => 0 brokers",
        "metadata => closed",
    ),
    (
        "ApiVersions comes once before the login",
        "versions => closed",
        "versions => ok {17: 0..=1, 36: 0..=2, 50: 0..=0, 51: 0..=0}",
    ),
    // Kafka fails on an exception of its own.
    (
        "OAUTHBEARER refuses at once",
        r"auth 2 n,,\1auth=Basic abc\1\1 => closed",
        "auth 2 n,,\\1auth=Basic abc\\1\\1 => SASL_AUTHENTICATION_FAILED \"Authentication failed during \
         authentication due to invalid credentials with SASL mechanism OAUTHBEARER\" token \"\"",
    ),
];

fn transcript(mut player: Player) -> String {
    let lines = include_str!("cases.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let answered = lines.map(|line| {
        let is_step = !line.is_empty() && !line.starts_with("case ");
        match is_step
            .then(|| player.play(line))
            .filter(|it| !it.is_empty())
        {
            Some(answer) => format!("{line} => {answer}\n"),
            None => format!("{line}\n"),
        }
    });
    String::from_iter(answered).trim_start().into()
}

#[test]
fn klamm_answers_as_kafka_did() {
    let builder = Cluster::builder()
        .user("alice", "secret")
        .user("bob", "other")
        .racks(["r1", "r2", "r3"]);
    let brief = builder
        .clone()
        .set("connections.max.reauth.ms", HOUR_MS)
        .start()
        .unwrap();
    let cluster = builder
        .listener("plain protocol=PLAINTEXT")
        .listener("ssl protocol=SSL")
        .start()
        .unwrap();
    let answered = transcript(Player::new([
        ("sasl", cluster.bootstrap().into()),
        ("brief", brief.bootstrap().into()),
        ("plain", cluster.listener("plain").unwrap().into()),
        ("ssl", cluster.listener("ssl").unwrap().into()),
    ]));

    let recorded = fs::read_to_string(FIXTURE).unwrap();
    assert_eq!(
        answered.lines().count(),
        recorded.lines().count(),
        "the fixture is of other cases"
    );
    let mut case = "";
    let mut differences = Vec::new();
    for (kafka, klamm) in recorded.lines().zip(answered.lines()) {
        case = kafka.strip_prefix("case ").unwrap_or(case);
        differences.extend((kafka != klamm).then_some((case, kafka, klamm)));
    }
    assert!(differences == DEPARTURES, "{differences:#?}");
}

struct Kafka(PathBuf);

impl Drop for Kafka {
    fn drop(&mut self) {
        run(Command::new(BROKER).arg("stop").arg(&self.0));
        fs::remove_dir_all(&self.0).unwrap();
    }
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

#[test]
#[ignore = "starts real Kafka"]
fn record_fixture() {
    let kafka = Kafka(std::env::temp_dir().join(format!("klamm-security-{}", std::process::id())));
    fs::create_dir(&kafka.0).unwrap();
    let store = kafka.0.join("keys.p12");
    let key = "-genkeypair -keyalg EC -dname CN=localhost -storepass storepass -keystore";
    run(Command::new("keytool").args(key.split(' ')).arg(&store));
    let mut settings = vec![
        "broker.rack=r{id}".to_owned(),
        "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector".into(),
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER".into(),
        format!("listener.name.brief.connections.max.reauth.ms={HOUR_MS}"),
        format!("ssl.keystore.location={}", store.display()),
        "ssl.keystore.password=storepass".into(),
    ];
    let modules = [
        (
            "plain",
            r#"plain.PlainLoginModule required user_alice="secret" user_bob="other""#,
        ),
        ("scram-sha-256", "scram.ScramLoginModule required"),
        ("scram-sha-512", "scram.ScramLoginModule required"),
        (
            "oauthbearer",
            r#"oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="kafka""#,
        ),
    ];
    for listener in ["sasl", "brief"] {
        settings.extend(modules.map(|(mechanism, module)| {
            format!("listener.name.{listener}.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{module};")
        }));
    }
    let flags = "--brokers 3 --listener SASL:SASL_PLAINTEXT --listener BRIEF:SASL_PLAINTEXT --listener SSL:SSL";
    let settings = settings.iter().flat_map(|it| ["--set", it]);
    run(Command::new(BROKER)
        .arg("start")
        .arg(&kafka.0)
        .args(flags.split(' '))
        .args(settings));

    let files = [
        ("plain", ""),
        ("sasl", "SASL."),
        ("brief", "BRIEF."),
        ("ssl", "SSL."),
    ];
    let read = |prefix| fs::read_to_string(kafka.0.join(format!("{prefix}bootstrap"))).unwrap();
    let mut player = Player::new(files.map(|(name, prefix)| (name, read(prefix))));
    player.play("connect plain");
    for bits in [256, 512] {
        player.play(&format!(
            "alter +alice,{bits},4096,secret +bob,{bits},4096,other"
        ));
    }
    fs::write(FIXTURE, transcript(player)).unwrap();
}
