"""Takes one pytest test through the runs of its sweep, and reports it once."""

import contextlib
import faulthandler
import gc
import os
import shlex
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, cast

import pytest
from _pytest.runner import runtestprotocol

from ._cluster import Klamm
from ._flags import with_default
from ._options import cluster_flags, marked_flags, refusal_as_failure, timeline_path
from ._protocol import Sweep

SUMMARY = "klamm_sweep"
"""The name of the report's property that holds the summary of a pass."""

_CAUSES = 20
_SKIPS = (pytest.skip.Exception, pytest.xfail.Exception)


def _is_assertion(error: object, depth: int = 0) -> bool:
    """Also one that a task group, or `raise … from`, has wrapped."""
    if not isinstance(error, BaseException) or depth > _CAUSES:
        return False
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return not isinstance(error, pytest.xfail.Exception)
    members = getattr(error, "exceptions", None)
    wrapped = [error.__cause__, *(members if isinstance(members, tuple) else ())]
    return any(_is_assertion(it, depth + 1) for it in wrapped)


def _forget_instance(item: pytest.Item) -> None:
    """pytest would give a method the same `self` in each run."""
    if isinstance(item.parent, pytest.Class):
        for cache in ("_instance", "_obj"):
            vars(item).pop(cache, None)


class SweptTest:
    cluster: Klamm
    """That of the run in progress."""
    _sweep: Sweep

    def __init__(self, item: pytest.Item, timeout: float | None) -> None:
        self._item = item
        self._timeout = timeout
        self._log: deque[str] = deque()
        self._warnings: list[str] = []
        self._has_alarm = threading.current_thread() is threading.main_thread()
        self._is_in_phase = False
        self._errors: list[tuple[BaseException, pytest.TestReport]] = []
        self._failed_runs: dict[str, pytest.TestReport] = {}
        self._example: list[tuple[str, str]] = []

    def sweep(self, nextitem: pytest.Item | None) -> None:
        item = self._item
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._publish(self._report("setup", lambda: None))
        call = self._report("call", self._pass_sweep)
        call.sections += self._example
        self._publish(call)
        wider_fixtures = item.session._setupstate
        self._publish(self._report("teardown", lambda: wider_fixtures.teardown_exact(nextitem)))
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    @contextlib.contextmanager
    def phase(self, begins: bool) -> Iterator[None]:
        """Only within a run's set-up, call or teardown may a time-out raise its exception."""
        if begins:
            self._sweep.begin()
        self._is_in_phase = True
        try:
            yield
        finally:
            self._is_in_phase = False

    def note_failure(self, error: BaseException, report: pytest.TestReport) -> None:
        self._errors.append((error, report))

    def _report(
        self, when: Literal["setup", "call", "teardown"], step: Callable[[], None]
    ) -> pytest.TestReport:
        call = pytest.CallInfo.from_call(step, when, (pytest.exit.Exception, KeyboardInterrupt))
        report = self._item.ihook.pytest_runtest_makereport(item=self._item, call=call)
        return cast(pytest.TestReport, report)

    def _publish(self, report: pytest.TestReport) -> None:
        self._item.ihook.pytest_runtest_logreport(report=report)

    def _flags(self) -> list[str]:
        item = self._item
        flags = cluster_flags(item) + marked_flags(item, "klamm_sweep")
        flags = with_default(flags, "--trace", str(timeline_path(item)))
        if self._timeout:
            flags = with_default(flags, "--timeout", str(self._timeout))
        path = os.path.relpath(item.path, item.config.invocation_params.dir)
        within = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        test = "::".join([path, *within, item.name])
        return [*flags, f"--name={test}", f"--repeat={shlex.join(['pytest', test])}"]

    def _pass_sweep(self) -> None:
        with refusal_as_failure():
            self._sweep = Sweep(self._flags(), self._log.append, self._interrupt, self._abandon)
        with contextlib.closing(self._sweep), self._alarm():
            for number, (name, cluster) in enumerate(self._sweep.runs()):
                self.cluster = cluster
                self._show_progress()
                self._run(name, may_skip=number == 0)
        self._show_progress()
        verdict = self._sweep.verdict
        text = "\n".join([*self._warnings, verdict["text"]])
        if verdict["passed"]:
            self._item.user_properties.append((SUMMARY, text))
            return
        name = verdict.get("failed_run") or next(reversed(self._failed_runs), "")
        if failed := self._failed_runs.get(name):
            self._example = [(f"The test at {name}", failed.longreprtext), *failed.sections]
        pytest.fail(text, pytrace=False)

    def _run(self, name: str, may_skip: bool) -> None:
        """A skip in a later run would throw away what the sweep has found."""
        item = self._item
        self._errors.clear()
        properties = list(item.user_properties)
        # With its parent next, only the test's own fixtures end.
        runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.parent))
        item._report_sections.clear()
        item.user_properties[:] = properties
        _forget_instance(item)
        if not self._errors:
            self._sweep.end(None, is_assertion=False)
            return
        error, report = self._errors[0]
        if may_skip and isinstance(error, _SKIPS):
            raise error
        self._failed_runs[name] = report
        self._sweep.end(error, _is_assertion(error))
        # The traceback holds the run's clients, which would go on calling its brokers.
        del error
        self._errors.clear()
        for holder in ("last_exc", "last_value", "last_traceback"):
            vars(sys).pop(holder, None)
        gc.collect()

    def _show_progress(self) -> None:
        config = self._item.config
        terminal = config.pluginmanager.get_plugin("terminalreporter")
        while self._log:
            line = self._log.popleft()
            if line.lstrip().startswith(("WARN", "ERROR")):
                self._warnings.append(line.strip())
            if terminal and config.getoption("verbose") > 0:
                terminal.write_line(line)

    @contextlib.contextmanager
    def _alarm(self) -> Iterator[None]:
        def time_out(*_: object) -> None:
            if self._is_in_phase:
                pytest.fail("klamm: the run did not end within --timeout")

        if not self._has_alarm:
            yield
            return
        earlier = signal.signal(signal.SIGALRM, time_out)
        try:
            yield
        finally:
            signal.signal(signal.SIGALRM, earlier)

    def _interrupt(self) -> None:
        main = threading.main_thread().ident
        if self._has_alarm and main:
            signal.pthread_kill(main, signal.SIGALRM)

    def _abandon(self, verdict: str) -> None:
        """The test is stuck where Python cannot reach it, and pytest would wait for ever."""
        if capture := self._item.config.pluginmanager.get_plugin("capturemanager"):
            capture.suspend_global_capture()
        os.write(2, f"\n{verdict}\n\nklamm: ending pytest, whose threads are here:\n".encode())
        faulthandler.dump_traceback(2)
        os._exit(pytest.ExitCode.TESTS_FAILED)
