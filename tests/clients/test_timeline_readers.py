"""Whose a fetch is, in traces whose clients all have one client id."""

import collections
import contextlib
import itertools
import json
import random
import re

import pytest
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaException, TopicPartition

from cluster import PATIENCE, wait_for
from timeline import consumer, producer, progress, story, walk

pytestmark = pytest.mark.full

ORDERS = {"topic": "orders", "partition": 0}

# A member is its group and a number, and a connection is a number.
CASES = {
    "groups that join in turn": (
        "owns a1, asks 1 0, owns b1, asks 2 0, owns d1, gets 3 0 3, gets 1 0 2, gets 2 0 1",
        {
            "group a": "up to offset 1, to c",
            "group b": "up to offset 0, to c",
            "group d": "up to offset 2, to c",
        },
    ),
    "two groups that join together": (
        "owns a1, owns b1, gets 1 0 2, gets 2 0 2",
        {"group a": "unknown", "group b": "unknown", "c": "up to offset 1"},
    ),
    "a commit settles both": (
        "owns a1, owns b1, gets 1 0 2, commits a1 2, gets 2 0 1",
        {"group a": "up to offset 1, to c", "group b": "up to offset 0, to c"},
    ),
    "two groups on one connection": (
        "owns a1, owns b1, gets 1 0 2, gets 1 0 2",
        {"group a": "unknown", "group b": "unknown", "c": "up to offset 1"},
    ),
    "an outsider that was there first": (
        "gets 1 0 1, owns a1, gets 2 0 2, gets 1 1 3",
        {"group a": "up to offset 1, to c", "c": "up to offset 2"},
    ),
    "an outsider beside a member that waits at the end": (
        "owns a1, asks 1 3, gets 2 0 3, commits a1 3",
        {"group a": "unknown", "c": "up to offset 2"},
    ),
    "an outsider that does not begin at the committed offset": (
        "owns a1, gets 1 0 2, commits a1 2, leaves a1, owns a2, gets 2 0 1",
        {"group a": "up to offset 1, to c", "c": "up to offset 0"},
    ),
    "a member that may have sought, beside an outsider": (
        "owns a1, commits a1 2, gets 1 0 1, gets 2 2 3",
        {"group a": "unknown", "c": "up to offset 0"},
    ),
    "a member that reconnects": (
        "owns a1, gets 1 0 1, fails 1, asks 2 1, fails 2, gets 3 1 2",
        {"group a": "up to offset 1, to c"},
    ),
    "a member and an outsider that both reconnect": (
        "gets 1 0 1, owns a1, gets 2 0 1, fails 1, fails 2, gets 3 1 2, gets 4 1 2",
        {"group a": "unknown", "c": "up to offset 0"},
    ),
    "an outsider that reads on from where a member has left": (
        "owns a1, gets 1 0 1, fails 1, asks 2 1, leaves a1, gets 2 1 2",
        {"group a": "unknown", "c": "up to offset 1"},
    ),
    "an outsider that reads on from where a member has paused": (
        "owns a1, gets 1 0 1, commits a1 1, gets 2 1 2",
        {"group a": "unknown", "c": "up to offset 1"},
    ),
    "an outsider that reconnects before a new member fetches": (
        "gets 1 0 1, owns a1, fails 1, gets 2 1 2",
        {"group a": "unknown", "c": "up to offset 0"},
    ),
    "an owner that loses the partition before it fetches": (
        "owns b1, owns a1, gets 1 0 2, owns a2, gets 2 0 1",
        {"group a": "unknown", "group b": "unknown", "c": "up to offset 1"},
    ),
    "a first fetch that may be the last owner's": (
        "owns a1, leaves a1, owns a2, gets 1 0 2",
        {"group a": "unknown", "c": "up to offset 1"},
    ),
    "an outsider beside a member that is back on its old connection": (
        "owns a1, gets 1 0 1, leaves a1, owns a2, gets 1 0 2 again, gets 2 0 3",
        {"group a": "unknown", "c": "up to offset 2"},
    ),
    "the next owner reads again": (
        "owns a1, gets 1 0 2, owns a2, gets 2 0 1 again",
        {"group a": "up to offset 0, to c #2"},
    ),
    "an evicted member reads on": (
        "owns a1, asks 1 0, owns a2, leaves a1, gets 2 0 2, gets 1 0 1 again",
        {"group a": "up to offset 0, to c #1"},
    ),
    "a zombie fetches for the first time": (
        "starts p, owns a1, freezes p, leaves a1, starts q, owns a2, gets 1 0 2, thaws p, gets 2 0 1 again",
        {"group a": "up to offset 0, to p (c)"},
    ),
    "a seek to what was never read": (
        "owns a1, gets 1 2 3, gets 1 0 1, gets 1 2 3 again",
        {"group a": "up to offset 2, to c"},
    ),
    "other records at the same offsets": (
        "owns a1, gets 1 0 2, remakes, gets 1 0 1",
        {"group a": "up to offset 0, to c"},
    ),
}


