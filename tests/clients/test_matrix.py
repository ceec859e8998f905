"""The same scenarios for every client. With --real-kafka they run on the real broker instead."""

import contextlib

import pytest

from cluster import wait_for
from matrix import CLIENTS, ClientError, Driver
from topics import Topic


def for_clients(condition=lambda client: True):
    return pytest.mark.parametrize("client", [c.case() for c in CLIENTS if condition(c)])


exactly_once_clients = for_clients(lambda client: client.exactly_once)


@pytest.fixture
def driver(client, cluster):
    """Starts a process of the client under test."""
    with contextlib.ExitStack() as running:

        def start():
            started = Driver(client, cluster.bootstrap)
            running.callback(started.stop)
            return started

        yield start


def write_in_transaction(producer, topic, value):
    producer("begin")
    producer.send(topic, value)
    # kcat cannot tell when it has delivered.
    wait_for(lambda: value in topic.values("read_uncommitted"), f"{value} to be stored")


@pytest.mark.parametrize(("client", "protocol"), [c.case(p) for c in CLIENTS for p in c.protocols])
def test_a_group_reads_what_was_produced_and_resumes_at_its_offsets(cluster, driver, protocol):
    topic, app = Topic(cluster, partitions=3), driver().open()
    logs = [[], [], []]
    for numbers in (range(8), range(8, 12)):
        values = [f"value-{n}" for n in numbers]
        for value in values:
            partition, offset = app.send(topic, value, key=f"key-of-{value}")
            assert offset == len(logs[partition])
            logs[partition].append(value)

        assert sorted(app.consume(topic, len(values), protocol)) == sorted(values)
        assert topic.committed(f"{topic}-readers") == [len(log) for log in logs]
    assert [topic.values(partition=p) for p in range(3)] == logs


@pytest.mark.full
@for_clients()
def test_a_producer_creates_the_topic_that_it_writes_to(driver, client):
    app, topic = driver().open(), f"new-to-{client.name}"
    if client.name == "kafka-go":
        # It leaves the retry to the application.
        with pytest.raises(ClientError, match="Unknown Topic"):
            app.send(topic, "first")
    else:
        assert app.send(topic, "first") == (0, 0)


@for_clients()
def test_batches_are_compressed_and_read_back(cluster, driver, client):
    # Such a value fits only compressed, which exposes a client that quietly stops compressing.
    topic, app = Topic(cluster, config={"max.message.bytes": "2000"}), driver()
    values = [codec * 2000 for codec in client.codecs]
    for codec, value in zip(client.codecs, values, strict=True):
        app.open(codec=codec).send(topic, value)
    assert app.consume(topic, len(values)) == values

    with pytest.raises(ClientError, match=r"(?i)large"):
        app.open(codec="none").send(topic, values[0])


@exactly_once_clients
def test_a_retry_after_a_lost_response_is_stored_once(cluster, driver):
    topic, producer = Topic(cluster), driver().open("idempotent")
    producer.send(topic, "before")

    fault = cluster.fault("drop-response", api="Produce")
    sent = producer.send(topic, "retried")
    producer.send(topic, "after")

    assert cluster.hits(fault) == 1
    assert topic.values() == ["before", "retried", "after"]
    assert sent == (0, 1)


@exactly_once_clients
def test_a_consumer_sees_commits_and_not_aborts(cluster, driver):
    topic = Topic(cluster)
    app = driver().open("transactional", transactional_id=topic)
    for value, end in [("first", "commit"), ("regretted", "abort"), ("last", "commit")]:
        write_in_transaction(app, topic, value)
        app(end)

    assert app.consume(topic, 2) == ["first", "last"]
    assert topic.values("read_uncommitted") == ["first", "regretted", "last"]


@exactly_once_clients
def test_a_commit_survives_a_lost_response(cluster, driver, client):
    topic = Topic(cluster)
    app = driver().open("transactional", transactional_id=topic)
    write_in_transaction(app, topic, "first")

    fault = cluster.fault("drop-response", api="EndTxn")
    if client.name == "kafkajs":
        # It does not retry a commit, on the real broker either: the application starts over.
        with pytest.raises(ClientError, match="Closed connection"):
            app("commit")
        app.open("transactional", transactional_id=topic)
    else:
        app("commit")
    write_in_transaction(app, topic, "second")
    app("commit")

    assert cluster.hits(fault) == 1
    assert app.consume(topic, 2) == ["first", "second"]
    assert [message.offset() for message in topic.messages()] == [0, 2], "one marker between them"


@exactly_once_clients
def test_a_new_producer_fences_the_old_one(cluster, driver):
    topic = Topic(cluster)
    old = driver().open("transactional", transactional_id=topic)
    write_in_transaction(old, topic, "zombie")

    new = driver().open("transactional", transactional_id=topic)
    write_in_transaction(new, topic, "successor")
    new("commit")

    with pytest.raises(ClientError, match=r"(?i)fence|epoch"):
        old("commit")
    assert new.consume(topic, 1) == ["successor"]
