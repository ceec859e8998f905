"""Faults that lie in librdkafka, each shown on real Kafka together with its workaround.

Every answer comes from the real broker, except in the cases named "klamm". If a test of a fault
fails after an upgrade of confluent-kafka, the fault may have been fixed there.
"""

import contextlib
import os
import struct
import subprocess
import sys
import threading
import uuid

import pytest
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from cluster import PATIENCE, wait_for
from real_pair import KlammPair, Proxy, RealPair, move_leader
from toolchains import HERE
from topics import Topic

pytestmark = pytest.mark.full

with_and_without_workaround = pytest.mark.parametrize(
    "workaround", [False, True], ids=["fault", "workaround"]
)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    pair = RealPair(tmp_path_factory.mktemp("kafka"))
    try:
        pair.place_coordinators()
        yield pair
    finally:
        pair.stop()


@pytest.fixture(params=["kafka", "klamm"])
def either_pair(request, start_klamm):
    if request.param == "klamm":
        return KlammPair(start_klamm)
    pair = request.getfixturevalue("pair")
    pair.start_second()
    return pair


class Placed(Topic):
    """A topic on chosen brokers."""

    def __init__(self, pair, replicas):
        self.name = f"topic-{uuid.uuid4().hex[:8]}"
        self.partitions = len(replicas)
        self.client = {"bootstrap.servers": pair.bootstrap}
        pair.create_topic(self.name, replicas)


class App:
    """A program of `apps`, with a topic and a proxy of its own."""

    def __init__(self, pair, name, workaround, replicas):
        self.topic = Placed(pair, replicas)
        self.proxy = Proxy(pair)
        self.command = [sys.executable, HERE / "apps" / name, self.topic.name]
        self.switch = ["workaround"] if workaround else []
        self.process = None

    def start(self, *arguments):
        command = [*self.command, *arguments, *self.switch]
        env = os.environ | {"KAFKA_BOOTSTRAP_SERVERS": self.proxy.bootstrap}
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        return self

    def finish(self, status=0):
        """Waits for the program to end with this status, and returns its lines."""
        output, _ = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == status, output
        return output.splitlines()

    def kill(self):
        """Returns the lines so far."""
        self.process.kill()
        return self.process.communicate()[0].splitlines()

    def stop(self):
        if self.process and self.process.returncode is None:
            self.kill()
        self.proxy.stop()


@pytest.fixture
def new_app(pair):
    with contextlib.ExitStack() as running:

        def new(name, workaround, replicas=([1],)):
            app = App(pair, name, workaround, list(replicas))
            running.callback(app.stop)
            return app

        yield new


def produce_error(topic, exchange):
    """In a response for one partition, a count and the index lie between topic and error."""
    after_topic = exchange.response.partition(topic.name.encode())[2]
    return int.from_bytes(after_topic[5:7])


def seeks_transaction_coordinator(exchange):
    """librdkafka's FindCoordinator ends with the key's type: 0 for a group, 1 for a transaction."""
    return exchange.api == "FindCoordinator" and exchange.request[-1] == 1


@with_and_without_workaround
def test_an_abort_during_a_retry_loses_the_next_transactions_record(new_app, workaround):
    app = new_app("abort_during_retry.py", workaround)
    app.proxy.arm("after", "Produce", lambda: Proxy.DROP, skip=1)

    lines = app.start().finish()

    two = "two delivered" if workaround else "two _PURGE_QUEUE"
    assert lines == ["one delivered", "committed", two, "aborted", "three delivered", "committed"]
    three = ["three"] if workaround else []
    assert app.topic.values("read_uncommitted") == ["one", "two", *three]
    assert app.topic.values() == ["one", *three]


@with_and_without_workaround
def test_a_consumer_stalls_if_its_coordinator_moves_before_offset_fetch(pair, new_app, workaround):
    pair.move_groups(2)
    app = new_app("read_one.py", workaround)
    app.topic.produce(["one"])
    app.proxy.arm("before", "OffsetFetch", lambda: pair.move_groups(1))

    app.start()

    if workaround:
        # The error comes again until the consumer has found the new coordinator.
        *errors, value = app.finish()
        assert (set(errors), value) == ({"NOT_COORDINATOR"}, "one")
        return

    def heartbeats():
        return sum(exchange.api == "Heartbeat" for exchange in app.proxy.since("OffsetFetch"))

    wait_for(lambda: app.proxy.served("OffsetFetch"), "the first OffsetFetch")
    wait_for(lambda: heartbeats() >= 6, "six heartbeats")
    assert app.kill() == ["NOT_COORDINATOR"]
    assert len(app.proxy.served("OffsetFetch")) == 1
    assert not app.proxy.served("Fetch")


@with_and_without_workaround
def test_a_kip_848_consumer_hangs_if_it_closes_with_an_assignment_due(new_app, workaround):
    app = new_app("close_unpolled.py", workaround)

    if workaround:
        assert set(app.start("10").finish()) == {"revoked"}
        return
    # The hang is a race, so the program goes on until it meets one.
    output = "\n".join(app.start("1000").finish(status=1))
    _, _, stacks = output.partition("Timeout")
    assert "in on_revoke" in stacks, output


