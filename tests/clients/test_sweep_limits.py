"""The flags that fit a sweep into CI, and the runs that it spares."""

import re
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

    assert "0 runs of the 39 planned (the budget ran out)" in done.stdout
    assert "the clean runs took all of --budget" in done.stderr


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
    assert "(1000 times)" in " ".join(done.stdout.split())
    assert desk.sweep(2, source, "--try=basic", "--budget=1ms")["planned"] == 4000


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
