//! What the command of an `--output` prints.

use std::io::{self, PipeWriter, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::model::error::Error;
use crate::model::limits::OUTPUT_BYTES;
use crate::sweep::host::Host;
use crate::sweep::run::{Printed, last_words};

/// The longest wait for the pipe of a command that has ended. It closes at once, unless a daemon holds it.
const DRAIN: Duration = Duration::from_secs(10);

/// Reads a pipe to its end.
pub(super) struct Collector(Receiver<io::Result<Vec<u8>>>);

impl Collector {
    pub(super) fn start() -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        let (sender, collected) = channel();
        std::thread::Builder::new().spawn(move || {
            let mut text = Vec::new();
            let read = pipe.take(OUTPUT_BYTES as u64 + 1).read_to_end(&mut text);
            // Its reader may have lost interest.
            let _ = sender.send(read.map(|_| text));
        })?;
        Ok((Self(collected), writer))
    }

    /// For a command that has ended. `failure` is how, unless it was well, and `said` is its standard error.
    pub(super) fn finish(self, name: &str, failure: Option<String>, said: &str) -> Printed {
        printed(name, self.0.recv_timeout(DRAIN).ok(), failure, said)
    }
}

fn printed(
    name: &str,
    read: Option<io::Result<Vec<u8>>>,
    failure: Option<String>,
    said: &str,
) -> Printed {
    let said = last_words(said).map(|words| format!(": {words}"));
    let text = match (read, failure) {
        (Some(Ok(text)), _) if text.len() > OUTPUT_BYTES => {
            Err(format!("printed more than {} MiB", OUTPUT_BYTES >> 20))
        }
        (_, Some(how)) => Err(how + &said.unwrap_or_default()),
        (Some(read), None) => read.map_err(|error| format!("could not be read: {error}")),
        (None, None) => Err("left a process behind that holds its output open".into()),
    };
    Printed {
        name: name.into(),
        text,
    }
}

/// For a test, which has no supervisor. The command's standard error is klamm's.
pub(super) fn print((name, script): &(String, String), host: &Host<'_>) -> Result<Printed, Error> {
    let run = || {
        let (out, writer) = Collector::start()?;
        let mut child = Command::new("sh")
            .args(["-c", script])
            .env("KAFKA_BOOTSTRAP_SERVERS", host.cluster.bootstrap())
            .env("KLAMM_CONTROL", host.cluster.control())
            .env("KLAMM_ROUNDS", host.rounds().to_string())
            .stdin(Stdio::null())
            .stdout(writer)
            .spawn()?;
        let read = out.0.recv_timeout(host.patience()).ok();
        if read.is_none() {
            child.kill()?;
        }
        let status = child.wait()?;
        let failure = match read {
            None => Some("did not end within --timeout".into()),
            Some(_) => (!status.success()).then(|| format!("ended with {status}")),
        };
        Ok(printed(name, read, failure, ""))
    };
    run().map_err(|error: io::Error| Error::io(format!("cannot run --output {name}: {error}")))
}
