"""Publishes an outbox of payments, for accounts.py. flush() does not say that a write has failed.

klamm sweep --topic payments --promise at-least-once \\
    --before 'python examples/services/bank.py fill' --check 'python examples/services/bank.py check' \\
    --service 'python examples/services/relay.py wrong|right' \\
    --service 'python examples/services/accounts.py wrong|right'
"""

import time

from common import CLUSTER, is_right, open_database
from confluent_kafka import KafkaError, KafkaException, Message, Producer


def raise_errors(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


reports = {"on_delivery": raise_errors} if is_right() else {}
producer = Producer({**CLUSTER, **reports})
database = open_database()

while True:
    for number, amount in database.execute("SELECT id, amount FROM outbox").fetchall():
        producer.produce("payments", str(amount), key=str(number))
        producer.flush()
        with database:
            database.execute("DELETE FROM outbox WHERE id = ?", [number])
    time.sleep(0.2)
