import re
import signal
import subprocess
from subprocess import PIPE

from commands import BOOTSTRAP, librdkafka_security, obey

# Without -E, kcat exits as soon as it is connected to no broker.
KCAT = ["kcat", "-E", "-b", BOOTSTRAP]
KCAT += [f"-X{name}={value}" for name, value in librdkafka_security().items()]


def finish(process, text=""):
    output, log = process.communicate(text)
    if process.returncode:
        raise RuntimeError(log)
    return output, log


def start(*arguments):
    return subprocess.Popen([*KCAT, *arguments], stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)


class Driver:
    """A transaction is one run of kcat: the end of its input commits, and a signal aborts."""

    def open(self, codec, mode, transactional_id):
        self.transactional = mode == "transactional"
        self.flags = ["-P", "-vv", "-K:", "-X", f"compression.type={codec}"]
        self.flags += ["-X", f"enable.idempotence={mode != 'default'}"]
        if self.transactional:
            self.flags += ["-X", f"transactional.id={transactional_id}"]

    def begin(self):
        self.transaction = None

    def send(self, topic, key, value):
        if not self.transactional:
            _, log = finish(start(*self.flags, "-t", topic), f"{key}:{value}\n")
            return re.search(r"delivered to partition (\d+) \(offset (-?\d+)", log).groups()
        self.transaction = self.transaction or start(*self.flags, "-t", topic)
        # kcat reads whole blocks, and skips empty lines.
        print(f"{key}:{value}", "\n" * 4096, sep="", file=self.transaction.stdin, flush=True)
        return ()

    def commit(self):
        finish(self.transaction)

    def abort(self):
        self.transaction.send_signal(signal.SIGINT)
        _, log = self.transaction.communicate()
        if "Aborting transaction" not in log:
            raise RuntimeError(log)

    def consume(self, topic, group, _protocol, count):
        consumer = start("-G", group, "-X", "auto.offset.reset=earliest", "-c", count, topic)
        return finish(consumer)[0].split()


obey(Driver())
