"""shout.py INPUT OUTPUT LAST [FATAL]: copies values in upper case, one in each transaction.

It ends after the value LAST. At FATAL it is killed, with output and offset sent but not committed.
"""

import os
import signal
import sys

from confluent_kafka import Consumer, Producer

source, sink, last, *fatal = sys.argv[1:]
cluster = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
producer = Producer(cluster | {"transactional.id": sink})
producer.init_transactions()
# As a static member, the next run need not wait for this one's session to time out.
member = {"group.id": sink, "group.instance.id": "only", "enable.auto.commit": False}
consumer = Consumer(cluster | member | {"auto.offset.reset": "earliest"})
consumer.subscribe([source])

value = None
while value != last:
    value = consumer.poll().value().decode()
    producer.begin_transaction()
    producer.produce(sink, value.upper())
    offsets = consumer.position(consumer.assignment())
    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
    producer.flush()
    if value in fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    producer.commit_transaction()
consumer.close()
