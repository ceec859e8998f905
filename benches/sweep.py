"""The time and the CPU of whole sweeps, of klamm and the program together, and the size of their plans."""

import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import frameworks

KLAMM = sys.argv[1]
EXAMPLES = Path("examples/services").resolve()
TWO = ["--topic=orders:2", "--instances=2"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    stdout: str


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def klamm(status: int, *words: str) -> Cost:
    start, cpu = time.monotonic(), cpu_seconds()
    done = subprocess.run([KLAMM, *words], capture_output=True, text=True, check=False)
    if done.returncode != status:
        sys.exit(f"klamm exited with {done.returncode}:\n{done.stdout}{done.stderr[-3000:]}")
    return Cost(time.monotonic() - start, cpu_seconds() - cpu, done.stdout)


def compare(name: str, status: int, flags: list[str]) -> None:
    singles = [klamm(0, "run", "--rounds=2", *flags) for _ in range(3)]
    seconds, cpu = median(it.seconds for it in singles), median(it.cpu_seconds for it in singles)
    extent = ["--fail-fast"] if status else []
    whole = klamm(status, "sweep", "--json", "--jobs=auto", *extent, *flags)
    summary = json.loads(whole.stdout)
    print(
        f"{name}: {summary['runs']} faults in {summary['starts']} runs;"
        f" {whole.seconds:.0f} s, {whole.seconds / seconds:.0f} times a run of {seconds:.1f} s;"
        f" {whole.cpu_seconds:.0f} s of CPU, {whole.cpu_seconds / cpu:.0f} times a run of {cpu:.2f} s",
        flush=True,
    )


def billing_service(form: str) -> list[str]:
    return [*TWO, "--service", shlex.join([sys.executable, str(EXAMPLES / "billing.py"), form])]


def billing(_: Path) -> None:
    for form, status in [("wrong", 3), ("right", 0)]:
        orders = f"--input=orders={EXAMPLES / 'orders.txt'}"
        compare(f"billing, {form}", status, [orders, *billing_service(form)])


def plan(folder: Path) -> None:
    for records in (10, 30, 300, 10_000):
        (folder / "orders.txt").write_text("".join(f"order-{n}\n" for n in range(records)))
        flags = [f"--input=orders={folder / 'orders.txt'}", *billing_service("right")]
        summary = json.loads(klamm(0, "sweep", "--json", "--jobs=2", "--max-runs=1", *flags).stdout)
        print(f"billing, {records} records: {summary['planned']} faults planned", flush=True)


def streams(folder: Path) -> None:
    orders = [{"key": key, "value": f"{key}{n}-{{{{n}}}}"} for n in range(3) for key in "ad"]
    (folder / "orders.jsonl").write_text("\n".join(map(json.dumps, orders)))
    flags = [
        *TWO,
        "--topic=invoices",
        "--topic=tallies",
        f"--input=orders={folder / 'orders.jsonl'}",
    ]
    compare("Kafka Streams", 0, [*flags, "--service", frameworks.streams("exactly_once_v2")])


with tempfile.TemporaryDirectory() as scratch:
    for part in (billing, plan, streams):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(scratch))
