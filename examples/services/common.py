"""What these services share: the form to take, a consumer that never ends, and a database."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaException, Message

CLUSTER: dict[str, Any] = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}


def is_right() -> bool:
    if sys.argv[1:] not in (["wrong"], ["right"]):
        sys.exit(f"usage: {sys.argv[0]} wrong|right")
    return sys.argv[1] == "right"


def subscribe(group: str, topic: str) -> Consumer:
    settings = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({**CLUSTER, **settings})
    consumer.subscribe([topic])
    return consumer


def records(consumer: Consumer) -> Iterator[Message]:
    """Any error ends the process, which is then started again."""
    while True:
        if (message := consumer.poll(1)) is None:
            continue
        if error := message.error():
            raise KafkaException(error)
        yield message


def open_database() -> sqlite3.Connection:
    """KLAMM_TMP is new for each run, and all the processes of a run share it."""
    return sqlite3.connect(os.path.join(os.environ["KLAMM_TMP"], "shop.db"))
