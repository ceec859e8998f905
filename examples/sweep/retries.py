"""Sends three orders. Without idempotence, the retry of a write that did arrive is a second copy.

klamm sweep -- python examples/sweep/retries.py wrong|right
"""

from confluent_kafka import Producer
from settings import CLUSTER, RIGHT

producer = Producer({**CLUSTER, "enable.idempotence": RIGHT})
for number in range(1, 4):
    producer.produce("orders", f"order {number}")
    producer.flush()
