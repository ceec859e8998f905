"""What replicas lose and hold back. With --real-kafka, on three real brokers whose processes end."""

import os
import signal

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from cluster import PATIENCE, wait_for
from toolchains import BROKER, run
from topics import Topic


class Emulated:
    def __init__(self, klamm):
        self.klamm, self.bootstrap = klamm, klamm.bootstrap

    def do(self, action, brokers):
        for broker in brokers:
            self.klamm.do(action, broker=broker)


class Real:
    def __init__(self, folder):
        self.folder = folder
        self.bootstrap = run(BROKER, "start", folder, "--brokers", "3").strip()

    def do(self, action, brokers):
        signals = {
            "pause-follower": signal.SIGSTOP,
            "resume-follower": signal.SIGCONT,
            "stop-broker": signal.SIGKILL,
        }
        for broker in brokers:
            if action == "start-broker":
                run(BROKER, "restart", self.folder, str(broker))
            else:
                os.kill(int((self.folder / f"{broker}.pid").read_text()), signals[action])


@pytest.fixture
def brokers(request, tmp_path):
    if not request.config.option.real_kafka:
        yield Emulated(request.getfixturevalue("klamm"))
        return
    yield Real(tmp_path)
    run(BROKER, "stop", tmp_path)


class Replicated(Topic):
    """One partition on all three brokers: `a` leads, `b` and `c` follow."""

    def __init__(self, brokers, config):
        super().__init__(brokers, config=config, replicas=3)
        self.admin = AdminClient(self.client)
        self.a, self.b, self.c = self.wait_for_isr(1, 2, 3).replicas

    def wait_for_isr(self, *isr):
        def settled():
            try:
                partitions = self.admin.list_topics(self.name, 5).topics[self.name].partitions
            except KafkaException:
                return None
            found = partitions.get(0)
            return found and found.leader in isr and sorted(found.isrs) == sorted(isr) and found

        return wait_for(settled, f"the ISR to be {isr}")

    def producer(self, acks):
        """Sends to the leader alone, without retries; gives the offset or the error's code."""
        producer = Producer(self.client | {"acks": acks, "retries": 0})
        producer.list_topics(self.name, PATIENCE)

        def send(value):
            reports = []
            producer.produce(self.name, value, on_delivery=lambda *report: reports.append(report))
            assert producer.flush(PATIENCE) == 0
            [(error, message)] = reports
            return error.name() if error else message.offset()

        return send


def test_a_failover_loses_an_acks_1_record_and_keeps_an_acks_all_one(brokers):
    topic = Replicated(brokers, {})
    a, b, c = topic.a, topic.b, topic.c
    send = topic.producer(acks=1)
    assert [send("first"), topic.producer(acks="all")("kept")] == [0, 1]

    brokers.do("pause-follower", [b, c])
    # A real follower may have a fetch waiting, which this record answers.
    assert [send("perhaps copied"), send("lost")] == [2, 3]
    brokers.do("stop-broker", [a])
    brokers.do("resume-follower", [b, c])
    topic.wait_for_isr(b, c)
    topic.produce(["after"])

    # Once the old leader leads again, its own log is what consumers read.
    brokers.do("start-broker", [a])
    topic.wait_for_isr(a, b, c)
    brokers.do("stop-broker", [b, c])
    topic.wait_for_isr(a)
    assert [v for v in topic.values() if v != "perhaps copied"] == ["first", "kept", "after"]


def test_an_unclean_election_loses_an_acks_all_record_and_a_consumer_notices(brokers):
    topic = Replicated(brokers, {"unclean.leader.election.enable": "true"})
    assert topic.producer(acks="all")("kept") == 0
    brokers.do("stop-broker", [topic.b, topic.c])
    topic.wait_for_isr(topic.a)
    assert topic.producer(acks="all")("lost") == 1
    settings = {"group.id": "unused", "enable.auto.commit": False, "auto.offset.reset": "error"}
    consumer = Consumer(topic.client | settings)
    consumer.assign([TopicPartition(topic.name, 0, 0)])
    assert [message.value() for message in consumer.consume(2, PATIENCE)] == [b"kept", b"lost"]

    brokers.do("stop-broker", [topic.a])
    brokers.do("start-broker", [topic.b])
    topic.wait_for_isr(topic.b)

    error = consumer.poll(PATIENCE).error()
    assert error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
    consumer.close()
    assert topic.values() == ["kept"]


def test_below_min_isr_acks_all_is_refused_and_acks_1_waits_for_a_follower(brokers):
    topic = Replicated(brokers, {"min.insync.replicas": "2"})
    brokers.do("stop-broker", [topic.b, topic.c])
    topic.wait_for_isr(topic.a)

    assert topic.producer(acks="all")("refused") == "NOT_ENOUGH_REPLICAS"
    assert topic.producer(acks=1)("waiting") == 0
    assert topic.values("read_uncommitted") == []

    brokers.do("start-broker", [topic.b])
    topic.wait_for_isr(topic.a, topic.b)
    assert wait_for(lambda: topic.values("read_uncommitted"), "the record") == ["waiting"]