def trace(script):
    """Its events, each with `again` if it is a repeat."""
    sender, owners = {"client_id": "c"}, {}
    for verb, *words in map(str.split, f"remakes, {script}".split(", ")):
        numbers = [int(word) for word in words if word.isdigit()]
        who = {"group": words[0][0], "member_id": words[0]} if words else {}
        if verb == "remakes":
            leader = {"leader": 1, "leader_epoch": 0, "replicas": [1]}
            yield {"event": "leader", **leader, **ORDERS}
            batch = {"broker": 1, "offset": 0, "records": 3, "producer_id": None}
            yield {"event": "append", **batch, **ORDERS}
        elif verb in ("starts", "freezes", "thaws"):
            state = {"starts": "started", "freezes": "frozen", "thaws": "thawed"}[verb]
            sender = sender | {"process": words[0]}
            yield {"event": "process", "name": words[0], "state": state}
        elif verb in ("owns", "leaves"):
            yield {"event": "group", "state": "Stable", "members": 1, "reason": "", **who}
            member = {"event": "member", "member_client_id": "c", "partitions": [], **who}
            member["member_process"] = sender.get("process")
            if verb == "leaves":
                owners = {group: it for group, it in owners.items() if it != member}
                yield member | {"left": True}
                continue
            yield from filter(None, [owners.get(who["group"])])
            owners[who["group"]] = member
            yield member | {"partitions": [ORDERS]}
        elif verb == "commits":
            yield {"event": "offset-commit", "offset": numbers[0], **who, **ORDERS, **sender}
        elif verb == "fails":
            reply = {"api": "Fetch", "sent": False, "connection": numbers[0], "partitions": []}
            yield {"event": "response", **reply, **sender}
        elif verb == "asks":
            yield {
                "event": "first-fetch",
                "connection": numbers[0],
                "offset": numbers[1],
                **ORDERS,
                **sender,
            }
        else:
            answer = {"offset": numbers[1], "end_offset": numbers[2], **ORDERS}
            reply = {"api": "Fetch", "sent": True, "connection": numbers[0], "partitions": [answer]}
            yield {"event": "response", "again": "again" in words, **reply, **sender}


def page_with(events, klamm, path, findings=()):
    """Saves the cluster's page with other events, and gives its address."""
    page = klamm.request("/", live="false")
    data = re.search(r'type="application/json">(.*?)</script>', page)[1]
    head, _ = json.loads(data)
    head["report"]["findings"] = findings
    path.write_text(page.replace(data, json.dumps([head, events])))
    return path.as_uri()


@pytest.mark.parametrize("case", CASES)
def test_a_fetch_is_put_down_to_a_member_only_where_that_is_certain(klamm, visit, tmp_path, case):
    script, rows = CASES[case]
    steps = enumerate(trace(script), 1)
    events = [{**event, "seq": seq, "request": seq, "time_ms": 0} for seq, event in steps]

    page = visit(page_with(events, klamm, tmp_path / "made.html"))

    given = [it.split(" ", 1)[1] for it in progress(page) if "deliver" in it]
    names = page.locator(".label > b").all_text_contents()[1:]
    assert dict(zip(names, given, strict=True)) == rows
    repeats = ["again from" in step for step in story(page)]
    assert repeats == [event.get("again", False) for event in events]


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_finding_links_only_its_inputs_deliveries_and_says_if_some_may_lack(
    klamm, visit, tmp_path, dropped
):
    steps = enumerate(
        trace("gets 1 0 1, gets 1 1 3, gets 2 0 2, gets 2 2 3, remakes, gets 1 0 3"), 1
    )
    events = [
        {**it, "seq": seq, "request": seq, "time_ms": 0} for seq, it in steps if seq != 6 * dropped
    ]
    finding = {"kind": "missing", "explanation": "", "input": {**ORDERS, "offset": 1, "seq": 2}}

    page = visit(page_with(events, klamm, tmp_path / "made.html", [finding]))

    links = [link.get_attribute("title") for link in page.locator(".trail a").all()]
    assert links == ["step 2", "step 4", "step 5"]
    assert page.get_by_text("other deliveries may be left out").count() == dropped


