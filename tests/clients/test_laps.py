"""Many faults in one run of services: the same verdicts as with a run for each."""

import json
import shlex

import pytest
from bugs import CORPUS, environment, load

from toolchains import run

full = pytest.mark.full

# It writes an invoice for each order, and then commits.
SERVICE = """
    consumer = Consumer({**READER, "enable.partition.eof": False})
    producer = Producer(QUICK)
    folder = os.environ["KLAMM_TMP"]

    def write(value, key=None):
        "Gives whether it was stored."
        errors = []
        producer.produce("invoices", value, key, on_delivery=lambda error, _: errors.append(error))
        producer.flush()
        return errors[0] is None

    def handle(order):
        while not write(order):
            pass
%s
    consumer.subscribe(["orders"])
    while True:
        if (order := consumer.poll(1)) is not None and not order.error():
            handle(order.value())
            consumer.commit(order, asynchronous=False)
"""
QUICK_FAULTS = "--try=request-lost,write-fails"


def sweep(desk, status, change, *flags, orders="order-{{n}}"):
    (desk.folder / "orders.txt").write_text(orders)
    service = shlex.join(desk.program(SERVICE % change))
    words = [desk.binary, "sweep", "--json", "--input=orders=orders.txt", "--service", service]
    return json.loads(desk.shell(shlex.join([*words, "--jobs=4", *flags]), status).stdout)


def has_note(result, words):
    return any(words in note for note in result["notes"])


def test_one_run_clears_many_faults(desk):
    result = sweep(desk, 0, "", QUICK_FAULTS)

    assert result["complete"] and result["not_reached"] == 0
    assert result["starts"] * 2 < result["runs"]


FORGETS_THE_TWELFTH = """
    def handle(order):
        while not write(order) and int(order[6:]) % 12:
            pass
"""


@full
def test_a_failure_in_a_lap_is_narrowed_to_a_run_of_its_one_fault(desk):
    (failure,) = sweep(desk, 3, FORGETS_THE_TWELFTH, QUICK_FAULTS)["failures"]

    assert failure["fault"] == "Produce invoices/0 #12, write fails"
    assert failure["command"].startswith("klamm run ")
    desk.repeat(failure)


DOUBLES_AFTER_TWO_FAILURES = """
    failures = []

    def handle(order):
        while not write(order):
            failures.append(order)
            if len(failures) == 2:
                write(order)
"""


@full
def test_faults_that_fail_only_in_sequence_are_a_finding_whose_line_repeats_them(desk):
    (failure,) = sweep(desk, 3, DOUBLES_AFTER_TWO_FAILURES, QUICK_FAULTS)["failures"]

    first, second = failure["fault"].split("; then ")
    assert all(" in lap " in it and it.endswith("write fails") for it in (first, second))
    assert "FAILED: duplicate in invoices" in desk.shell(failure["command"], 3).stdout
    assert sweep(desk, 0, DOUBLES_AFTER_TWO_FAILURES, QUICK_FAULTS, "--rounds=12")["complete"]


# It marks a refund as done before it writes it. Nothing in the trace tells that record from the others.
MARKS_A_REFUND_FIRST = """
    def handle(order, pass_on=handle):
        if order.startswith(b"refund"):
            if os.path.exists(mark := folder + "/" + order.decode()):
                return
            open(mark, "w").close()
        pass_on(order)
"""


@full
def test_a_kill_strikes_each_record_of_a_short_input(desk):
    orders = "".join(f"{'refund' if n == 5 else 'order'}{n}-{{{{n}}}}\n" for n in range(1, 13))
    flags = ["--try=client-killed-before", "--promise=at-least-once"]

    (failure,) = sweep(desk, 3, MARKS_A_REFUND_FIRST, *flags, orders=orders)["failures"]

    assert failure["fault"] == "Produce invoices/0 #5, client killed before"


# It waits four times for each write. No request shows that, since the first still hangs.
RUNS_OUT_OF_TRIES = """
    def handle(order):
        producer.produce("invoices", order)
        if all(producer.flush(3) for _ in range(4)):
            %s
"""
# A timer commits what it has marked as done, also while it waits for a later write.
COMMITS_ON_A_TIMER = """
    class Marking(Consumer):
        def commit(self, message, asynchronous):
            self.store_offsets(message)

    consumer = Marking({**READER, "enable.auto.commit": True, "enable.auto.offset.store": False})
"""


@full
@pytest.mark.parametrize(
    ("change", "status"),
    [
        (RUNS_OUT_OF_TRIES % "print('giving up on', order)" + COMMITS_ON_A_TIMER, 3),
        (RUNS_OUT_OF_TRIES % "os._exit(1)", 0),
    ],
    ids=["drops", "dies"],
)
def test_a_write_stays_stuck_for_longer_than_a_service_tries(desk, change, status):
    flags = ["--try=client-killed-output-stuck", "--rounds=3", "--promise=at-least-once,unordered"]

    result = sweep(desk, status, change, *flags)

    assert (result["runs"], result["not_reached"]) == (4, 0)
    failed = [(it["fault"], it["reason"].split(":")[0]) for it in result["failures"]]
    lost = ("Produce invoices/0 #3, client killed output stuck for 36 s", "missing in invoices")
    assert failed == [lost] * (status == 3)


