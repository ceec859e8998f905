"""The pytest plugin: the fixture `klamm`, and the markers `klamm` and `klamm_sweep`.

Every pytest that is installed beside klamm loads it. So it uses only what pytest 6.2 has, the first
to run on Python 3.10: no stash, and only the old style of hook wrappers.
"""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from ._cluster import Klamm, outer_cluster
from ._options import cluster_flags, refusal_as_failure, timeline_path
from ._process import KlammError
from ._swept import SUMMARY, SweptTest

_UNDER_KLAMM = "ran once and was not swept: `klamm run` or `sweep` chooses the faults"
_UNSWEPT = (
    "was not swept: another plugin ran it without pytest's set-up, "
    "or it got the marker klamm_sweep only after that"
)


@dataclass
class _State:
    cluster: Klamm | None = None
    swept: SweptTest | None = None
    timeout: float | None = None


def _state(item: pytest.Item) -> _State:
    state: _State = vars(item).setdefault("_klamm", _State())
    return state


def _in_sweep(item: pytest.Item) -> SweptTest | None:
    swept = _state(item).swept
    return swept if swept and swept.is_running else None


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
    config.pluginmanager.register(_Sweeps(), "klamm-sweeps")


@pytest.fixture
def klamm(request: pytest.FixtureRequest) -> Iterator[Klamm]:
    """A Kafka cluster of this test's own, which you can break on purpose."""
    item = request.node
    if swept := _in_sweep(item):
        yield swept.cluster
        return
    with refusal_as_failure():
        cluster = Klamm.start(shlex.join(cluster_flags(item)))
    with cluster:
        _state(item).cluster = cluster
        yield cluster
        _state(item).cluster = None


def _is_swept(item: pytest.Item) -> bool:
    """Under `klamm run` or `sweep`, those choose the faults."""
    is_marked = item.get_closest_marker("klamm_sweep") is not None
    return is_marked and not outer_cluster() and not item.config.getoption("setuponly", False)


class _Sweeps:
    """Any plugin may take over `pytest_runtest_protocol`, so the sweep does not depend on it."""

    def __init__(self) -> None:
        self._items: dict[str, pytest.Item] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._items = {item.nodeid: item for item in session.items}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        """The sweep comes before the set-up that pytest has asked for. Its runs pass through."""
        state = _state(item)
        if _is_swept(item) and not state.swept:
            state.swept = SweptTest(item, state.timeout)
            state.swept.sweep()
        elif item.get_closest_marker("klamm_sweep") and outer_cluster():
            item.user_properties.append((SUMMARY, f"{item.nodeid} {_UNDER_KLAMM}"))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        """However a marked test was run, it passes only with the summary of a sweep."""
        item = self._items.get(report.nodeid)
        has_passed = report.when == "call" and report.passed
        if has_passed and item and _is_swept(item) and SUMMARY not in dict(report.user_properties):
            report.outcome = "failed"
            report.longrepr = f"{report.nodeid} {_UNSWEPT}"
            # With it, the failure would not count.
            vars(report).pop("wasxfail", None)
        yield


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> bool | None:
    """pytest-timeout's limit is meant for one run, and would fail whichever it ran out in."""
    if not _is_swept(item):
        return None
    _state(item).timeout = settings.timeout
    return True


def _phase(item: pytest.Item, begins: bool = False) -> Generator[None, Any, None]:
    swept = _in_sweep(item)
    with swept.phase(begins) if swept else contextlib.nullcontext():
        yield


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _phase(item)


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _phase(item, begins=True)


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any, None]:
    yield from _phase(item)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    outcome = yield
    if outcome.excinfo:
        return
    report, state = outcome.get_result(), _state(item)
    if state.swept:
        state.swept.review(call, report)
    elif state.cluster and report.failed:
        report.sections.append(("klamm", _explain(item, state.cluster)))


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
