"""The sweep convicts each wrong example for the right reason, and acquits each right one."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass

import pytest

from toolchains import ROOT, run

EXAMPLES = ROOT / "examples" / "sweep"


def python(name):
    return [sys.executable, str(EXAMPLES / name)]


@dataclass
class Example:
    flags: list
    reason: str
    fault: str
    """One that must be among those that convict the wrong form."""


ORDERS = ["--crash", "--before", shlex.join(python("place_orders.py"))]
LOST_RESPONSE = "drop-response api=Produce topic=orders partition=0"
PROGRAMS = {
    "retries.py": Example([], "duplicate in orders", LOST_RESPONSE),
    "Retries.java": Example([], "duplicate in orders", LOST_RESPONSE),
    "acks.py": Example(
        ["--promise", "at-least-once"],
        "lost in payments",
        "crash-broker api=Produce topic=payments partition=0 down_ms=500",
    ),
    "transfer.py": Example(
        ["--crash", "--topic", "ledger"],
        "duplicate in ledger",
        "drop-request api=Produce topic=ledger partition=0 skip=1 then=crash-client",
    ),
    "pipeline.py": Example(
        ORDERS, "duplicate in invoices", "drop-request api=OffsetCommit then=crash-client"
    ),
    "commit_timeout.py": Example([], "duplicate in refunds", "delay-response api=EndTxn ms=3000"),
    "sink.py": Example(
        [*ORDERS, "--output", "rows=" + shlex.join(python("print_sink.py"))],
        "duplicate in rows",
        "drop-request api=OffsetCommit then=crash-client",
    ),
}


@pytest.fixture
def sweep(request, klamm_binary):
    def sweep(name, form, flags, status):
        if name.endswith(".java"):
            command = request.getfixturevalue("java").command("Retries", EXAMPLES / name)
        else:
            command = python(name)
        # A JVM needs a core to start, while the Python programs mostly wait.
        jobs = 1 if name.endswith(".java") else 4
        flags = ["--json", "--jobs", jobs, "--timeout", "5m", *flags]
        return json.loads(run(klamm_binary, "sweep", *flags, "--", *command, form, status=status))

    return sweep


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_wrong_form_is_convicted(name, sweep, klamm_binary):
    example = PROGRAMS[name]

    failures = sweep(name, "wrong", ["--try=basic", *example.flags], status=3)["failures"]

    assert [f for f in failures if example.reason not in f["reason"]] == []
    (failure,) = (f for f in failures if f["faults"] == [example.fault])
    assert not failure["flaky"]
    again = subprocess.run(
        ["sh", "-c", 'klamm() { "$KLAMM" "$@"; }; ' + failure["command"]],
        env=os.environ | {"KLAMM": klamm_binary},
        capture_output=True,
        text=True,
        check=False,
    )
    assert again.returncode == 3, again.stderr
    assert example.reason in again.stderr.splitlines()[-1]


@pytest.mark.full
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_right_form_passes(name, sweep):
    # A right form has no need to promise less.
    flags = [] if "--promise" in PROGRAMS[name].flags else PROGRAMS[name].flags

    result = sweep(name, "right", flags, status=0)

    assert result["failures"] == []
    assert result["runs"] - result["not_reached"] >= 8
