"""What each family of faults shows an application, and where Kafka could not do it."""

import json

import pytest


def faults(result):
    return [failure["fault"] for failure in result["failures"]]


def reason(result):
    return result["failures"][0]["reason"]


LOUD = """
    def confirm(error, _):
        if error:
            sys.exit(str(error))

    def send(producer, topic, *values, key=None):
        for value in values:
            producer.produce(topic, value, key, on_delivery=confirm)
            producer.flush()
"""


def test_failing_in_silence_is_convicted_and_failing_aloud_is_giving_up(desk):
    silent = '\n    send(Producer(QUICK), "out", "a", "b")'
    flags = ["--try=write-fails", "--check", "klamm log out | grep -qw b"]

    failure, _ = desk.sweep(3, silent, *flags)["failures"]
    assert 'Missing: "a".' in failure["reason"]
    desk.repeat(failure)

    result = desk.sweep(2, LOUD + silent, *flags)
    assert "no run passed or failed" in result["no_verdict"]
    assert (result["runs"], result["gave_up"], result["complete"]) == (2, 2, True)
    assert "the command gave up" in desk.shell(failure["command"], 0).stderr
    assert "0 passed, 2 gave up, 0 failed" in desk.klamm(2, "sweep", LOUD + silent, *flags).stdout

    denied = desk.sweep(3, LOUD + silent, *flags, "--deny=gave-up")
    assert reason(denied).startswith("gave-up: the command exited with status 1")
    assert "--deny duplicate,lost,open-transaction" in denied["failures"][0]["command"]


def test_a_program_that_gives_up_is_still_judged_for_duplicates(desk):
    source = LOUD + '\n    send(Producer(QUICK), "out", "a", "b")'
    always = "--fault=error api=Produce error=UNKNOWN_SERVER_ERROR skip=2 times=always"

    result = desk.sweep(3, source, "--try=write-fails-after-applying", "--restarts=1", always)

    assert reason(result).startswith("duplicate in out: ")
    desk.repeat(result["failures"][0])


@pytest.mark.parametrize("fault", ["request-lost", "refused", "deposed"])
def test_no_program_may_give_up_under_a_fault_that_its_library_can_absorb(desk, fault):
    source = 'send(Producer(QUICK), "out", "a"); sys.exit(has_a_fault())'

    result = desk.sweep(3, source, f"--try={fault}", "--fail-fast")

    assert reason(result).startswith("the command exited with status 1")
    assert result["gave_up"] == 0


def test_a_hang_is_not_giving_up(desk):
    source = 'send(Producer(QUICK), "out", "a"); has_a_fault() and time.sleep(600)'
    flags = [
        "--may-give-up",
        "--fault=error api=Produce error=UNKNOWN_SERVER_ERROR",
        "--timeout=5s",
    ]

    desk.klamm(124, "run", source, *flags)


def test_an_outage_lasts_for_the_stall_and_no_longer(desk):
    source = LOUD + '\n    send(Producer({**QUICK, "delivery.timeout.ms": %d}), "out", "a")'
    flags = ["--try=outage", "--topic=out"]

    assert desk.sweep(2, source % 3000, *flags, "--stall=1h")["gave_up"] == 1
    assert desk.sweep(0, source % 0, *flags, "--stall=100ms")["gave_up"] == 0


@pytest.mark.full
def test_a_late_commit_may_be_given_up_except_in_the_basic_family(desk):
    source = """
        producer = transactional("app")
        producer.begin_transaction()
        send(producer, "out", "a")
        producer.commit_transaction(2)
    """
    others = "-request-lost,-response-lost,-error-after-applying,-broker-crashes"

    basic = desk.sweep(3, source, f"--try=basic,{others}", "--stall=3s")

    assert faults(basic) == ["EndTxn #1, response late"]
    assert desk.sweep(0, source, "--try=response-late", "--jobs=2")["gave_up"] == 1


READS_ITS_OWN_WRITE = """
    def is_written():
        consumer = Consumer(READER)
        consumer.assign([TopicPartition("out", 0, 0)])
        return any(True for _ in read(consumer))

    if not is_written():
        producer = transactional("app")
        producer.begin_transaction()
        send(producer, "out", "a")
        producer.commit_transaction()
"""


