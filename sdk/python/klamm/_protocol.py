"""The test's side of `klamm sweep-test`."""

import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

from ._cluster import Klamm
from ._process import KlammError, Process

_MESSAGE_CHARACTERS = 10_000


class Sweep:
    """`interrupt` and `abandon` are called on another thread, while the test is in a run.

    The first asks it to end. The second has the verdict, and comes if it has not.
    """

    def __init__(
        self,
        flags: Sequence[str],
        log: Callable[[str], None],
        interrupt: Callable[[], None],
        abandon: Callable[[str], None],
    ) -> None:
        self.verdict: dict[str, Any] = {}
        self._process = Process("sweep-test", flags, log)
        self._messages: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._is_in_run = False
        self._is_overdue = False
        listener = threading.Thread(target=self._listen, args=[interrupt, abandon], daemon=True)
        listener.start()

    def _listen(self, interrupt: Callable[[], None], abandon: Callable[[str], None]) -> None:
        message: dict[str, Any] = {"event": None}
        while message["event"] != "verdict":
            try:
                message = self._process.receive()
            except (KlammError, ValueError) as error:
                message = {"event": "verdict", "passed": False, "text": str(error)}
            if message["event"] == "timeout":
                self._is_overdue = True
                interrupt()
                continue
            if message["event"] == "run":
                self._is_overdue = False
            elif message["event"] == "verdict" and self._is_overdue and self._is_in_run:
                abandon(message["text"])
            self._messages.put(message)

    def runs(self) -> Iterator[tuple[str, Klamm]]:
        """The name and the cluster of each. After the last, there is a `verdict`."""
        while run := self._await("run"):
            self._is_in_run = True
            yield run["name"], Klamm(run)

    def begin(self) -> None:
        """The set-up is over, and faults strike from now on."""
        self._process.send(event="begin")
        if not self._await("begun"):
            raise KlammError(self.verdict["text"])

    def end(self, failure: BaseException | None, is_assertion: bool) -> None:
        self._is_in_run = False
        if failure is None:
            self._process.send(event="end")
            return
        # JSON cannot carry half a surrogate pair to klamm.
        message = str(failure)[:_MESSAGE_CHARACTERS].encode(errors="replace").decode()
        if is_assertion:
            self._process.send(event="end", assertion=message)
        else:
            self._process.send(event="end", exception=type(failure).__name__, message=message)

    def close(self) -> None:
        self._is_in_run = False
        self._process.stop()

    def _await(self, event: str) -> dict[str, Any] | None:
        while not self.verdict:
            message = self._messages.get()
            if message["event"] == event:
                return message
            if message["event"] == "verdict":
                self.verdict = message
        return None
