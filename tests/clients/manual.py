"""The code on the manual's pages, and the examples that they link to."""

import re
import shutil

from toolchains import ROOT

SNIPPET = re.compile(r"^```\w+\n(?:#|//) (\w+\.\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def extract(page, folder, suffix):
    """Appends each snippet that opens with such a file's name to that file, and returns the files."""
    files = []
    for name, code in SNIPPET.findall((ROOT / "docs" / page).read_text()):
        if name.endswith(suffix):
            files.append(folder / name)
            with files[-1].open("a") as file:
                file.write(code)
    assert files, f"{page} has no snippets"
    return files


def copy_example(name, folder):
    """Copies the files of a folder in `examples`, and returns the copies."""
    files = sorted((ROOT / "examples" / name).iterdir())
    return [shutil.copyfile(file, folder / file.name) for file in files]


def spoil(file, right, wrong):
    """Makes the change that the manual says a test would catch."""
    code = file.read_text()
    assert right in code
    file.write_text(code.replace(right, wrong))


def repeat_line(output):
    return re.search(r"KLAMM_ONLY=.*", output)[0]
