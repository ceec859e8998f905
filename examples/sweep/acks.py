"""Records two payments. With acks=1, a leader that crashes takes an acknowledged one with it.

klamm sweep --promise at-least-once -- python examples/sweep/acks.py wrong|right
"""

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from settings import CLUSTER, RIGHT


def confirm(error: KafkaError | None, payment: Message) -> None:
    if error:
        raise KafkaException(error)
    print(f"told the customer that {payment.value()!r} is safe")


# Idempotence needs acks=all, so only the right form can have it.
safety = {"acks": "all", "enable.idempotence": True} if RIGHT else {"acks": "1"}
producer = Producer({**CLUSTER, **safety})
for customer in ("alice", "bob"):
    producer.produce("payments", f"{customer} pays 10", on_delivery=confirm)
    producer.flush()
