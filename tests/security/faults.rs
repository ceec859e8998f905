//! What faults do to a login.

use klamm::{Cluster, ErrorCode, EventKind};

use crate::verbs::Player;

const LOGIN: [&str; 4] = [
    "connect sasl",
    "handshake 1 PLAIN",
    r"auth 2 \0alice\0secret",
    "metadata",
];

fn log_in(cluster: &Cluster) -> [String; 4] {
    let mut player = Player::new([("sasl", cluster.bootstrap().to_owned())]);
    LOGIN.map(|line| player.play(line))
}

fn start(fault: &str) -> Cluster {
    Cluster::builder()
        .user("alice", "secret")
        .fault(fault.parse().unwrap())
        .start()
        .unwrap()
}

#[test]
fn a_struck_login_opens_nothing_and_the_next_one_works() {
    for (fault, step, answer) in [
        ("drop-request api=SaslHandshake", 1, "closed"),
        (
            "error api=SaslHandshake error=UNSUPPORTED_SASL_MECHANISM",
            1,
            "UNSUPPORTED_SASL_MECHANISM",
        ),
        ("drop-response api=SaslAuthenticate", 2, "closed"),
        (
            "error api=SaslAuthenticate error=SASL_AUTHENTICATION_FAILED",
            2,
            "SASL_AUTHENTICATION_FAILED",
        ),
        (
            "error-after-apply api=SaslAuthenticate error=UNKNOWN_SERVER_ERROR",
            2,
            "UNKNOWN_SERVER_ERROR",
        ),
    ] {
        let cluster = start(fault);

        let answers = log_in(&cluster);

        assert!(answers[step].starts_with(answer), "{fault}: {answers:?}");
        assert_eq!(
            (answers[3].as_str(), cluster.hits(1).unwrap()),
            ("closed", 1),
            "{fault}"
        );
        assert_eq!(log_in(&cluster)[3], "3 brokers", "{fault}");
    }
}

#[test]
fn a_rule_that_names_no_api_spares_the_login() {
    let cluster = start("drop-request times=always");
    assert_eq!(log_in(&cluster)[3], "3 brokers");
}

#[test]
fn a_refused_login_is_in_the_trace() {
    let cluster = Cluster::builder().user("alice", "another").start().unwrap();
    log_in(&cluster);
    let refusal = Some(ErrorCode::SaslAuthenticationFailed);
    let is_refusal =
        |kind: &EventKind| matches!(kind, EventKind::Response { error, .. } if *error == refusal);
    assert!(cluster.trace(0).iter().any(|event| is_refusal(&event.kind)));
}
