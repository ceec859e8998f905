"""The wheel and its pytest plugin, as a user has them."""

import os
import re
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest

from cluster import is_running, tell_pid, wait_for
from manual import extract, repeat_line, spoil
from packages import environment_with_the_wheel
from toolchains import python_packages

PRELUDE = """
import asyncio, os, threading
import pytest
from confluent_kafka import KafkaException, Producer

def order(klamm, **settings):
    errors = []
    producer = Producer({"bootstrap.servers": klamm.bootstrap, "log_level": 0, **settings})
    producer.produce("orders", "pizza", on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if errors[0]:
        raise KafkaException(errors[0])

SAFE = {"enable.idempotence": True}
pytestmark = pytest.mark.klamm("--topic orders")
"""


class Project:
    """A folder of tests. Nothing of klamm's or of Rust's is on its PATH but the wheel."""

    def __init__(self, folder):
        self.folder = folder
        # pytest-asyncio warns without it.
        (folder / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope=function")
        self.env = {
            "PATH": f"{environment_with_the_wheel()}/bin:/usr/bin:/bin",
            "PYTHONPYCACHEPREFIX": os.environ["PYTHONPYCACHEPREFIX"],
            "COLUMNS": "200",
        }

    def write(self, source):
        (self.folder / "test_it.py").write_text(PRELUDE + textwrap.dedent(source))

    def shell(self, line, status=0):
        options = {"cwd": self.folder, "env": self.env, "text": True}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(line, shell=True, check=False, **options, **streams)
        assert done.returncode == status, f"{line}\n{done.stdout}"
        return done.stdout

    def test(self, source, *flags, status=0):
        self.write(source)
        return self.shell(" ".join(["pytest --strict-markers -W error", *flags]), status)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.full
def test_the_manual_passes_under_xdist(project):
    extract("test-suites.md", project.folder, ".py")

    output = project.shell("pytest -n 2")

    assert "6 passed" in output
    assert "test_orders_are_stored_once_whatever_happens passed its sweep" in output
    assert "4 gave up, 0 failed, 0 never reached" in output


@pytest.mark.full
def test_the_shards_of_one_test_make_all_its_runs_side_by_side(project):
    source = """
        SHARDS = [pytest.param(n, marks=pytest.mark.klamm_sweep(shard=f"{n}/8")) for n in range(1, 9)]

        @pytest.mark.parametrize("shard", SHARDS)
        def test_it(klamm, shard):
            order(klamm, **SAFE)
    """

    shares = re.findall(r"(\d+) runs? of the (\d+) planned", project.test(source, "-n 4"))

    assert len(shares) == 8
    assert {str(sum(int(made) for made, _ in shares))} == {planned for _, planned in shares}


def test_the_manual_fails_as_it_says_and_the_line_repeats_one_run(project):
    [file, *_] = extract("test-suites.md", project.folder, ".py")
    spoil(file, '"enable.idempotence": True', '"enable.idempotence": False')
    spoil(file, "klamm_sweep\n", "klamm_sweep(fail_fast=True)\n")

    output = project.shell("pytest -k stored_once", status=1)

    assert "2 failed" in output
    assert re.search(r"-+ klamm -+\nduplicate", output)
    assert '"live":null' in Path(re.search(r"timeline: (.*)", output)[1]).read_text()
    assert "FAILED: duplicate in orders" in output
    assert "failed its sweep" in output
    assert Path(re.search(r"  trace: (.*)", output)[1]).exists()
    again = project.shell(repeat_line(output), status=1)
    assert re.search(r"1 run of the \d+ planned \(KLAMM_ONLY\): 0 passed, 1 failed", again)


def test_the_manual_on_a_real_cluster(project, cluster):
    extract("test-suites.md", project.folder, ".py")

    project.write("def test_plain(klamm): order(klamm)")
    output = project.shell(f"TEST_CLUSTER={cluster.bootstrap} pytest -k 'plain or once'")

    assert "1 passed, 2 skipped" in output
    assert cluster.get("/v1/report")["counts"]["records"] == 1


def test_the_handle(project):
    source = """
        from klamm import Klamm, KlammError

        @pytest.mark.klamm(set={"num.partitions": 2}, listener="my-net", brokers=2, tls=False)
        def test_it(klamm):
            producer = Producer({"bootstrap.servers": klamm.listener("my-net")})
            rule = klamm.fault("observe api=Produce times=always")
            assert rule.hits == 0
            producer.produce("new", b"\\xff", "é", partition=1, headers=[("h", b"\\xfe"), ("n", None)])
            for _ in range(10_001):
                producer.produce("new", None, partition=1)
            producer.flush()
            rule.wait()
            first, *others = klamm.records("new", 1)
            assert (first.key, first.value, first.visible) == ("é".encode(), b"\\xff", True)
            assert first.headers == [("h", b"\\xfe"), ("n", None)]
            assert [it.value for it in others] == [None] * 10_001
            assert klamm.report("key").counts.unidentified == {"new": 10_001}
            with pytest.raises(AssertionError, match="duplicate"):
                klamm.report().assert_clean()

            klamm.do("stop-broker broker=1")
            assert [it.running for it in klamm.state()["brokers"]] == [False, True]
            for call, why in [
                (lambda: klamm.fault("drop-respons"), "did you mean"),
                (lambda: klamm.records("absent"), "absent"),
                (lambda: rule.wait(10**6, timeout=0.001), "has fired"),
                (lambda: Klamm.start(brokers=0), "--brokers is 0"),
                (lambda: Klamm.start(["--brokers", 0]), "--brokers is 0"),
                (lambda: Klamm.start(topic=("orders", 2)), "use strings"),
            ]:
                with pytest.raises(KlammError, match=why):
                    call()

        def test_the_types_name_every_field(klamm):
            from klamm import _views as views
            klamm.fault("observe api=DeleteTopics")
            order(klamm)
            state, report = klamm.state(), klamm.report()
            for type, value in [
                (views.State, state), (views.Broker, state.brokers[0]), (views.Report, report),
                (views.Partition, state.partitions[0]), (views.Counts, report.counts),
                (views.Finding, report.findings[0]), (views.Record, klamm.records("orders")[0]),
            ]:
                assert set(type.__annotations__) == set(value)
    """
    assert "2 passed" in project.test(source)


def test_each_run_has_fresh_fixtures_that_no_fault_strikes_and_wider_ones_last(project):
    source = """
        events = []

        @pytest.fixture(scope="module")
        def database():
            events.append("open")
            yield
            assert events == ["open", *["seed", "test", "tidy"] * 4, "next"]

        @pytest.fixture
        def seeded(klamm, database, tmp_path):
            assert not any(tmp_path.iterdir())
            (tmp_path / "used").touch()
            order(klamm)
            events.append("seed")
            yield
            events.append("tidy")

        class TestOrders:
            @pytest.mark.klamm_sweep("--try response-lost --allow duplicate:orders:1")
            def test_it(self, klamm, seeded):
                order(klamm, **SAFE)
                events.append("test")

        def test_next(database):
            events.append("next")
    """
    output = project.test(source, "-v")

    assert "2 passed" in output
    assert "[2/2] Produce orders/0 #1, response lost: ok" in output


def test_an_exception_may_give_up_and_an_assertion_may_not(project):
    source = """
        sweep = pytest.mark.klamm_sweep("--try write-fails,request-lost")

        def attempt(klamm):
            try:
                order(klamm)
            except KafkaException:
                return False
            return True

        @sweep
        def test_raises(klamm):
            order(klamm)

        @sweep
        def test_asserts(klamm):
            print("my own output")
            assert attempt(klamm), "no pizza"

        @sweep
        @pytest.mark.parametrize("size", ["extra large"])
        def test_wraps(klamm, size):
            if not attempt(klamm):
                raise ExceptionGroup("tasks", [AssertionError("no pizza")])

        @pytest.mark.xfail(strict=True)
        @sweep
        def test_expected(klamm):
            attempt(klamm)

        @sweep
        def test_skips(klamm):
            pytest.skip("not today")

        @sweep
        def test_is_broken(klamm):
            {}["menu"]

        @sweep
        def test_lacks_a_fixture(klamm, oven):
            pass

        @pytest.mark.klamm_sweep("--crash")
        def test_has_a_wrong_flag(klamm):
            pass
    """
    output = project.test(source, status=1)

    assert "5 failed, 1 passed, 1 skipped, 1 xfailed" in output
    assert "test_raises passed its sweep" in output
    assert output.count("\nFAILED: the test failed an assertion") == 2
    assert "The test said: no pizza" in output
    assert "The test at Produce orders/0 #1, write fails" in output
    assert output.count("\nmy own output") == 1
    assert "pytest 'test_it.py::test_wraps[extra large]'" in output
    assert "the run without faults failed: the test raised KeyError" in output
    assert "fixture 'oven' not found" in output
    assert "unexpected argument '--crash'" in output


def test_a_test_takes_a_promise_and_an_output(project):
    source = """
        import pathlib, time

        def sweep(*flags):
            return pytest.mark.klamm_sweep(*flags, "--try=response-lost", "--output=rows=cat rows")

        def work(klamm):
            order(klamm)
            copies = len(klamm.records("orders"))
            pathlib.Path("rows").write_text("".join(f"pizza {time.time()}\\n" for _ in range(copies)))

        @sweep("--ignore=orders")
        def test_exactly(klamm):
            work(klamm)

        @sweep("--promise=at-least-once")
        def test_at_least(klamm):
            work(klamm)
    """
    output = project.test(source, status=1)

    assert "test_at_least passed its sweep" in output
    assert "FAILED: duplicate in rows" in output


def test_a_skip_under_a_fault_hides_no_failure(project):
    source = """
        @pytest.mark.parametrize("leave", [pytest.skip, pytest.xfail])
        @pytest.mark.klamm_sweep("--try response-lost,write-fails")
        def test_it(klamm, leave):
            try:
                order(klamm)
            except KafkaException:
                leave("no Kafka")
    """
    output = project.test(source, status=1)

    assert "2 failed in" in output
    assert output.count("\nFAILED: duplicate in orders") == 2
    assert output.count("2 runs: 0 passed, 1 gave up, 1 failed") == 2


def test_each_run_has_a_fresh_self(project):
    source = """
        @pytest.mark.klamm_sweep("--try response-lost")
        class TestOrders:
            uses = 0

            @pytest.fixture(autouse=True)
            def prepare(self):
                self.uses += 1

            def setup_method(self):
                self.uses += 1

            def test_plain(self, klamm):
                order(klamm, **SAFE)
                self.uses += 1
                assert self.uses == 3

            @pytest.mark.asyncio
            async def test_async(self, klamm):
                self.test_plain(klamm)
    """
    assert "2 passed in" in project.test(source)


def test_async_tests_are_swept(project):
    source = """
        from aiokafka import AIOKafkaProducer

        @pytest.mark.asyncio
        @pytest.mark.parametrize("idempotence", [True, False])
        @pytest.mark.klamm_sweep("--try response-lost,write-fails")
        async def test_it(klamm, idempotence):
            settings = {"enable_idempotence": idempotence, "acks": "all"}
            async with AIOKafkaProducer(bootstrap_servers=klamm.bootstrap, **settings) as producer:
                try:
                    await producer.send_and_wait("orders", b"pizza")
                except Exception:
                    if idempotence:
                        raise
                    await producer.send_and_wait("orders", b"pizza")
    """
    output = project.test(source, "-W default", status=1)

    assert "test_it[True] passed its sweep" in output
    assert "test_it[False] failed its sweep" in output
    assert "FAILED: duplicate in orders" in output


RIGHT_AND_WRONG = """
    sweep = pytest.mark.klamm_sweep("--try response-lost,write-fails")

    @pytest.fixture(scope="module")
    def shop():
        state = {"is_open": True}
        yield state
        state.clear()

    class TestShop:
        @sweep
        def test_right(self, klamm, shop):
            assert shop["is_open"] and not vars(self)
            self.is_used = True
            order(klamm, **SAFE)

    @sweep
    def test_wrong(klamm):
        # A second sweep would pass, as one of a race may.
        with open("runs", "a") as runs:
            print(file=runs)
            is_late = runs.tell() > 8
        order(klamm, **(SAFE if is_late else {}))

    def test_plain(klamm, shop):
        order(klamm)
        assert shop["is_open"]

    def test_fails(klamm):
        raise KeyError
"""
OTHERS_TOO_NEW = "-p no:anyio -p no:asyncio -p no:xdist -p no:xdist.looponfail -p no:timeout"
PYTEST_6 = "pytest==6.2.5 pluggy==0.13.1 py==1.11.0 toml==0.10.2 attrs==22.2.0"
PYTEST_7 = "pytest==7.2.1 pluggy==1.0.0 attrs==22.2.0"
# It cannot run any test under pytest 9.2.
FORKED = "pytest-forked==1.7.5 pytest==9.0.2"


def assert_both_are_swept(output: str) -> None:
    assert "2 failed, 2 passed" in output
    assert "TestShop::test_right passed its sweep" in output
    assert "test_wrong failed its sweep" in output
    assert "FAILED: duplicate in orders" in output
    assert Path(re.search(r"timeline: (.*)", output)[1]).exists()


@pytest.mark.full
@pytest.mark.parametrize(
    ("packages", "flags"),
    [
        (FORKED, "--forked"),
        (FORKED, "--forked -n 2"),
        ("pytest-rerunfailures==16.7", "--reruns 3"),
        ("flaky==3.8.1", "--force-flaky --max-runs 4"),
        ("pytest-retry==1.7.0", "--retries 3"),
        (PYTEST_6, OTHERS_TOO_NEW),
        (PYTEST_7, OTHERS_TOO_NEW),
        ("pytest==8.0.2 pluggy==1.4.0", OTHERS_TOO_NEW),
    ],
)
def test_other_plugins_and_older_pytests_sweep_too(project: Project, packages: str, flags: str):
    project.env["PYTHONPATH"] = str(python_packages(*packages.split()))
    project.write(RIGHT_AND_WRONG)

    assert_both_are_swept(project.shell(f"pytest {flags}", status=1))


@pytest.mark.full
def test_a_plugin_that_takes_the_protocol_and_retries_gets_the_one_verdict(project: Project):
    plugin = """
        import pytest
        from _pytest.runner import runtestprotocol

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_protocol(item, nextitem):
            runtestprotocol(item, log=False, nextitem=item.parent)
            return bool(runtestprotocol(item, nextitem=nextitem))
    """
    (project.folder / "conftest.py").write_text(textwrap.dedent(plugin))

    assert_both_are_swept(project.test(RIGHT_AND_WRONG, status=1))


def test_a_marked_test_that_was_not_swept_fails(project: Project):
    plugin = """
        import pytest

        def pytest_runtest_protocol(item):
            if item.name == "test_taken":
                call = pytest.CallInfo.from_call(item.obj, "call")
                item.ihook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, call))
                return True
    """
    source = """
        @pytest.mark.klamm_sweep
        def test_taken():
            pass

        @pytest.mark.xfail
        def test_marked_late(request):
            request.applymarker(pytest.mark.klamm_sweep)
    """
    (project.folder / "conftest.py").write_text(textwrap.dedent(plugin))

    output = project.test(source, status=1)

    assert "2 failed in" in output
    assert "test_taken was not swept" in output
    assert "test_marked_late was not swept" in output


@pytest.mark.full
def test_only_klamm_judges_a_subtest(project: Project):
    source = """
        import unittest
        sweep = pytest.mark.klamm_sweep("--try write-fails,request-lost")

        @sweep
        def test_gives_up(klamm, subtests):
            with subtests.test():
                pytest.skip("only this part")
            with subtests.test():
                order(klamm, **SAFE)

        @sweep
        class TestOld(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def take(self, klamm):
                self.klamm = klamm

            def test_gives_up(self):
                with self.subTest():
                    order(self.klamm, **SAFE)

        @sweep
        def test_asserts(klamm, subtests):
            with subtests.test():
                order(klamm, **SAFE)
            with subtests.test():
                assert klamm.records("orders"), "no pizza"
    """
    output = project.test(source, "-v", status=1)

    assert "1 failed, 2 passed in" in output
    assert "SUB" not in output
    assert output.count("2 passed, 1 gave up, 0 failed") == 2
    assert "The test said: no pizza" in output


HANGS = """
    @pytest.mark.timeout(3)
    @pytest.mark.klamm_sweep("--try write-fails")
    def test_hangs(klamm):
        try:
            order(klamm)
        except KafkaException:
            {}
            threading.Event().wait()

    def test_next():
        pass
"""


def test_a_run_that_hangs_is_interrupted_and_fails(project):
    output = project.test(HANGS.format(""), status=1)

    assert "1 failed, 1 passed" in output
    assert "FAILED: the test did not end within --timeout" in output


@pytest.mark.full
def test_a_run_that_cannot_be_interrupted_ends_pytest(project):
    deaf = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])"
    output = project.test(HANGS.format(deaf), status=1)

    assert "at Produce orders/0 #1, write fails, it did not end" in output
    assert "in test_hangs" in output


