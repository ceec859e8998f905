"""What the services share: the default settings, SIGTERM, and turning orders into invoices."""

import json
import signal
import sys
import threading
import uuid
from datetime import UTC, datetime

from confluent_kafka import KafkaError, KafkaException
from plumbing import CLUSTER, effect

MEMBER = CLUSTER | {"group.id": "billing", "auto.offset.reset": "earliest"}
MANUAL = MEMBER | {"enable.auto.commit": False}

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())


def checked(message):
    """Any error ends the process, which is then started again."""
    if message is not None and message.error():
        raise KafkaException(message.error())
    return message


def polls(consumer):
    """Yields a record, or None after a short wait, until SIGTERM."""
    while not stopping.is_set():
        yield checked(consumer.poll(0.1))


def records(consumer):
    return (message for message in polls(consumer) if message is not None)


def commit(consumer):
    """Commits all that has been polled. A failure only means that records may come again."""
    try:
        consumer.commit(asynchronous=False)
    except KafkaException as error:
        if error.args[0].code() != KafkaError._NO_OFFSET:
            print(f"not committed: {error}", file=sys.stderr)


def invoice(message):
    """Raises ValueError if the record holds no order."""
    try:
        order = json.loads(message.value())
        fields = {"order": order["order"], "cents": order["cents"]}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{message.partition()}@{message.offset()} is no order") from error
    return json.dumps({"id": str(uuid.uuid4()), "at": datetime.now(UTC).isoformat(), **fields})


def invoices(*messages):
    """Yields an invoice for each order, and only logs the other records."""
    for message in messages:
        try:
            yield invoice(message)
        except ValueError as error:
            print(f"skipping a record: {error}", file=sys.stderr)


def file_invoices(*messages):
    for line in invoices(*messages):
        effect(line)
