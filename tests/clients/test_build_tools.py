"""A sweep that fails must fail the build, under Gradle and under each Surefire."""

import re
import shlex
from pathlib import Path

import pytest

from manual import repeat_line
from packages import JAR_VERSION, installed_jar
from toolchains import CACHE, KAFKA_CLIENTS, KAFKA_VERSION, Java, gradle, run

pytestmark = pytest.mark.full

ORDERS = """
package shop;

import java.util.Map;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

class Orders {
    @klamm.KlammTest("--topic orders")
    static class Base {
        klamm.Klamm klamm;
    }

    static void order(String bootstrap) throws Exception {
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap, "enable.idempotence", false);
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>("orders", "pizza")).get();
        }
    }
}

class NAME extends Orders.Base {
    @klamm.KlammSweep("--try request-lost,response-lost")
    void doubles(PARAMETER) throws Exception {
        Orders.order(klamm.bootstrap());
    }
}
"""
OTHER = "class OtherTest { @org.junit.jupiter.api.Test void passes() {} }"
FINDING = "FAILED: duplicate in orders"
ONE_RUN = "1 run of the 2 planned (KLAMM_ONLY): 0 passed, 1 failed"


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def add_swept_test(project: Path, name: str = "OrdersTest", parameter: str = "") -> None:
    source = ORDERS.replace("NAME", name).replace("PARAMETER", parameter)
    write(project / f"src/test/java/shop/{name}.java", source)


def shell(line: str, folder: Path, status: int = 0) -> str:
    env = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    return run("sh", "-c", f"{line} 2>&1", cwd=folder, env=env, status=status)


POM = """<project><modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>shop</artifactId><version>1</version><packaging>pom</packaging>
  <modules><module>other</module><module>orders</module></modules>
  <properties><maven.compiler.release>17</maven.compiler.release></properties>
  <dependencies>
    <dependency><groupId>klamm</groupId><artifactId>klamm-junit</artifactId>
      <version>{klamm}</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-clients</artifactId>
      <version>{kafka}</version></dependency>
    <dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId>
      <version>5.10.2</version></dependency>
  </dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
    <plugin><artifactId>maven-jar-plugin</artifactId><version>3.4.2</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>{surefire}</version></plugin>
    <plugin><artifactId>maven-failsafe-plugin</artifactId><version>{surefire}</version>
      <executions><execution><goals><goal>integration-test</goal><goal>verify</goal></goals>
      </execution></executions></plugin>
  </plugins></build></project>"""
MODULE = """<project><modelVersion>4.0.0</modelVersion><artifactId>{}</artifactId>
  <parent><groupId>shop</groupId><artifactId>shop</artifactId><version>1</version></parent>
</project>"""


@pytest.mark.parametrize(
    ("plugin", "version"),
    [
        *(("surefire", it) for it in ["2.22.2", "3.0.0-M4", "3.2.5", "3.5.3", "3.6.1"]),
        *(("failsafe", it) for it in ["3.0.0-M4", "3.6.1"]),
    ],
)
def test_maven_fails_and_the_line_repeats_one_run(
    klamm_binary: str, tmp_path: Path, plugin: str, version: str
) -> None:
    installed_jar(klamm_binary)
    pom = POM.format(klamm=JAR_VERSION, kafka=KAFKA_VERSION, surefire=version)
    write(tmp_path / "pom.xml", pom)
    for module in ("other", "orders"):
        write(tmp_path / module / "pom.xml", MODULE.format(module))
    write(tmp_path / "other/src/test/java/OtherTest.java", OTHER)
    name = "OrdersTest" if plugin == "surefire" else "OrdersIT"
    add_swept_test(tmp_path / "orders", name, "klamm.Klamm klamm")

    output = shell("mvn -B verify", tmp_path, status=1)

    assert FINDING in output
    assert "Failures: 1, Errors: 0" in output
    assert ONE_RUN in shell(f"{repeat_line(output)} -B", tmp_path, status=1)
    # Its runs have passed, which must not make the verdict a flake.
    with_reruns = f"mvn -B verify -pl orders -D{plugin}.rerunFailingTestsCount=2"
    for parameter in ("klamm.Klamm klamm", ""):
        add_swept_test(tmp_path / "orders", name, parameter)
        output = shell(with_reruns, tmp_path, status=1)
        assert FINDING in output
        assert output.count("[2/2] ") == 1


