"""Real consumers and sweeps on logs that the cleaner has gone over."""

import os
import subprocess
from collections import Counter

import pytest

from cluster import PATIENCE, wait_for
from toolchains import HERE
from topics import Topic


@pytest.mark.full
def test_a_streams_store_restores_exactly_from_a_compacted_changelog(
    start_klamm, java_with_all_of_kafka, tmp_path
):
    klamm = start_klamm("--set", "log.cleaner.delete.retention.ms=0")
    lines, counts = Topic(klamm, name="lines"), Topic(klamm, name="counts")
    changelog = "count-totals-changelog"
    text = ["to be or not to be", "that is the question", "not to be is not the answer"] * 5
    totals = Counter()
    command = java_with_all_of_kafka.command("WordCount", HERE / "apps" / "WordCount.java")

    def start(state):
        environment = os.environ | klamm.env
        return subprocess.Popen(
            [*command, tmp_path / state], stdin=subprocess.PIPE, env=environment
        )

    def count_the_text():
        lines.produce(text, key=str)
        totals.update(" ".join(text).split())
        wait_for(lambda: len(counts.values()) >= totals.total(), "the counts")

    with start("first") as app:
        count_the_text()
        klamm.fault("observe", api="Produce", topic=changelog, then=["expire-transaction"])
        count_the_text()
        app.communicate(timeout=PATIENCE)
    assert "aborted" in [record["status"] for record in klamm.records(changelog)]

    for _ in range(3):
        klamm.do("compact", topic=changelog)
    kept = [record for record in klamm.records(changelog) if record["status"] != "marker"]
    assert sorted(record["key"] for record in kept) == sorted(totals)

    # Streams leaves its member behind when it closes.
    klamm.do("expire-members", group="count")
    with start("second") as app:
        count_the_text()
        app.communicate(timeout=PATIENCE)

    updates = [f"{word}={n + 1}" for word, total in totals.items() for n in range(total)]
    assert sorted(counts.values()) == sorted(updates)
    kinds = {finding["kind"] for finding in klamm.get("/v1/report")["findings"]}
    assert not kinds & {"lost", "broken-invariant"}


def test_pages_of_records_go_on_across_gaps(klamm):
    topic = Topic(klamm, config={"cleanup.policy": "compact"})
    for batch in ["abbbb", "bbbb", "cb", "d"]:
        topic.produce(batch, key=str)
    klamm.do("compact", topic=topic.name)

    offsets = [0]
    while offsets[-1] is not None:
        offsets.append(
            klamm.get("/v1/records", topic=topic.name, limit=1, **{"from": offsets[-1]})["next"]
        )

    assert offsets == [0, 9, 10, 11, None]


# It commits after each record, and the cleaner runs where `compact` stands.
RELAY = """
    def compact():
        os.system("klamm do compact topic=in")

    def relay(count):
        consumer = Consumer(READER)
        consumer.subscribe(["in"])
        for _, message in zip(range(count), read(consumer)):
            send(producer, "out", message.value())
            consumer.commit(message, asynchronous=False)
        consumer.close()

    create("in", cleanup_policy="compact")
    producer = Producer(SAFE)
    send(producer, "in", "1", "2", "3", key="a")
    send(producer, "in", "4", key="b")
"""
ONE_FAULT = ["--try=response-lost", "--max-runs=1"]


def test_a_sweep_blames_nobody_for_a_record_that_the_cleaner_took_from_the_input(desk):
    source = f"""{RELAY}
    relay(1)
    if has_a_fault():
        compact()
    relay(9)
    """

    result = desk.sweep(2, source, *ONE_FAULT)

    assert "The cleaner has left it other input" in result["no_verdict"]


def test_a_sweep_finds_a_loss_behind_an_input_that_is_compacted_alike_in_every_run(desk):
    source = f"""{RELAY}
    compact()
    relay(1 if has_a_fault() else 2)
    """

    [failure] = desk.sweep(3, source, *ONE_FAULT)["failures"]

    assert 'Missing: "4".' in failure["reason"]
