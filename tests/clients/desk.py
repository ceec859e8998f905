"""Runs klamm on small Python programs."""

import json
import os
import shlex
import subprocess
import sys
import textwrap

PRELUDE = """
import os, sys, time, uuid
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

KAFKA = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"], "log_level": 0}
QUICK = {**KAFKA, "reconnect.backoff.ms": 10, "retry.backoff.ms": 10}
SAFE = {**QUICK, "enable.idempotence": True}
READER = {**QUICK, "group.id": "app", "auto.offset.reset": "earliest", "enable.auto.commit": False,
          "enable.partition.eof": True, "fetch.wait.max.ms": 20}
admin = AdminClient(KAFKA)

def create(topic, **config):
    config = {name.replace("_", "."): value for name, value in config.items()}
    admin.create_topics([NewTopic(topic, 1, config=config)])[topic].result()

def delete(topic):
    admin.delete_topics([topic])[topic].result()

def send(producer, topic, *values, key=None):
    for value in values:
        producer.produce(topic, value, key)
        producer.flush()

def transactional(name, **settings):
    producer = Producer({**QUICK, "transactional.id": name, **settings})
    producer.init_transactions()
    return producer

def read(consumer):
    while True:
        if (message := consumer.poll(1)) is not None:
            if message.error():
                return
            yield message

def has_a_fault():
    return "api=" in os.popen("klamm fault list").read()

def count_runs():
    "Which start of this program it is, over the whole sweep."
    with open("starts", "a") as starts:
        starts.write(".")
        return starts.tell()
"""
SEED = 'send(Producer(SAFE), "orders", "apples", "pears")'


class Desk:
    """Runs klamm in a folder of its own, on Python programs that begin with PRELUDE."""

    def __init__(self, binary, folder):
        self.binary = binary
        self.folder = folder
        self.env = os.environ | {"PATH": f"{os.path.dirname(binary)}:{os.environ['PATH']}"}

    def program(self, source, name="app.py"):
        (self.folder / name).write_text(PRELUDE + textwrap.dedent(source))
        return [sys.executable, name]

    def shell(self, line, status):
        done = subprocess.run(
            line,
            shell=True,
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
        return done

    def klamm(self, status, subcommand, source, *flags):
        return self.shell(
            shlex.join([self.binary, subcommand, *flags, "--", *self.program(source)]), status
        )

    def sweep(self, status, source, *flags):
        return json.loads(self.klamm(status, "sweep", source, "--json", *flags).stdout)

    def seed(self):
        return ["--before", shlex.join(self.program(SEED, "seed.py"))]

    def repeat(self, failure):
        """The line that a failure comes with must fail in the same way."""
        last = self.shell(failure["command"], 3).stderr.splitlines()[-1]
        assert last.startswith("klamm: failed: " + failure["reason"].split(" in ")[0])
