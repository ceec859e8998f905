# Bug: A sink that must give up a partition commits its position there, and discards the orders that it has buffered from it.
# Report: https://github.com/redpanda-data/connect/pull/4009
# Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once
# Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once --fault 'observe input=true then=stop-client then.restart=false' --fault 'observe input=true skip=1 then=start-client' --fault 'observe rebalance=true after=2 ms=25 then=write-input'

import time

from confluent_kafka import Consumer
from plumbing import RIGHT
from service import MANUAL, commit, file_invoices, polls

MAX_RECORDS = 100
MAX_SECONDS = 5

buffer = []
due = 0


def flush():
    file_invoices(*buffer)
    buffer.clear()
    commit(consumer)


def discard(_consumer, partitions):
    gone = {partition.partition for partition in partitions}
    buffer[:] = [order for order in buffer if order.partition() not in gone]


def hand_over(consumer, partitions):
    if not RIGHT:
        # The commit that follows covers these orders too, so the next owner never gets them.
        discard(consumer, partitions)
    flush()


consumer = Consumer(MANUAL | {"partition.assignment.strategy": "cooperative-sticky"})
consumer.subscribe(["orders"], on_revoke=hand_over, on_lost=discard)

for order in polls(consumer):
    if order is not None:
        if not buffer:
            due = time.monotonic() + MAX_SECONDS
        buffer.append(order)
    if buffer and (len(buffer) >= MAX_RECORDS or time.monotonic() >= due):
        flush()

flush()
consumer.close()
