//! `--proxy`, and the variables that make a run's state its own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::desk::{Desk, SMALL};

/// Keeps each line that it is sent, and sends it back. There, `bash call LINE` prints the first line of the answer.
struct Echo {
    desk: Desk,
    address: String,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Echo {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, lines) = (
            listener.local_addr().unwrap().to_string(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let kept = lines.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                    kept.lock().unwrap().push(line.clone());
                    drop((&stream).write_all(format!("{line}\n").as_bytes()));
                }
            }
        });
        let desk = Desk::new();
        let call = r#"to=${API#*@}; exec 3<>"/dev/tcp/${to/://}" && echo "$1" >&3 && read -r it <&3 && echo "$it""#;
        desk.write("call", call);
        Self {
            desk,
            address,
            lines,
        }
    }

    /// Gives the output, and then the lines that have arrived.
    #[track_caller]
    fn run(&self, status: i32, rest: &str) -> (String, String) {
        let line = format!(
            "API=x://app:sesame@{} klamm run {SMALL} --proxy API {rest}",
            self.address
        );
        let (stdout, stderr) = self.desk.expect(status, &line);
        assert!(!stderr.contains("sesame"), "{stderr}");
        (
            stdout,
            std::mem::take(&mut *self.lines.lock().unwrap()).join(" "),
        )
    }
}

#[test]
fn a_rule_decides_whether_a_call_arrives_and_whether_its_answer_does() {
    let echo = Echo::new();
    for (rule, heard, arrived) in [
        ("observe proxy=API", "one\ntwo\nthree\n", "one two three"),
        ("drop-request proxy=API skip=1", "one\nthree\n", "one three"),
        (
            "drop-response proxy=API skip=1",
            "one\nthree\n",
            "one two three",
        ),
        (
            "delay-response proxy=API ms=50",
            "one\ntwo\nthree\n",
            "one two three",
        ),
        (
            "drop-request proxy=API skip=1 then=stop-dependency",
            "one\n",
            "one",
        ),
        (
            "drop-response proxy=API skip=1 then=crash-client",
            "one\none\ntwo\nthree\n",
            "one two one two three",
        ),
    ] {
        let calls = "sh -c 'for it in one two three; do bash call $it; done; true'";
        let told = echo.run(0, &format!("--fault '{rule}' -- {calls}"));
        assert_eq!(told, (heard.into(), arrived.into()), "{rule}");
    }
}

#[test]
fn what_hangs_until_a_kill_does_not_get_through_by_a_retry() {
    let rule = "drop-request proxy=API hang=true then=crash-client then.after_ms=1500";
    let first_life = "touch again; timeout 0.2 bash call one; bash call retry";
    let calls = format!("sh -c '[ -e again ] || {{ {first_life}; }}; bash call two'");
    for when in ["", " then.at_commit=true"] {
        let told = Echo::new().run(0, &format!("--fault '{rule}{when}' -- {calls}"));
        assert_eq!(told, ("two\n".into(), "two".into()), "{when}");
    }
}

#[test]
fn only_an_http_call_gets_503_and_the_trace_has_none_of_its_bytes() {
    let echo = Echo::new();
    let calls = r#"sh -c 'bash call private; bash call "POST /charge/17?card=private HTTP/1.1"'"#;
    let (heard, arrived) = echo.run(
        0,
        &format!("--fault 'error proxy=API' --trace t.jsonl -- {calls}"),
    );
    assert_eq!(heard, "private\nHTTP/1.1 503 Service Unavailable\r\n");
    assert_eq!(arrived, "private");
    let trace = echo.desk.read("t.jsonl");
    assert!(
        trace.contains(
            r#""event":"call","proxy":"API","call":"POST /charge/:id","outcome":"refused""#
        )
    );
    assert!(!trace.contains("private") && !trace.contains("sesame"));
}

#[test]
fn the_set_up_and_the_check_get_the_real_address_and_a_stopped_dependency_comes_back() {
    let echo = Echo::new();
    let real = format!("'[ ${{API#*@}} = {} ]'", echo.address);
    let steps =
        "klamm do stop-dependency && ! bash call one && klamm do start-dependency && bash call two";
    let told = echo.run(
        0,
        &format!("--before {real} --check {real} -- sh -c '{steps}'"),
    );
    assert_eq!(told, ("two\n".into(), "two".into()));
}

#[test]
fn a_dependency_that_cannot_be_tested_has_no_verdict_and_keeps_its_password() {
    let (echo, closed) = (
        Echo::new(),
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap(),
    );
    let url = format!("x://app:sesame@{}", echo.address);
    for (start, flags, why) in [
        ("klamm run", "API", "API is not set"),
        (
            "API=app:sesame klamm run",
            "API",
            "API must hold one address",
        ),
        (
            &format!("API=x://app:sesame@{closed} klamm run"),
            "API",
            "cannot connect",
        ),
        (
            &format!("API={url} klamm run"),
            "API",
            "no process made a call",
        ),
        (
            &format!("API={url} klamm sweep"),
            "API",
            "no process made a call",
        ),
        ("klamm run", &url, "takes the name of a variable"),
        (
            "klamm run",
            "API --fault 'observe proxy=APY'",
            "names no --proxy; give API",
        ),
        (
            "klamm run",
            "API --fault 'observe proxy=API topic=a'",
            "a call has no topic",
        ),
        (
            "klamm sweep",
            &format!("API --before 'echo {url}; false'"),
            "--before exited",
        ),
    ] {
        let (_, said) = echo.desk.expect(
            2,
            &format!("{start} {SMALL} --proxy {flags} -- bash send a"),
        );
        assert!(said.contains(why) && !said.contains("sesame"), "{said}");
    }
}

#[test]
fn a_password_that_only_the_set_up_knows_is_masked_too() {
    let echo = Echo::new();
    echo.desk
        .write("settings", format!("API=x://app:sesame@{}", echo.address));
    let line = format!(
        "klamm sweep {SMALL} --try call-lost --deny gave-up --proxy API --before 'cat settings >>$KLAMM_ENV' \
         --trace t.html -- sh -c 'echo $API; bash send a && bash call one'"
    );
    let (stdout, stderr) = echo.desk.expect(3, &line);
    let all = stdout + &stderr + &echo.desk.read("t-1.html");
    assert!(
        all.contains("x://app:***@127.0.0.1:") && !all.contains("sesame"),
        "{stderr}"
    );
}

#[test]
fn each_run_has_a_name_and_each_process_a_port_that_lasts() {
    let desk = Desk::new();
    let line = r#"klamm run --before 'echo "SHOP=a b" >>$KLAMM_ENV; echo $KLAMM_RUN $KLAMM_PORT' --restarts 1 \
        --check 'echo $KLAMM_RUN $KLAMM_PORT $SHOP' \
        -- sh -c 'echo $KLAMM_RUN $KLAMM_PORT $SHOP; ! mkdir $KLAMM_TMP/again'"#;
    let [(first, _), (second, _)] = [(); 2].map(|()| desk.expect(0, line));
    let lines = Vec::from_iter(first.lines());
    let name = &first[..first.find(' ').unwrap()];
    assert!(lines.iter().all(|it| it.starts_with(name)) && !second.contains(name));
    assert_eq!(
        [lines[1], lines[3]],
        [lines[2], &format!("{} a b", lines[0])]
    );
    assert_ne!(lines[1], lines[3]);
}