HANGS_AT_THE_TWELFTH = """
    def handle(order):
        while not write(order):
            if int(order[6:]) % 12 == 0:
                __import__("signal").pause()
"""


@full
def test_a_hang_in_a_lap_is_narrowed_without_its_whole_time_out_again(desk):
    (failure,) = sweep(desk, 3, HANGS_AT_THE_TWELFTH, QUICK_FAULTS)["failures"]

    assert failure["fault"] == "Produce invoices/0 #12, write fails"
    assert "last made progress 35" in failure["reason"]


# It commits what it has put aside, and its relay pauses for long after an error.
RETRIES_LATE = """
    import threading

    def handle(order):
        open(folder + "/new", "wb").write(order)
        os.rename(folder + "/new", f"{folder}/due-{order.decode()}")

    def relay():
        while not threading.Event().wait(0.01):
            for name in (it for it in os.listdir(folder) if it.startswith("due-")):
                while not write(name[4:]):
                    threading.Event().wait(15)
                os.remove(f"{folder}/{name}")

    threading.Thread(target=relay, daemon=True).start()
"""
# After an error it leaves its group, and waits for long before it starts afresh.
STARTS_AFRESH_LATE = """
    def handle(order):
        if not write(order):
            consumer.close()
            __import__("threading").Event().wait(50)
            os._exit(1)
"""


@full
@pytest.mark.parametrize("change", [RETRIES_LATE, STARTS_AFRESH_LATE], ids=["relay", "reconnect"])
def test_a_service_that_is_only_slow_to_recover_passes(desk, change):
    fault = "--only=Produce invoices/0 #1, write fails"

    result = sweep(desk, 0, change, fault, "--promise=at-least-once,unordered")

    assert (result["runs"], result["not_reached"]) == (1, 0)


# It stores a write that has failed, with a time at which to try again. A restart does not hasten that.
PUTS_OFF = """
    import threading

    def handle(order):
        if not write(order):
            with open(folder + "/new", "wb") as new:
                new.write(order)
            os.rename(new.name, f"{folder}/due-{time.time() + %d}")

    def relay():
        while not threading.Event().wait(0.1):
            for name in os.listdir(folder):
                is_due = name.startswith("due-") and float(name[4:]) < time.time()
                if is_due and write(open(f"{folder}/{name}", "rb").read()):
                    os.remove(f"{folder}/{name}")

    threading.Thread(target=relay, daemon=True).start()
"""
FAILED_WRITE = ["--only=Produce invoices/0 #2, write fails", "--promise=at-least-once,unordered"]


@full
def test_work_that_is_put_off_in_a_file_is_waited_for(desk):
    result = sweep(desk, 0, PUTS_OFF % 25, *FAILED_WRITE)

    assert (result["runs"], result["not_reached"]) == (1, 0)


@full
def test_a_conviction_says_how_long_it_has_waited(desk):
    (failure,) = sweep(desk, 3, PUTS_OFF % 3600, *FAILED_WRITE)["failures"]

    assert failure["reason"].startswith("missing in invoices")
    assert "quiet for 85." in failure["reason"] and "--until" in failure["reason"]


@full
@pytest.mark.parametrize(("delay", "status"), [(5, 2), (3600, 3)])
def test_a_check_convicts_stored_work_only_after_the_long_wait(desk, delay, status):
    check = "--check=[ $(klamm log invoices | grep -c order-) -ge $KLAMM_ROUNDS ]"
    keeps_a_file = '    open(folder + "/state", "w").close()'

    result = sweep(
        desk, status, PUTS_OFF % delay + keeps_a_file, *FAILED_WRITE, check, "--ignore=invoices"
    )

    (failure,) = result["failures" if status == 3 else "undecided"]
    assert failure["reason"].startswith("the check exited") and "--until" in failure["reason"]


# It answers at once on one topic, and a relay on a timer fills the other.
RELAYS_LATE = """
    import threading

    def handle(order):
        with open(folder + "/outbox", "ab") as outbox:
            outbox.write(order + b"\\n")
        send(producer, "accepted", order)

    def relay():
        while not threading.Event().wait(10):
            if os.path.exists(folder + "/outbox"):
                os.rename(folder + "/outbox", folder + "/taken")
                for order in open(folder + "/taken", "rb").read().split():
                    write(order)

    threading.Thread(target=relay, daemon=True).start()
"""


@full
def test_a_slow_relay_is_waited_for_if_its_topic_is_there(desk):
    flags = ["--topic=invoices", "--only=Produce invoices/0 #2, write fails"]

    (failure,) = sweep(desk, 3, RELAYS_LATE, *flags)["failures"]

    assert failure["reason"].startswith("missing in invoices")


