"""Pays a refund. A commit that timed out may have taken effect, so starting over pays twice.

klamm sweep -- python examples/sweep/commit_timeout.py wrong|right
"""

from confluent_kafka import KafkaException, Producer
from settings import CLUSTER, RIGHT


def begin_refund() -> Producer:
    producer = Producer({**CLUSTER, "transactional.id": "refunds"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("refunds", "alice +10")
    producer.flush()
    return producer


producer = begin_refund()
while True:
    try:
        producer.commit_transaction(2)
        break
    except KafkaException as failure:
        if not failure.args[0].retriable():
            raise
        print("the commit timed out")
        if not RIGHT:
            producer = begin_refund()