BUILD = """
allprojects {{
    apply plugin: 'java'
    dependencies {{ testImplementation files('{classpath}'.split(':')) }}
    tasks.register('kafkaTest', Test) {{
        testClassesDirs = sourceSets.test.output.classesDirs
        classpath = sourceSets.test.runtimeClasspath
    }}
    tasks.withType(Test).configureEach {{ useJUnitPlatform() }}
}}
"""
SETTINGS = """
include 'other', 'services', 'services:other', 'renamed'
project(':renamed').projectDir = file('apps/orders')
buildCache { local { directory = file('cache') } }
"""
PROPERTIES = "org.gradle.daemon=false\norg.gradle.caching=true\norg.gradle.configuration-cache=true"


@pytest.fixture(params=["8.11.1", "9.3.1"])
def build(request: pytest.FixtureRequest, klamm_binary: str, tmp_path: Path) -> Path:
    """A Gradle build of several projects, with its caches on. None has a swept test yet."""
    junit = [
        "org.junit.jupiter:junit-jupiter:6.1.3",
        "org.junit.platform:junit-platform-launcher:6.1.3",
    ]
    classpath = f"{Java.of(KAFKA_CLIENTS, *junit).classpath}:{installed_jar(klamm_binary)}"
    write(tmp_path / "build.gradle", BUILD.format(classpath=classpath))
    write(tmp_path / "settings.gradle", SETTINGS)
    write(tmp_path / "gradle.properties", PROPERTIES)
    command = [gradle(request.param), "--offline", "--gradle-user-home", CACHE / "gradle-home"]
    write(tmp_path / "gradlew", f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"')
    (tmp_path / "gradlew").chmod(0o755)
    (tmp_path / "apps/orders").mkdir(parents=True)
    for project in ("other", "services/other"):
        write(tmp_path / project / "src/test/java/OtherTest.java", OTHER)
    return tmp_path


def test_gradle_shows_the_verdict_and_the_line_repeats_one_run_in_any_project(build: Path) -> None:
    for project in (".", "services", "apps/orders"):
        add_swept_test(build / project)

    output = shell("./gradlew kafkaTest --continue", build, status=1)

    assert output.count("the sweep's verdict FAILED") == output.count(FINDING) == 3
    lines = set(re.findall(r"KLAMM_ONLY=.*kafkaTest.*", output))
    assert len(lines) == 3
    for line in lines:
        again = shell(f"{line} --continue", build, status=1)
        assert again.count(ONE_RUN) == 1
        assert "No tests found" not in again


def test_gradle_takes_no_single_run_for_the_sweep(build: Path) -> None:
    add_swept_test(build)

    output = shell("KLAMM_ONLY='Produce orders/0 #1, request lost' ./gradlew :test", build, 1)

    assert "passed the run of KLAMM_ONLY" in output
    assert FINDING in output
    assert FINDING in shell("./gradlew :test", build, status=1)


def test_under_klamm_gradle_runs_the_test_and_leaves_no_pass(
    build: Path, klamm_binary: str
) -> None:
    add_swept_test(build)
    sweep = f"{klamm_binary} sweep --topic orders --try response-lost -- ./gradlew :test"

    line = re.search(r"klamm (run .*)", shell(sweep, build, status=3))[1]

    assert "failed: duplicate in orders" in shell(f"{klamm_binary} {line}", build, status=3)
    assert FINDING in shell("./gradlew :test", build, status=1)
    assert FINDING in shell("./gradlew :cleanTest :test", build, status=1)
    # klamm cannot see that this is Gradle.
    write(build / "script", "./gradlew :test")
    assert FINDING in shell(f"{klamm_binary} run -- sh script", build, status=1)


def test_under_klamm_gradle_runs_a_test_that_has_passed(build: Path, klamm_binary: str) -> None:
    test = "./gradlew :other:test"
    shell(test, build)

    output = shell(f"{klamm_binary} run --check 'cd . && {test}' -- {test}", build)

    assert output.count("2 actionable tasks: 1 executed") == 2
