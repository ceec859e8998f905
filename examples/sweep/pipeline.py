"""Turns orders into invoices. If it dies after its output and before its offsets, it bills twice.

klamm sweep --crash --before 'python examples/sweep/place_orders.py' \\
    -- python examples/sweep/pipeline.py wrong|right
"""

from confluent_kafka import Consumer, Producer
from settings import CLUSTER, READER, RIGHT, until_the_end

# Without the limit, librdkafka hangs for ten minutes when a group's coordinator crashes.
producer = Producer({**CLUSTER, "transactional.id": "billing", "connections.max.idle.ms": 10_000})
producer.init_transactions()
consumer = Consumer({**READER, "group.id": "billing"})
consumer.subscribe(["orders"])

if orders := list(until_the_end(consumer)):
    producer.begin_transaction()
    for order in orders:
        producer.produce("invoices", b"invoice for " + (order.value() or b""))
    offsets = consumer.position(consumer.assignment())
    if RIGHT:
        group = consumer.consumer_group_metadata()
        producer.send_offsets_to_transaction(offsets, group)
        producer.commit_transaction()
    else:
        producer.commit_transaction()
        consumer.commit(offsets=offsets, asynchronous=False)
consumer.close()
