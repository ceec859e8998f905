"""close_unpolled.py TOPIC ROUNDS [workaround]: closes KIP-848 consumers with an assignment due.

`close` then runs on_assign and on_revoke, and shuts the group down without waiting for the second.
A call into librdkafka at that very moment is never answered. That is rare, so the program tries
many times, and its on_revoke makes many calls. A `close` that hangs ends the program with status 1
and a traceback. The workaround is to unsubscribe and poll before closing.
"""

import faulthandler
import os
import sys
import time
import uuid

from confluent_kafka import Consumer, KafkaException, TopicPartition

topic, rounds, *workaround = sys.argv[1:]
cluster = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}


def on_revoke(consumer, partitions):
    deadline = time.monotonic() + 0.05
    try:
        while time.monotonic() < deadline:
            consumer.assignment()
        print("revoked", flush=True)
    except KafkaException:
        print("revoked after shutdown", flush=True)


for _ in range(int(rounds)):
    group = uuid.uuid4().hex
    consumer = Consumer(cluster | {"group.id": group, "group.protocol": "consumer"})
    consumer.subscribe([topic], on_revoke=on_revoke)
    # This stands for a start-up that ends before the first poll. The first call is served once the
    # consumer is connected; the pause lets the assignment arrive.
    consumer.committed([TopicPartition(topic, 0)])
    time.sleep(0.1)
    if workaround:
        consumer.unsubscribe()
        consumer.poll(0.1)
    # The hang holds the interpreter's lock, so no Python thread could time it.
    faulthandler.dump_traceback_later(5, exit=True, file=sys.stdout)
    consumer.close()
    faulthandler.cancel_dump_traceback_later()
