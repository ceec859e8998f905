//! The sweep of a closure.

use std::collections::BTreeSet;
use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use klamm::{Action, Cluster, FindingKind, Sweep};
use rdkafka::producer::Producer as _;

use crate::clients::{PATIENCE, producer, send, start_send, transactional};

type Outcome = Result<(), Box<dyn Error>>;

fn sweep(faults: &str) -> Sweep {
    let cluster = Cluster::builder().topic("orders", 1).topic("input", 1);
    let short = Duration::from_millis(300);
    Sweep::new()
        .cluster(cluster)
        .faults(faults)
        .stall(short)
        .jobs(4)
}

#[track_caller]
fn failure(sweep: Sweep, test: impl Fn(&Cluster) -> Outcome + Send + Sync + 'static) -> String {
    let panic = catch_unwind(AssertUnwindSafe(|| sweep.run(test))).expect_err("it passed");
    *panic.downcast().unwrap()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

fn order(cluster: &Cluster, idempotence: &str) -> Outcome {
    let producer = producer(cluster, &[("enable.idempotence", idempotence)]);
    start_send(&producer, "orders", "pizza").offset()?;
    Ok(())
}

#[test]
fn a_right_test_passes_every_default_fault_and_no_port_is_used_twice() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let bootstraps = seen.clone();
    sweep("basic,broker,errors,groups").run(move |cluster| {
        bootstraps
            .lock()
            .unwrap()
            .push(cluster.bootstrap().to_owned());
        order(cluster, "true")?;
        cluster.report().assert_operations("orders", 1);
        Ok(())
    });
    let seen = seen.lock().unwrap();
    let ports = BTreeSet::from_iter(seen.iter().flat_map(|it| it.split(',')));
    assert!(seen.len() > 15 && ports.len() == 3 * seen.len(), "{seen:?}");
}

#[test]
fn a_failure_names_the_test_the_fault_and_the_finding_and_its_line_repeats_only_that_run() {
    let text = failure(sweep("request-lost,response-lost"), |it| order(it, "false"));
    if std::env::var_os("KLAMM_ONLY").is_some() {
        return println!("{text}");
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let line =
        format!("KLAMM_ONLY='Produce orders/0 #1, response lost' cargo test -- --exact {name}");
    let headline = format!("{name} failed its sweep");
    assert_says(&text, &[&headline, "FAILED: duplicate in orders", &line]);

    let line = line.replace("cargo test --", "\"$0\" --nocapture");
    let mut shell = Command::new("sh");
    let again = shell
        .args(["-c", &line])
        .arg(std::env::current_exe().unwrap());
    let again = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert_says(
        &again,
        &[
            "FAILED: duplicate in orders",
            "1 run of the 2 planned (KLAMM_ONLY)",
        ],
    );
}

#[test]
fn an_error_may_give_up_but_a_panic_may_not_nor_an_error_after_the_healing() {
    sweep("write-fails,request-lost").run(|it| order(it, "false"));
    let unproven = failure(sweep("write-fails"), |it| order(it, "false"));
    assert_says(&unproven, &["no run passed or failed"]);

    let denied = failure(sweep("write-fails").deny_giving_up(), |it| {
        order(it, "false")
    });
    assert_says(&denied, &["gave-up: the test returned an error", "Unknown"]);

    let panicked = failure(sweep("write-fails"), |it| {
        assert!(order(it, "false").is_ok(), "no pizza");
        Ok(())
    });
    assert_says(
        &panicked,
        &[
            "FAILED: the test failed an assertion",
            "The test said: no pizza",
        ],
    );

    let checked = failure(sweep("write-fails"), |it| {
        let outcome = order(it, "false");
        it.act(Action::heal())?;
        outcome
    });
    assert_says(&checked, &["FAILED: the test returned an error"]);
}

#[test]
fn a_closure_takes_a_promise_and_an_output() {
    let rows = |it: &Cluster| {
        let row = |_| format!("pizza {:?}\n", std::time::Instant::now());
        Ok(it.records("orders", 0)?.iter().map(row).collect())
    };
    let stored = || sweep("response-lost").ignore("orders").output("rows", rows);
    let text = failure(stored(), |it| order(it, "false"));
    assert_says(&text, &["FAILED: duplicate in rows"]);
    stored()
        .promise("rows=at-least-once")
        .run(|it| order(it, "false"));
    let misspelt = failure(stored().promise("once"), |it| order(it, "false"));
    assert_says(&misspelt, &["unknown promise"]);
}

#[test]
fn an_error_that_is_swallowed_leaves_a_record_missing() {
    let text = failure(sweep("write-fails"), |it| order(it, "false").or(Ok(())));
    assert_says(&text, &["FAILED: missing in orders"]);
}

#[test]
fn no_fault_strikes_the_set_up_or_what_follows_the_healing() {
    let runs = Arc::new(AtomicUsize::new(0));
    let count = runs.clone();
    let unsafe_write = |cluster: &Cluster, value| send(&producer(cluster, &[]), "input", value);
    let seeded = sweep("response-lost").before(move |it| {
        unsafe_write(it, "before");
        Ok(())
    });
    seeded.run(move |it| {
        count.fetch_add(1, Ordering::Relaxed);
        order(it, "true")?;
        it.act(Action::heal())?;
        assert_eq!(unsafe_write(it, "after"), 1);
        Ok(())
    });
    // Three are clean, and the points are InitProducerId and one Produce.
    assert_eq!(runs.load(Ordering::Relaxed), 5);
}

#[test]
fn a_test_sees_its_records_once_late_markers_have_come() {
    sweep("markers-late")
        .stall(Duration::from_secs(1))
        .run(|cluster| {
            let producer = transactional(cluster, "shop", &[]);
            send(&producer, "orders", "pizza");
            producer.commit_transaction(PATIENCE)?;
            assert!(cluster.records("orders", 0)?[0].visible);
            Ok(())
        });
}

#[test]
fn the_sweeps_own_fault_is_not_reported_as_unfired() {
    sweep("response-lost").run(|cluster| {
        cluster.report().assert_no(FindingKind::UnfiredFault);
        order(cluster, "true")
    });
}

#[test]
fn a_test_that_hangs_fails_and_is_left_behind() {
    let limited = sweep("write-fails").timeout(Duration::from_secs(3));
    let text = failure(limited, |it| {
        if order(it, "false").is_err() {
            // It may also wake for no reason.
            loop {
                std::thread::park();
            }
        }
        Ok(())
    });
    assert_says(
        &text,
        &[
            "FAILED: the test did not end within --timeout",
            "UNKNOWN_SERVER_ERROR",
        ],
    );
}

#[test]
fn a_sweep_without_a_verdict_fails_and_says_why() {
    let idle = |_: &Cluster| Ok(());
    let broken = failure(sweep("basic"), |_| Err("no menu".into()));
    assert_says(
        &broken,
        &["the run without faults failed: the test returned an error"],
    );
    let unprepared = failure(sweep("basic").before(|_| Err("no menu".into())), idle);
    assert_says(
        &unprepared,
        &["the test's set-up returned an error: no menu"],
    );
    assert_says(&failure(sweep("basic"), idle), &["nothing was tested"]);
    assert_says(&failure(sweep("crash"), idle), &["cannot be killed"]);
    assert_says(&failure(sweep("basik"), idle), &["does not know \"basik\""]);
    assert_says(
        &failure(sweep("basic").ignore("a,b"), idle),
        &["no topic can be called"],
    );
    assert_says(&failure(sweep("basic").jobs(0), idle), &["at least 1 job"]);
}
