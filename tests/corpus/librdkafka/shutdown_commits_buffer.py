# Bug: On SIGTERM a sink commits its position and exits, while the last orders are only in its buffer.
# Report: https://github.com/micronaut-projects/micronaut-kafka/issues/607
# Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once
# Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once --fault 'observe delivery=true then=stop-client then.after_ms=200'

import time

from confluent_kafka import Consumer
from plumbing import RIGHT
from service import MANUAL, commit, file_invoices, polls

MAX_RECORDS = 100
MAX_SECONDS = 1

consumer = Consumer(MANUAL)
consumer.subscribe(["orders"])
buffer = []
due = 0

for order in polls(consumer):
    if order is not None:
        if not buffer:
            due = time.monotonic() + MAX_SECONDS
        buffer.append(order)
    if buffer and (len(buffer) >= MAX_RECORDS or time.monotonic() >= due):
        file_invoices(*buffer)
        buffer.clear()
        commit(consumer)

if RIGHT:
    file_invoices(*buffer)
commit(consumer)
consumer.close()
