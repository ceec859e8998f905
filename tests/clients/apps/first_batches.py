"""first_batches.py TOPIC [workaround]: sends four batches from a new idempotent producer.

It prints each delivery report. If the first batch is refused and the others are accepted,
librdkafka reports all four as delivered. The workaround is to have one request in flight at a time.
"""

import os
import sys

from confluent_kafka import Producer

topic, *workaround = sys.argv[1:]
config = {
    "bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"],
    "enable.idempotence": True,
    "batch.num.messages": 1,
}
if workaround:
    config["max.in.flight.requests.per.connection"] = 1
producer = Producer(config)


def report(error, message):
    print(message.value().decode(), error.name() if error else "delivered")


for value in ("one", "two", "three", "four"):
    producer.produce(topic, value, partition=0, on_delivery=report)
producer.flush()
