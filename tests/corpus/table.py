"""Runs klamm on the corpus, and prints a Markdown table. Start it with tests/corpus/run."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from statistics import median

from bugs import CORPUS, environment, load

# klamm's exit statuses.
NO_VERDICT = 2
CONVICTED = 3

# In a shorter sweep, the clean runs take too much of the time to tell how well it uses the cores.
LONG_SWEEP = 30


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str
    seconds: float
    cpu_seconds: float

    def summary(self):
        """A sweep's JSON, which is empty if the sweep ended before it had any."""
        return json.loads(self.stdout) if self.stdout.strip() else {}

    def wall_over_cpu(self):
        """1 if every core was busy throughout."""
        return self.seconds / (self.cpu_seconds / len(os.sched_getaffinity(0)))


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def klamm(arguments, program):
    cpu_before = children_cpu_seconds()
    start = time.monotonic()
    done = subprocess.run(
        [os.environ["KLAMM"], *arguments, *program],
        cwd=CORPUS,
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    seconds = time.monotonic() - start
    cpu_seconds = children_cpu_seconds() - cpu_before
    return Outcome(done.returncode, done.stdout, done.stderr, seconds, cpu_seconds)


def row(*cells):
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells), "|", flush=True)


def heading(*titles):
    row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def explain(bug, outcome):
    last_lines = outcome.stderr.splitlines()[-15:]
    print(f"{bug.name}: klamm exited with {outcome.status}", *last_lines, sep="\n", file=sys.stderr)


def sweep_wrong_forms(bugs, jobs):
    """Returns whether each sweep came to a verdict. A miss is a measurement, not an error."""
    heading("Bug", "Convicted by", "Runs", "Seconds")
    runs_to_conviction = []
    without_verdict = 0
    for bug in bugs:
        flags = ["--json", "--fail-fast", "--jobs", jobs, *bug.sweep]
        outcome = klamm(["sweep", *flags], bug.program("wrong"))
        summary = outcome.summary()
        if outcome.status == CONVICTED:
            verdict = summary["failures"][0]["fault"]
            runs_to_conviction.append(summary["runs"])
        elif outcome.status == 0:
            verdict = "missed"
        else:
            verdict = "missed (no verdict)"
            without_verdict += 1
            explain(bug, outcome)
        row(bug.name, verdict, summary.get("runs", "-"), f"{outcome.seconds:.1f}")

    print(f"\nFound: {len(runs_to_conviction)} of {len(bugs)}")
    if runs_to_conviction:
        print(f"Median runs to conviction: {median(runs_to_conviction):g}")
    return without_verdict == 0


def sweep_right_forms(bugs, jobs):
    """Returns whether each was acquitted."""
    heading(
        "Bug", "Exit status", "Runs", "Gave up", "Not reached", "Seconds", "Wall / CPU per core"
    )
    statuses = []
    ratios = []
    for bug in bugs:
        outcome = klamm(["sweep", "--json", "--jobs", jobs, *bug.sweep], bug.program("right"))
        summary = outcome.summary()
        counts = [summary.get(field, "-") for field in ("runs", "gave_up", "not_reached")]
        ratio = outcome.wall_over_cpu()
        row(bug.name, outcome.status, *counts, f"{outcome.seconds:.1f}", f"{ratio:.2f}")

        statuses.append(outcome.status)
        if summary.get("runs", 0) >= LONG_SWEEP:
            ratios.append(ratio)
        for failure in summary.get("failures", []):
            print(f"{bug.name}: {failure['reason']}\n  {failure['command']}", file=sys.stderr)
        if outcome.status not in (0, CONVICTED):
            explain(bug, outcome)

    print(f"\nFalse alarms: {statuses.count(CONVICTED)} of {len(bugs)}")
    if ratios:
        print(
            f"Wall time over CPU time per core, in the {len(ratios)} sweeps of {LONG_SWEEP} runs"
            f" or more: median {median(ratios):.2f}, worst {max(ratios):.2f}"
        )
    return not any(statuses)


def check_proofs(bugs):
    """Returns whether each proof holds."""
    heading("Bug", "Wrong exits with", "Right exits with", "Proof", "Seconds")
    verdicts = []
    for bug in bugs:
        if bug.proof is None:
            row(bug.name, "-", "-", "none", "-")
            continue
        wrong = klamm(["run", *bug.proof], bug.program("wrong"))
        right = klamm(["run", *bug.proof], bug.program("right"))
        shows_the_bug = wrong.status not in (0, NO_VERDICT)
        holds = shows_the_bug and right.status == 0
        verdicts.append(holds)
        seconds = f"{wrong.seconds + right.seconds:.1f}"
        row(bug.name, wrong.status, right.status, "holds" if holds else "FAILS", seconds)
        if not holds:
            explain(bug, right if shows_the_bug else wrong)

    print(f"\nProofs that hold: {sum(verdicts)} of {len(verdicts)}")
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(
        prog="tests/corpus/run", description="Sweeps the wrong form of each bug in the corpus."
    )
    parser.add_argument("substrings", nargs="*", metavar="SUBSTRING", help="a part of a bug's name")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--right", action="store_true", help="sweep the right forms instead")
    mode.add_argument(
        "--proofs", action="store_true", help="check each proof on both forms instead"
    )
    parser.add_argument("--jobs", metavar="N", help="a sweep's jobs: 1, or auto with --right")
    options = parser.parse_intermixed_args()

    bugs = load(*options.substrings)
    if not bugs:
        parser.error("no bug has such a name")
    if options.proofs:
        return check_proofs(bugs)
    if options.right:
        return sweep_right_forms(bugs, options.jobs or "auto")
    return sweep_wrong_forms(bugs, options.jobs or "1")


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
