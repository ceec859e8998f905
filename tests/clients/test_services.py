"""Services: when their work is done, why they fail, and what a sweep finds in them."""

import json
import re
import shlex
import sys

import pytest

import frameworks
from toolchains import ROOT

EXAMPLES = ROOT / "examples" / "services"
ORDERS = ["--topic=orders:2", f"--input=orders={EXAMPLES / 'orders.txt'}"]
TWO = [*ORDERS, "--instances=2"]


def example(name, *arguments):
    return shlex.join([sys.executable, str(EXAMPLES / name), *arguments])


def service(desk, source, name="app.py"):
    return "--service=" + shlex.join(desk.program(source, name))


def klamm(desk, status, *words):
    return desk.shell(shlex.join([desk.binary, *words]), status)


@pytest.fixture
def sweep(request, desk):
    """With --whole-sweeps, it tries every fault and not only the `sample`."""

    def sweep(status, flags, sample):
        extent = ["--jobs=auto"] if request.config.option.whole_sweeps else ["--jobs=4", *sample]
        extent += ["--fail-fast"] if status else []
        result = json.loads(klamm(desk, status, "sweep", "--json", *flags, *extent).stdout)
        print(result)
        assert result["runs"] > result["not_reached"]
        return result

    return sweep


def convictions(result, fault):
    return {f["reason"].split(":")[0] for f in result["failures"] if fault in f["fault"]}


@pytest.mark.parametrize(("timing", "delay"), [("prompt", "250"), ("kafka", "3000")])
def test_instances_join_together_and_no_sooner_than_the_timing_says(desk, timing, delay):
    ask = desk.program(
        """
import os
from confluent_kafka.admin import AdminClient, ConfigResource
admin = AdminClient({"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]})
[answer] = admin.describe_configs([ConfigResource("broker", "1")]).values()
print(answer.result()["group.initial.rebalance.delay.ms"].value)
""",
        "ask.py",
    )
    flags = [f"--timing={timing}", "--instances=2", "--service=sleep 600", "--until=true"]
    assert klamm(desk, 0, "run", *flags, "--", *ask).stdout == f"command | {delay}\n"


def test_a_zombie_convicts_offsets_without_a_generation(desk, sweep):
    def flags(form):
        return [*TWO, "--service", example("billing.py", form)]

    # A sweep stops at its first failure, which may be a freeze that only sometimes doubles.
    only = "--only=TxnOffsetCommit #2, client frozen before"
    wrong = sweep(3, [*flags("wrong"), only], [])
    sweep(0, flags("right"), ["--try=client-frozen-before", "--max-runs=4"])

    assert convictions(wrong, "frozen") == {"duplicate in invoices"}
    failure = next(f for f in wrong["failures"] if f["fault"].startswith("TxnOffsetCommit"))
    desk.repeat(failure)
    desk.shell(failure["command"].replace("billing.py wrong", "billing.py right"), 0)


@pytest.mark.full
def test_a_zombie_convicts_a_sink_that_looks_and_then_inserts(sweep):
    def flags(form):
        rows = "shipments=" + example("print_shipments.py")
        return [*TWO, "--service", example("shipping.py", form), "--output", rows]

    wrong = sweep(3, flags("wrong"), ["--try=client-frozen-while-working"])
    sweep(0, flags("right"), ["--try=client-frozen-while-working", "--max-runs=4"])

    assert convictions(wrong, "frozen") == {"duplicate in shipments"}


@pytest.mark.full
@pytest.mark.parametrize(
    ("relay", "accounts", "fault"),
    [("wrong", "right", "write fails"), ("right", "wrong", "killed after"), ("right", "right", "")],
)
def test_an_outbox_needs_a_careful_relay_and_an_idempotent_consumer(sweep, relay, accounts, fault):
    flags = ["--topic=payments", "--promise=at-least-once"]
    flags += ["--before", example("bank.py", "fill"), "--check", example("bank.py", "check")]
    flags += [
        "--service",
        example("relay.py", relay),
        "--service",
        example("accounts.py", accounts),
    ]
    # It spares the sample the wait for the lost payment.
    hurry = ["--expect=payments:0"] if relay == "wrong" else []

    result = sweep(3 if fault else 0, flags, ["--try=write-fails,client-killed-after", *hurry])

    assert len(convictions(result, fault)) == bool(fault)
    assert any("service1 consumes nothing" in note for note in result["notes"])


