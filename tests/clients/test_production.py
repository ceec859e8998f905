"""Deploys, backlogs, lost brokers, new partitions, bad records and the consumer's side."""

import json
import shlex

import pytest
from bugs import CORPUS, environment, load

from toolchains import python_packages, run

full = pytest.mark.full


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("librdkafka/shutdown-commits-buffer", "instance-leaves"),
        pytest.param("librdkafka/latest-skips-new-partition", "partition-added", marks=full),
        pytest.param("librdkafka/revoke-commits-buffer", "instance-joins", marks=full),
        pytest.param("librdkafka/pool-behind-auto-commit", "client-paused-and-killed", marks=full),
        pytest.param("librdkafka/auto-commit-beside", "client-killed-output-stuck", marks=full),
        pytest.param("librdkafka/bad-record-drops-batch", "missing-field", marks=full),
        pytest.param("kafkajs/bad-record-blocks", "garbage-value", marks=full),
        pytest.param("java/hash-over-live-partitions", "slow-election", marks=full),
        pytest.param("franz-go/skip-poll-on-error", "unexpected-error", marks=full),
    ],
)
def test_a_fault_of_production_tells_a_wrong_form_from_its_right_one(klamm_binary, name, fault):
    (bug,) = load(name)
    flags = [flag for flag in bug.sweep if flag not in ("--try", "+bad-records", "--crash")]

    def sweep(status, form):
        words = [klamm_binary, "sweep", "--json", "--jobs=2", "--fail-fast", f"--try={fault}"]
        said = run(*words, *flags, *bug.program(form), env=environment(), cwd=CORPUS, status=status)
        return json.loads(said)

    failure, *_ = sweep(3, "wrong")["failures"]
    right = sweep(0, "right")

    assert fault.replace("-", " ") in failure["fault"]
    assert right["runs"] > 0 == right["not_reached"]


LEDGER = """
    import asyncio
    from aiokafka import AIOKafkaProducer

    async def book():
        servers = KAFKA["bootstrap.servers"]
        async with AIOKafkaProducer(bootstrap_servers=servers, transactional_id="books") as producer:
            for entry in (b"debit", b"credit"):
                async with producer.transaction():
                    await producer.send("entries", entry)

    asyncio.run(book())
"""


@full
@pytest.mark.parametrize(("version", "status"), [("0.12.0", 3), ("0.13.0", 0)])
def test_an_old_aiokafka_never_leaves_a_coordinator_that_is_lost(desk, version, status):
    desk.env["PYTHONPATH"] = str(python_packages(f"aiokafka=={version}", "async-timeout==5.0.1"))

    result = desk.sweep(status, LEDGER, "--try=broker-lost", "--timeout=15s", "--jobs=4")

    assert result["not_reached"] == 0
    assert all("did not end" in failure["reason"] for failure in result["failures"])


def sweep_service(desk, status, source, *flags):
    (desk.folder / "orders.txt").write_text("".join(f"order-{n}\n" for n in range(6)))
    service = shlex.join(desk.program(source))
    words = ["sweep", "--json", "--jobs=4", "--input=orders=orders.txt", "--service", service]
    return json.loads(desk.shell(shlex.join([desk.binary, *words, *flags]), status).stdout)


MIRROR = """
    import kafka

    servers = {"bootstrap_servers": KAFKA["bootstrap.servers"]}
    reader = kafka.KafkaConsumer("orders", group_id="mirror", enable_auto_commit=False, **servers)
    writer = kafka.KafkaProducer(**servers)
    for order in reader:
        writer.send("copies", order.value).get()
        reader.commit()
"""


@full
@pytest.mark.parametrize(("version", "status"), [("3.0.5", 3), ("3.0.6", 0)])
def test_an_old_kafka_python_stalls_after_an_election(desk, version, status):
    desk.env["PYTHONPATH"] = str(python_packages(f"kafka-python=={version}"))

    result = sweep_service(desk, status, MIRROR, "--try=election", "--timeout=25s")

    assert result["runs"] > result["not_reached"]


# It remembers nothing of a partition that it gains, and so begins that again if its offsets are slow.
IMPATIENT = """
    consumer = Consumer({**READER, "enable.partition.eof": False, "heartbeat.interval.ms": 300})
    producer = Producer(SAFE)

    def begin(consumer, partitions):
        try:
            consumer.assign(consumer.committed(partitions, timeout=%s))
        except KafkaException:
            consumer.assign([TopicPartition("orders", it.partition, 0) for it in partitions])

    consumer.subscribe(["orders"], on_assign=begin)
    while True:
        if (order := consumer.poll(1)) is not None:
            send(producer, "invoices", order.value())
            consumer.commit(order, asynchronous=False)
"""


@full
def test_a_takeover_shows_a_consumer_that_reads_before_it_has_the_offset(desk):
    flags = ["--topic=orders:2", "--instances=2", "--try=slow-reply", "--deny=rewound"]

    (failure,) = sweep_service(desk, 3, IMPATIENT % 1, *flags)["failures"]

    assert failure["fault"] == "Input #2, instance leaves; then OffsetFetch #1, slow reply"
    desk.repeat(failure)
    sweep_service(desk, 0, IMPATIENT % 30, *flags)