@pytest.mark.parametrize(
    ("polled", "reset", "expected"),
    [
        pytest.param(3, "earliest", "one two three three four", id="repeats"),
        pytest.param(1, "earliest", "one three four", id="skips"),
        pytest.param(1, "error", "one two three _AUTO_OFFSET_RESET four", id="workaround"),
    ],
)
def test_a_consumer_sees_a_truncation_where_there_is_none(
    request, either_pair, polled, reset, expected
):
    """librdkafka asks where its position's epoch ends, and compares that with a later position.

    It then seeks to that end, and drops the records that it has fetched and not yet handed out.
    With auto.offset.reset=error it reports an error instead, and the program can go on from there.
    """
    topic = Placed(either_pair, [[1, 2]] * 2)
    producer = Producer(topic.client)

    def write(value):
        producer.produce(topic.name, value, partition=0)
        assert producer.flush(PATIENCE) == 0

    write("one")
    write("two")
    move_leader(either_pair, topic.name, 2)
    write("three")

    proxy = Proxy(either_pair)
    request.addfinalizer(proxy.stop)
    consumer = Consumer(
        {"bootstrap.servers": proxy.bootstrap, "group.id": topic.name, "enable.auto.commit": False}
        | {"auto.offset.reset": reset}
        # librdkafka keeps Metadata requests away from a broker that has so long a Fetch.
        | {"fetch.wait.max.ms": 1000}
        # So the question is sent only when the Fetch's response has been dealt with in full.
        | {"max.in.flight.requests.per.connection": 1}
    )
    request.addfinalizer(consumer.close)
    seen = []

    def read():
        message = consumer.poll(PATIENCE)
        seen.append(message.error().name() if message.error() else message.value().decode())
        if seen[-1] == "_AUTO_OFFSET_RESET":
            [position] = consumer.position(consumer.assignment())
            consumer.assign([position])

    def ask_leader(partition):
        """Returns after the earlier responses of that broker. Broker 1 leads partition 1."""
        consumer.get_watermark_offsets(TopicPartition(topic.name, partition), PATIENCE)

    ask_leader(1)  # Opens the connection for Metadata.
    fetch = proxy.hold("after", "Fetch")
    consumer.assign([TopicPartition(topic.name, 0, OFFSET_BEGINNING)])
    fetch.wait()

    # While the three records are on their way, it learns of a new epoch, and asks about epoch 0.
    move_leader(either_pair, topic.name, 1)
    move_leader(either_pair, topic.name, 2)
    question = proxy.hold("before", "OffsetForLeaderEpoch")
    consumer.list_topics(topic.name, PATIENCE)
    metadata = proxy.hold("after", "Metadata")
    with pytest.raises(KafkaException, match="_TIMED_OUT"):
        consumer.list_topics(topic.name, 0.01)
    metadata.wait()

    # The records arrive, then Metadata, which updates the position to check, and then the answer.
    fetch.release()
    question.wait()
    for _ in range(polled):
        read()
    metadata.release()
    ask_leader(1)
    question.release()
    ask_leader(0)
    consumer.list_topics(topic.name, PATIENCE)  # The same thread has then acted on the answer.

    write("four")
    while "four" not in seen:
        read()
    assert seen == expected.split()
    assert topic.values(partition=0) == ["one", "two", "three", "four"]
    # The answer ends with the epoch and its end offset, and is right.
    answer = proxy.served("OffsetForLeaderEpoch")[0].response
    assert struct.unpack(">iq", answer[-12:]) == (0, 2)


def test_sending_offsets_outlasts_its_time_out_if_the_coordinator_has_left(pair, new_app):
    pair.move_groups(2)
    stuck, cured = apps = [new_app("send_offsets.py", workaround) for workaround in (False, True)]
    # One shutdown serves both programs, when each has committed its first transaction.
    shutdown = threading.Barrier(2, pair.stop_second, PATIENCE)
    for app in apps:
        app.proxy.arm("after", "EndTxn", shutdown.wait)
        app.start()

    wait_for(lambda: len(stuck.proxy.served("AddOffsetsToTxn")) >= 2, "the second call")
    with pytest.raises(subprocess.TimeoutExpired):
        stuck.process.wait(6)  # Twice the call's time-out.

    assert not pair.second_is_up()
    # A timer of init_transactions asks for the transaction's coordinator once more, 500 ms later.
    later = stuck.proxy.since("AddOffsetsToTxn")
    assert [exchange for exchange in later if not seeks_transaction_coordinator(exchange)] == []
    assert stuck.kill() == ["sending offset 1", "committed", "sending offset 2"]
    assert cured.finish() == ["sending offset 1", "committed", "sending offset 2", "committed"]
    assert cured.topic.committed(cured.topic.name) == [2]


def test_a_refused_first_batch_is_reported_as_delivered(pair, new_app):
    pair.move_groups(1)
    apps = [new_app("first_batches.py", workaround, [[1, 2]] * 2) for workaround in (False, True)]
    pair.stop_second()

    def require_replicas(topic, count):
        """Sets min.insync.replicas, and writes to the spare partition until it has taken effect."""
        change = AlterConfigOpType.SET
        entry = ConfigEntry("min.insync.replicas", str(count), incremental_operation=change)
        resource = ConfigResource("topic", topic.name, incremental_configs=[entry])
        pair.admin.incremental_alter_configs([resource])[resource].result(PATIENCE)
        producer = Producer(topic.client | {"retries": 0})

        def in_effect():
            errors = []
            producer.produce(topic.name, "", partition=1, on_delivery=lambda e, _: errors.append(e))
            producer.flush(PATIENCE)
            return errors == [None if count == 1 else KafkaError.NOT_ENOUGH_REPLICAS]

        wait_for(in_effect, "the new min.insync.replicas")

    for app in apps:
        require_replicas(app.topic, 2)
        app.proxy.arm("after", "Produce", lambda topic=app.topic: require_replicas(topic, 1))
        app.start()

    values = ["one", "two", "three", "four"]
    for app, stored in zip(apps, [values[1:], values], strict=True):
        assert app.finish() == [f"{value} delivered" for value in values]
        errors = [produce_error(app.topic, exchange) for exchange in app.proxy.served("Produce")]
        assert errors == [KafkaError.NOT_ENOUGH_REPLICAS] + [0] * len(stored)
        assert app.topic.values(partition=0) == stored