@full
def test_an_output_that_only_a_longer_run_shows_leaves_no_verdict(desk):
    flags = ["--try=response-lost", "--max-runs=12", "--promise=at-least-once,unordered"]

    why = sweep(desk, 2, RELAYS_LATE, *flags)["no_verdict"]

    assert "invoices, which the clean runs leave empty" in why and "--until" in why


@full
def test_what_only_a_fault_sends_to_a_dead_letter_topic_still_passes(desk):
    dead_letters = """
    def handle(order):
        if not write(order):
            send(producer, "dead-letters", order)
"""

    result = sweep(desk, 0, dead_letters, *FAILED_WRITE)

    assert has_note(result, "went to dead-letters/0")


# Only its next start sends what it has put aside. The run of the first order's fault shows nothing.
WAITS_FOR_A_RESTART = """
    if os.path.exists(aside := folder + "/aside"):
        handle(open(aside, "rb").read())
        os.remove(aside)

    def handle(order, retry=handle):
        if order == b"order-1":
            retry(order)
        elif not write(order):
            open(aside, "wb").write(order)
"""


@full
def test_a_later_kill_does_not_mend_what_an_earlier_fault_did(desk):
    flags = ["--try=write-fails,client-killed-after", "--promise=at-least-once,unordered"]

    result = sweep(desk, 3, WAITS_FOR_A_RESTART, *flags)

    assert result["starts"] < result["runs"]
    assert {failure["fault"] for failure in result["failures"]} == {
        f"Produce invoices/0 #{nth}, write fails" for nth in range(2, 13)
    }
    assert all(it["reason"].startswith("stuck in invoices") for it in result["failures"])


@full
@pytest.mark.parametrize(("test", "has_laps"), [("= $KLAMM_ROUNDS", True), ("-ge 12", False)])
def test_a_check_clears_a_lap_only_if_it_goes_by_the_rounds(desk, test, has_laps):
    count = """klamm log invoices --json | grep -o 'order-[0-9]*' | sort -u | wc -l"""

    result = sweep(desk, 0, "", QUICK_FAULTS, f"--check=[ $({count}) {test} ]")

    assert (result["starts"] < result["runs"]) == has_laps
    assert has_note(result, "--check does not go by $KLAMM_ROUNDS") != has_laps


@full
def test_no_fault_is_cleared_by_a_lap_whose_loss_would_not_show(desk):
    overwrites = """
    def handle(order):
        while not write("seen", order[:1]):
            pass
"""
    orders = "".join(letter + "{{n}}\n" for letter in "abcdefghijkl")

    result = sweep(desk, 0, overwrites, QUICK_FAULTS, "--promise=last-value", orders=orders)

    assert result["starts"] == result["runs"]
    assert has_note(result, "later rounds bring less that is new to invoices")


@full
def test_a_service_that_doubles_a_record_of_a_later_round_by_itself_does_not_pass(desk):
    doubles = """
    def handle(order, once=handle):
        for _ in range(1 + (order == b"order-30")):
            once(order)
"""

    result = sweep(desk, 2, doubles, QUICK_FAULTS)

    assert "a longer run failed without any fault" in result["no_verdict"]


@full
def test_a_table_of_the_latest_is_not_convicted_for_the_order_of_its_partitions(desk):
    keeps_twenty = """
    def handle(order):
        with open(folder + "/seen", "a+b") as seen:
            seen.seek(0)
            if order not in seen.read().split():
                seen.write(order + b"\\n")
"""
    latest = '--output=latest=touch "$KLAMM_TMP/seen"; tail -n 20 "$KLAMM_TMP/seen"'

    result = sweep(desk, 0, keeps_twenty, "--topic=orders:3", latest, "--try=basic,backlog")

    assert result["complete"] and has_note(result, "could not be judged")


@full
@pytest.mark.parametrize(("records", "note"), [(6, "run of its own"), (48, "room for 4 faults")])
def test_a_file_without_the_mark_gains_what_its_records_allow(desk, records, note):
    orders = "".join(f"order-{n}\n" for n in range(records))

    result = sweep(desk, 0, "", QUICK_FAULTS, orders=orders)

    assert (result["starts"] < result["runs"]) == (records == 48)
    assert has_note(result, note) and has_note(result, "Put {{n}} into")


@full
@pytest.mark.parametrize(("form", "status"), [("wrong", 3), ("right", 0)])
@pytest.mark.parametrize("name", [bug.name for bug in load() if "--instances" in bug.sweep])
def test_each_service_of_the_corpus_has_one_verdict_with_laps_and_without(
    klamm_binary, name, form, status
):
    (bug,) = load(name)

    def sweep(*flags):
        words = [klamm_binary, "sweep", "--json", "--jobs=auto", *flags, *bug.sweep]
        words += ["--fail-fast"] if status else []
        said = run(*words, *bug.program(form), env=environment(), cwd=CORPUS, status=status)
        return json.loads(said)

    packed, single = sweep(), sweep("--rounds=1")

    print(*({key: it[key] for key in ("runs", "starts")} for it in (packed, single)))
    assert single["starts"] == single["runs"]
    assert status or packed["starts"] < packed["runs"]
