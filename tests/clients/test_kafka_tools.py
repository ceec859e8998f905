"""The command line tools that ship with Kafka."""

import re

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
