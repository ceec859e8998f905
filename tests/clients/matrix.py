"""The clients under test, and how to talk to their drivers.

A driver finds the cluster in KAFKA_BOOTSTRAP_SERVERS, reads one command a line, and answers each
with `ok WORDS` or `error TEXT`. It lets its producer create topics, and leaves every other setting at the default.
With KLAMM_CA and SASL_MECHANISM, it logs in over SASL_SSL as alice:secret.

    open CODEC MODE TRANSACTIONAL_ID     a new producer; MODE is default, idempotent or transactional
    send TOPIC KEY VALUE                 waits for the delivery; answers PARTITION OFFSET
    begin, commit, abort
    consume TOPIC GROUP PROTOCOL COUNT   joins, reads COUNT committed values from the group's
                                         offsets or the start, commits and leaves; answers the values
"""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from cluster import PATIENCE
from toolchains import HERE, KAFKA_CLIENTS, Go, Java, cached, debian_program, node_with_kafkajs, run

DRIVERS = HERE / "drivers"


def java(artifact):
    return Java.of(artifact).command("Driver", DRIVERS / "Driver.java")


def python(name):
    return [sys.executable, DRIVERS / f"with_{name}.py"]


def old_confluent_kafka(version):
    install = [sys.executable, "-m", "pip", "install", "--quiet", f"confluent-kafka=={version}"]
    folder = cached("confluent-kafka", [version], lambda into: run(*install, "--target", into))
    return ["env", f"PYTHONPATH={folder}", *python("confluent_kafka")]


def kcat():
    debian_program("kcat")
    return python("kcat")


def kafkajs(version):
    return [*node_with_kafkajs(version), DRIVERS / "with_kafkajs.js"]


@dataclass(frozen=True)
class Client:
    name: str
    command: Callable[[], list]
    codecs: tuple = ("gzip", "snappy", "lz4", "zstd")
    protocols: tuple = ("classic",)
    exactly_once: bool = True
    """Whether it has idempotence and transactions."""
    mechanism: str = "PLAIN"
    """The one with which its driver logs in."""
    old: bool = False
    """Whether a later release is tested too. Then this one needs --full."""

    def case(self, *others):
        """The parameters of a test: this client, and then the others."""
        marks = [pytest.mark.full] if self.old else []
        return pytest.param(self, *others, id="-".join([self.name, *others]), marks=marks)


BOTH = ("classic", "consumer")
CLIENTS = [
    Client("java", lambda: java(KAFKA_CLIENTS), protocols=BOTH, mechanism="SCRAM-SHA-512"),
    Client(
        "java-3",
        lambda: java("org.apache.kafka:kafka-clients:3.9.1"),
        mechanism="SCRAM-SHA-256",
        old=True,
    ),
    Client(
        "confluent-kafka",
        lambda: python("confluent_kafka"),
        protocols=BOTH,
        mechanism="SCRAM-SHA-256",
    ),
    Client(
        "confluent-kafka-old",
        lambda: old_confluent_kafka("2.6.1"),
        mechanism="OAUTHBEARER",
        old=True,
    ),
    Client("kafka-python", lambda: python("kafka_python"), mechanism="SCRAM-SHA-256"),
    Client("aiokafka", lambda: python("aiokafka"), mechanism="SCRAM-SHA-512"),
    Client("kcat", kcat),
    Client("kafkajs", lambda: kafkajs("2.2.4"), codecs=("gzip",), mechanism="SCRAM-SHA-256"),
    Client(
        "franz-go", lambda: [Go().build(), "franz-go"], protocols=BOTH, mechanism="SCRAM-SHA-512"
    ),
    Client("sarama", lambda: [Go().build(), "sarama"]),
    Client("kafka-go", lambda: [Go().build(), "kafka-go"], exactly_once=False),
]


class ClientError(Exception):
    pass


class Driver:
    def __init__(self, client, bootstrap, ca=None):
        security = {"KLAMM_CA": ca, "SASL_MECHANISM": client.mechanism} if ca else {}
        self.process = subprocess.Popen(
            client.command(),
            env=os.environ | {"KAFKA_BOOTSTRAP_SERVERS": bootstrap} | security,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __call__(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], f"no answer to {words[0]}"
        line = self.process.stdout.readline()
        if line.startswith("error"):
            raise ClientError(line)
        assert line.startswith("ok"), f"the driver answered {words[0]} with {line!r}"
        return line.split()[1:]

    def open(self, mode="default", codec="none", transactional_id="-"):
        self("open", codec, mode, transactional_id)
        return self

    def send(self, topic, value, key="key"):
        return tuple(map(int, self("send", topic, key, value)))

    def consume(self, topic, count, protocol="classic"):
        return self("consume", topic, f"{topic}-readers", protocol, count)

    def stop(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
