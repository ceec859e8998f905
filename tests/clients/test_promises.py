"""Whole sweeps of programs that stamp their records, store rows, give up and are started once more."""

import json
import shlex
import sys
from xml.etree import ElementTree

import pytest

WORKER = """
    def confirm(error, _):
        if error:
            raise KafkaException(error)

    def publish(order, topic="labels"):
        label = {"id": str(uuid.uuid4()), "parcel": order.value().decode(), "at": time.time()}
        producer.produce(topic, json.dumps(label), on_delivery=confirm)
        producer.flush()

    def store(order):
        with open(os.environ["KLAMM_TMP"] + "/rows", "a+") as rows:
            rows.seek(0)
            if (is_new := order.value().decode() not in rows.read()):
                print(order.value().decode(), time.time(), file=rows)
        return is_new

    def commit(order):
        consumer.commit(order, asynchronous=False)

    import json
    producer = Producer(SAFE)
    consumer = Consumer({**READER, **%r})
    consumer.subscribe(["parcels"])
    %s
    for order in itertools.chain.from_iterable(read(consumer) for _ in %s):
        %s
    consumer.close()
"""
ROWS = '--output=rows=touch "$KLAMM_TMP/rows"; cat "$KLAMM_TMP/rows"'


@pytest.fixture
def sweep(desk):
    """Sweeps a worker that does `work` for each record, as a service or as a command."""

    def sweep(status, work, *flags, service=True, start="", settings=None, parcels="books\nlamps"):
        (desk.folder / "parcels.txt").write_text(parcels)
        rounds = "itertools.count()" if service else "[1]"
        source = WORKER % (settings or {}, f"import itertools; {start}", rounds, work)
        program = desk.program(source)
        program = ["--service", shlex.join(program)] if service else ["--", *program]
        words = [desk.binary, "sweep", "--json", "--input=parcels=parcels.txt", *flags, *program]
        return json.loads(desk.shell(shlex.join(words), status).stdout)

    return sweep


def reason(result):
    return result["failures"][0]["reason"]


def test_a_stamped_replay_breaks_exactly_once_and_keeps_at_least_once(desk, sweep):
    work, flags = "publish(order); commit(order)", ["--try=client-killed-after", "--jobs=4"]
    start = 'send(producer, "life", "started")'

    wrong = sweep(3, work, *flags, start=start)
    right = sweep(0, work, *flags, "--promise=at-least-once", "--junit=sweep.xml")

    assert {failure["reason"].split(":")[0] for failure in wrong["failures"]} == {
        "duplicate in labels"
    }
    assert "for the input at parcels/0 offset 0" in reason(wrong)
    (labels,) = right["outputs"]
    assert (labels["left_out"], labels["traced"]) == (["json:at", "json:id"], 2)
    assert (labels["promise"], labels["lost"], labels["doubled"]) == (
        "at-least-once",
        "no",
        "after a kill",
    )
    terms = ElementTree.parse(desk.folder / "sweep.xml").find(".//property[@name='terms.labels']")
    assert terms.get("value") == labels["terms"]


def test_rows_are_judged_as_a_topic_is(desk, sweep):
    flags = ["--try=client-killed-after", "--jobs=2"]
    hasty = "commit(order); time.sleep(0.1); store(order)"

    assert "Give --output NAME=CMD" in sweep(2, hasty, *flags, service=False)["no_verdict"]
    wrong = sweep(3, hasty, *flags, ROWS, service=False)
    desk.repeat(wrong["failures"][0])
    sweep(0, "store(order); commit(order)", *flags, ROWS)

    assert reason(wrong).startswith("missing in rows")
    assert "committed before its output was safe" in reason(wrong)


@pytest.mark.full
def test_a_replay_that_is_not_committed_is_no_stall(sweep):
    result = sweep(0, "store(order) and commit(order)", "--try=client-killed-before", ROWS)

    assert (result["runs"], result["not_reached"]) == (3, 0)


@pytest.mark.full
def test_a_service_that_never_commits_needs_no_until_if_it_has_an_output(sweep):
    start = 'consumer.unsubscribe(); consumer.assign([TopicPartition("parcels", 0, 0)])'
    flags = ["--try=client-killed-after", "--jobs=2"]

    assert reason(sweep(3, "publish(order)", *flags, start=start)).startswith("duplicate in labels")


@pytest.mark.full
def test_input_that_is_skipped_for_want_of_an_offset_is_named(sweep):
    flags = ["--try=client-killed-before", "--promise=at-least-once", "--jobs=4"]
    latest = {"auto.offset.reset": "latest"}

    result = sweep(3, "publish(order); commit(order)", *flags, settings=latest)

    assert "as auto.offset.reset=latest makes it" in reason(result)