def test_a_restart_that_looks_before_the_markers_are_written_is_convicted(desk):
    result = desk.sweep(
        3, READS_ITS_OWN_WRITE, "--topic=out", "--try=client-killed-markers-late", "--stall=6s"
    )

    assert reason(result).startswith("duplicate in out")


def test_late_markers_hide_a_commit_from_its_own_program(desk):
    source = READS_ITS_OWN_WRITE + "    assert is_written()"

    assert desk.sweep(2, source, "--topic=out", "--try=markers-late", "--stall=1h")["gave_up"] == 1


def test_a_transaction_expires_at_each_point_at_which_it_is_open(desk):
    source = """
        producer = transactional("app")
        try:
            producer.begin_transaction()
            send(producer, "out", "a")
            producer.commit_transaction()
        except (KafkaException, SystemError):
            pass
    """

    assert faults(desk.sweep(3, source, "--try=transaction-expires", "--jobs=2")) == [
        "AddPartitionsToTxn #1, transaction expires",
        "Produce out/0 #1, transaction expires",
    ]


CONSUMER = """
    consumer = Consumer({**READER, %s})
    %s
    for order in read(consumer):
        consumer.commit(order, asynchronous=False)
    consumer.close()
"""
SUBSCRIBE = 'consumer.subscribe(["orders"])'


@pytest.mark.full
def test_a_commit_is_refused_only_where_kafka_would(desk):
    flags = [*desk.seed(), "--try=commit-refused", "--deny=gave-up", "--fail-fast", "--check=true"]
    outsider = CONSUMER % ("", 'consumer.assign([TopicPartition("orders", 0, 0)])')

    assert "UNKNOWN_MEMBER_ID" in reason(desk.sweep(3, CONSUMER % ("", SUBSCRIBE), *flags))
    assert (
        desk.sweep(2, CONSUMER % ('"group.protocol": "consumer"', SUBSCRIBE), *flags)["planned"]
        == 0
    )
    assert desk.sweep(2, outsider, *flags, "--try=groups")["planned"] == 0


ANY_WRITE = "refused response-late outage no-leader-after-applying write-fails"


@pytest.mark.parametrize(
    ("settings", "flags", "kinds"),
    [
        ('"acks": 0', [], "broker-lost"),
        ('"acks": 1', [], f"{ANY_WRITE} broker-lost lone-leader-lost"),
        ('"acks": -1', ["--brokers=1"], ANY_WRITE),
        ('"acks": -1', [], f"{ANY_WRITE} broker-lost deposed lone-leader-lost"),
    ],
)
def test_a_write_meets_only_the_faults_that_its_acks_and_replicas_allow(
    desk, settings, flags, kinds
):
    source = f'send(Producer({{**QUICK, {settings}}}), "out", "a")'
    families = "--try=broker,errors,replicas,-write-fails-after-applying,-no-leader,-slow-election"

    result = desk.sweep(0, source, families, "--shard=1000/1000", "--deny=reordered", *flags)

    # A refusal comes in two forms.
    assert result["planned"] == len(kinds.split()) + ("refused" in kinds)


def test_one_odd_request_does_not_spare_the_others(desk):
    source = """
        send(Producer(QUICK), "out", "a")
        send(Producer({**QUICK, "acks": 1}), "out", "b")
        send(Producer(QUICK), "out", "c")
    """

    assert faults(desk.sweep(3, source, "--try=deposed", "--jobs=2")) == [
        "Produce out/0 #1, deposed",
        "Produce out/0 #3, deposed",
    ]


@pytest.mark.parametrize(("least", "status"), [(1, 3), (2, 0)])
def test_a_lone_leader_loses_a_write_unless_the_topic_needs_two_replicas(desk, least, status):
    source = 'send(Producer(SAFE), "out", "a")'

    result = desk.sweep(status, source, "--try=replicas", f"--set=min.insync.replicas={least}")

    assert (result["runs"], result["not_reached"], result["gave_up"]) == (1, 0, 0)
    assert all(failure["reason"].startswith("lost in out") for failure in result["failures"])


BUFFERS = """
    buffer = []
    consumer = Consumer({**READER, %s})
    consumer.subscribe(["orders"], on_revoke=lambda *_: %s and buffer.clear())
    for order in read(consumer):
        buffer.append(order.value())
        time.sleep(0.7)
    send(Producer(QUICK), "out", b",".join(buffer))
    consumer.close()
"""


