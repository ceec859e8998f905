"""The jar and its JUnit extension, as a user has them."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from cluster import is_running, wait_for
from manual import copy_example, extract, repeat_line, spoil
from packages import JAR_VERSION, installed_jar, maven
from toolchains import HERE, KAFKA_CLIENTS, ROOT, Java, run

OLDEST_JUNIT = "org.junit.platform:junit-platform-console-standalone:1.10.2"
CASES = HERE / "apps" / "JUnitCases.java"
POM = """<project><modelVersion>4.0.0</modelVersion>
  <parent><groupId>org.springframework.boot</groupId>
    <artifactId>spring-boot-starter-parent</artifactId><version>4.2.0</version></parent>
  <groupId>shop</groupId><artifactId>shop</artifactId>
  <properties><argLine>{flags} -Dlogging.level.root=error</argLine></properties>
  <dependencies>{klamm}
    <dependency><groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-kafka</artifactId></dependency>
    <dependency><groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-test</artifactId></dependency>
  </dependencies></project>"""
QUIET = '<configuration><root level="error"/></configuration>'


@pytest.fixture
def jar(klamm_binary):
    return installed_jar(klamm_binary)


@pytest.fixture
def project(jar, tmp_path):
    """The manual's examples, in a Maven project that has the newest JUnit."""
    page = (ROOT / "docs" / "test-suites.md").read_text()
    dependency = re.search(r"```xml\n(.*?)```", page, re.DOTALL)
    klamm = re.sub(r"<version>.*<", f"<version>{JAR_VERSION}<", dependency[1])
    (tmp_path / "pom.xml").write_text(POM.format(klamm=klamm, flags=" ".join(Java.FLAGS)))
    for folder in ("java", "resources"):
        (tmp_path / "src" / "test" / folder).mkdir(parents=True)
    extract("test-suites.md", tmp_path / "src" / "test" / "java", ".java")
    copy_example("spring", tmp_path / "src" / "test" / "java")
    (tmp_path / "src/test/resources/orders.txt").write_text("one pizza\ntwo salads\n")
    (tmp_path / "src/test/resources/logback-test.xml").write_text(QUIET)
    return tmp_path


@pytest.mark.full
def test_the_manual_passes_and_maven_ends_although_spring_keeps_its_context(project, request):
    if not request.config.option.whole_sweeps:
        sample = '"--input orders=src/test/resources/orders.txt --max-runs 12'
        sweep = project / "src/test/java/BillingSweepTest.java"
        spoil(sweep, '"--input orders=src/test/resources/orders.txt', sample)

    output = maven("test", cwd=project)

    assert "OrdersTest#anOrderIsStoredOnceWhateverHappens passed its sweep" in output
    assert "BillingSweepTest#everyOrderIsBilledAtLeastOnce passed its sweep" in output
    assert re.search(r"Tests run: 1, Failures: 0, .* in billing.BillingTest", output)


@pytest.mark.full
def test_the_manual_fails_as_it_says_and_the_line_repeats_one_run(project):
    sources = project / "src/test/java"
    spoil(sources / "OrdersTest.java", 'idempotence", true', 'idempotence", false')
    spoil(sources / "OrdersTest.java", "@KlammSweep", '@KlammSweep("--fail-fast")')
    spoil(sources / "Billing.java", ".join()", "")

    output = maven("test", "-Dtest=OrdersTest,BillingSweepTest", cwd=project, status=1)

    assert re.search(r"Tests run: \d+, Failures: 3, Errors: 0", output)
    assert re.search(r"KlammReport: *\nduplicate", output)
    assert Path(re.search(r"timeline: (.*)", output)[1]).exists()
    assert "FAILED: duplicate in orders" in output
    assert "FAILED: missing in invoices" in output
    line = repeat_line(output[output.index("FAILED: duplicate in orders") :])
    again = run("sh", "-c", f"{line} --batch-mode --offline", cwd=project, status=1)
    assert re.search(r"1 run of the \d+ planned \(KLAMM_ONLY\): 0 passed, 1 failed", again)


@pytest.fixture
def junit(jar, tmp_path):
    """The command that runs one class of JUnitCases.java."""
    libraries = Java.of(KAFKA_CLIENTS, OLDEST_JUNIT)
    launcher = Java(f"{libraries.classpath}:{jar}").command(
        "org.junit.platform.console.ConsoleLauncher", CASES
    )
    launcher.insert(1, f"-Djava.io.tmpdir={tmp_path}")
    flags = ["execute", "--disable-ansi-colors", "--disable-banner"]
    return lambda name: [*launcher, *flags, "--select-class", f"JUnitCases${name}"]


def test_the_handle_and_the_ways_to_get_one(junit, tmp_path):
    parallel = ["enabled=true", "mode.default=concurrent"]
    parallel = [f"--config=junit.jupiter.execution.parallel.{it}" for it in parallel]

    output = run(*junit("Handle"), *parallel, cwd=tmp_path)

    assert "[         0 tests failed" in output
    assert "[         9 tests successful" in output
    assert not list(tmp_path.glob("klamm-*"))


def test_how_a_run_can_end(junit, tmp_path):
    output = run(*junit("Endings"), cwd=tmp_path, status=1)

    def verdict(method):
        return re.search(rf"Endings#{method} (.*(?:\n(?!.*Endings#\w+ ).*)*)", output)[1]

    assert verdict("raises").startswith("passed its sweep")
    assert "FAILED: the test failed an assertion" in verdict("asserts")
    assert "Caused by: org.opentest4j.AssertionFailedError: no pizza" in output
    assert "FAILED: the test failed an assertion" in verdict("wraps")
    assert "FAILED: the test did not end within --timeout" in verdict("hangs")
    assert "the test's set-up raised IllegalStateException: no oven" in verdict("isUnprepared")
    assert "FAILED: duplicate in orders" in verdict("skipsUnderAFault")
    assert "unexpected argument '--crash'" in output
    assert "[         0 containers failed" in output
    assert "[         1 containers aborted" in output
    assert "[         6 tests failed" in output


def test_a_sweep_that_cannot_start_fails_as_a_test(junit, tmp_path):
    output = run(*junit("Unsafe"), cwd=tmp_path, env={"KLAMM_BINARY": "/nowhere"}, status=1)

    assert "cannot run klamm" in output
    assert "[         1 tests failed" in output


def test_under_klamm_the_cluster_is_that_one(junit, klamm_binary, tmp_path):
    fault = ["--fault", "drop-response api=Produce", "--deny", "duplicate"]
    line = shlex.join([klamm_binary, "run", *fault, "--", *junit("Unsafe")])

    output = run("sh", "-c", f"{line} 2>&1", cwd=tmp_path, status=3)

    assert "[         1 tests successful" in output
    assert "runs once and is not swept" in output
    assert "klamm: failed: duplicate in orders" in output


def test_klamm_outlives_its_thread_and_ends_when_the_jvm_is_killed(junit, tmp_path):
    with subprocess.Popen(junit("Waits"), stdout=subprocess.PIPE, text=True, cwd=tmp_path) as jvm:
        pid = int(jvm.stdout.readline())
        jvm.kill()

    wait_for(lambda: not is_running(pid), "klamm to stop")
