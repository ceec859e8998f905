"""The command line tools that ship with Kafka."""

import re
import subprocess

import pytest

from cluster import wait_for
from toolchains import BROKER, run
from topics import Topic


@pytest.fixture
def tool(cluster):
    def call(name, words, **options):
        flags = ["--bootstrap-server", cluster.bootstrap, *words.split()]
        return run(BROKER, "tool", name, *flags, **options)

    return call


def rows(table, *columns):
    """Those columns of a table in which no cell before them has a space."""
    header, *body = (line.split() for line in table.splitlines() if line.strip())
    return sorted(tuple(row[header.index(column)] for column in columns) for row in body)


def test_topics(tool):
    tool("TopicCommand", "--create --topic orders --partitions 2 --config retention.ms=86400000")
    tool("TopicCommand", "--alter --topic orders --partitions 3")

    description = tool("TopicCommand", "--describe --topic orders")
    assert re.search(r"PartitionCount: 3\b.*Configs: .*retention.ms=86400000", description)
    partitions = re.findall(r"Partition: (\d)\s+Leader: (\d)\s+Replicas: \2", description)
    assert [partition for partition, _ in partitions] == ["0", "1", "2"]

    tool("TopicCommand", "--delete --topic orders")
    assert "orders" not in tool("TopicCommand", "--list").split()


@pytest.mark.full
def test_console_producer_console_consumer_and_consumer_groups(cluster, tool):
    topic = Topic(cluster)
    tool("ConsoleProducer", f"--topic {topic}", input="one\ntwo\nthree\n")
    consume = f"--topic {topic} --group readers --from-beginning --max-messages 2"
    assert tool("consumer.ConsoleConsumer", consume).split() == ["one", "two"]

    groups = "consumer.group.ConsumerGroupCommand"
    assert ("readers", "Empty") in rows(tool(groups, "--list --state"), "GROUP", "STATE")
    described = tool(groups, "--describe --group readers")
    table = described[described.index("GROUP") :]
    assert rows(table, "TOPIC", "CURRENT-OFFSET", "LAG") == [(topic.name, "2", "1")]

    tool(groups, f"--reset-offsets --group readers --topic {topic} --shift-by -1 --execute")
    assert topic.committed("readers") == [1]
    assert "successful" in tool(groups, "--delete --group readers")
    assert topic.committed("readers") == [0]


@pytest.mark.full
def test_console_share_consumer_and_share_groups(cluster, tool):
    topic, group = Topic(cluster), "--group workers"
    topic.produce(["one", "two", "three"])

    def groups(words):
        said = tool("consumer.group.ShareGroupCommand", words)
        return said[said.index("GROUP") :] if "GROUP" in said else said

    def offsets():
        return rows(groups(f"--describe --offsets {group}"), "TOPIC", "START-OFFSET", "LAG")

    # A group starts at the end of a topic unless it is told otherwise.
    reset = f"--reset-offsets {group} --topic {topic} --to-earliest --execute"
    assert rows(groups(reset), "TOPIC", "NEW-OFFSET") == [(topic.name, "0")]
    assert offsets() == [(topic.name, "0", "3")]
    consume = f"--topic {topic} {group} --max-messages 3 --formatter-property print.delivery=true"
    for flags, count in ("--release", 1), ("", 2):
        printed = tool("consumer.ConsoleShareConsumer", f"{consume} {flags}").splitlines()
        assert printed == [f"Delivery:{count}\t{value}" for value in ("one", "two", "three")]
    # Kafka shows the start offset that it last stored, which may be an older one.
    assert [lag for _, _, lag in offsets()] == ["0"]

    assert "workers" in groups("--list").split()
    assert ("workers", "Empty") in rows(groups("--list --state"), "GROUP", "STATE")
    groups(reset)
    reader = ["--bootstrap-server", cluster.bootstrap, "--topic", topic.name, *group.split()]
    command = [BROKER, "tool", "consumer.ConsoleShareConsumer", *reader]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as member:
        try:
            assert member.stdout.readline() == "one\n"
            members = rows(groups(f"--describe --members {group}"), "CLIENT-ID", "ASSIGNMENT")
            assert members == [("console-share-consumer", f"{topic}:0")]
            state = groups(f"--describe --state {group}")
            assert re.search(r"workers\s+127\.0\.0\.1:\d+\s+\(\d\)\s+Stable\s+1\b", state)
        finally:
            member.terminate()

    assert "successful" in groups(f"--delete {group}")
    assert "workers" not in groups("--list").split()


@pytest.mark.full
def test_transactions(cluster, tool):
    topic = Topic(cluster)
    producer = topic.begin_transaction(["stuck"])
    topic.produce(["waiting"])
    partition = f"--topic {topic} --partition 0"

    listed = rows(tool("TransactionsCommand", "list"), "TransactionalId", "TransactionState")
    assert (topic.name, "Ongoing") in listed
    described = tool("TransactionsCommand", f"describe --transactional-id {topic}")
    [(producer_id, partitions)] = rows(described, "ProducerId", "TopicPartitions")
    assert partitions == f"{topic}-0"
    producers = tool("TransactionsCommand", f"describe-producers {partition}")
    assert rows(producers, "ProducerId", "CurrentTransactionStartOffset") == [(producer_id, "0")]
    hanging = tool("TransactionsCommand", f"find-hanging {partition} --max-transaction-timeout 0")
    assert rows(hanging, "ProducerId") == [], "its coordinator knows of it"

    assert topic.values() == []
    tool("TransactionsCommand", f"abort {partition} --start-offset 0")
    assert wait_for(topic.values, "the abort") == ["waiting"]
    producer.abort_transaction()
