//! `--exit-with-parent`.

use std::sync::mpsc::RecvTimeoutError;

use rustix::process::Signal;

use crate::desk::{Desk, Session};
use crate::support::client::PATIENCE;

/// The output closes only once every process that shares it has ended.
fn await_the_end_of_all(session: &Session) {
    let mut reads = std::iter::repeat_with(|| session.output.recv_timeout(PATIENCE));
    let why = reads.find_map(Result::err);
    assert_eq!(why, Some(RecvTimeoutError::Disconnected));
}

#[test]
fn klamm_and_its_command_end_in_good_order_when_the_parent_is_killed() {
    for (subcommand, rest, ready) in [
        ("serve", "--port 0 --tls", "bootstrap"),
        (
            "run",
            "-- sh -c \"echo working; exec sleep 600\"",
            "working",
        ),
    ] {
        let desk = Desk::new();
        let klamm = format!("klamm {subcommand} --exit-with-parent --trace t.html {rest}");
        let mut parent = desk.start(&format!("sh -c '{klamm} & wait'"));
        parent.see(ready).signal(Signal::KILL).end();
        await_the_end_of_all(&parent);
        assert!(desk.read("t.html").contains("</script>"));
        desk.assert_tidy();
    }
}

#[test]
fn a_parent_that_died_before_the_ready_line_is_noticed() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let desk = Desk::new();
    let mut klamm = desk.shell("exec timeout 60 klamm --port 0 --exit-with-parent");
    assert_eq!(klamm.stdout(writer).status().unwrap().code(), Some(0));
}
