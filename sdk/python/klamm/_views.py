"""The control API's answers, with their types. Each is a dict whose keys are also attributes."""

import base64
from typing import Any


class View(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r}, only {', '.join(self)}") from None


class Record(View):
    """One offset of a partition's log."""

    offset: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    timestamp: int
    producer_id: int | None
    visible: bool
    """Whether a `read_committed` consumer can get it now."""
    status: str
    """`marker`, `unreplicated`, `open`, `aborted` or `committed`."""
    commits: bool | None
    """For a marker, whether it commits."""


def record_of(json: dict[str, Any]) -> Record:
    record = Record({"commits": None} | json)
    record["key"] = _take_bytes(record, "key")
    record["value"] = _take_bytes(record, "value")
    record["headers"] = [(it["key"], _take_bytes(it, "value")) for it in json["headers"]]
    return record


def _take_bytes(json: dict[str, Any], name: str) -> bytes | None:
    if f"{name}_base64" in json:
        return base64.b64decode(json.pop(f"{name}_base64"))
    text: str | None = json[name]
    return None if text is None else text.encode()


class Broker(View):
    id: int
    address: str
    running: bool


class Partition(View):
    topic: str
    partition: int
    leader: int | None
    leader_epoch: int
    isr: list[int]
    log_start_offset: int
    log_end_offset: int
    high_watermark: int
    last_stable_offset: int
    open_transactions: list[View]
    replicas: list[View]


class Transaction(View):
    transactional_id: str
    state: str
    producer_id: int
    producer_epoch: int
    coordinator: int
    partitions: list[str]
    markers_held: bool
    timeout_ms: int


class GroupOffset(View):
    topic: str
    partition: int
    offset: int


class Group(View):
    group: str
    protocol: str
    state: str
    generation: int
    coordinator: int
    members: list[View]
    offsets: list[GroupOffset]
    pending_offsets: list[GroupOffset]


class State(View):
    """The whole cluster at one moment."""

    brokers: list[Broker]
    partitions: list[Partition]
    transactions: list[Transaction]
    groups: list[Group]


class Finding(View):
    kind: str
    explanation: str
    topic: str | None
    partition: int | None
    offsets: list[int]
    count: int
    seq: int | None


class Counts(View):
    appends: int
    records: int
    deduplicated: int
    refusals: dict[str, int]
    commits: int
    aborts: int
    faults_fired: int
    operations: dict[str, int]
    unidentified: dict[str, int]
    deleted: dict[str, int]
    events: int
    dropped_events: int


class Report(View):
    """What went wrong so far, and how much happened. `str` gives it in words."""

    findings: list[Finding]
    counts: Counts
    text: str

    def __str__(self) -> str:
        return self.text

    def assert_clean(self) -> None:
        """Fails, and shows the report, if it has any finding. A fault that never fired is one."""
        __tracebackhide__ = True
        if self.findings:
            raise AssertionError(f"klamm has findings:\n{self}")
