"""The pytest plugin: the fixture `klamm`, and the markers `klamm` and `klamm_sweep`."""

import shlex
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from ._cluster import Klamm, outer_cluster
from ._options import cluster_flags, refusal_as_failure, timeline_path
from ._process import KlammError
from ._swept import SUMMARY, SweptTest

_CLUSTER = pytest.StashKey[Klamm]()
_SWEPT = pytest.StashKey[SweptTest]()
_TIMEOUT = pytest.StashKey[float]()
_UNSWEPT = "ran once and was not swept: `klamm run` or `sweep` chooses the faults"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("klamm_flags", "flags for every cluster of the fixture `klamm`", type="args")
    parser.getgroup("klamm").addoption(
        "--klamm-timelines",
        metavar="DIR",
        help="where klamm saves the timelines of failures (default: in pytest's cache)",
    )


def pytest_configure(config: pytest.Config) -> None:
    for line in (
        "klamm(flags): flags for the cluster of the fixture `klamm`, such as '--topic orders:2'",
        "klamm_sweep(flags): run the test once for each fault that could strike it",
    ):
        config.addinivalue_line("markers", line)


@pytest.fixture
def klamm(request: pytest.FixtureRequest) -> Iterator[Klamm]:
    """A Kafka cluster of this test's own, which you can break on purpose."""
    item = request.node
    if swept := item.stash.get(_SWEPT, None):
        yield swept.cluster
        return
    with refusal_as_failure():
        cluster = Klamm.start(shlex.join(cluster_flags(item)))
    with cluster:
        item.stash[_CLUSTER] = cluster
        yield cluster
        del item.stash[_CLUSTER]


def _is_swept(item: pytest.Item) -> bool:
    """Under `klamm run` or `sweep`, those choose the faults."""
    is_marked = item.get_closest_marker("klamm_sweep") is not None
    return is_marked and not outer_cluster() and not item.config.getoption("setuponly", False)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not _is_swept(item):
        if item.get_closest_marker("klamm_sweep") and outer_cluster():
            item.user_properties.append((SUMMARY, f"{item.nodeid} {_UNSWEPT}"))
        return None
    item.stash[_SWEPT] = SweptTest(item, item.stash.get(_TIMEOUT, None))
    try:
        item.stash[_SWEPT].sweep(nextitem)
    finally:
        del item.stash[_SWEPT]
    return True


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> bool | None:
    """pytest-timeout's limit is meant for one run, and would fail whichever it ran out in."""
    if not _is_swept(item):
        return None
    item.stash[_TIMEOUT] = settings.timeout
    return True


def _phase(item: pytest.Item, begins: bool = False) -> Generator[None, None, None]:
    swept = item.stash.get(_SWEPT, None)
    if not swept:
        return (yield)
    with swept.phase(begins):
        return (yield)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    return (yield from _phase(item))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    return (yield from _phase(item, begins=True))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    return (yield from _phase(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if (swept := item.stash.get(_SWEPT, None)) and call.excinfo:
        swept.note_failure(call.excinfo.value, report)
    elif (cluster := item.stash.get(_CLUSTER, None)) and report.failed:
        report.sections.append(("klamm", _explain(item, cluster)))
    return report


def _explain(item: pytest.Item, cluster: Klamm) -> str:
    words = ""
    try:
        words = f"{cluster.report()}\n\n"
        path = timeline_path(item)
        cluster.save_timeline(path)
    except (KlammError, OSError) as error:
        return f"{words}There is no timeline: {error}"
    return f"{words}timeline: {path}"


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """A pass says how much it covers."""
    reports = terminalreporter.getreports("passed")
    summaries = [text for it in reports for name, text in it.user_properties if name == SUMMARY]
    if summaries:
        terminalreporter.section("klamm")
        terminalreporter.line("\n\n".join(summaries))
