"""What these programs share: the cluster, the form to take, effects, and reading to the end."""

import os
import sys
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException

if sys.argv[1:] not in (["wrong"], ["right"]):
    sys.exit(f"usage: {sys.argv[0]} wrong|right")
RIGHT = sys.argv[1] == "right"

CLUSTER = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
READER = CLUSTER | {
    "auto.offset.reset": "earliest",
    # With these two, a consumer learns at once that its input is done.
    "enable.partition.eof": True,
    "fetch.wait.max.ms": 20,
}
# These, and a flush before an abort, avoid the librdkafka faults of docs/compatibility.md.
WORKAROUNDS = {"max.in.flight.requests.per.connection": 1, "connections.max.idle.ms": 5000}
ORDERS = [f"order-{number}" for number in range(6)]
FOLDER = Path(os.environ["KLAMM_TMP"])
EFFECTS = FOLDER / "effects"


def effect(line):
    """Appends a line in one write, so that a kill leaves all of it or none."""
    with EFFECTS.open("a") as file:
        file.write(f"{line}\n")


def record_or_end(consumer):
    """Waits for a record, or for the end of a partition, which has an `error()`."""
    while (message := consumer.poll(1)) is None:
        pass
    if message.error() and message.error().code() != KafkaError._PARTITION_EOF:
        raise KafkaException(message.error())
    return message


def until_the_end(consumer):
    """Yields the records of the consumer's one partition."""
    while not (message := record_or_end(consumer)).error():
        yield message


def raise_if_failed(error, _message):
    """A delivery callback that makes `flush` raise the error."""
    if error:
        raise KafkaException(error)
