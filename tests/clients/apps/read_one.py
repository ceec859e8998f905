"""read_one.py TOPIC [workaround]: joins the group of the topic's name, and prints the first value.

It prints errors too, and polls on. If its OffsetFetch is answered with NOT_COORDINATOR, librdkafka
stays in the group and fetches nothing. The workaround is to assign the same partitions again on
that error. Subscribing afresh is slow: the old coordinator refuses the LeaveGroup, so the new one
waits for the member's session to time out.
"""

import os
import sys

from confluent_kafka import Consumer, KafkaError

topic, *workaround = sys.argv[1:]
consumer = Consumer(
    {
        "bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"],
        "group.id": topic,
        "auto.offset.reset": "earliest",
        "heartbeat.interval.ms": 500,
    }
)
consumer.subscribe([topic])

while error := (message := consumer.poll()).error():
    print(error.name(), flush=True)
    if workaround and error.code() == KafkaError.NOT_COORDINATOR:
        partitions = consumer.assignment()
        consumer.assign(partitions)
print(message.value().decode())
consumer.close()
