"""Kafka's own tools for elections, reassignments and quotas."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from cluster import PATIENCE, wait_for
from toolchains import BROKER, run
from topics import Topic

pytestmark = pytest.mark.full


@pytest.fixture
def klamm(start_klamm):
    return start_klamm("--brokers", "4")


def tool(klamm, name, words):
    return run(BROKER, "tool", name, "--bootstrap-server", klamm.bootstrap, *words.split())


@pytest.fixture
def reassign(klamm, tmp_path):
    """Runs the tool with a plan that puts a topic's partition 0 on these brokers."""

    def call(topic, replicas, words, **fields):
        plan = tmp_path / "plan.json"
        move = {"topic": topic.name, "partition": 0, "replicas": replicas, **fields}
        plan.write_text(json.dumps({"version": 1, "partitions": [move]}))
        flags = f"--reassignment-json-file {plan} {words}"
        return tool(klamm, "reassign.ReassignPartitionsCommand", flags)

    return call


def brokers(klamm, topic):
    return [replica["broker"] for replica in klamm.partition(topic.name)["replicas"]]


def test_leader_election(klamm):
    topic = Topic(klamm, replicas=2)
    klamm.do("elect-leader", topic=topic.name, broker=2)
    said = tool(klamm, "LeaderElectionCommand", "--election-type preferred --all-topic-partitions")
    assert f"Successfully completed leader election (PREFERRED) for partitions {topic}-0" in said
    assert klamm.partition(topic.name)["leader"] == 1

    klamm.do("set-isr", topic=topic.name, isr=[1])
    klamm.do("stop-broker", broker=1)
    assert klamm.partition(topic.name)["leader"] is None
    tool(klamm, "LeaderElectionCommand", f"--election-type unclean --topic {topic} --partition 0")
    assert klamm.partition(topic.name)["leader"] == 2


def produce_until(topic, stop):
    """Writes one record after another, and returns those that were acknowledged."""
    producer = Producer(topic.client | {"enable.idempotence": True, "linger.ms": 5})
    values = []
    for number in range(PATIENCE * 200):
        if stop.is_set():
            break
        topic.produce([str(number)], producer)
        values.append(str(number))
    return values


def test_a_partition_moves_to_other_brokers_under_a_running_producer(klamm, reassign):
    topic = Topic(klamm, replicas=2, config={"min.insync.replicas": 2})
    assert brokers(klamm, topic) == [1, 2]
    klamm.do("pause-follower", broker=4)

    def wait_for_writes():
        end = klamm.partition(topic.name)["high_watermark"]
        wait_for(lambda: klamm.partition(topic.name)["high_watermark"] > end + 1, "more records")

    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(produce_until, topic, stop)
        try:
            wait_for_writes()
            said = reassign(topic, [4, 3], "--execute --throttle 1000000")
            assert f"Successfully started partition reassignment for {topic}-0" in said
            assert "is still in progress" in reassign(topic, [4, 3], "--verify")
            assert klamm.partition(topic.name)["isr"] == [3, 1, 2]
            wait_for_writes()
            klamm.do("resume-follower", broker=4)
            wait_for_writes()
        finally:
            stop.set()

    said = reassign(topic, [4, 3], "--verify")
    assert f"Reassignment of partition {topic}-0 is completed" in said
    assert f"Clearing topic-level throttles on topic {topic}" in said
    assert brokers(klamm, topic) == [4, 3]
    assert klamm.partition(topic.name)["leader"] == 4
    assert topic.values() == writing.result()
    assert klamm.get("/v1/report")["findings"] == []


def test_a_reassignment_to_a_paused_broker_is_listed_and_cancelled(klamm, reassign):
    topic = Topic(klamm, replicas=1)
    klamm.do("pause-follower", broker=3)
    # The plans that the tool prints for a rollback name directories in this way.
    reassign(topic, [2, 3], "--execute", log_dirs=["/klamm", "/klamm"])
    listed = tool(klamm, "reassign.ReassignPartitionsCommand", "--list")
    assert f"{topic}-0: replicas: 2,3,1. adding: 2,3. removing: 1." in listed

    assert "Successfully cancelled" in reassign(topic, [2, 3], "--cancel --preserve-throttles")
    assert brokers(klamm, topic) == [1]


def test_a_quota_is_described_and_said_to_have_no_effect(capfd, start_klamm):
    klamm = start_klamm()
    java = ["java", "-cp", run(BROKER, "classpath").strip(), "kafka.admin.ConfigCommand"]
    configs = [*java, "--bootstrap-server", klamm.bootstrap, "--client", "shop"]
    run(*configs, "--alter", "--add-config", "producer_byte_rate=100")
    assert "'shop' are producer_byte_rate=100.0" in run(*configs, "--describe")

    warning = "only the fault effect `throttle` slows a client"
    wait_for(lambda: warning in capfd.readouterr().err, "the warning")
