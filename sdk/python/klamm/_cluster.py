"""A handle on one cluster, over its control API."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import warnings
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from ._flags import flags_of, with_default
from ._process import KlammError, Process
from ._views import Record, Report, State, View, record_of

_LISTENER = "KLAMM_LISTENER_"


def outer_cluster() -> dict[str, Any] | None:
    """The ready line of the `klamm run` or `klamm sweep` that this process is under, if any."""
    names = ("KLAMM_TMP", "KLAMM_CONTROL", "KAFKA_BOOTSTRAP_SERVERS")
    if not all(os.environ.get(name) for name in names):
        return None
    variables = os.environ.items()
    return {
        "bootstrap": os.environ["KAFKA_BOOTSTRAP_SERVERS"],
        "control": os.environ["KLAMM_CONTROL"],
        "ca": os.environ.get("KLAMM_CA"),
        "listeners": {
            name.removeprefix(_LISTENER): it for name, it in variables if name.startswith(_LISTENER)
        },
    }


def _as_in_a_variable(listener: str) -> str:
    return listener.upper().replace("-", "_")


class Klamm:
    """A running cluster. Get one from the pytest fixture `klamm`, or from `Klamm.start`."""

    def __init__(self, ready: Mapping[str, Any], process: Process | None = None) -> None:
        self.bootstrap: str = ready["bootstrap"]
        """The value for a client's `bootstrap.servers`."""
        self.control: str = ready["control"]
        """The URL of the control API and the timeline."""
        self.ca: str | None = ready.get("ca")
        """With `--tls`, the PEM file that clients must trust."""
        listeners = ready.get("listeners", {}).items()
        self._listeners: dict[str, str] = {_as_in_a_variable(name): it for name, it in listeners}
        self._process = process
        self._rules: list[Rule] = []

    @classmethod
    def start(cls, *flags: str, **options: object) -> Klamm:
        """Starts a cluster on free ports, as in `start("--topic orders:2", brokers=5)`.

        It stops on `close`, or else with this process. Under `klamm run` or `klamm sweep`, this
        gives their cluster instead.
        """
        words = flags_of(flags, options)
        if ready := outer_cluster():
            if words:
                advice = f"this is the cluster of `klamm run` or `sweep`: give {words} to that"
                warnings.warn(advice, stacklevel=2)
            return cls(ready)
        log = logging.getLogger("klamm").warning
        process = Process("serve", with_default(words, "--port", "0"), log)
        return cls(process.receive(), process)

    def close(self) -> None:
        """Stops the cluster. From one that others share, it only removes this handle's rules."""
        if self._process:
            self._process.stop()
            return
        for rule in self._rules:
            # The test may have removed it.
            with contextlib.suppress(KlammError):
                rule.remove()

    def __enter__(self) -> Klamm:  # noqa: PYI034 (Python 3.10 has no `Self`)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Klamm(bootstrap={self.bootstrap!r}, control={self.control!r})"

    def listener(self, name: str) -> str:
        """The bootstrap addresses of a listener that `--listener` has added."""
        try:
            return self._listeners[_as_in_a_variable(name)]
        except KeyError:
            raise KlammError(f"there is no listener {name!r}") from None

    def fault(self, words: str) -> Rule:
        """Adds a fault rule, such as `drop-response api=Produce topic=orders`."""
        self._rules.append(Rule(self, self._json("POST", "/v1/faults", words).id))
        return self._rules[-1]

    def do(self, words: str) -> None:
        """Carries out an action, such as `stop-broker broker=1`."""
        self._call("POST", "/v1/actions", words)

    def state(self) -> State:
        """The brokers, partitions, transactions and groups, as they are now."""
        return State(self._json("GET", "/v1/state"))

    def records(self, topic: str, partition: int = 0) -> list[Record]:
        """Every offset of the log. Markers and aborted records are there, but not `visible`."""
        records: list[Record] = []
        offset = 0
        while offset is not None:
            place = {"topic": topic, "partition": partition, "from": offset}
            page = self._json("GET", f"/v1/records?{urlencode(place)}")
            records.extend(map(record_of, page.records))
            offset = page.next
        return records

    def report(self, identity: str = "record") -> Report:
        """What went wrong so far. `identity`: record, key, value, header:NAME or json:PATH."""
        return Report(self._json("GET", f"/v1/report?{urlencode({'identity': identity})}"))

    def save_timeline(self, path: str | os.PathLike[str]) -> None:
        """Writes the timeline as it is now, as one HTML file."""
        Path(path).write_bytes(self._call("GET", "/?live=false"))

    def _json(self, method: str, path: str, words: str | None = None) -> View:
        answer: View = json.loads(self._call(method, path, words), object_hook=View)
        return answer

    def _call(self, method: str, path: str, words: str | None = None) -> bytes:
        # Unlike urllib, this goes through no proxy.
        connection = HTTPConnection(urlsplit(self.control).netloc)
        try:
            connection.request(method, path, None if words is None else json.dumps(words))
            answer = connection.getresponse()
            body = answer.read()
        except (OSError, HTTPException) as error:
            raise KlammError(f"no cluster answers at {self.control}: {error}") from None
        finally:
            connection.close()
        if answer.status != 200:
            raise KlammError(json.loads(body)["error"])
        return body


class Rule:
    """A fault rule in a cluster."""

    def __init__(self, cluster: Klamm, id: int) -> None:
        self.id = id
        self._cluster = cluster
        self._path = f"/v1/faults/{id}"

    def __repr__(self) -> str:
        return f"Rule(id={self.id})"

    @property
    def hits(self) -> int:
        """How often it has fired by now."""
        return int(self._cluster._json("GET", self._path).hits)

    def wait(self, hits: int = 1, timeout: float = 30) -> None:
        """Blocks until it has fired so often. After `timeout` seconds, raises `KlammError`."""
        self._cluster._call("GET", f"{self._path}?wait_hits={hits}&timeout_ms={timeout * 1000:.0f}")

    def remove(self) -> None:
        """Removes it, with any requests that it holds."""
        self._cluster._call("DELETE", self._path)
