# Bug: It leaves auto.offset.reset at latest, so it skips what a new partition holds by the time that it is assigned.
# Report: https://github.com/apache/kafka/pull/10167
# Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic invoices --before 'start-group billing' --promise at-least-once
# Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic invoices --before 'start-group billing' --promise at-least-once --fault 'observe input=true then=add-partition'

from confluent_kafka import Consumer, Producer
from plumbing import CLUSTER, RIGHT, raise_if_failed
from service import MANUAL, commit, invoices, records

producer = Producer(CLUSTER)
consumer = Consumer(MANUAL | {"auto.offset.reset": "earliest" if RIGHT else "latest"})
consumer.subscribe(["orders"])

for order in records(consumer):
    for invoice in invoices(order):
        producer.produce("invoices", invoice, order.key(), on_delivery=raise_if_failed)
    producer.flush()
    commit(consumer)
consumer.close()
