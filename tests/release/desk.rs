//! A folder in which to run the `klamm` binary.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};

use klamm::Cluster;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::http::json;
use crate::support::batch::Batch;
use crate::support::client::PATIENCE;
use crate::support::{requests, wire};

/// The cluster that `bash send` needs.
pub const SMALL: &str = "--brokers 1 --topic orders";

const SEND: &str = r#"
exec 3<>"/dev/tcp/${KAFKA_BOOTSTRAP_SERVERS/://}" || exit 1
cat "${1:-record}" >&3
[ "$(head -c4 <&3 | wc -c)" -eq 4 ]
"#;

/// Here `bash send` writes one record to `orders`, and `bash send FILE` sends that frame. Both fail without a reply.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_klamm"), desk.path("klamm")).unwrap();
        std::fs::write(desk.path("send"), SEND).unwrap();
        let produce = requests::produce("orders", 0, Batch::of(["x"]).encode());
        desk.write_frame("record", &wire::encode(&produce, 7, 1, "test"));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write_frame(&self, name: &str, frame: &[u8]) {
        let length = (frame.len() as i32).to_be_bytes();
        std::fs::write(self.path(name), [&length, frame].concat()).unwrap();
    }

    /// The arguments are split as by a shell, and not expanded. What it runs finds `klamm` on the path.
    pub fn klamm(&self, arguments: &str) -> Command {
        let here = self.0.path();
        let path = format!("{}:{}", here.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(self.path("klamm"));
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(here)
            .env("PATH", path)
            .env_remove("KLAMM_CONTROL");
        command
    }

    /// Asserts the exit status, and gives standard output.
    #[track_caller]
    pub fn expect(&self, status: i32, arguments: &str) -> String {
        output(status, &mut self.klamm(arguments))
    }

    /// Likewise, for a subcommand that talks to a running cluster.
    #[track_caller]
    pub fn expect_at(&self, cluster: &Cluster, status: i32, arguments: &str) -> String {
        let control = cluster.control();
        self.expect(status, &format!("{arguments} --control {control}"))
    }

    /// What such a subcommand prints with `--json`.
    #[track_caller]
    pub fn ask(&self, cluster: &Cluster, arguments: &str) -> Value {
        json(&self.expect_at(cluster, 0, &format!("{arguments} --json")))
    }

    pub fn start(&self, arguments: &str) -> Running {
        let mut command = self.klamm(arguments);
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            for line in stdout.lines().map_while(Result::ok) {
                drop(sender.send(line));
            }
        });
        Running { child, lines }
    }
}

/// Asserts the exit status, and gives standard output.
#[track_caller]
pub fn output(status: i32, command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    let code = output.status.code();
    assert_eq!(code, Some(status), "{command:?}\n{stdout}{stderr}");
    stdout
}

/// A `klamm` process, which the drop kills.
pub struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    /// The next line of standard output, or `None` at its end.
    pub fn line(&self) -> Option<String> {
        self.lines.recv_timeout(PATIENCE).ok()
    }

    #[track_caller]
    pub fn json_line(&self) -> Value {
        json(&self.line().expect("a line of output"))
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.end()
    }

    pub fn end(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
