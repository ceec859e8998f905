"""The timeline says of each offset what the log held there."""

import contextlib
import itertools
import random
import re
import socket
import struct

import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder

from timeline import find, replicas, screenshot, story

ORDERS = {"topic": "orders", "partition": 0}
CONFIG = {
    "cleanup.policy": "compact,delete",
    "delete.retention.ms": "0",
    "min.insync.replicas": "1",
}
WRITERS = ("left", "right")


def pack(layout, *values):
    """As `struct` does, but `s` is one of Kafka's strings."""

    def field(code, value):
        if code == "s":
            return struct.pack(">h", len(value)) + value.encode()
        return struct.pack(f">{code}", value)

    return b"".join(itertools.starmap(field, zip(layout, values, strict=True)))


class History:
    """Changes orders/0 by single requests. A client library would wait and retry where one is refused."""

    def __init__(self, klamm, stack):
        self.klamm, self.numbers, self.producers = klamm, itertools.count(1), {}
        addresses = [address.split(":") for address in klamm.bootstrap.split(",")]
        sockets = [stack.enter_context(socket.create_connection(it)) for it in addresses]
        self.brokers = [stack.enter_context(it.makefile("rwb")) for it in sockets]
        self.create()

    def ask(self, api, version, body, brokers=None):
        """All brokers, unless told which: those that are not in charge refuse."""
        frame = pack("hhis", api, version, 0, "shop") + body
        replies = []
        for broker in brokers or self.brokers:
            broker.write(pack("i", len(frame)) + frame)
            broker.flush()
            replies.append(broker.read(int.from_bytes(broker.read(4)))[4:])
        return replies

    def act(self, action, **fields):
        with contextlib.suppress(AssertionError):
            self.klamm.do(action, **ORDERS, **fields)

    def create(self):
        self.klamm.do("create-topic", topic="orders", config=CONFIG)

    def recreate(self):
        self.ask(20, 1, pack("isi", 1, "orders", 1000), self.brokers[:1])
        self.create()

    def transaction(self, name):
        """The fields with which each of its requests begins."""
        if name not in self.producers:
            replies = [
                struct.unpack(">ihqh", it) for it in self.ask(22, 0, pack("si", name, 900_000))
            ]
            self.producers[name] = next(it[2:] for it in replies if not it[1])
        return pack("sqh", name, *self.producers[name])

    def write(self, records, name=None):
        producer, sequence = (-1, -1), -1
        leader = [self.brokers[self.klamm.partition("orders")["leader"] - 1]]
        if name:
            self.ask(24, 0, self.transaction(name) + pack("isii", 1, "orders", 1, 0))
            producer, sequence = self.producers[name], self.next_sequence(name)
        batch = DefaultRecordBatchBuilder(2, 0, bool(name), *producer, sequence, 1 << 20)
        for index, (key, value) in enumerate(records):
            batch.append(index, None, key.encode(), value and value.encode(), [])
        data = bytes(batch.build())
        head = pack("s", name) if name else pack("h", -1)
        self.ask(0, 3, head + pack("hiisiii", 1, 0, 1, "orders", 1, 0, len(data)) + data, leader)

    def next_sequence(self, name):
        own = [e for e in self.klamm.trace("append") if e["producer_id"] == self.producers[name][0]]
        return own[-1]["sequence"] + own[-1]["records"] if own else 0

    def end(self, name, commits):
        self.ask(26, 0, self.transaction(name) + pack("?", commits))

    def commit(self, name=None):
        """Each offset is higher than the last, so the highest is the one that wins."""
        offsets = pack("isiiqs", 1, "orders", 1, 0, next(self.numbers), "")
        if not name:
            return self.ask(8, 2, pack("sisq", "app", -1, "", -1) + offsets)
        self.ask(25, 0, self.transaction(name) + pack("s", "app"))
        self.ask(28, 0, pack("ssqh", name, "app", *self.producers[name]) + offsets)

    def delete_before(self, offset):
        self.ask(21, 0, pack("isiiqi", 1, "orders", 1, 0, offset, 0))

    def step(self, dice):
        def records():
            values = [f"v{next(self.numbers)}" for _ in range(dice.randint(1, 4))]
            return [(dice.choice("abcd"), dice.choice([it, it, it, None])) for it in values]

        name, broker, state = (
            dice.choice(WRITERS),
            dice.randint(1, 3),
            self.klamm.partition("orders"),
        )
        offset = min(state["log_start_offset"] + dice.randint(1, 5), state["high_watermark"])
        moves = [
            (5, lambda: self.write(records())),
            (5, lambda: self.write(records(), name)),
            (5, lambda: self.end(name, dice.random() < 0.5)),
            (4, lambda: self.commit(dice.choice([*WRITERS, *WRITERS, None]))),
            (6, lambda: self.act("compact")),
            (2, lambda: self.delete_before(offset)),
            (1, lambda: self.act("pause-follower", broker=broker)),
            (1, lambda: self.act("set-isr", isr=[state["leader"]])),
            (3, lambda: self.act("resume-follower", broker=broker)),
            (2, lambda: self.act("elect-leader", broker=broker, unclean=True)),
            (0.3, self.recreate),
        ]
        dice.choices([move for _, move in moves], [weight for weight, _ in moves])[0]()

    def truth(self):
        """The last step, and what `klamm log` and `klamm state` show after it."""
        while True:
            step = self.klamm.get("/v1/report")["counts"]["events"]
            records, state = self.klamm.records("orders"), self.klamm.get("/v1/state")
            if not self.klamm.request("/v1/trace", since=step):
                return step, records, state


@pytest.fixture
def history(start_klamm):
    with contextlib.ExitStack() as stack:
        yield History(start_klamm("--payloads"), stack)


