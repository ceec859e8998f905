"""What these programs share: the cluster, the form to take, and a way to read a topic to its end."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

CLUSTER: dict[str, Any] = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
READER: dict[str, Any] = {
    **CLUSTER,
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "fetch.wait.max.ms": 20,
    "isolation.level": "read_committed",
}

if sys.argv[1:] not in (["wrong"], ["right"]):
    sys.exit(f"usage: {sys.argv[0]} wrong|right")
RIGHT = sys.argv[1] == "right"


def until_the_end(consumer: Consumer) -> Iterator[Message]:
    """Yields the records of the consumer's one partition."""
    while True:
        if (message := consumer.poll(1)) is None:
            continue
        if (error := message.error()) is None:
            yield message
        elif error.code() == KafkaError._PARTITION_EOF:
            return
        else:
            raise KafkaException(error)