@pytest.mark.full
@pytest.mark.parametrize(
    "protocol", ['"heartbeat.interval.ms": 50', '"group.protocol": "consumer"']
)
@pytest.mark.parametrize("fault", ["rebalance", "member-evicted"])
def test_a_member_is_made_to_read_again_what_it_holds(desk, protocol, fault):
    flags = [*desk.seed(), f"--try={fault}", "--fail-fast", "--deny=changed"]

    assert faults(desk.sweep(3, BUFFERS % (protocol, False), *flags))[0].startswith(
        "Delivery orders #1"
    )
    assert desk.sweep(0, BUFFERS % (protocol, True), *flags, "--max-runs=1")["not_reached"] == 0


def test_a_consumer_is_killed_where_it_sends_no_request(desk):
    source = """
        consumer = Consumer(READER)
        consumer.subscribe(["orders"])
        for order in read(consumer):
            seen = f"{os.environ['KLAMM_TMP']}/{order.offset()}"
            if not os.path.exists(seen):
                open(seen, "w").close()
                time.sleep(0.3)
                open(seen + ".done", "w").close()
            consumer.commit(order, asynchronous=False)
        consumer.close()
    """
    flags = [*desk.seed(), "--check", 'cd "$KLAMM_TMP" && ls 0.done 1.done', "--fail-fast"]

    result = desk.sweep(3, source, *flags, "--try=client-killed-while-working")

    assert "client killed while working" in faults(result)[0]
    assert "delivery=true" in result["failures"][0]["command"]


@pytest.mark.full
def test_a_consumer_that_never_commits_has_a_verdict_if_it_has_a_check(desk):
    source = 'c = Consumer(READER); c.assign([TopicPartition("orders", 0, 0)]); list(read(c)); time.sleep(0.5)'

    flags = [*desk.seed(), "--crash", "--shard=1/4"]

    assert desk.sweep(0, source, *flags, "--check=true")["planned"] == 16
    assert "or give --check" in desk.klamm(2, "sweep", source, *flags).stderr


@pytest.mark.full
def test_a_kill_that_comes_after_the_end_has_not_reached_its_fault(desk):
    source = """
        consumer = Consumer(READER)
        consumer.assign([TopicPartition("orders", 0, 0)])
        list(read(consumer))
        time.sleep(0 if count_runs() > 2 else 4)
        send(Producer(QUICK), "out", "a")
    """

    result = desk.sweep(
        2, source, *desk.seed(), "--try=client-killed-while-working", "--fail-fast", "--shard=1/4"
    )

    assert 2 * result["not_reached"] > result["runs"]


def test_an_action_that_never_came_is_an_unfired_fault(desk):
    rule = "--fault=observe api=Produce then=crash-client then.after_ms=3600000"

    said = desk.klamm(
        3, "run", 'send(Producer(QUICK), "out", "a")', rule, "--deny=unfired-fault"
    ).stderr

    assert "its actions were refused or not yet due" in said


@pytest.mark.full
def test_a_time_out_tells_of_a_retry_loop(desk):
    source = 'send(Producer({**QUICK, "retry.backoff.max.ms": 10}), "out", "a")'
    rule = "--fault=error api=Produce error=NOT_ENOUGH_REPLICAS times=always"

    said = desk.klamm(124, "run", source, rule, "--timeout=8s").stderr

    assert "times with NOT_ENOUGH_REPLICAS." in said


# It has no need of a fault to change its order, so what is judged does not hang on any client's timing.
SWAPS = """
    producers = [Producer({settings}), Producer({settings})]
    {before}
    for value in "ba" if has_a_fault() else "ab":
        send(producers[{writer}], "out", value, key={key})
"""
READ_TWO = """
    send(producers[0], "in-1", "x", key="one"); send(producers[0], "in-2", "y", key="two")
    consumer = Consumer(READER)
    consumer.assign([TopicPartition("in-1", 0, 0), TopicPartition("in-2", 0, 0)])
    seen = 0
    while seen < 2:
        seen += (message := consumer.poll(1)) is not None and not message.error()
"""


