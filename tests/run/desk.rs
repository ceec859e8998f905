//! A folder in which klamm runs shell commands, and a klamm that is still running there.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{Receiver, channel};

use crate::support::batch::Batch;
use crate::support::client::PATIENCE;
use crate::support::wire;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// A working folder, with `klamm` on the path. There, `bash send TOPIC` writes one record, and fails without a reply.
pub struct Desk(pub TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(desk.0.path().join("tmp")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_klamm"), desk.0.path().join("klamm"))
            .unwrap();
        for (topic, acks) in [("a", -1), ("b", -1), ("unanswered", 0)] {
            let partition =
                PartitionProduceData::default().with_records(Some(Batch::of(["x"]).encode()));
            let data = TopicProduceData::default()
                .with_name(wire::text(topic))
                .with_partition_data(vec![partition]);
            let request = ProduceRequest::default()
                .with_acks(acks)
                .with_timeout_ms(60_000)
                .with_topic_data(vec![data]);
            let frame = wire::encode(&request, 7, 1, "test");
            desk.write(
                topic,
                [&(frame.len() as i32).to_be_bytes(), &frame[..]].concat(),
            );
        }
        desk.write("send", r#"exec 3<>"/dev/tcp/${KAFKA_BOOTSTRAP_SERVERS/://}" && cat "$1" >&3 && [ "$(head -c4 <&3 | wc -c)" -eq 4 ]"#);
        desk
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn shell(&self, line: &str) -> Command {
        let (here, mut command) = (self.0.path(), Command::new("sh"));
        command
            .args(["-c", line])
            .current_dir(here)
            .env(
                "PATH",
                format!("{}:{}", here.display(), std::env::var("PATH").unwrap()),
            )
            .env("TMPDIR", here.join("tmp"))
            .env("SHELL", "/bin/sh");
        command
    }

    /// Gives standard output and standard error.
    #[track_caller]
    pub fn expect(&self, status: i32, line: &str) -> (String, String) {
        let Output {
            status: got,
            stdout,
            stderr,
        } = self.shell(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(got.code(), Some(status), "{line}\n{stdout}{stderr}");
        self.assert_tidy();
        (stdout, stderr)
    }

    #[track_caller]
    pub fn sweep(&self, status: i32, rest: &str) -> Value {
        let (json, _) = self.expect(
            status,
            &format!("klamm sweep --json --try basic {SMALL} {rest}"),
        );
        serde_json::from_str(&json).unwrap()
    }

    /// No folder is left, and none of the processes whose ids are in the file `pids`.
    #[track_caller]
    pub fn assert_tidy(&self) {
        assert_eq!(self.0.path().join("tmp").read_dir().unwrap().count(), 0);
        let pids = std::fs::read_to_string(self.0.path().join("pids")).unwrap_or_default();
        for pid in pids.split_whitespace() {
            assert!(
                !Path::new("/proc").join(pid).exists(),
                "process {pid} is left"
            );
        }
    }

    pub fn start(&self, line: &str) -> Session {
        // Tests that run in a script's background would pass on an ignored SIGINT.
        let mut command = self.shell(&format!("exec env --default-signal {line} 2>&1"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stdout, (sender, output)) = (child.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(size @ 1..) = stdout.read(&mut bytes) {
                drop(sender.send(String::from_utf8_lossy(&bytes[..size]).into_owned()));
            }
        });
        Session {
            child,
            output,
            unread: String::new(),
        }
    }

    pub fn start_in_terminal(&self, script: &str) -> Session {
        self.write("session", script);
        self.start("script -qec 'exec sh session' /dev/null")
    }
}

pub struct Session {
    child: Child,
    pub output: Receiver<String>,
    unread: String,
}

impl Session {
    #[track_caller]
    pub fn see(&mut self, text: &str) -> &mut Self {
        while !self.unread.contains(text) {
            let Ok(more) = self.output.recv_timeout(PATIENCE) else {
                panic!("no {text:?} in {:?}", self.unread);
            };
            self.unread += &more;
        }
        self.unread = self.unread.split_once(text).unwrap().1.to_owned();
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    pub fn end(&mut self) -> std::process::ExitStatus {
        let _open = self.child.stdin.take();
        self.child.wait().unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.child.kill());
    }
}

pub const SMALL: &str = "--brokers 1 --topic a --topic b";
