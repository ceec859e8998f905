"""Loads the corpus: one folder for each client, and in it one file for each bug.

A bug's program takes the argument `wrong` or `right`. Its file begins with these comment lines:

    Bug: what the wrong form does
    Report: the address of a public report of it
    Sweep: the flags that its author would give `klamm sweep`, for both forms
    Proof: the flags of a `klamm run` that fails for the wrong form alone, or `none, because …`

Flags with `--instances` mean that the program is a service. Their paths start at this folder.
A file without a `Bug:` line is plumbing.
"""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from toolchains import CACHE, KAFKA_CLIENTS, Go, Java, cached, node_with_kafkajs

CORPUS = Path(__file__).resolve().parent
FIELDS = ("Bug", "Report", "Sweep", "Proof")


def files_in(folder):
    return sorted(path for path in folder.glob("*") if path.is_file())


def java(source):
    return Java.of(KAFKA_CLIENTS).command(source.stem, *sorted(source.parent.glob("*.java")))


def franz_go(source):
    def build(folder):
        Go().run("build", "-o", folder / "corpus", cwd=source.parent)

    return [cached("corpus-go", files_in(source.parent), build) / "corpus", source.stem]


def librdkafka(source):
    return [sys.executable, source]


def kafkajs(source):
    return [*node_with_kafkajs("2.2.4"), source]


LAUNCHERS = {"java": java, "franz-go": franz_go, "librdkafka": librdkafka, "kafkajs": kafkajs}


@dataclass(frozen=True)
class Bug:
    name: str
    """As in `java/no-rewind`."""
    source: Path
    bug: str
    report: str
    sweep: list[str]
    proof: list[str] | None
    """None if no rule can show the bug."""

    def command(self, form):
        """The command that runs the form `wrong` or `right`. It is built first, if need be."""
        launcher = LAUNCHERS[self.source.parent.name]
        return [str(word) for word in (*launcher(self.source), form)]

    def program(self, form):
        """That command, as klamm's last arguments."""
        if "--instances" in self.sweep:
            return ["--service", f"exec {shlex.join(self.command(form))}"]
        return ["--", *self.command(form)]


def header(source):
    """The fields in the comment with which a file begins."""
    lines = source.read_text().splitlines()
    comment = takewhile(lambda line: line.startswith(("#", "//")), lines)
    fields = (re.fullmatch(r"(?:#|//) (\w+): *(.*)", line) for line in comment)
    return {field[1]: field[2] for field in fields if field}


def bug_in(source):
    """The bug that a file holds, or None for plumbing."""
    fields = header(source)
    if "Bug" not in fields:
        return None
    if absent := [field for field in FIELDS if field not in fields]:
        raise ValueError(f"{source} has no line for {' or '.join(absent)}")
    words = re.sub(r"_|(?<=[a-z0-9])(?=[A-Z])", "-", source.stem).lower()
    return Bug(
        name=f"{source.parent.name}/{words}",
        source=source,
        bug=fields["Bug"],
        report=fields["Report"],
        sweep=shlex.split(fields["Sweep"]),
        proof=None if fields["Proof"].startswith("none") else shlex.split(fields["Proof"]),
    )


def load(*substrings):
    """The bugs with one of these strings in their name, or all of them if none is given."""
    sources = (source for client in LAUNCHERS for source in files_in(CORPUS / client))
    bugs = filter(None, map(bug_in, sources))
    return [bug for bug in bugs if not substrings or any(part in bug.name for part in substrings)]


def environment():
    """The environment for klamm, in which the scripts of `bin` and this Python are on the path."""
    path = [CORPUS / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    return os.environ | {
        "PATH": os.pathsep.join(map(str, path)),
        # Python starts hundreds of times, and would compile its imports each time.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
    }
