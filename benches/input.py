"""The CPU time and the peak memory of a klamm that only loads its input, for each format."""

import json
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (100_000, 1_000_000)
TRIES = 3
FIELDS = [{"name": "id", "type": "string"}, {"name": "cents", "type": "long"}]
SCHEMAS = {
    "order.avsc": json.dumps({"type": "record", "name": "Order", "fields": FIELDS}),
    "order.proto": 'syntax = "proto3"; message Order { string id = 1; int64 cents = 2; }',
    "order.json": json.dumps({"properties": {"id": {"type": "string"}}, "required": ["id"]}),
}
LOADS = {
    "Lines": ["--input=orders=in.txt"],
    "JSON Lines": ["--input=orders=in.jsonl"],
    "A JSON array": ["--input=orders=in.json"],
    "CSV": ["--input=orders=in.csv"],
    "JSON Lines to Avro": ["--input=orders=in.jsonl", "--schema=orders=order.avsc"],
    "JSON Lines to Protobuf": ["--input=orders=in.jsonl", "--schema=orders=order.proto"],
    "JSON Lines with a JSON Schema": ["--input=orders=in.jsonl", "--schema=orders=order.json"],
}


def write_files(folder: Path, size: int) -> None:
    events = [f'{{"id":"order-{n}","cents":{n % 977}}}' for n in range(size)]
    inputs = {
        "in.txt": "\n".join(events),
        "in.jsonl": "\n".join(events),
        "in.json": "[" + ",\n".join(events) + "]",
        "in.csv": "id,cents\n" + "".join(f"order-{n},{n % 977}\n" for n in range(size)),
    }
    for name, text in (inputs | SCHEMAS).items():
        (folder / name).write_text(text)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def load(folder: Path, flags: list[str]) -> tuple[float, float]:
    """Seconds and MiB."""
    before = cpu_seconds()
    command = [sys.argv[1], "--port=0", *flags]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as klamm:
        assert klamm.stdout and klamm.stdout.readline(), "klamm did not start"
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{klamm.pid}/status").read_text())
        klamm.terminate()
    return cpu_seconds() - before, int(peak[0]) / 1024


def main() -> None:
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in LOADS}
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            write_files(Path(folder), size)
            for name, flags in LOADS.items():
                tries = [load(Path(folder), flags) for _ in range(TRIES)]
                results[name].append(statistics.median_low(tries))
    print(f"| Input | CPU for {SIZES[1]:,} records | Against {SIZES[0]:,} | Peak memory |")
    print("|---|--:|--:|--:|")
    for name, ((few, _), (many, memory)) in results.items():
        print(f"| {name} | {many:.2f} s | {many / few:.1f} × | {memory:.0f} MiB |")


if __name__ == "__main__":
    main()
