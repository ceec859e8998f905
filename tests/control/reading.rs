//! What a person writes is read as it was meant, or they are told.

use std::io::{Read, Write};
use std::net::{Ipv6Addr, TcpListener, TcpStream};

use klamm::{Action, Api, Cluster, ErrorCode, Fault, Identity};
use rustix::process::Signal;

use crate::commands::{Serving, klamm, outcome};

#[test]
fn a_plain_meaning_is_taken() {
    for (words, fault) in [
        ("delay-response ms=2s", Fault::delay_response().ms(2000)),
        ("delay-response ms=1.5s", Fault::delay_response().ms(1500)),
        (
            "crash-broker down_ms=1s ms=20ms",
            Fault::crash_broker().down_ms(1000).ms(20),
        ),
        (
            "drop-request hang=True times=Always",
            Fault::drop_request().hang(true).always(),
        ),
        (
            "drop-request 'skip= 2' 'api=Produce '",
            Fault::drop_request().skip(2).api(Api::Produce),
        ),
        (
            "observe then=stop-broker then.after_ms=1m then.failover_ms=9s then.unclean=FALSE",
            Fault::observe().then(
                Action::stop_broker()
                    .after_ms(60_000)
                    .failover_ms(9000)
                    .unclean(false),
            ),
        ),
        (
            "error error=not-coordinator",
            Fault::error().code(ErrorCode::NotCoordinator),
        ),
    ] {
        assert_eq!(words.parse(), Ok(fault));
    }
    for words in [
        "ms=2 s s",
        "ms=1us",
        "ms=-1s",
        "ms=50days",
        "ms=1.5",
        "hang=maybe",
    ] {
        assert!(
            format!("drop-request {words}").parse::<Fault>().is_err(),
            "{words}"
        );
    }
    assert_eq!("Key".parse(), Ok(Identity::Key));
    assert_eq!(
        "Header:Trace:Id".parse(),
        Ok(Identity::Header("Trace:Id".into()))
    );
    assert!("key:x".parse::<Identity>().is_err());
}

#[test]
fn a_body_may_begin_with_a_byte_order_mark_and_may_be_words() {
    let cluster = Cluster::start().unwrap();
    let address = cluster.control().strip_prefix("http://").unwrap();
    for body in [
        "\u{feff}{\"effect\":\"observe\",\"ms\":\"2s\"}",
        "\u{feff}\"observe ms=2s\"\r\n",
    ] {
        let mut stream = TcpStream::connect(address).unwrap();
        let length = body.len();
        write!(
            stream,
            "POST /v1/faults HTTP/1.0\r\ncontent-length: {length}\r\n\r\n{body}"
        )
        .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(
            answer.contains(" 200 ") && answer.contains("\"ms\":2000"),
            "{answer}"
        );
    }
}

#[test]
fn what_cannot_work_is_accepted_with_a_warning_at_both_ends() {
    let (serving, ready) = Serving::start("--port 0");
    let run = |arguments: &str| {
        let control = ready["control"].as_str().unwrap();
        let (status, _, stderr) = outcome(klamm(arguments).env("KLAMM_CONTROL", control));
        assert_eq!(status, 0, "{arguments}: {stderr}");
        stderr
    };
    let warned = [
        (
            "fault add observe topic=t,",
            "no topic can be called \"t,\"",
        ),
        ("fault add observe topic=a,b", "a rule of its own"),
        ("fault add observe topic=t/0", "goes in partition="),
        ("fault add observe topic=*", "leave it out"),
        ("fault add observe topic=", "no topic can be called \"\""),
        (
            "fault add observe transactional_id=",
            "no transactional id is empty",
        ),
        ("fault add observe probability=0", "its probability is 0"),
        (
            "fault add observe then=compact then.topic=a,b",
            "compact will be refused",
        ),
        ("fault add observe group=billing-*", "no wildcard in group"),
        (
            "do hold-markers transactional_id=",
            "an empty transactional_id",
        ),
    ];
    for (arguments, warning) in warned {
        assert!(run(arguments).contains(warning), "{arguments}");
    }
    assert!(run("fault add observe probability=NaN").contains("probability=NaN has no effect"));
    assert_eq!(
        run("fault add observe topic=a.b then=stop-broker,start-broker then.failover=false"),
        ""
    );
    let log = serving.stop(Signal::TERM);
    assert!(
        warned.iter().all(|(_, warning)| log.contains(warning)),
        "{log}"
    );
}

#[test]
fn klamms_own_address_works_over_ipv6_and_with_a_line_end() {
    let machine_has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    let host = if machine_has_ipv6 { "::1" } else { "127.0.0.1" };
    let (_serving, ready) = Serving::start(&format!("--port 0 --host {host}"));
    let control = format!("{} \r", ready["control"].as_str().unwrap());
    assert_eq!(outcome(klamm("state").env("KLAMM_CONTROL", control)).0, 0);
}
