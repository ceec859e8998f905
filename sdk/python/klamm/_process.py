"""The `klamm` command as a child process."""

import contextlib
import json
import os
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_STOP_SECONDS = 10
_QUOTED_LINES = 20


class KlammError(Exception):
    """klamm has refused something, or has stopped."""


@cache
def _installed() -> str:
    """The wheel's own command, since its folder need not be on the PATH."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("klamm") or []:
            if file.name == "klamm" and Path(file.locate()).is_file():
                return str(file.locate())
    # Where `pip install --target` puts it.
    beside = Path(__file__).parent.parent / "bin" / "klamm"
    return str(beside) if beside.is_file() else "klamm"


class Process:
    """Speaks JSON Lines with klamm. `log` gets each line of its standard error."""

    def __init__(self, subcommand: str, flags: Sequence[str], log: Callable[[str], None]) -> None:
        binary = os.environ.get("KLAMM_BINARY") or _installed()
        try:
            self._child = subprocess.Popen(
                [binary, subcommand, "--exit-with-parent", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                # Or a Ctrl-C in a debugger would stop it.
                start_new_session=True,
            )
        except OSError as error:
            raise KlammError(f"cannot run {binary}: {error}") from None
        self._last_words: deque[str] = deque(maxlen=_QUOTED_LINES)
        self._relay = threading.Thread(target=self._pass_on, args=[log], daemon=True)
        self._relay.start()

    def _pass_on(self, log: Callable[[str], None]) -> None:
        assert self._child.stderr
        with self._child.stderr as lines:
            for line in lines:
                self._last_words.append(line)
                log(line.rstrip())

    def receive(self) -> dict[str, Any]:
        assert self._child.stdout
        line = self._child.stdout.readline()
        if not line.startswith("{"):
            self.stop()
            said = "".join(self._last_words).strip()
            raise KlammError(said or f"klamm has stopped, with status {self._child.returncode}")
        message: dict[str, Any] = json.loads(line)
        return message

    def send(self, **message: str) -> None:
        assert self._child.stdin
        # If klamm has stopped, the next `receive` says why.
        with contextlib.suppress(OSError, ValueError):
            print(json.dumps(message), file=self._child.stdin, flush=True)

    def stop(self) -> None:
        assert self._child.stdin and self._child.stdout
        with contextlib.suppress(OSError):
            self._child.stdin.close()
        self._child.terminate()
        try:
            self._child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._relay.join()
        self._child.stdout.close()
