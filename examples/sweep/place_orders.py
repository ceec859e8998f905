"""Writes the input of pipeline.py and sink.py."""

import os

from confluent_kafka import Producer

producer = Producer({"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]})
for item in ("apples", "pears"):
    producer.produce("orders", item)
producer.flush()
