# Bug: One handler of errors surrounds a whole batch, so a record that cannot be parsed takes the good orders beside it along.
# Report: https://github.com/odpi/egeria-connector-ibm-information-server/issues/324
# Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once --try +bad-records
# Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --output effects=effects --promise at-least-once --fault 'observe input=true then=write-bad-record then.flaw=garbage-value'

import sys

from confluent_kafka import Consumer
from plumbing import RIGHT, effect
from service import MANUAL, checked, commit, invoice, invoices, stopping

consumer = Consumer(MANUAL)
consumer.subscribe(["orders"])

while not stopping.is_set():
    batch = [checked(message) for message in consumer.consume(100, timeout=0.5)]
    if not batch:
        continue
    try:
        lines = list(invoices(*batch)) if RIGHT else [invoice(order) for order in batch]
        for line in lines:
            effect(line)
    except ValueError as error:
        print(f"skipping bad input: {error}", file=sys.stderr)
    commit(consumer)
consumer.close()