PLACES = """
    consumer = Consumer({**READER, "enable.partition.eof": False, "heartbeat.interval.ms": 300})
    producer = Producer(SAFE)
    consumer.subscribe(["orders"])
    while True:
        if (order := consumer.poll(1)) is not None:
            place = f"{order.partition()}/{order.offset()}"
            send(producer, "invoices", %s)
            consumer.commit(order, asynchronous=False)
"""


@full
def test_an_output_may_hold_where_its_input_lay(desk):
    traced = sweep_service(
        desk, 0, PLACES % 'f"{order.value().decode()} from {place}"', "--try=topics"
    )
    untraced = sweep_service(desk, 2, PLACES % "place", "--try=topics")

    assert (traced["runs"], traced["not_reached"]) == (1, 0)
    assert "--try=-topics" in untraced["no_verdict"]


JOIN = """
    consumer = Consumer({**READER, "enable.partition.eof": False, "heartbeat.interval.ms": 300,
                         "auto.offset.reset": "%s"})
    producer = Producer(SAFE)
    consumer.subscribe(["lefts", "rights"])
    halves = {}
    while True:
        if (half := consumer.poll(1)) is not None:
            if halves.setdefault((half.partition(), half.key()), half) is not half:
                send(producer, "pairs", half.key())
            consumer.commit(half, asynchronous=False)
"""


@full
@pytest.mark.parametrize(("reset", "status"), [("latest", 3), ("earliest", 0)])
def test_inputs_that_share_their_keys_gain_a_partition_together(desk, reset, status):
    lines = [json.dumps({"key": f"pair-{n}", "value": "half"}) for n in range(6)]
    (desk.folder / "halves.jsonl").write_text("\n".join(lines))
    inputs = [f"--input={topic}=halves.jsonl" for topic in ("lefts", "rights")]
    service = shlex.join(desk.program(JOIN % reset))
    words = [desk.binary, "sweep", "--json", "--jobs=2", "--try=topics", "--service", service]

    result = json.loads(desk.shell(shlex.join([*words, *inputs]), status).stdout)

    assert (result["runs"], result["not_reached"], result["notes"]) == (2, 0, [])


@full
def test_an_error_comes_beside_records_although_each_instance_has_one_partition(desk):
    source = """
        consumer = Consumer({**READER, "enable.partition.eof": False, "heartbeat.interval.ms": 300})
        producer = Producer(SAFE)
        consumer.subscribe(["orders"])
        while True:
            batch = consumer.consume(100, 0.3)
            if batch and not any(order.error() for order in batch):
                send(producer, "invoices", *(order.value() for order in batch))
                consumer.commit(asynchronous=False)
    """
    flags = ["--topic=orders:2", "--instances=2", "--promise=at-least-once"]

    result = sweep_service(desk, 3, source, *flags, "--try=unexpected-error")

    takeover = "Input #1, instance leaves; then Delivery orders #1, unexpected error"
    assert takeover in [failure["fault"] for failure in result["failures"]]


NEEDS_A_LEADER = """
    producer = Producer(SAFE)
    if producer.list_topics("orders").topics["orders"].partitions[0].leader >= 0:
        send(producer, "orders", "apples")
"""
# A new producer has a new id, and so a sequence of its own.
FORGETS_ITS_SEQUENCE = """
    for patience in (1, 30):
        producer = Producer(SAFE)
        producer.produce("orders", "apples")
        if producer.flush(patience) == 0:
            break
        producer.purge()
"""


@full
@pytest.mark.parametrize(
    ("source", "fault", "reason"),
    [
        (NEEDS_A_LEADER, "no-leader", "missing"),
        (FORGETS_ITS_SEQUENCE, "no-leader-after-applying", "duplicate"),
    ],
    ids=["refuses", "forgets"],
)
def test_a_partition_without_a_leader_shows_a_producer_that_cannot_wait(
    desk, source, fault, reason
):
    flags = ["--topic=orders", f"--try={fault}"]

    (failure,) = desk.sweep(3, source, *flags)["failures"]
    patient = desk.sweep(0, 'send(Producer(SAFE), "orders", "apples")', *flags)

    assert failure["reason"].startswith(f"{reason} in orders")
    assert patient["runs"] > 0 == patient["not_reached"]


def test_a_rebalance_that_the_program_never_heard_of_is_no_pass(desk):
    source = """
        consumer = Consumer({**READER, "heartbeat.interval.ms": 30_000})
        consumer.subscribe(["orders"])
        orders = [order.value() for order in read(consumer)]
        time.sleep(0.2)
        send(Producer(SAFE), "invoices", *orders)
        os._exit(0)
    """

    result = desk.sweep(2, source, *desk.seed(), "--try=rebalance", "--jobs=2")

    assert result["not_reached"] == result["runs"] > 0


@full
def test_the_partitions_of_a_static_member_that_stays_away_do_not_wait_for_its_session(desk):
    static = '"group.instance.id": os.environ["KLAMM_INSTANCE"], "session.timeout.ms": 180_000'
    source = (PLACES % "order.value()").replace(
        '"heartbeat.interval.ms"', static + ', "heartbeat.interval.ms"'
    )
    flags = ["--topic=orders:2", "--instances=2", "--promise=at-least-once", "--timeout=20s"]

    result = sweep_service(desk, 0, source, *flags, "--try=instance-leaves")

    assert (result["runs"], result["not_reached"]) == (1, 0)
