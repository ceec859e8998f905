"""Turns each order into an invoice, in a transaction. Kafka can fence a zombie only by its generation.

klamm sweep --topic orders:2 --input orders=examples/services/orders.txt --instances 2 \\
    --service 'python examples/services/billing.py wrong|right'
"""

import json
import os
import signal
import time
import uuid

from common import CLUSTER, is_right, records, subscribe
from confluent_kafka import Producer, TopicPartition

right = is_right()
name = f"billing-{os.environ['KLAMM_INSTANCE']}"
producer = Producer({**CLUSTER, "transactional.id": name})
producer.init_transactions()
consumer = subscribe("billing", "orders")
# The consumer has not joined yet, so this has no generation.
group = consumer.consumer_group_metadata()

for order in records(consumer):
    if right:
        group = consumer.consumer_group_metadata()
    producer.begin_transaction()
    item = (order.value() or b"").decode()
    invoice = {"id": str(uuid.uuid4()), "item": item, "at": time.time()}
    producer.produce("invoices", json.dumps(invoice))
    done = TopicPartition("orders", order.partition() or 0, (order.offset() or 0) + 1)
    # librdkafka can hang here for good when the group's coordinator is lost. The alarm then ends the process.
    signal.alarm(10)
    producer.send_offsets_to_transaction([done], group)
    signal.alarm(0)
    producer.commit_transaction()
