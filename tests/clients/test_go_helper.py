"""Runs the manual's example for Go."""

import os

from cluster import is_running, tell_pid, wait_for
from manual import copy_example

DIES = """package orders
import ("os"; "testing")
func TestDies(t *testing.T) { startKlamm(t); os.Exit(1) }
"""


def test_the_example_passes_and_klamm_ends_with_tests_that_die(go, klamm_binary, tmp_path):
    copy_example("go", go.module(tmp_path))
    (tmp_path / "z_test.go").write_text(DIES)
    tell_pid(klamm_binary, tmp_path)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    go.build()  # Compiles the client once, rather than in two tests at the same time.

    output = go.run("test", "-v", "-vet=off", cwd=tmp_path, env=path, status=1)

    assert "--- PASS: TestAnOrderIsStoredOnce" in output
    assert "=== RUN   TestDies" in output
    wait_for(lambda: not is_running(int((tmp_path / "pid").read_text())), "klamm to stop")
