"""abort_during_retry.py TOPIC [workaround]: sends three values, one in each transaction.

It aborts a transaction whose value is not delivered within a second, and prints how each ended.
If that value was stored and only its response was lost, librdkafka gives its sequence number to the
next value, which the broker takes for a retry. The workaround is to flush before aborting.
"""

import os
import sys

from confluent_kafka import Producer

topic, *workaround = sys.argv[1:]
producer = Producer(
    {
        "bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"],
        "transactional.id": topic,
        # A retry is still waiting when the program gives up.
        "retry.backoff.ms": 3000,
        "retry.backoff.max.ms": 3000,
    }
)
producer.init_transactions()


def report(error, message):
    print(message.value().decode(), error.name() if error else "delivered")


def begin(value):
    producer.begin_transaction()
    producer.produce(topic, value, partition=0, on_delivery=report)


def commit():
    producer.commit_transaction()
    print("committed")


begin("one")
commit()

begin("two")
if producer.flush(1) == 0:
    commit()
else:
    if workaround:
        producer.flush()
    producer.abort_transaction()
    print("aborted")

begin("three")
commit()