@pytest.mark.parametrize(
    ("status", "changes"),
    [
        pytest.param(3, {}, id="one key and one writer"),
        pytest.param(3, {"settings": "SAFE"}, id="one idempotent writer"),
        pytest.param(0, {"key": "None"}, id="no key"),
        pytest.param(0, {"key": "value"}, id="two keys"),
        pytest.param(0, {"writer": 'value == "a"'}, id="two writers"),
        pytest.param(
            0, {"writer": 'value == "a"', "settings": "SAFE"}, id="two idempotent writers"
        ),
        pytest.param(0, {"before": READ_TWO}, id="a key that two inputs may feed"),
        pytest.param(3, {"before": READ_TWO, "key": '"one"'}, id="a key of one input"),
    ],
)
def test_order_is_judged_only_where_kafka_promises_one(desk, status, changes):
    source = SWAPS.format(
        **{"settings": "QUICK", "before": "", "writer": 0, "key": '"k"'} | changes
    )

    result = desk.sweep(status, source, "--try=response-late", "--stall=1ms", "--max-runs=1")

    assert (result["runs"], result["not_reached"]) == (1, 0)
    for failure in result["failures"]:
        assert failure["reason"].startswith("reordered in out: out/0 offsets 0 and 1")
        assert failure["reason"].endswith('"b" comes before "a".')


def test_a_refusal_reorders_a_producer_without_idempotence(desk):
    source = """
        producer = Producer({**KAFKA, "batch.num.messages": 1, "max.in.flight": %d})
        send(producer, "out", "a", key="k")
        for value in "bcd":
            producer.produce("out", value, "k")
        producer.flush()
    """
    flags = ["--try=refused", "--fail-fast", "--topic=out"]

    (failure,) = desk.sweep(3, source % 5, *flags)["failures"]

    assert failure["reason"].startswith("reordered in out")
    desk.repeat(failure)
    desk.sweep(0, source % 5, *flags, "--deny=lost", "--max-runs=2")


def test_a_broker_that_has_refused_a_write_takes_none_in_the_same_epoch(desk, tmp_path):
    source = 'send(Producer(QUICK), "out", "a"); sys.exit(has_a_fault())'
    flags = ["--try=refused", "--topic=out:1:1", "--trace=t.jsonl"]

    failures = desk.sweep(3, source, *flags)["failures"]

    writers = []
    for failure in failures:
        trace = (tmp_path / failure["trace"]).read_text()
        assert "NOT_LEADER_OR_FOLLOWER" in trace
        (append,) = (it for it in map(json.loads, trace.splitlines()) if it["event"] == "append")
        writers.append((append["broker"], append["leader_epoch"]))
    assert writers == [(1, 1), (1, 1)]


SPOOLS = """
    spool = os.environ["KLAMM_TMP"] + "/spool"
    if not os.path.exists(spool + ".made"):
        open(spool, "w").close()
        open(spool + ".made", "w").close()
    elif os.path.exists(spool):
        os.remove(spool)
    else:
        sys.exit()
    send(Producer(QUICK), "out", "a")
"""


def test_a_second_fault_strikes_the_recovery_from_the_first(desk):
    flags = ["--try=client-killed-before"]
    assert desk.sweep(0, SPOOLS, *flags)["planned"] == 1

    result = desk.sweep(3, SPOOLS, *flags, "--depth=2")

    assert faults(result) == [
        "Produce out/0 #1, client killed before; then Produce out/0 #2, client killed before"
    ]
    assert (result["planned"], result["runs"], result["complete"]) == (2, 2, True)
    desk.repeat(result["failures"][0])


def test_a_pair_is_shrunk_to_the_one_fault_that_is_enough(desk):
    # Only the repeats in the middle go wrong, and a handful leaves most of them out.
    source = """
        producer = Producer(QUICK)
        failed = []
        for number in range(9):
            producer.produce("out", str(number), on_delivery=lambda error, _: error and failed.append(error))
            producer.flush()
        if "skip=2 error=UNKNOWN" not in os.popen("klamm fault list").read():
            sys.exit(len(failed))
    """
    flags = ["--try=request-lost,write-fails", "--depth=2", "--jobs=4"]

    (failure,) = desk.sweep(3, source, *flags)["failures"]

    assert (failure["fault"], len(failure["faults"])) == ("Produce out/0 #3, write fails", 1)