def keyed_orders(desk):
    lines = [
        json.dumps({"key": key, "value": f"{key}{n}-{{{{n}}}}"}) for n in range(3) for key in "ad"
    ]
    (desk.folder / "orders.jsonl").write_text("\n".join(lines))
    topics = [f"--topic={topic}" for topic in ("orders:2", "invoices", "tallies")]
    return [*topics, "--input=orders=orders.jsonl", "--instances=2"]


@pytest.mark.parametrize(
    ("guarantee", "api", "status"),
    [("exactly_once_v2", "TxnOffsetCommit", 0), ("at_least_once", "OffsetCommit", 3)],
)
def test_kafka_streams_needs_exactly_once_to_outlive_a_zombie(desk, guarantee, api, status):
    streams = frameworks.streams(guarantee, "commit.interval.ms=100")
    zombie = f"--fault=delay-request ms=0 api={api} then=freeze-client then.zombie=true"
    judging = ["--deny=duplicate,unfired-fault", "--allow=duplicate:*-*:any", "--expect=invoices:6"]

    said = klamm(desk, status, "run", *keyed_orders(desk), "--service", streams, zombie, *judging)

    assert ("failed: duplicate in invoices" in said.stderr) == bool(status)


@pytest.mark.whole_sweeps
@pytest.mark.parametrize(
    ("build", "form", "faults"),
    [
        (frameworks.streams, ["exactly_once_v2"], ""),
        (frameworks.streams, ["at_least_once"], ".*"),
        # Once its producer is fenced, it goes on with the next record.
        (frameworks.spring, [True], "transaction expires"),
        (frameworks.spring, [False], ".*"),
        # It goes on with the transaction of partitions that it has lost.
        (frameworks.quix, ["exactly-once"], "member evicted|frozen"),
        (frameworks.quix, ["at-least-once"], ".*"),
        (frameworks.franz_go, [], ""),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_framework_is_swept_as_it_is_normally_written(desk, sweep, build, form, faults):
    result = sweep(3 if faults else 0, [*keyed_orders(desk), "--service", build(*form)], [])

    assert all(re.search(faults, failure["fault"]) for failure in result["failures"])
    assert all(
        re.match("duplicate|extra|missing|reordered", f["reason"]) for f in result["failures"]
    )


@pytest.mark.whole_sweeps
def test_the_framework_kafka_streams_keeps_at_least_once(desk, sweep):
    streams = frameworks.streams("at_least_once", "commit.interval.ms=100")

    flags = [*keyed_orders(desk), "--service", streams, "--promise=at-least-once"]

    sweep(0, [*flags, "--try=-zombie"], [])
    # A zombie writes its stale count over its successor's, and goes on from there.
    stale = sweep(3, [*flags, "--try=zombie"], [])
    assert all("missing in tallies" in failure["reason"] for failure in stale["failures"])
    assert stale["outputs"][0]["lost"] == "no"


COPIER = """
    %s
    producer = Producer(SAFE)
    consumer = Consumer({**KAFKA, "group.id": "app", **%r})
    consumer.subscribe(["orders"])
    while True:
        if (order := consumer.poll(1)) is not None:
            assert not order.error(), order.error()
            send(producer, "invoices", order.value())
"""
EARLIEST = {"auto.offset.reset": "earliest", "auto.commit.interval.ms": 100}


def test_a_slow_service_with_default_settings_gets_all_its_input_and_commits_it(desk):
    # By default, it begins at the end of the log and commits every five seconds.
    slow = service(desk, COPIER % ("time.sleep(10)", {}))

    done = klamm(desk, 0, "run", *ORDERS, slow, "--expect=invoices:6", "--check=klamm state --json")

    (group,) = json.loads(done.stdout)["groups"]
    assert [offset["offset"] for offset in group["offsets"]] == [3, 3]


TWO_STAGES = """
    consumer = Consumer({**KAFKA, "group.id": "app", "auto.offset.reset": "earliest"})
    consumer.subscribe(["orders", "payments"])
    producer = Producer(SAFE)
    while True:
        if (record := consumer.poll(1)) and not record.error():
            send(producer, "payments" if record.topic() == "orders" else "ledger", record.value())
            consumer.commit(record, asynchronous=False)
"""


@pytest.mark.full
def test_a_topic_that_a_service_creates_and_reads_is_read_in_the_clean_runs(desk):
    done = klamm(desk, 0, "run", *ORDERS, service(desk, TWO_STAGES), "--compare")

    assert "ledger 6" in done.stderr


OWN_OFFSETS = """
    consumer = Consumer({**KAFKA, "group.id": "app", "enable.auto.commit": False})
    consumer.assign([TopicPartition("orders", partition, 0) for partition in (0, 1)])
    while True:
        if order := consumer.poll(1):
            with open("seen", "ab") as seen:
                seen.write(order.value() + b"\\n")
"""


@pytest.mark.full
def test_a_service_that_keeps_its_offsets_elsewhere_needs_until(desk):
    flags = [*ORDERS, service(desk, OWN_OFFSETS)]

    klamm(desk, 0, "run", *flags, "--until=[ $(wc -l <seen) = 6 ]")
    said = klamm(desk, 2, "run", *flags).stderr

    assert "--until is needed: service1 reads records and commits no offsets" in said


@pytest.mark.full
def test_a_service_that_stops_making_progress_fails_with_its_lag(desk):
    source = """
        consumer = Consumer(READER)
        consumer.subscribe(["orders"])
        while (order := consumer.poll(1)) is None or order.error():
            pass
        consumer.commit(order, asynchronous=False)
        print("waiting for a lock", flush=True)
        time.sleep(600)
    """
    flags = ["--topic=orders", ORDERS[1], service(desk, source), "--timeout=20s"]

    said = klamm(desk, 124, "run", *flags).stderr

    assert 'Group "app" lags by 5 offsets: orders/0 is committed to 1 of 6.' in said
    assert 'service1/0: Its last step was OffsetCommit of "app" for orders/0' in said
    assert "It said: waiting for a lock" in said
    assert said.endswith("klamm: failed: the services did not finish their work\n")


KILL = ["--fault=drop-response api=OffsetCommit then=crash-client", "--deny=unfired-fault"]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_restart_takes_the_place_of_its_static_member(desk, protocol):
    settings = EARLIEST | {"group.instance.id": "one", "group.protocol": protocol}

    said = klamm(desk, 0, "run", *ORDERS, service(desk, COPIER % ("", settings)), *KILL).stderr

    assert said.count("starting it again") == 1, said


def test_instances_that_share_a_static_id_keep_dying_and_are_told_why(desk):
    settings = EARLIEST | {"group.instance.id": "one", "group.protocol": "consumer"}
    # A request after the refusal must not hide it.
    last_words = [
        "import atexit, confluent_kafka.admin",
        "admin = confluent_kafka.admin.AdminClient(KAFKA)",
        "atexit.register(lambda: admin.list_consumer_groups().result())",
    ]
    source = COPIER % ("; ".join(last_words), settings)

    said = klamm(desk, 3, "run", *ORDERS, service(desk, source), "--instances=2").stderr

    assert "service1 dies again and again" in said
    assert "was answered with UNRELEASED_INSTANCE_ID" in said, said


def test_the_group_of_a_dead_process_is_not_waited_for(desk):
    source = (COPIER % ("", EARLIEST)).replace('"app"', "str(uuid.uuid4())")

    klamm(desk, 0, "run", *ORDERS, service(desk, source), *KILL, "--expect=invoices:6")


@pytest.mark.full
def test_a_service_may_wait_for_a_topic_that_another_creates(desk):
    first = service(desk, COPIER % ("", EARLIEST))
    source = COPIER % ("", EARLIEST | {"group.id": "b", "topic.metadata.refresh.interval.ms": 200})
    source = source.replace("invoices", "letters").replace("orders", "invoices")
    second = service(desk, source.replace("assert not", "if order.error(): continue #"), "b.py")

    klamm(desk, 0, "run", *ORDERS, first, second, "--compare", "--expect=letters:6")


@pytest.mark.full
def test_output_that_follows_its_commit_is_waited_for(desk):
    source = """
        producer = Producer(KAFKA)
        consumer = Consumer(READER)
        consumer.subscribe(["orders"])
        while True:
            if (order := consumer.poll(1)) and not order.error():
                consumer.commit(order, asynchronous=False)
                time.sleep(1.5)
                send(producer, "invoices", order.value())
    """
    (desk.folder / "one.txt").write_text("apples")
    flags = ["--input=orders=one.txt", service(desk, source), "--jobs=4", "--json"]

    result = json.loads(klamm(desk, 3, "sweep", *flags, "--try=client-killed-after").stdout)

    assert [f["fault"] for f in result["failures"]] == ["OffsetCommit #1, client killed after"]
    assert result["failures"][0]["reason"].startswith("missing in invoices")
    assert any("writes after it has committed" in note for note in result["notes"])


@pytest.mark.full
def test_the_first_rebalance_under_kip_848_does_not_meet_librdkafkas_query_for_its_start(desk):
    source = """
        def note(_, partitions):
            open("revoked", "w")

        sys.stderr = open("log", "a")
        os.dup2(sys.stderr.fileno(), 2)
        consumer = Consumer({**READER, "group.protocol": "consumer", "debug": "topic"})
        consumer.subscribe(["orders"], on_revoke=note)
        while True:
            if (order := consumer.poll(0.1)) and not order.error():
                consumer.commit(order, asynchronous=False)
    """
    for _ in range(4):
        klamm(desk, 0, "run", *TWO, service(desk, source))

    log = (desk.folder / "log").read_text()
    assert (desk.folder / "revoked").exists()
    assert "querying for logical offset" in log
    assert "outdated offset response" not in log


@pytest.mark.full
def test_a_budget_that_ends_the_wait_for_lost_records_gives_no_verdict(desk):
    # Its file is a sign of a store, so a loss is waited for long.
    source = """
        open(os.environ["KLAMM_TMP"] + "/store", "w")
        # An idempotent one asks for its id before or after the commit, as it happens.
        producer = Producer(QUICK)
        consumer = Consumer(READER)
        consumer.subscribe(["orders"])
        while True:
            if (order := consumer.poll(1)) and not order.error():
                consumer.commit(order, asynchronous=False)
                send(producer, "invoices", order.value())
    """
    (desk.folder / "one.txt").write_text("apples")
    flags = ["--input=orders=one.txt", service(desk, source), "--jobs=4", "--json", "--budget=35s"]
    flags += ["--promise=at-least-once", "--try=client-killed-before"]

    result = json.loads(klamm(desk, 2, "sweep", *flags).stdout)
    known = json.loads(klamm(desk, 0, "sweep", *flags, "--accept=*: missing in *").stdout)

    assert result["runs"] > 0
    assert "--budget ended a run that may be failing" in result["no_verdict"]
    assert "invoices lacks" in result["no_verdict"]
    assert known["cut"] == result["cut"] != []


def test_a_failed_write_that_is_sent_again_after_a_pause_is_waited_for(desk):
    source = """
        def retry(error, message):
            if error:
                time.sleep(2)
                producer.produce("invoices", message.value())

        producer = Producer(KAFKA)
        consumer = Consumer(READER)
        consumer.subscribe(["orders"])
        while True:
            if (order := consumer.poll(1)) and not order.error():
                producer.produce("invoices", order.value(), on_delivery=retry)
                consumer.commit(order, asynchronous=False)
                producer.flush()
    """
    (desk.folder / "one.txt").write_text("apples")
    fault = "--fault=error-after-apply api=Produce error=UNKNOWN_SERVER_ERROR"
    flags = ["--input=orders=one.txt", service(desk, source), fault, "--deny=duplicate"]

    assert "failed: duplicate in invoices" in klamm(desk, 3, "run", *flags).stderr


@pytest.mark.full
def test_the_input_waits_for_a_second_group_that_a_clean_run_has_shown(desk):
    late = COPIER % ("time.sleep(2)", {"group.id": "audit", "auto.commit.interval.ms": 100})
    first = shlex.join(desk.program(COPIER % ("", EARLIEST)))
    second = shlex.join(desk.program(late.replace("invoices", "audit"), "audit.py"))

    klamm(desk, 0, "run", *ORDERS, f"--service={first} & {second}", "--compare", "--expect=audit:6")


def test_keys_go_where_kafkas_default_partitioner_puts_them(desk):
    keys = ["", "ключ", "🍐", *("k" * size + str(size) for size in range(40))]
    lines = [json.dumps({"key": key, "value": "v"}) for key in keys]
    (desk.folder / "keys.jsonl").write_text("\n".join(lines))
    source = f"""
        producer = Producer({{**SAFE, "partitioner": "murmur2_random"}})
        for key in {keys!r}:
            send(producer, "theirs", "v", key=key)
    """
    flags = ["--topic=ours:7", "--topic=theirs:7", "--input=ours=keys.jsonl"]
    check = "--check=klamm log ours --json; klamm log theirs --json"

    logs = desk.klamm(0, "run", source, *flags, check).stdout.splitlines()

    ours, theirs = ({r["key"]: r["partition"] for r in json.loads(log)["records"]} for log in logs)
    assert ours == theirs
    assert len(ours) == len(keys)
