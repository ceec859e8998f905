"""send_offsets.py TOPIC [workaround]: commits two transactions, each with a record and an offset.

The group has the topic's name. If its coordinator leaves the cluster between the two, librdkafka's
second `send_offsets_to_transaction` ignores its time-out, and waits until one of the producer's
connections opens or closes. The workaround is to close idle connections. One that waits for a
response counts as idle too, so the limit must be longer than the slowest response.
"""

import os
import sys

from confluent_kafka import Consumer, Producer, TopicPartition

TIMEOUT = 3

topic, *workaround = sys.argv[1:]
cluster = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
consumer = Consumer(cluster | {"group.id": topic})
group = consumer.consumer_group_metadata()
consumer.close()

config = cluster | {"transactional.id": f"{topic}-writer"}
if workaround:
    config["connections.max.idle.ms"] = 1000
producer = Producer(config)
producer.init_transactions()

for offset in (1, 2):
    producer.begin_transaction()
    # This stands for any refresh of the metadata, which tells the producer who has left.
    producer.list_topics(topic)
    producer.produce(topic, str(offset), partition=0)
    producer.flush()
    print("sending offset", offset, flush=True)
    producer.send_offsets_to_transaction([TopicPartition(topic, 0, offset)], group, TIMEOUT)
    producer.commit_transaction()
    print("committed", flush=True)