PICTURES = """steps => steps.map(step => {
    history.replaceState(null, "", `#step=${step}&partition=orders/0&routine=true`);
    onhashchange();
    const texts = (selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent);
    const cell = (it) => [it.style.gridRow, it.classList[1], it.title, ...[...it.children].map((it) => it.textContent)];
    const cells = [...document.querySelectorAll(".logs .cell")].map(cell);
    return [cells, texts(".mark"), texts("#readable")[0], texts(".progress.commit, .progress.quiet").slice(1)];
})"""


def numbers(runs):
    runs = re.findall(r"(\d+)(?:–(\d+))?", runs)
    return [it for first, last in runs for it in range(int(first), int(last or first) + 1)]


def check_cells(cells, records):
    def label(record):
        if record["status"] == "marker":
            return "commit" if record["commits"] else "abort"
        return f"“{record['key']}” = " + (
            f"“{record['value']}”" if record["value"] else "tombstone"
        )

    left = {record["offset"]: record for record in records}
    for status, title, runs, words in cells:
        if status == "elided":
            for offset in numbers(title):
                left.pop(offset, None)
        elif status != "removed":
            own = [left.pop(offset) for offset in numbers(runs)]
            assert words == label(own[0])
            assert {it["status"] for it in own} == {"marker" if status == words else status}
    assert left == {}


def check_readable(words, records, partition):
    def last(chosen):
        offsets = [it["offset"] for it in records if it["status"] != "marker" and chosen(it)]
        return f"up to offset {offsets[-1]}" if offsets else "nothing"

    high, stable = partition["high_watermark"], partition["last_stable_offset"]
    committed, uncommitted = last(lambda it: it["visible"]), last(lambda it: it["offset"] < high)
    why = ""
    if stable < high:
        holder = min(partition["open_transactions"], key=lambda it: it["first_offset"], default={})
        name = (
            f"“{holder['transactional_id']}”"
            if holder.get("first_offset", high) <= stable
            else ".*"
        )
        why = f", since {name} holds the last stable offset at {stable}"
    both = f"with read_committed {committed}{why}; with read_uncommitted {uncommitted}"
    assert re.fullmatch(f"orders/0: {committed if committed == uncommitted else both}", words)


def check_offsets(words, groups):
    committed = [it["offset"] for group in groups for it in group["offsets"]]
    pending = sorted(it["offset"] for group in groups for it in group["pending_offsets"])
    effective = committed + [it for it in pending if it > max(committed, default=0)]
    assert numbers("".join(words)) == effective


@pytest.mark.parametrize(
    ("seed", "length"),
    [(0, 40), *(pytest.param(seed, 120, marks=pytest.mark.full) for seed in range(1, 9))],
)
def test_the_picture_agrees_with_the_log_throughout_a_random_history(history, visit, seed, length):
    dice = random.Random(seed)
    truths = [history.step(dice) or history.truth() for _ in range(length)]

    page = visit(f"{history.klamm.control}/?live=false")

    pictures = page.evaluate(PICTURES, [step for step, _, _ in truths])
    for (step, records, state), (cells, marks, readable, offsets) in zip(
        truths, pictures, strict=True
    ):
        print("step", step)
        [partition] = state["partitions"]
        row = str([it["broker"] for it in partition["replicas"]].index(partition["leader"]) + 1)
        check_cells([cell[1:] for cell in cells if cell[0] == row], records)
        assert sorted(marks) == [
            f"high watermark {partition['high_watermark']}",
            f"last stable offset {partition['last_stable_offset']}",
            f"log end {partition['log_end_offset']}",
        ]
        check_readable(readable, records, partition)
        check_offsets(offsets, state["groups"])


@pytest.mark.full
def test_only_a_copy_is_called_a_duplicate_whatever_else_had_its_offset(history, visit):
    for _ in range(2):
        history.write([("k", "twice")])
    history.act("set-isr", isr=[1])
    history.write([("k", "cut off")])
    history.act("elect-leader", broker=2, unclean=True)
    history.write([("k", "twice")])
    history.recreate()
    for value in "abc":
        history.write([("k", value)])

    steps = story(visit(history.klamm.control))

    assert [step.split(" (")[0] for step in steps if "a duplicate" in step] == [
        f"Appends orders/0 offset {offset}, a duplicate: “k” = “twice”" for offset in (1, 2)
    ]


@pytest.mark.full
def test_what_the_cleaner_removed_is_drawn_so_from_that_step_on(history, visit):
    history.write([("a", "void")], "left")
    history.end("left", False)
    history.write([("a", "kept"), ("b", "old"), ("c", "kept")])
    history.write([("b", "new")], "left")
    history.end("left", True)
    for _ in range(3):
        history.act("compact")

    page = visit(history.klamm.control)

    screenshot(page, "compacted")
    assert replicas(page)[1] == [
        "0 removed",
        "1 removed",
        "2, 4 committed",
        "5 committed",
        "6 commit",
    ]
    assert page.get_by_text("compacted away", exact=True).is_visible()
    find(page, "the commit marker")
    assert replicas(page)[1][:3] == ["0 aborted", "1 abort", "2–4 committed"]
    assert page.get_by_text("compacted away", exact=True).is_hidden()


@pytest.mark.full
def test_the_picture_does_not_vouch_for_more_than_the_trace_lists_of_a_round(history, visit):
    for batch in range(3):
        history.write([(f"{batch} {n}" if n % 2 else "k", f"{batch} {n}") for n in range(1000)])
    history.act("compact")

    page = visit(history.klamm.control)

    assert [cell.split()[-1] for cell in replicas(page)[1]] == ["cleaned", "committed", "committed"]
