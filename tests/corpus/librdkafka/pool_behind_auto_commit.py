# Bug: It hands orders to a thread pool and polls on, so the timer of auto-commit commits those that the pool still holds.
# Report: https://github.com/confluentinc/confluent-kafka-dotnet/issues/527
# Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once,unordered
# Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once,unordered --fault 'observe delivery=true then=freeze-client,thaw-client then.1.after_ms=20 then.2.after_ms=6000' --fault 'drop-response api=OffsetCommit times=2 then=crash-client'

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Consumer
from plumbing import RIGHT
from service import MEMBER, file_invoices, polls

pool = ThreadPoolExecutor(2)
pending = deque()


def charge(order):
    for _ in range(3):
        time.sleep(0.02)  # Calls to other services.
    file_invoices(order)


def finish_oldest():
    order, work = pending.popleft()
    work.result()
    if RIGHT:
        consumer.store_offsets(order)


def drain(_consumer, _partitions):
    while pending:
        finish_oldest()


consumer = Consumer(MEMBER | {"enable.auto.offset.store": not RIGHT})
consumer.subscribe(["orders"], on_revoke=drain)

for order in polls(consumer):
    if order is not None:
        pending.append((order, pool.submit(charge, order)))
    while pending and pending[0][1].done():
        finish_oldest()

# Closing revokes the partitions, and so drains the pool before the last commit.
consumer.close()
