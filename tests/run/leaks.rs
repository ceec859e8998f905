//! What must not get out, and what klamm must not blame on the program.

use crate::desk::{Desk, SMALL};

#[test]
fn a_daemon_without_session_parent_or_environment_ends_with_its_own_run_and_no_other() {
    let desk = Desk::new();
    desk.write(
        "app",
        "(setsid env -i sleep 600 & echo $! | tee -a pids >$KLAMM_TMP/own)
         until bash send a; do :; done; kill -0 $(cat $KLAMM_TMP/own)",
    );
    let flags = "--try request-lost --jobs 3 --check '! kill -0 $(cat $KLAMM_TMP/own)'";
    let command = "sh -c 'sh app && sh app && sh app'";
    let (summary, _) = desk.expect(0, &format!("klamm sweep {SMALL} {flags} -- {command}"));
    assert!(summary.contains("3 runs: 3 passed"), "{summary}");
    assert!(desk.read("pids").lines().count() >= 15);
}

#[test]
fn a_password_in_the_command_or_its_output_is_shown_nowhere() {
    let desk = Desk::new();
    let logins = "--listener 'sasl protocol=SASL_PLAINTEXT' --listener 'plain protocol=PLAINTEXT' \
                  --user app:sesame42";
    desk.write(
        "app",
        "echo logging in with $1; KAFKA_BOOTSTRAP_SERVERS=$KLAMM_LISTENER_PLAIN bash send a",
    );
    let files = "--trace out.html --junit out.xml";
    let steps = "--before 'true sesame42' --check 'echo sesame42' -- sh app -psesame42";
    let line = format!("klamm sweep {SMALL} {logins} --try request-lost {files} {steps}");
    let (summary, progress) = desk.expect(3, &line);

    assert!(summary.contains("logging in with -p***"), "{summary}");
    let saved = ["out.html", "out-1.html", "out-overview.html", "out.xml"].map(|it| desk.read(it));
    for text in saved.iter().chain([&summary, &progress]) {
        assert!(text.contains("***") && !text.contains("sesame"), "{text}");
    }
    let mut lines = summary.lines().map(str::trim);
    let repeat = lines.find(|it| it.starts_with("klamm run ")).unwrap();
    let (output, _) = desk.expect(1, &format!("PASSWORD_1=sesame42; {repeat}"));
    assert!(output.starts_with("logging in with -psesame42"), "{output}");
}

#[test]
fn output_that_is_cut_within_a_password_does_not_begin_with_its_rest() {
    let command = "sh -c 'printf sesame-opens-%08184d 0; exit 1'";
    let line = format!("klamm sweep --user app:sesame-opens- -- {command}");
    let (_, progress) = Desk::new().expect(2, &line);
    assert!(
        progress.contains("000") && !progress.contains("opens"),
        "{progress}"
    );
}

#[test]
fn a_low_limit_on_files_is_raised_for_klamm_and_kept_for_the_program() {
    let desk = Desk::new();
    desk.write(
        "app",
        "[ $(ulimit -n) = 40 ] && for i in 1 2 3 4 5 6 7 8; do bash send a || bash send a; done",
    );
    let sweep = format!("klamm sweep {SMALL} --try request-lost --jobs 8 -- sh app");
    let (summary, _) = desk.expect(0, &format!("ulimit -Sn 40; {sweep}"));
    assert!(summary.contains("8 runs: 8 passed"), "{summary}");

    let (summary, progress) = desk.expect(0, &format!("ulimit -n 40; {sweep}"));
    assert!(summary.contains("8 runs: 8 passed"), "{summary}");
    assert!(progress.contains("enough for --jobs 1"), "{progress}");
}

#[test]
fn there_is_no_verdict_once_klamm_has_run_out() {
    let desk = Desk::new();
    desk.write(
        "greedy",
        "for i in 1 2 3 4; do
             (for j in $(seq 15); do exec {fd}<>/dev/tcp/${KAFKA_BOOTSTRAP_SERVERS/://}; done; sleep 600) &
         done
         until grep -q 'cannot accept' log; do sleep 0.01; done; exit 1",
    );
    desk.expect(
        2,
        &format!("ulimit -n 50; klamm run {SMALL} -- bash greedy 2>log"),
    );
    let log = desk.read("log");
    assert!(
        log.contains("no fault of the program: klamm could not accept"),
        "{log}"
    );

    // Wherever it runs out, on the way to the command's start.
    let all = "for n in $(seq 8 40); do (ulimit -n $n; klamm run -- true); echo $?; done | sort -u";
    assert_eq!(desk.expect(0, all).0, "0\n2\n");

    let line = format!("klamm sweep {SMALL} --max-memory 1 -- bash send a");
    let (_, log) = desk.expect(2, &line);
    assert!(
        log.contains("no fault of the program: klamm's logs"),
        "{log}"
    );
}

#[test]
fn the_control_api_answers_only_to_names_that_are_known_to_be_its_own() {
    let desk = Desk::new();
    desk.write(
        "ask",
        r#"address=${KLAMM_CONTROL#http://}
           for name in "$@"; do
               exec 3<>/dev/tcp/${address/://}
               printf 'GET /v1/state HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n' $name >&3
               read -r _ status _ <&3; echo -n "$status "
           done"#,
    );
    let names = "10.1.2.3:9191 $(uname -n) kafka:9191 inner KLAMM. other rebound.example:9191 kafka.example";
    let flags = "--advertise kafka --listener 'inside advertise=inner'";
    for (variable, flag) in [
        ("", "--allow-host klamm,other"),
        ("KLAMM_ALLOW_HOST=klamm,other", ""),
    ] {
        let line = format!("{variable} klamm run {flags} {flag} -- bash ask {names}");
        assert_eq!(desk.expect(0, &line).0, "200 200 200 200 200 200 403 403 ");
    }
}
