"""The code on the manual's pages."""

import re

from toolchains import ROOT

SNIPPET = re.compile(r"^```\w+\n(?:#|//) (\w+\.\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def extract(page, folder):
    """Appends each snippet that opens with a file name to that file, and returns the files."""
    files = []
    for name, code in SNIPPET.findall((ROOT / "docs" / page).read_text()):
        files.append(folder / name)
        with files[-1].open("a") as file:
            file.write(code)
    assert files, f"{page} has no snippets"
    return files


def spoil(file, right, wrong):
    """Makes the change that the manual says a test would catch."""
    code = file.read_text()
    assert right in code
    file.write_text(code.replace(right, wrong))


def repeat_line(output):
    return re.search(r"KLAMM_ONLY=.*", output)[0]
