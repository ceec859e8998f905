# Bug: A transactional processor leaves auto-commit on, whose timer commits an order while its transaction may still abort.
# Report: https://github.com/apache/kafka/pull/9815
# Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic invoices
# Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic invoices --compare --fault 'delay-request api=Produce ms=7000' --fault 'drop-response api=OffsetCommit times=2 then=crash-client'

import os

from confluent_kafka import Consumer, Producer, TopicPartition
from plumbing import CLUSTER, RIGHT, WORKAROUNDS
from service import MANUAL, MEMBER, invoices, records

name = f"billing-{os.environ['KLAMM_INSTANCE']}"
producer = Producer(CLUSTER | WORKAROUNDS | {"transactional.id": name})
producer.init_transactions()
consumer = Consumer(MANUAL if RIGHT else MEMBER)
consumer.subscribe(["orders"])

# An error ends the process, and the next one aborts the transaction.
for order in records(consumer):
    producer.begin_transaction()
    for invoice in invoices(order):
        producer.produce("invoices", invoice, order.key())
    done = TopicPartition(order.topic(), order.partition(), order.offset() + 1)
    producer.send_offsets_to_transaction([done], consumer.consumer_group_metadata())
    producer.commit_transaction()
consumer.close()
