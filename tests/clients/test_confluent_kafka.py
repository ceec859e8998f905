"""Idempotence and transactions in depth, with one client."""

import signal
import sys

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

from cluster import PATIENCE
from toolchains import HERE, ROOT, run
from topics import Topic


def test_the_balance_transfer_example_shows_both_halves_or_neither(klamm):
    output = run(sys.executable, ROOT / "examples" / "balance_transfer.py", env=klamm.env)

    assert output.splitlines() == [
        "A transfer of 10 is open",
        "  read_committed: nothing",
        "It is committed",
        "  read_committed: alice +10 (partition 1), bob -10 (partition 2)",
        "A transfer of 99 is aborted",
        "  read_committed: alice +10 (partition 1), bob -10 (partition 2)",
        (
            "  read_uncommitted: alice +10 (partition 1), alice +99 (partition 1),"
            " bob -10 (partition 2), bob -99 (partition 2)"
        ),
    ]


@pytest.mark.parametrize(
    ("end", "released"),
    [(Producer.commit_transaction, ["pending", "later"]), (Producer.abort_transaction, ["later"])],
    ids=["commit", "abort"],
)
def test_an_open_transaction_holds_back_later_plain_records(klamm, end, released):
    topic = Topic(klamm)
    topic.produce(["earlier"])
    producer = topic.begin_transaction(["pending"])
    topic.produce(["later"])
    assert topic.values() == ["earlier"]
    assert topic.values("read_uncommitted") == ["earlier", "pending", "later"]

    end(producer, PATIENCE)

    assert topic.values() == ["earlier", *released]


def test_a_fenced_producers_records_never_become_visible(klamm):
    topic = Topic(klamm)
    old = topic.begin_transaction(["zombie"])
    topic.begin_transaction(["successor"]).commit_transaction(PATIENCE)

    with pytest.raises(KafkaException) as refusal:
        old.commit_transaction(PATIENCE)

    assert refusal.value.args[0].code() == KafkaError._FENCED
    assert topic.values() == ["successor"]
    statuses = [record["status"] for record in klamm.records(topic)]
    assert statuses == ["aborted", "marker", "committed", "marker"]


def test_a_loop_killed_mid_transaction_gives_each_output_once(klamm):
    source, sink = Topic(klamm), Topic(klamm)
    source.produce("abcde")
    shout = [sys.executable, HERE / "apps" / "shout.py", source, sink, "e"]

    run(*shout, "c", env=klamm.env, status=-signal.SIGKILL)
    assert sink.values() == list("AB")
    run(*shout, env=klamm.env)

    assert sink.values() == list("ABCDE")
    assert sink.values("read_uncommitted") == list("ABCCDE")
    assert source.committed(sink.name) == [5]


@pytest.mark.parametrize(("idempotent", "copies", "offset"), [(True, 1, 1), (False, 2, 2)])
def test_only_idempotence_keeps_a_retry_from_being_stored_twice(klamm, idempotent, copies, offset):
    topic = Topic(klamm)
    producer = Producer(topic.client | {"enable.idempotence": idempotent})
    topic.produce(["earlier"], producer)
    fault = klamm.fault("drop-response", api="Produce")

    [delivered] = topic.produce(["payment"], producer)

    assert klamm.hits(fault) == 1
    assert delivered.offset() == offset
    assert topic.values() == ["earlier"] + ["payment"] * copies
    assert len(klamm.trace("duplicate")) == 2 - copies


def test_a_retried_commit_writes_one_marker(klamm):
    topic = Topic(klamm)
    producer = topic.begin_transaction(["payment"])
    fault = klamm.fault("drop-response", api="EndTxn")

    producer.commit_transaction(PATIENCE)

    assert klamm.hits(fault) == 1
    assert [record["status"] for record in klamm.records(topic)] == ["committed", "marker"]


def test_keyed_records_stay_in_the_chosen_partition_in_order(klamm):
    topic = Topic(klamm, partitions=5)
    producer = Producer(topic.client | {"enable.idempotence": True, "batch.num.messages": 7})

    sent = topic.produce([str(n) for n in range(1000)], producer, key=lambda value: value[-2:])

    for partition in range(5):
        chosen = sorted(int(m.value()) for m in sent if m.partition() == partition)
        stored = topic.messages(partition=partition)
        assert chosen
        assert [int(m.value()) for m in stored] == chosen
        assert all(m.key() == m.value()[-2:] for m in stored)
