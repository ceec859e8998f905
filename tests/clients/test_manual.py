"""Runs the snippets of the manual's pages for pytest, JUnit and Go."""

import os
import re
import sys

import pytest

from toolchains import KAFKA_CLIENTS, ROOT, Java, run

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


@pytest.fixture(autouse=True)
def klamm_on_the_path(klamm_binary, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("bin")
    (folder / "klamm").symlink_to(klamm_binary)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def test_pytest(tmp_path):
    extract("pytest.md", tmp_path)

    assert "2 passed" in run(sys.executable, "-m", "pytest", cwd=tmp_path)


def test_pytest_on_a_real_cluster(cluster, tmp_path):
    extract("pytest.md", tmp_path)
    extract("real-cluster.md", tmp_path)

    output = run(
        sys.executable, "-m", "pytest", cwd=tmp_path, env={"TEST_CLUSTER": cluster.bootstrap}
    )

    assert "1 passed, 1 skipped" in output


def test_junit(tmp_path):
    junit = "org.junit.platform:junit-platform-console-standalone:1.11.4"
    java = Java.of(KAFKA_CLIENTS, junit, "com.google.code.gson:gson:2.10.1")
    sources = extract("junit.md", tmp_path)
    launcher = java.command("org.junit.platform.console.ConsoleLauncher", *sources)

    assert " 1 tests successful" in run(*launcher, "execute", "--select-class", "OrdersTest")


def test_go(go, tmp_path):
    extract("go.md", go.module(tmp_path))
    go.build()  # Compiles the client once, rather than in two tests at the same time.

    assert "--- PASS" in go.run("test", "-v", "-vet=off", cwd=tmp_path)
