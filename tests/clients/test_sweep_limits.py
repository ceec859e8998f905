"""The flags that fit a sweep into CI, and the runs that it spares."""

import contextlib
import json
import os
import pty
import re
import subprocess
from xml.etree import ElementTree

import pytest

WRONG = 'send(Producer(QUICK), "out", *"abc")'
LOST = "--try=request-lost,response-lost"


def tried(done):
    return re.findall(r"^\[\d+/\d+\] (.*?): ", done.stderr, re.MULTILINE)


def test_fail_fast_stops_at_the_first_failure(desk):
    result = desk.sweep(3, WRONG, "--fail-fast")

    assert (result["runs"], result["complete"], len(result["failures"])) == (1, False, 1)
    assert result["planned"] > 20


def test_each_kind_of_fault_and_point_comes_before_any_repeat(desk):
    source = 'send(Producer(SAFE), "out", *"ab")'

    assert tried(desk.klamm(0, "sweep", source, LOST, "--budget=1h")) == [
        "Produce out/0 #2, response lost",
        "Produce out/0 #2, request lost",
        "InitProducerId #1, response lost",
        "InitProducerId #1, request lost",
        "Produce out/0 #1, response lost",
        "Produce out/0 #1, request lost",
    ]


def test_a_budget_that_the_clean_runs_use_up_gives_no_verdict(desk):
    done = desk.klamm(2, "sweep", WRONG, "--budget=1ms")

    assert "the clean runs took all of --budget" in done.stderr


HANGS = 'count_runs(); send(Producer(SAFE), "out", "a"); has_a_fault() and time.sleep(600)'


def test_the_budget_ends_a_run_that_hangs_and_names_it_after_saying_what_it_waits_for(desk):
    done = desk.klamm(2, "sweep", HANGS, "--try=response-lost", "--budget=22s", "--json")

    result, name = json.loads(done.stdout), "Produce out/0 #1, response lost"
    assert (result["runs"], result["cut"]) == (0, [name])
    assert re.search(
        f"The run of '{name}' has not ended after .* last step was Produce", done.stderr
    )


def test_a_failure_that_the_budget_leaves_unconfirmed_is_no_pass(desk):
    # The run after the failure is the fresh clean one.
    source = "count_runs() > 3 and time.sleep(600); " + WRONG

    done = desk.klamm(2, "sweep", source, "--try=response-lost", "--budget=10s")

    assert "FAILED, NOT CONFIRMED: duplicate in out" in done.stdout
    assert "--budget ran out before that was confirmed" in done.stderr


def test_a_hang_costs_its_time_out_once(desk):
    result = desk.sweep(3, HANGS, "--try=response-lost", "--fail-fast", "--timeout=5s")

    assert [failure["tries"] for failure in result["failures"]] == [1]
    # Two clean runs, the hang, and one more clean run.
    assert (desk.folder / "starts").read_text() == "...."


def test_a_failure_is_not_repeated_once_its_cause_is_confirmed(desk):
    result = desk.sweep(3, WRONG, "--try=response-lost")

    assert [failure["tries"] for failure in result["failures"]] == [2, 1, 1]


def test_a_terminal_shows_the_faults_done_the_failures_and_the_time_left(desk):
    screen, terminal = pty.openpty()
    command = [desk.binary, "sweep", "--try=response-lost", "--", *desk.program(WRONG)]
    env = desk.env | {"TERM": "xterm"}

    with subprocess.Popen(command, cwd=desk.folder, env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more

    assert re.search(rb"1/3 faults, 1 failed, \w+ left", shown)
    assert b"[2/3]" in shown and b": ok" not in shown


def test_shards_make_each_run_once_between_them(desk):
    flags = [LOST, "--deny=lost", "--jobs=auto"]

    shards = [tried(desk.klamm(0, "sweep", WRONG, *flags, f"--shard={i}/3")) for i in (1, 2, 3)]

    assert [len(shard) for shard in shards] == [2, 2, 2]
    assert len({run for shard in shards for run in shard}) == 6


def test_a_shard_with_nothing_to_do_passes_and_is_not_complete(desk):
    source = 'send(Producer(QUICK), "out", "a")'

    results = [desk.sweep(0, source, "--try=request-lost", f"--shard={i}/2") for i in (1, 2)]

    assert sorted((result["runs"], result["complete"]) for result in results) == [
        (0, False),
        (1, True),
    ]


def test_a_point_that_repeats_a_thousand_times_gets_a_handful_of_new_faults(desk):
    source = 'send(Producer({**QUICK, "linger.ms": 0}), "out", *map(str, range(1000)))'

    done = desk.klamm(0, "sweep", source, "--try=response-late", "--stall=1ms", "--jobs=2")

    assert sorted(int(re.search(r"#(\d+)", run)[1]) for run in tried(done)) == [1, 2, 500, 1000]
    assert "only a handful" in done.stdout
    assert "4 of 1000 for Produce out/0" in " ".join(done.stdout.split())
    lost = desk.sweep(0, source, "--try=request-lost", "--max-runs=1")
    assert lost["planned"] == 12


def test_junit_has_a_test_for_each_run(desk):
    source = 'print("<&\\x1b>"); ' + WRONG

    result = desk.sweep(3, source, LOST, "--junit=sweep.xml", "--jobs=2")

    suite = ElementTree.parse(desk.folder / "sweep.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["6", "3", "0"]
    failure = suite.find("testcase[@name='Produce out/0 #1, response lost']/failure")
    assert failure.get("message") == "duplicate in out"
    assert result["failures"][0]["command"] in failure.text
    assert "--junit" not in result["failures"][0]["command"]


def test_junit_shows_a_sweep_without_a_verdict_as_an_error(desk):
    desk.klamm(2, "sweep", "sys.exit(1)", "--junit=sweep.xml")

    error = ElementTree.parse(desk.folder / "sweep.xml").find(".//error")
    assert "without faults failed" in error.get("message")


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--shard=0/2", "I from 1 to N"),
        ("--shard=3/2", "I from 1 to N"),
        ("--shard=2", "I from 1 to N"),
        ("--depth=3", "1..=2"),
        ("--jobs=many", "or auto"),
        ("--budget=soon", "such as 500ms"),
        ("--junit=absent/sweep.xml", "cannot write"),
        ("--deny=gaveup,gave", "--deny also takes gave-up"),
    ],
)
def test_a_mistaken_flag_is_refused_before_anything_runs(desk, flag, advice):
    assert advice in desk.klamm(2, "sweep", "count_runs()", flag).stderr
    assert not (desk.folder / "starts").exists()


def test_a_sweep_finds_its_brokers_when_they_count_from_another_id(desk):
    (desk.folder / "in.txt").write_text("apples\npears\n")
    copy = """
        consumer = Consumer(READER)
        consumer.assign([TopicPartition("orders", 0, 0)])
        send(Producer(SAFE), "copies", *[it.value() for it in read(consumer)])
    """
    flags = ["--set=node.id=100", "--input=orders=in.txt", "--try=unexpected-error"]

    [failure] = desk.sweep(3, copy, *flags)["failures"]

    assert "then=elect-leader then.all=true then.broker=100" in failure["faults"][0]
