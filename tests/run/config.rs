//! `klamm.toml`, `--only` and `--accept`.

use serde_json::Value;

use crate::desk::Desk;

/// It sends a record again whose reply was lost.
const RETRIES: &str = "\u{feff}brokers = 1\r\ntopic = {a = 1, b = 1}\r\ntry = 'request-lost,response-lost'\r\n\
    command = ['sh', '-c', 'bash send a || bash send a']\r\n";

fn desk(settings: &str) -> Desk {
    let desk = Desk::new();
    desk.write("klamm.toml", settings);
    desk
}

#[test]
fn a_failure_of_a_file_is_repeated_by_its_name_alone() {
    let desk = desk(RETRIES);
    let line = "klamm sweep --only 'Produce a/0 #1, response lost'";
    let (summary, _) = desk.expect(3, "klamm sweep --jobs 2 --fail-fast");
    assert!(summary.contains(&format!("\n  {line}\n")), "{summary}");
    assert!(
        desk.expect(3, line)
            .0
            .contains("1 run of the 2 planned (--only)")
    );
    desk.expect(0, "klamm sweep --only 'Produce a/0 #1, request-lost'");
    assert!(
        desk.expect(2, "klamm sweep --only lost")
            .1
            .contains("names no run")
    );
}

#[test]
fn a_topic_may_have_the_name_of_a_flag() {
    for topics in [
        "topic.a = 1\ntopic.jobs = 2",
        "topic = {a = 1, jobs = 2}",
        "[topic]\njobs = 2\na = 1",
    ] {
        let desk = desk(&format!("command = ['klamm', 'log', 'jobs/1']\n{topics}"));
        desk.expect(0, "klamm run");
    }
}

#[test]
fn the_line_wins_and_a_program_on_it_leaves_the_file_unread() {
    let desk = desk(
        "brokers = 2\nfail_fast = true\ncommand = ['klamm', 'state', '--json']\n\
         [set]\nnum.partitions = 3\n\"default.replication.factor\" = 1",
    );
    let brokers = |line| {
        let state: Value = serde_json::from_str(&desk.expect(0, line).0).unwrap();
        let count = |name: &str| state[name].as_array().unwrap().len();
        (count("brokers"), count("partitions"))
    };
    assert_eq!(brokers("klamm run --topic a"), (2, 3));
    assert_eq!(
        brokers("klamm run --topic a --brokers 1 --set num.partitions=4"),
        (1, 4)
    );
    assert_eq!(brokers("klamm run --topic a -- klamm state --json"), (3, 1));
    assert_eq!(
        desk.expect(0, "klamm run --config klamm.toml -- echo own")
            .0,
        "own\n"
    );
}

#[test]
fn a_mistake_is_refused_by_its_line() {
    for (settings, why) in [
        (
            "\n\nservise = 'x'",
            "line 3: unknown key \"servise\"; did you mean \"service\"?",
        ),
        (
            "service = 'x'\ninstances = 'two'",
            "line 2:\nerror: invalid value 'two'",
        ),
        ("crash = 'yes'", "line 1: crash takes true or false"),
        ("jobs = [1, 2]", "line 1: jobs takes one value"),
        ("command = './app'", "line 1: command takes a list of words"),
        (
            "[output]\nrows = 'x'\nproxy = 'URL'",
            "line 1: proxy is a flag's name, but stands under [output]",
        ),
        ("\nuser = app:sesame", "line 2: "),
    ] {
        let (_, said) = desk(settings).expect(2, "klamm sweep");
        assert!(
            said.contains(&format!("klamm.toml, {why}")) && !said.contains("sesame"),
            "{said}"
        );
    }
    let (_, said) = Desk::new().expect(2, "klamm sweep --config absent.toml");
    assert!(said.contains("cannot read absent.toml"), "{said}");
}

#[test]
fn a_known_failure_is_shown_and_hides_no_other() {
    let desk = desk(RETRIES);
    let known = "--accept '*, response lost: duplicate in a'";
    let (summary, _) = desk.expect(
        0,
        &format!("klamm sweep --junit x.xml {known} --accept 'mended*'"),
    );
    assert!(
        summary.contains("ACCEPTED: duplicate in a") && summary.ends_with("; 1 accepted\n"),
        "{summary}"
    );
    assert_eq!(summary.matches("matched no failure").count(), 1);
    assert!(summary.contains("--accept 'mended*' matched no failure"));
    assert!(
        desk.read("x.xml")
            .contains(r#"failures="0" errors="0" skipped="1""#)
    );
    let check = "--check '[ $(klamm log a --json | grep -o \\\"offset\\\" | wc -l) -lt 2 ]'";
    desk.expect(3, &format!("klamm sweep --accept '*duplicate*' {check}"));
    desk.expect(
        0,
        &format!(
            "klamm sweep --accept '*: the check exited with status 1; duplicate in a' {check}"
        ),
    );
}
