"""Takes one pytest test through the runs of its sweep, and reports it once."""

from __future__ import annotations

import contextlib
import copy
import faulthandler
import gc
import os
import shlex
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, cast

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


class _Unlogged:
    """pytest's hooks during a run. Whoever logs a report there, as a subtest does, is not heard."""

    def __init__(self, hooks: object) -> None:
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        pass


class SweptTest:
    cluster: Klamm
    """That of the run in progress."""
    _sweep: Sweep

    def __init__(self, item: pytest.Item, timeout: float | None) -> None:
        self.is_running = False
        self._item = item
        self._timeout = timeout
        self._log: deque[str] = deque()
        self._warnings: list[str] = []
        self._has_alarm = threading.current_thread() is threading.main_thread()
        self._is_in_phase = False
        self._errors: list[tuple[BaseException, pytest.TestReport]] = []
        self._failed_runs: dict[str, pytest.TestReport] = {}
        self._example: list[tuple[str, str]] = []
        self._seconds = 0.0

    def sweep(self) -> None:
        """Afterwards, the item has no fixtures and only gives the verdict, also to a rerun."""
        item: Any = self._item
        failure: BaseException | None = None
        began = time.perf_counter()
        hooks = item.session.gethookproxy
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(self, "is_running", True)
                patch.setattr(item.session, "gethookproxy", lambda path: _Unlogged(hooks(path)))
                self._pass_sweep()
        except pytest.exit.Exception:
            raise
        except (Exception, pytest.fail.Exception, *_SKIPS) as error:  # noqa: BLE001
            failure = error
        self._seconds = time.perf_counter() - began

        def give_verdict() -> None:
            if failure:
                raise failure

        item.setup = item.teardown = lambda: None
        item.runtest = give_verdict
        # A run ends by taking away what other plugins expect of a test in progress.
        if hasattr(item, "_initrequest"):
            item._initrequest()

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

    def review(self, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        """Sees each report as it is made."""
        if self.is_running:
            self._note(call.excinfo.value if call.excinfo else None, report)
        elif call.when == "setup":
            report.duration = max(0.0, report.duration - self._seconds)
        elif call.when == "call":
            report.duration += self._seconds
            report.sections += self._example

    def _note(self, error: BaseException | None, report: pytest.TestReport) -> None:
        if error is None and report.failed and "[XPASS(strict)]" not in report.longreprtext:
            # A plugin has failed the test, as one for soft assertions may.
            error = AssertionError(report.longreprtext)
        # Only a subtest is reported within a phase, and the test goes on after its skip.
        if error and not (self._is_in_phase and isinstance(error, _SKIPS)):
            self._errors.append((error, copy.copy(report)))
        if report.failed and report.when == "call":
            # Only klamm can say whether it counts, so no plugin must tally or retry it.
            report.outcome = "skipped"

    def _flags(self) -> list[str]:
        item = self._item
        flags = cluster_flags(item) + marked_flags(item, "klamm_sweep")
        flags = with_default(flags, "--trace", str(timeline_path(item)))
        if self._timeout:
            flags = with_default(flags, "--timeout", str(self._timeout))
        # pytest 6 has only the second.
        path = getattr(item, "path", None) or item.fspath
        path = os.path.relpath(path, item.config.invocation_params.dir)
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
        error, report = self._gravest_error()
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

    def _gravest_error(self) -> tuple[BaseException, pytest.TestReport]:
        """The first, but a subtest that gives up does not excuse another's assertion."""
        checks = (it for it in self._errors if it[1].when == "call" and _is_assertion(it[0]))
        return next(checks, self._errors[0])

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
