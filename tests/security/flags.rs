//! The flags: what they refuse, what they print, and that a password is never among it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use klamm::Cluster;
use serde_json::Value;

use crate::verbs::Player;

fn klamm(words: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command
        .args(words)
        .env_clear()
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Gives its log, once `visit` has had its ready line.
fn serve(command: &mut Command, visit: impl FnOnce(Value)) -> String {
    let mut child = command.args(["--port", "0"]).spawn().unwrap();
    let ready = BufReader::new(child.stdout.take().unwrap()).lines().next();
    visit(serde_json::from_str(&ready.unwrap().unwrap()).unwrap());
    child.kill().unwrap();
    let mut log = String::new();
    child
        .stderr
        .take()
        .unwrap()
        .read_to_string(&mut log)
        .unwrap();
    child.wait().unwrap();
    log
}

#[test]
fn each_refused_login_is_explained_without_a_password() {
    let log = serve(&mut klamm(&["--user", "alice:se:same"]), |ready| {
        let mut player = Player::new([("sasl", ready["bootstrap"].as_str().unwrap().to_owned())]);
        assert!(
            player
                .play(r"login-with \0alice\0se:same")
                .starts_with("ok")
        );
        for token in [
            r"\0alice\0se:sami",
            r"\0se:same\0alice",
            r"\0bob\0se:same",
            "se:same",
        ] {
            player.play(&format!("login-with {token}"));
        }
        for line in [
            "connect sasl",
            "handshake 1 OAUTHBEARER",
            "bearer sub=bob exp=60",
            "bearer sub=alice",
        ] {
            player.play(line);
        }
    });

    let reasons = [
        r#"PLAIN: the password of "alice" is wrong"#,
        "PLAIN: its user's name is unknown, and holds a password",
        r#"PLAIN: there is no credential for the user "bob""#,
        "PLAIN: its message is malformed",
        r#"OAUTHBEARER: there is no credential for the user "bob""#,
        "OAUTHBEARER: its token has no exp",
    ];
    assert_eq!(log.lines().count(), reasons.len(), "{log}");
    assert!(
        log.lines()
            .zip(reasons)
            .all(|(line, reason)| line.contains(reason)),
        "{log}"
    );
    assert!(!log.contains("se:sam"), "{log}");
    assert!(!format!("{:?}", Cluster::builder().user("alice", "se:same")).contains("se:same"));
}

#[test]
fn the_ready_line_names_each_listener() {
    serve(
        &mut klamm(&["--brokers=2", "--listener=docker advertise=kafka:19092"]),
        |ready| {
            assert_eq!(
                ready["listeners"].to_string(),
                r#"{"docker":"kafka:19092,kafka:19093"}"#
            );
            assert_eq!(ready.get("ca"), None);
        },
    );
}

#[test]
fn a_mistaken_flag_is_refused_with_its_reason() {
    for (flags, reason) in [
        (&["--user", "sesame"][..], "needs a name and a password"),
        (&["--user", ":sesame"], "needs a name and a password"),
        (&["--user=a:sesame", "--user=a:b"], "names \"a\" twice"),
        (
            &["--user=a:sesame", "--set=sasl.enabled.mechanisms=GSSAPI"],
            "must name one of PLAIN,",
        ),
        (&["--tls-cert=a.pem"], "--tls-key"),
        (
            &["--listener=PLAINTEXT://localhost:9092"],
            "give a name and then fields",
        ),
        (&["--listener="], "give a name and then fields"),
        (&["--listener=a protocl=SSL"], "did you mean \"protocol\""),
        (
            &["--listener=a protocol=TLS"],
            "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL",
        ),
        (&["--listener=a port=1 port=2"], "given twice"),
        (&["--listener=a port=65535"], "leaves no room"),
        (
            &["--listener=a advertise=SSL://kafka:9093"],
            "give one host",
        ),
        (
            &["--listener=a-b", "--listener=A_B"],
            "another listener has this name",
        ),
        (&["--advertise=a:1,b:2"], "give one host"),
        (&["--racks=a,,b"], "--racks takes names"),
        (&["--racks=a b c"], "with no spaces"),
        (&["--racks=a,b,c,d"], "more than --brokers"),
    ] {
        let done = klamm(&["run"])
            .args(flags)
            .args(["--", "/bin/true"])
            .output()
            .unwrap();
        let said = String::from_utf8(done.stderr).unwrap();
        assert_eq!(done.status.code(), Some(2), "{flags:?}: {said}");
        assert!(
            said.contains(reason) && !said.contains("sesame"),
            "{flags:?}: {said}"
        );
    }
}

#[test]
fn a_setting_that_cannot_do_what_was_meant_is_warned_about() {
    let mechanisms = "--set=sasl.enabled.mechanisms=GSSAPI,PLAIN,SCRAM-SHA512";
    for (flags, warning) in [
        (&["--user=a:b", mechanisms][..], "names \"SCRAM-SHA512\""),
        (&[mechanisms], "no effect without --user"),
        (&["--listener=a protocol=SASL_PLAINTEXT"], "no --user"),
        (
            &[
                "--racks=a,b",
                "--set=replica.selector.class=RackAwareReplicaSelector",
            ],
            "org.apache.kafka.common.replica.RackAwareReplicaSelector",
        ),
    ] {
        let log = serve(&mut klamm(flags), drop);
        assert!(log.contains(warning) && log.lines().count() == 1, "{log}");
    }
    let no_selector = ["--racks=a,b", "--set=replica.selector.class="];
    assert_eq!(serve(&mut klamm(&no_selector), drop), "");
}

#[test]
fn variables_from_a_compose_file_get_one_warning_with_the_flags_that_do_it() {
    let variables = [
        ("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false"),
        ("KAFKA_CFG_NUM_PARTITIONS", "3"),
        ("KAFKA_ADVERTISED_LISTENERS", "PLAINTEXT://kafka:9092"),
        ("KAFKA_NODE_ID", "1"),
        ("KAFKA_SSL_KEY_PASSWORD", "sesame"),
        ("KAFKA_MIN_INSYNC_REPLICAS", "2"),
        ("KAFKA_BOOTSTRAP_SERVERS", "not a broker's"),
        ("KAFKA_HOME", "nor this"),
    ];

    let log = serve(
        klamm(&["--set=min.insync.replicas=2"]).envs(variables),
        drop,
    );

    let warning = "KAFKA_* variables have no effect: \
        for KAFKA_ADVERTISED_LISTENERS, see --advertise or --listener; \
        for KAFKA_AUTO_CREATE_TOPICS_ENABLE, give --set auto.create.topics.enable=false; \
        for KAFKA_CFG_NUM_PARTITIONS, give --set num.partitions=3; \
        for KAFKA_SSL_KEY_PASSWORD, see --tls or --tls-cert; \
        nothing is needed for KAFKA_NODE_ID\n";
    assert!(log.ends_with(warning) && log.lines().count() == 1, "{log}");
    assert_eq!(serve(klamm(&[]).envs(variables[6..].to_vec()), drop), "");
}
