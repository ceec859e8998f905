"""The never-ending services in `services`. Each function builds one, and returns its shell line."""

import shlex
import shutil
import sys

from toolchains import HERE, KAFKA_VERSION, Go, Java, cached, run

SERVICES = HERE / "services"

SPRING_BOOT = "org.springframework.boot:spring-boot-starter-kafka:4.2.0"
# Spring's Logback needs SLF4J 2, and `Java.of` would bring in 1.7.
SLF4J = "org.slf4j:slf4j-api:2.0.20"
QUIX = ("quixstreams==3.28.1", "confluent-kafka==2.12.2")


def shell_line(*words):
    return shlex.join(map(str, words))


def streams(*arguments):
    """Kafka Streams. The arguments are `processing.guarantee`, and then any `name=value`."""
    java = Java.of(f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}")
    return shell_line(*java.command("Invoicing", SERVICES / "Invoicing.java"), *arguments)


def spring(exactly_once: bool):
    """Spring Boot, with a `@KafkaListener` and a `KafkaTemplate`."""
    java = Java.of(SPRING_BOOT, SLF4J)
    command = java.command("billing.SpringBilling", SERVICES / "SpringBilling.java")
    transactions = (
        # Spring fills in the variable, not the shell.
        "--spring.kafka.producer.transaction-id-prefix=billing-${KLAMM_INSTANCE}-",
        "--spring.kafka.consumer.isolation-level=read_committed",
    )
    return shell_line(*command, *(transactions if exactly_once else ()))


def quix(guarantee):
    """Quix Streams, `exactly-once` or `at-least-once`."""

    # It needs another confluent-kafka than the tests do.
    def install(folder):
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check", *QUIX)

    python = cached("quix", QUIX, install) / "bin" / "python"
    return shell_line(python, SERVICES / "quix_billing.py", guarantee)


def franz_go():
    """A franz-go `GroupTransactSession`."""
    source = SERVICES / "worker" / "main.go"

    def build(folder):
        go = Go()
        shutil.copy(source, go.module(folder))
        # The source is in no module of the tree, so nothing else vets it.
        go.run("vet", cwd=folder)
        go.run("build", "-o", "worker", cwd=folder)

    inputs = [source, Go.MODULE / "go.mod", Go.MODULE / "go.sum"]
    return shell_line(cached("worker", inputs, build) / "worker")