def test_giving_up_excuses_only_what_a_restart_brings_back(sweep):
    flags = ["--try=write-fails", "--jobs=2"]

    wrong = sweep(3, "commit(order); publish(order)", *flags, service=False)
    right = sweep(2, "publish(order); commit(order)", *flags, service=False)

    assert reason(wrong).startswith("missing in labels")
    assert (right["gave_up"], right["failures"]) == (2, [])
    assert "no run passed or failed" in right["no_verdict"]


def attempt(work, otherwise):
    return f"try: {work}\n        except KafkaException: {otherwise}"


def test_what_comes_only_with_a_restart_was_stuck(sweep):
    work = attempt("publish(order); commit(order)", "break")

    result = sweep(3, work, "--try=write-fails", "--fail-fast", service=False)

    assert reason(result).startswith("stuck in labels")


def test_a_commit_that_fails_in_silence_is_doubled_by_the_next_start(sweep):
    work = "publish(order)\n        " + attempt("commit(order)", "break")

    result = sweep(3, work, "--try=commit-refused", service=False, parcels="books")

    assert "klamm started it once more" in reason(result)


def test_a_dead_letter_is_shown_and_fails_only_on_request(sweep):
    work = attempt("publish(order)", 'publish(order, "dead")') + "\n        commit(order)"
    flags = ["--try=write-fails", "--jobs=2"]

    assert "had diverted in labels" in sweep(0, work, *flags, service=False)["notes"][0]
    denied = sweep(3, work, *flags, "--deny=diverted", service=False)
    assert reason(denied).startswith("diverted in labels")


def test_a_program_that_skips_its_input_has_no_verdict(sweep):
    result = sweep(2, "publish(order)", service=False, settings={"auto.offset.reset": "latest"})

    assert "never read the input in parcels/0" in result["no_verdict"]


def test_updates_are_seen_to_be_merged_although_all_the_input_is_there_at_the_start(desk):
    source = """
        producer, consumer, count = Producer(SAFE), Consumer(READER), 0
        consumer.assign([TopicPartition("parcels", 0, 0)])
        while count < 3:
            if batch := [it for it in consumer.consume(9, 0.1) if not it.error()]:
                count += len(batch)
                send(producer, "counts", str(count), key="all")
    """
    (desk.folder / "parcels.txt").write_text("books\nlamps\nshoes")

    result = desk.sweep(0, source, "--input=parcels=parcels.txt", "--try=response-lost")

    assert "last-value, as its updates are merged" in result["outputs"][0]["terms"]


def test_runs_that_share_a_file_are_told_so_and_are_not_convicted(desk):
    source = """
        send(Producer(SAFE), "out", "a")
        print("done", file=open("ledger", "a"))
        while len(open("ledger").readlines()) < int(os.environ["TOGETHER"]) and os.path.exists("first"):
            time.sleep(0.01)
        open("first", "w")
    """
    flags = ["--before=: >ledger", "--check=[ $(wc -l <ledger) = 1 ]", "--try=response-lost"]
    desk.env["TOGETHER"] = "1"
    desk.sweep(0, source, *flags)
    desk.shell("rm first", 0)
    # So that neither run empties the file after the other has written to it.
    flags[0] = "--before=[ ! -e first ] && : >ledger || { mkdir emptied && : >ledger; true; }"
    desk.env["TOGETHER"] = "2"

    result = desk.sweep(2, source, *flags, "--jobs=2")

    assert "Do its runs share something" in result["no_verdict"]


def test_a_failure_that_needs_another_run_beside_it_convicts_nobody(desk):
    # Only the first run of each fault fails, and those two go side by side.
    source = """
        send(Producer(SAFE), "out", "a")
        mark = "Produce " in os.popen("klamm fault list").read()
        if has_a_fault() and not os.path.exists(f"tried-{mark}"):
            os.mkdir(f"tried-{mark}")
            sys.exit(1)
    """

    result = desk.sweep(2, source, "--try=response-lost", "--jobs=2")

    assert "runs fail only beside other runs" in result["no_verdict"]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--promise=at-most-once"], 'did you mean "at-least-once"'),
        (["--output=rows"], "give NAME=CMD"),
        (["--output=my rows=true"], "--output cannot be called"),
        (["--output=a=true", "--output=a=false"], "names a twice"),
        (["--identity=json:"], "such as json:order.id"),
        (["--output=rows=echo no table >&2; false"], "rows exited with status 1: no table"),
        (["--output=rows=yes"], "printed more than 256 MiB"),
    ],
)
def test_a_mistaken_promise_or_output_is_refused(desk, flags, advice):
    line = shlex.join([desk.binary, "sweep", *flags, "--", sys.executable, "-c", ""])

    assert advice in desk.shell(line, 2).stderr


def test_a_promise_makes_run_compare(desk):
    source = 'send(Producer(QUICK), "out", str(time.time()))'
    fault = "--fault=drop-response api=Produce"

    desk.klamm(0, "run", source, fault)
    for flag in ["--compare", "--promise=exactly-once"]:
        assert "failed: duplicate in out" in desk.klamm(3, "run", source, fault, flag).stderr
