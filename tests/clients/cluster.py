"""A klamm process, and its control API."""

import json
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

PATIENCE = 180
"""Seconds to wait for anything that should happen: enough for a heavily loaded machine."""


def wait_for(condition, what):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def is_running(pid):
    """A zombie is not, since an orphan may have nobody to collect it."""
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def tell_pid(binary, folder):
    """Makes a `klamm` in the folder, which leaves its process id in the file `pid` beside it."""
    wrapper = folder / "klamm"
    wrapper.write_text(f'#!/bin/sh\necho $$ >{folder}/pid\nexec {binary} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


class Klamm:
    """A cluster on free ports. Its log goes to the test's standard error."""

    def __init__(self, binary, *flags):
        self.process = subprocess.Popen([binary, "--port", "0", *flags], stdout=subprocess.PIPE)
        line = self.process.stdout.readline()
        assert line, f"klamm exited with {self.process.wait()} before it was ready"
        ready = json.loads(line)
        self.bootstrap = ready["bootstrap"]
        self.control = ready["control"]
        self.ca, self.listeners = ready.get("ca"), ready.get("listeners")
        self.registry = ready.get("registry")
        self.env = {"KAFKA_BOOTSTRAP_SERVERS": self.bootstrap, "KLAMM_CONTROL": self.control}

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, f"klamm exited with {self.process.returncode}"

    def request(self, path, body=None, method=None, **query):
        """Returns the text of the answer. A refusal fails the test with klamm's reason."""
        url = self.control + path + (f"?{urllib.parse.urlencode(query)}" if query else "")
        data = None if body is None else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(urllib.request.Request(url, data, method=method)) as answer:
                return answer.read().decode()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{url}: {refusal.code} {refusal.read().decode()}") from None

    def get(self, path, **query):
        return json.loads(self.request(path, **query))

    def do(self, action, **fields):
        self.request("/v1/actions", {"action": action, **fields})

    def fault(self, effect, **fields):
        """Adds a rule, and returns its id."""
        return json.loads(self.request("/v1/faults", {"effect": effect, **fields}))["id"]

    def hits(self, fault):
        return self.get(f"/v1/faults/{fault}")["hits"]

    def partition(self, topic, partition=0):
        partitions = self.get("/v1/state")["partitions"]
        return next(p for p in partitions if (p["topic"], p["partition"]) == (topic, partition))

    def records(self, topic, partition=0):
        return self.get("/v1/records", topic=topic, partition=partition)["records"]

    def trace(self, event):
        events = map(json.loads, self.request("/v1/trace").splitlines())
        return [e for e in events if e["event"] == event]
