"""What a verdict needs of real clients and processes. The judge's own rules are tested in src/sweep/judge."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

from toolchains import HERE

LOST_RESPONSE = "--try=response-lost"


def reasons(result):
    return [failure["reason"] for failure in result["failures"]]


TEARDOWN = """
    topic = {topic}
    create(topic)
    send(Producer({settings}), topic, "a", "b")
    delete(topic)
"""


@pytest.mark.parametrize(
    ("topic", "name"), [('"orders"', "orders"), ('f"orders-{uuid.uuid4()}"', "orders-*")]
)
def test_a_topic_is_judged_although_it_is_deleted_or_has_a_new_name_each_time(desk, topic, name):
    wrong = desk.sweep(3, TEARDOWN.format(topic=topic, settings="QUICK"), LOST_RESPONSE)

    assert [reason.split(":")[0] for reason in reasons(wrong)] == [f"duplicate in {name}"] * 2
    desk.repeat(wrong["failures"][0])

    right = desk.sweep(
        0, TEARDOWN.format(topic=topic, settings="SAFE"), "--try=basic", "--jobs", "4"
    )

    assert (right["runs"], right["not_reached"], right["notes"]) == (12, 0, [])


def test_an_identity_that_no_record_has_is_refused(desk):
    done = desk.klamm(2, "sweep", 'send(Producer(QUICK), "out", "a")', "--identity", "header:id")

    assert "no record in out has the identity header:id" in done.stderr
    flags = ["--identity", "key", "--deny", "duplicate"]
    done = desk.klamm(2, "run", 'send(Producer(QUICK), "out", "a")', *flags)
    assert "no record in out has the identity key" in done.stderr


def test_transactional_ids_that_are_random_are_known_by_their_order(desk):
    source = """
        for name in ("debit", "credit"):
            producer = transactional(f"app-{uuid.uuid4()}")
            producer.begin_transaction()
            send(producer, "ledger", name)
            producer.commit_transaction()
    """

    result = desk.sweep(0, source, LOST_RESPONSE, "--jobs", "4")

    assert (result["runs"], result["not_reached"]) == (8, 0)


def test_a_sweep_in_which_most_runs_miss_their_fault_has_no_verdict(desk):
    source = (
        'send(Producer({**QUICK, "acks": 1}), "out", *"abcde"[: 5 if count_runs() <= 2 else 2])'
    )

    done = desk.klamm(2, "sweep", source, "--try=request-lost", "--expect", "out:2")

    assert "only 2 of 5 runs reached their fault" in done.stderr


def test_a_sample_and_a_fault_that_never_fired_are_said_to_be_so(desk):
    source = 'send(Producer(SAFE), "out", "a")'
    flags = ["--try=basic", "--max-runs", "2", "--fault", "drop-request api=Produce topic=ot"]

    result = desk.sweep(0, source, *flags)
    table = desk.klamm(0, "sweep", source, *flags).stdout

    assert (result["planned"], result["runs"], result["complete"]) == (8, 2, False)
    assert "'drop-request api=Produce topic=ot' never fired" in result["notes"][0]
    assert "2 runs of the 8 planned (a sample)" in table
    assert "never fired" in table
    assert desk.sweep(0, source, LOST_RESPONSE)["complete"]


def test_an_interrupted_sweep_is_not_complete(desk):
    source = """
        send(Producer(SAFE), "out", "a")
        if count_runs() == 4:
            os.kill(os.getppid(), 2)
            time.sleep(600)
    """
    command = [desk.binary, "sweep", "--try=basic", "--json", "--", *desk.program(source)]

    done = subprocess.run(
        ["env", "--default-signal", *command],
        cwd=desk.folder,
        env=desk.env,
        capture_output=True,
        check=False,
    )

    assert done.returncode == -signal.SIGINT
    result = json.loads(done.stdout)
    assert (result["planned"], result["runs"], result["complete"]) == (8, 1, False)


def test_a_failure_is_kept_when_its_trace_cannot_be_written(desk):
    (desk.folder / "t-1.html").mkdir()

    result = desk.sweep(3, 'send(Producer(QUICK), "out", "a")', LOST_RESPONSE, "--trace", "t.html")

    (failure,) = result["failures"]
    assert "cannot write the trace" in failure["trace_error"]


def test_a_dirty_read_is_shown_and_fails_only_when_denied(desk):
    source = """
        producer = transactional("app")
        producer.begin_transaction()
        send(producer, "out", "undone")
        producer.abort_transaction()
        consumer = Consumer({**READER, "isolation.level": os.environ["LEVEL"]})
        consumer.assign([TopicPartition("out", 0, 0)])
        list(read(consumer))
    """
    desk.env["LEVEL"] = "read_uncommitted"
    flags = [LOST_RESPONSE, "--max-runs=1", "--check=true"]
    assert "dirty-read: The write to out/0 offset 0" in desk.klamm(0, "run", source).stderr
    desk.klamm(3, "run", source, "--deny", "dirty-read")
    assert "had dirty-read in out" in desk.sweep(0, source, *flags)["notes"][0]
    desk.env["LEVEL"] = "read_committed"
    desk.klamm(0, "run", source, "--deny", "dirty-read")


def test_a_value_that_changes_only_after_the_clean_runs_leaves_no_verdict(desk):
    source = 'send(Producer(SAFE), "out", "today" if count_runs() <= 2 else "tomorrow")'

    result = desk.sweep(2, source, LOST_RESPONSE, "--fail-fast")

    assert (result["complete"], result["failures"], len(result["own_failures"])) == (True, [], 2)
    assert "a later run without any fault failed too" in result["no_verdict"]


@pytest.mark.parametrize(
    "flakiness",
    [
        pytest.param("if count_runs() == 3: sys.exit(1)", id="before its fault"),
        pytest.param(
            "import atexit; count_runs() in (3, 4) and atexit.register(os._exit, 1)",
            id="in a clean run",
        ),
    ],
)
def test_a_program_that_fails_by_itself_is_not_convicted_of_it(desk, flakiness):
    source = flakiness + '\nsend(Producer(SAFE), "out", "a")'

    done = desk.klamm(2, "sweep", source, LOST_RESPONSE, "--json")

    result = json.loads(done.stdout)
    assert (len(result["failures"]), len(result["own_failures"])) == (0, 1)
    assert "its own flakiness" in done.stderr


def test_a_failure_that_repeats_only_sometimes_says_how_often(desk):
    source = 'send(Producer(SAFE), "out", "a"); sys.exit(count_runs() in (3, 6))'

    table = desk.klamm(3, "sweep", source, LOST_RESPONSE, "--max-runs", "1").stdout

    assert "response lost (in 2 of 5 tries)" in table


def test_an_orphan_is_explained_and_can_be_expired(desk):
    source = """
        producer = transactional(f"app-{uuid.uuid4()}", **{"transaction.timeout.ms": 90000})
        producer.begin_transaction()
        send(producer, "out", "a")
        producer.commit_transaction()
    """
    flags = ["--try=client-killed-before", "--jobs", "4"]

    (reason,) = reasons(desk.sweep(3, source, *flags))

    assert reason.startswith("open-transaction in out")
    assert "90.0 s after it began" in reason
    assert "--expire-orphans" in reason
    desk.sweep(0, source, *flags, "--expire-orphans")


def test_a_transaction_that_a_living_program_leaves_open_is_no_orphan(desk):
    source = 'p = transactional("app"); p.begin_transaction(); send(p, "out", "a"); os._exit(0)'

    done = desk.klamm(3, "run", source, "--deny", "open-transaction", "--expire-orphans")

    assert "--expire-orphans" not in done.stderr


def test_a_write_with_acks_1_gets_no_error_that_only_acks_all_can_get(desk):
    source = 'send(Producer({**QUICK, "acks": 1}), "out", "a")'

    assert desk.sweep(2, source, "--try=error-after-applying")["planned"] == 0
    rule = "error-after-apply api=Produce error=NOT_ENOUGH_REPLICAS_AFTER_APPEND"
    assert "unfired-fault" in desk.klamm(2, "run", source, "--fault", rule).stderr


def test_missing_names_the_transaction_that_was_aborted(desk):
    source = """
        consumer = Consumer(READER)
        consumer.subscribe(["orders"])
        producer = transactional("app")
        for order in read(consumer):
            producer.begin_transaction()
            send(producer, "invoices", order.value())
            offsets = [TopicPartition("orders", 0, order.offset() + 1)]
            try:
                producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
                producer.commit_transaction()
            except KafkaException:
                producer.abort_transaction()
        consumer.close()
    """
    rule = "error api=TxnOffsetCommit error=ILLEGAL_GENERATION"

    said = desk.klamm(3, "run", source, *desk.seed(), "--compare", "--fault", rule).stderr

    assert "in a transaction that was aborted because its producer asked" in said
    assert 'group "app" committed offset 2 of orders/0' in said
    assert 'Missing: "apples".' in said


def test_one_cause_is_one_group_and_quotes_the_check(desk):
    source = 'p = Producer(QUICK); send(p, "a", "x"); send(p, "b", "x")'
    check = """[ "$( (klamm log a; klamm log b) | grep -c committed)" = 2 ] || { echo paid twice >&2; exit 1; }"""

    table = desk.klamm(3, "sweep", source, LOST_RESPONSE, "--check", check).stdout

    assert table.count("FAILED") == 1
    assert "The check said: paid twice" in table
    assert "Also found with it: duplicate in a; duplicate in b." in table


def test_a_time_out_says_what_the_program_waited_for(desk):
    source = """
        producer = transactional("slow")
        producer.begin_transaction()
        send(producer, "out", "a")
        consumer = Consumer(READER)
        consumer.assign([TopicPartition("out", 0, 0)])
        while (message := consumer.poll(1)) is None or message.error():
            pass
    """

    said = desk.klamm(124, "run", source, "--timeout", "10s").stderr

    assert 'Its last step was Produce of "slow" for out/0' in said
    assert "Fetch for out/0" in said
    assert (
        'The open transaction "slow" stops read_committed consumers of out/0 at offset 0.' in said
    )


def test_a_clean_run_that_does_not_end_says_what_it_has_done(desk):
    program = desk.program('send(Producer(SAFE), "out", "a"); time.sleep(600)')
    command = [desk.binary, "sweep", "--", *program]

    with subprocess.Popen(
        command, cwd=desk.folder, env=desk.env, stderr=subprocess.PIPE, text=True
    ) as sweep:
        reminder = next(line for line in sweep.stderr if "Produce" in line)
        sweep.terminate()

    assert reminder.startswith("The clean run has not ended after")
    assert "1 Produce" in reminder
    assert "--service" in reminder


def app(name, *arguments):
    return [sys.executable, str(HERE / "apps" / name), "orders", *arguments]


@pytest.mark.parametrize(
    ("name", "rule", "status", "advice"),
    [
        ("abort_during_retry.py", "drop-response api=Produce skip=1", 3, "call flush() before"),
        (
            "first_batches.py",
            "error api=Produce error=NOT_ENOUGH_REPLICAS ms=1000",
            3,
            "max.in.flight",
        ),
        (
            "send_offsets.py",
            "observe api=EndTxn then=stop-broker then.broker=2",
            124,
            "connections.max.idle.ms",
        ),
        (
            "read_one.py",
            "error api=OffsetFetch error=NOT_COORDINATOR",
            124,
            "its own partitions again",
        ),
    ],
)
def test_a_known_fault_of_the_client_is_named_with_a_workaround_that_works(
    desk, name, rule, status, advice
):
    run = [desk.binary, "run", "--topic", "orders", "--deny", "lost,unfired-fault", "--fault", rule]
    if name == "read_one.py":
        run += desk.seed()

    limit = ["--timeout", "20s"] if status == 124 else []
    said = desk.shell(shlex.join([*run, *limit, "--", *app(name)]), status).stderr

    assert "a known fault in the client library, confluent-kafka-python 2." in said
    assert advice in said
    desk.shell(shlex.join([*run, "--", *app(name, "workaround")]), 0)


def test_a_sweep_says_how_to_leave_a_known_fault_out(desk):
    sweep = [desk.binary, "sweep", "--topic", "orders", "--jobs", "4", "--json"]
    command = ["--", *app("abort_during_retry.py")]

    (reason,) = reasons(
        json.loads(desk.shell(shlex.join([*sweep, LOST_RESPONSE, *command]), 3).stdout)
    )

    assert reason.startswith("lost in orders")
    assert reason.endswith("give --try=-response-lost.")
    both = "--try=response-late,response-lost,-response-lost"
    assert (
        json.loads(desk.shell(shlex.join([*sweep, both, "--stall=1ms", *command]), 0).stdout)[
            "runs"
        ]
        == 6
    )


@pytest.mark.parametrize("polls", [False, True])
def test_a_hang_after_closing_an_unpolled_consumer_may_be_a_known_fault(desk, polls):
    source = f"""
        consumer = Consumer({{**READER, "group.protocol": "consumer"}})
        consumer.subscribe(["orders"])
        list(read(consumer)) if {polls} else consumer.committed([TopicPartition("orders", 0)])
        consumer.close()
        time.sleep(600)
    """

    said = desk.klamm(124, "run", source, "--topic", "orders", "--timeout", "10s").stderr

    assert ("unsubscribe and poll before closing" in said) != polls


@pytest.mark.parametrize("waits_for", ["offsets", "records"])
def test_a_restart_does_not_wait_out_the_orphan_in_its_way(desk, waits_for):
    source = f"""
        producer = transactional(str(uuid.uuid4()), **{{"transaction.timeout.ms": 900000}})
        consumer = Consumer(READER)
        if {waits_for == "offsets"}:
            consumer.committed([TopicPartition("orders", 0)])
        producer.begin_transaction()
        send(producer, "out", "a")
        producer.send_offsets_to_transaction([TopicPartition("orders", 0, 1)], consumer.consumer_group_metadata())
        producer.commit_transaction()
        consumer.assign([TopicPartition("out", 0, 0)])
        while (message := consumer.poll(1)) is None or message.error():
            pass
    """

    result = desk.sweep(0, source, "--topic", "orders", "--try=client-killed-before", "--jobs", "4")

    assert "waited behind the transaction of a killed process" in result["notes"][0]


def test_what_a_restart_deletes_is_missing(desk):
    source = """
        delete("out")
        create("out")
        producer = Producer(SAFE)
        for value in "ab":
            if not os.path.exists(done := f"{os.environ['KLAMM_TMP']}/{value}"):
                send(producer, "out", value)
                open(done, "w").close()
    """

    result = desk.sweep(3, source, "--topic", "out", "--try=client-killed-before")

    assert 'Missing: "a".' in reasons(result)[0]


def test_a_sweep_does_not_deny_its_own_fault_for_not_firing(desk):
    source = 'send(Producer(SAFE), "out", *"ab"[: 2 if count_runs() <= 2 else 1])'
    flags = ["--expect", "out:1", "--deny", "unfired-fault", "--fault", "observe api=Produce"]

    assert desk.sweep(0, source, LOST_RESPONSE, *flags)["not_reached"] == 1


def test_the_transaction_of_a_process_from_before_is_no_orphan(desk):
    feeder = 'p = transactional("feeder"); p.begin_transaction(); send(p, "in", "a"); os._exit(0)'
    flags = ["--before", shlex.join(desk.program(feeder, "feeder.py")), "--expire-orphans"]
    flags += ["--fault", "drop-request then=crash-client", "--deny", "open-transaction"]

    said = desk.klamm(3, "run", 'send(Producer(QUICK), "out", "a")', *flags).stderr

    assert "killed by crash-client" in said
    assert "open-transaction in in" in said


def test_the_line_of_a_failure_cannot_steer_a_terminal(desk):
    source = """
        for name in ("plain", "red\\x1b[31m"):
            producer = transactional(name)
            producer.begin_transaction()
            send(producer, "out", name[:3])
            producer.commit_transaction()
    """

    result = desk.sweep(3, source, "--try=client-killed-after", "--jobs", "4")

    (failure,) = (
        f for f in result["failures"] if "api=EndTxn transactional_id=red" in f["faults"][0]
    )
    assert "\x1b" not in failure["command"]
    desk.repeat(failure)


def test_a_name_with_the_time_in_seconds_is_seen_to_vary(desk):
    source = 'send(Producer(QUICK), f"orders-{int(time.time())}", "a")'

    assert reasons(desk.sweep(3, source, LOST_RESPONSE))[0].startswith("duplicate in orders-*")


def test_partitions_that_vary_are_known_by_their_topic(desk):
    source = """
        producer = Producer(QUICK)
        first = 2 * count_runs() % 50
        for partition in [first, first + 1]:
            producer.produce("out", str(partition - first), partition=partition)
            producer.flush()
    """
    result = desk.sweep(3, source, "--topic=out:50", LOST_RESPONSE)

    assert (result["runs"], result["not_reached"], len(result["failures"])) == (2, 0, 2)
    assert result["failures"][1]["faults"] == ["drop-response api=Produce topic=out skip=1"]