class Crowd:
    """Consumers that come and go. Each one's client id is its group, or `x` for none, and a number."""

    def __init__(self, klamm, dice, protocol):
        self.klamm, self.dice, self.protocol = klamm, dice, protocol
        self.shop, self.readers, self.numbers = producer(klamm), [], itertools.count()

    def add(self, group):
        name, start = (
            f"{group}{next(self.numbers)}",
            self.dice.choice([OFFSET_BEGINNING, OFFSET_END]),
        )
        own = [TopicPartition("orders", index, start) for index in range(2) if group == "x"]
        self.readers.append(consumer(self.klamm, name, group, self.protocol, own))

    def close(self, reader):
        self.readers.remove(reader)
        reader.close()

    def produce(self):
        self.shop.produce("orders", str(next(self.numbers)), partition=self.dice.randrange(2))
        assert self.shop.flush(PATIENCE) == 0

    def act(self, action, **fields):
        with contextlib.suppress(AssertionError):
            self.klamm.do(action, **fields)

    def settle(self):
        """The page takes it that an owner fetches, so each gets to before its partitions may move."""

        def has_read(reader):
            self.produce()
            return reader.consume(100, 0.02) or not reader.assignment()

        for reader in self.readers:
            wait_for(lambda reader=reader: has_read(reader), "a record")

    def step(self):
        dice = self.dice
        reader, group = dice.choice(self.readers), dice.choice("ab")
        place = {"topic": "orders", "partition": dice.randrange(2)}
        moves = [
            (8, self.produce),
            (3, lambda: self.settle() or self.add(dice.choice("aabx"))),
            (2 * (len(self.readers) > 2), lambda: self.settle() or self.close(reader)),
            (4, lambda: reader.commit(asynchronous=False)),
            (1, lambda: reader.seek(TopicPartition(*place.values(), 0))),
            (1, lambda: self.act("elect-leader", broker=dice.randint(1, 3), **place)),
            (1, lambda: self.settle() or self.act("expire-members", group=group)),
        ]
        with contextlib.suppress(KafkaException):
            dice.choices([move for _, move in moves], [weight for weight, _ in moves])[0]()
        for reader in self.readers * dice.randint(0, 4):
            reader.consume(100, 0.02)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
@pytest.mark.parametrize("seed", range(2))
def test_without_their_client_ids_no_consumer_is_taken_for_another(
    start_klamm, visit, tmp_path, seed, protocol
):
    klamm = start_klamm("--topic=orders:2")
    crowd = Crowd(klamm, random.Random(seed), protocol)
    crowd.produce()
    crowd.add("a")
    wait_for(lambda: crowd.readers[0].poll(0.1), "a record")
    for _ in range(40):
        crowd.step()
    crowd.settle()
    events = [json.loads(line) for line in klamm.request("/v1/trace").splitlines()]
    for reader in crowd.readers:
        reader.close()
    alike = [it | {"client_id": "c", "member_client_id": "c"} for it in events]

    page = visit(page_with(alike, klamm, tmp_path / "alike.html") + "#routine=true")

    names = collections.defaultdict(lambda: {"c"})
    steps = list(zip(events, walk(page), strict=True))
    for event, (*_, happened, _) in steps:
        if event["event"] == "member":
            names[event["member_client_id"]].add(re.match(r"c( #\d+)?", happened)[0])
    for event, (_, _, actor, happened, _) in steps:
        if "connection" in event:
            own = event["client_id"]
            assert actor in names[own], event
            for step in re.findall(r"was given it at step (\d+)", happened):
                earlier = events[int(step) - 1]["client_id"]
                assert earlier == own or earlier[0] == own[0] != "x", event
    fetchers = set()
    for group in {event["group"] for event in events if event["event"] == "member"}:
        page.select_option("#group", group)
        own = [events[int(step[0]) - 1] for step in walk(page, only=":not(.cause)")]
        fetchers |= {(group, event["client_id"][0]) for event in own if "connection" in event}
    assert fetchers - {("b", "b")} == {("a", "a")}
