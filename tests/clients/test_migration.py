"""Classic and KIP-848 members in one group."""

import json
import shlex

import pytest
from confluent_kafka import Consumer

from cluster import wait_for
from topics import Topic


def member(topic, protocol, **settings):
    if protocol == "classic":
        settings["heartbeat.interval.ms"] = 100
    names = {"group.id": "g", "client.id": protocol, "group.protocol": protocol}
    consumer = Consumer(topic.client | names | settings)
    consumer.subscribe([topic.name])
    return consumer


def group(klamm):
    return next(iter(klamm.get("/v1/state")["groups"]), {})


def settle(klamm, members, shares, after=0):
    """Polls until the members have these shares in a later generation, and returns the group."""

    def has_settled():
        for consumer in members:
            consumer.poll(0.01)
        now = group(klamm)
        is_new = now.get("state") == "Stable" and now["generation"] > after
        return is_new and [len(it.assignment()) for it in members] == shares and now

    return wait_for(has_settled, f"the shares {shares}")


def traced_shares(klamm):
    latest = {event["member_id"]: event for event in klamm.trace("member")}.values()
    return {it["member_client_id"]: len(it["partitions"]) for it in latest if not it.get("left")}


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_a_group_is_upgraded_outlives_actions_and_goes_back(klamm, strategy):
    topic = Topic(klamm, partitions=4)
    old = member(topic, "classic", **{"partition.assignment.strategy": strategy})
    assert settle(klamm, [old], [4])["protocol"] == "classic"

    new = member(topic, "consumer")
    mixed = settle(klamm, [old, new], [2, 2])
    assert mixed["protocol"] == "consumer"
    assert [len(it["partitions"]) for it in mixed["members"]] == [2, 2]

    klamm.do("move-coordinator", group="g", broker=mixed["coordinator"] % 3 + 1)
    for action, fields in [("rebalance", {}), ("expire-members", {"client_id": "classic"})]:
        klamm.do(action, group="g", **fields)
        mixed = settle(klamm, [old, new], [2, 2], after=mixed["generation"])
        assert traced_shares(klamm) == {"classic": 2, "consumer": 2}

    if strategy == "range":
        new.unsubscribe()
        wait_for(lambda: new.poll(0.01) is None and not new.assignment(), "it to let go")
    else:
        klamm.do("expire-members", group="g", client_id="consumer")
    assert settle(klamm, [old], [4])["protocol"] == "classic"
    assert traced_shares(klamm) == {"classic": 4}
    new.close()
    old.close()


def test_a_cluster_with_only_the_classic_protocol_refuses_a_consumer(start_klamm):
    klamm = start_klamm("--set=group.coordinator.rebalance.protocols=classic")
    consumer = member(Topic(klamm), "consumer")

    error = wait_for(lambda: consumer.consume(1, 0.1), "an error")[0].error()

    assert "version not supported" in error.str()
    assert group(klamm) == {}


BILLING = """
protocol, form = sys.argv[1:]
quick = {"heartbeat.interval.ms": 200} if protocol == "classic" else {}
producer = transactional(protocol + os.environ["KLAMM_INSTANCE"], **{"connections.max.idle.ms": 9000})
consumer = Consumer({**READER, **quick, "group.protocol": protocol, "enable.partition.eof": False})
consumer.subscribe(["orders"])
for order in read(consumer):
    producer.begin_transaction()
    producer.produce("invoices", order.value())
    done = TopicPartition("orders", order.partition(), order.offset() + 1)
    if form == "right":
        producer.send_offsets_to_transaction([done], consumer.consumer_group_metadata())
    producer.commit_transaction()
    if form == "wrong":
        consumer.commit(offsets=[done], asynchronous=False)
sys.exit(1)
"""


@pytest.mark.full
@pytest.mark.parametrize(("form", "status"), [("right", 0), ("wrong", 3)])
def test_a_sweep_of_two_services_with_different_protocols(desk, form, status):
    (desk.folder / "orders.txt").write_text("".join(f"order {n}\n" for n in range(4)))
    flags = ["--topic=orders:2", "--topic=invoices", "--input=orders=orders.txt"]
    for protocol in ["classic", "consumer"]:
        flags += ["--service", shlex.join([*desk.program(BILLING), protocol, form])]
    flags += ["--try=member-evicted,rebalance,instance-leaves", "--jobs=6", "--fail-fast"]

    result = desk.shell(shlex.join([desk.binary, "sweep", "--json", *flags]), status)

    result = json.loads(result.stdout)
    assert result["runs"] > result["not_reached"]
    reasons = {failure["reason"].split(":")[0] for failure in result["failures"]}
    assert reasons == ({"duplicate in invoices"} if status else set())