def test_under_klamm_the_fixture_is_that_cluster(project):
    source = """
        pytestmark = []

        def test_first(klamm):
            klamm.fault("error api=Produce error=UNKNOWN_SERVER_ERROR")

        @pytest.mark.klamm_sweep
        def test_it(klamm):
            assert klamm.bootstrap == os.environ["KAFKA_BOOTSTRAP_SERVERS"]
            order(klamm)
    """
    project.write(source)

    output = project.shell("klamm sweep --topic orders --try response-lost -- pytest", status=3)

    assert "test_it ran once and was not swept" in project.shell("klamm run -- pytest")
    assert "changes state at 1 point" in output
    assert "FAILED: duplicate in orders" in output


@pytest.mark.parametrize("marker", ["", "@pytest.mark.klamm_sweep"])
def test_klamm_ends_when_pytest_is_killed(project, klamm_binary, marker):
    source = f"""
        {marker}
        def test_it(klamm):
            os.kill(os.getpid(), {signal.SIGKILL.value})
    """
    project.write(source)
    project.env["KLAMM_BINARY"] = str(tell_pid(klamm_binary, project.folder))

    project.shell("exec pytest", status=-signal.SIGKILL)

    pid = int((project.folder / "pid").read_text())
    wait_for(lambda: not is_running(pid), "klamm to stop")
