"""Moves 10 from bob to alice. If it dies between the debit and the credit, bob pays twice.

klamm sweep --crash --topic ledger -- python examples/sweep/transfer.py wrong|right
"""

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from settings import CLUSTER, READER, RIGHT, until_the_end

TRANSFER = b"transfer-1"


def book(producer: Producer) -> None:
    for entry in ("bob -10", "alice +10"):
        producer.produce("ledger", entry, key=TRANSFER)
        producer.flush()


def is_booked() -> bool:
    consumer = Consumer({**READER, "group.id": "teller"})
    consumer.assign([TopicPartition("ledger", 0, OFFSET_BEGINNING)])
    found = any(entry.key() == TRANSFER for entry in until_the_end(consumer))
    consumer.close()
    return found


if RIGHT:
    teller = Producer({**CLUSTER, "transactional.id": "teller"})
    # This settles what an earlier run left open, so only now can the ledger be trusted.
    teller.init_transactions()
    if not is_booked():
        teller.begin_transaction()
        book(teller)
        teller.commit_transaction()
else:
    book(Producer({**CLUSTER, "enable.idempotence": True}))
