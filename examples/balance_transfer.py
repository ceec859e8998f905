"""Moves money from bob to alice in a transaction: a reader sees both halves or neither.

pip install confluent-kafka
klamm run -- python examples/balance_transfer.py
"""

import os

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import OFFSET_BEGINNING, NewTopic, TopicPartition

CLUSTER = {"bootstrap.servers": os.environ.get("KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:9092")}
TOPIC = "customer.balance"
PARTITIONS = 4


def begin_transfer(producer: Producer, amount: int) -> None:
    producer.begin_transaction()
    producer.produce(TOPIC, key="bob", value=f"-{amount}")
    producer.produce(TOPIC, key="alice", value=f"+{amount}")
    producer.flush()


def show(isolation: str) -> None:
    """Prints every record that a new consumer gets."""
    consumer = Consumer(
        {
            **CLUSTER,
            "group.id": "audit",
            "isolation.level": isolation,
            "enable.partition.eof": True,
        }
    )
    consumer.assign([TopicPartition(TOPIC, p, OFFSET_BEGINNING) for p in range(PARTITIONS)])
    changes, unread = [], set(range(PARTITIONS))
    while unread:
        if (message := consumer.poll(1)) is None:
            continue
        if (error := message.error()) is None:
            key, value = (
                (message.key() or b"").decode(),
                (message.value() or b"").decode(),
            )
            changes.append(f"{key} {value} (partition {message.partition()})")
        elif error.code() == KafkaError._PARTITION_EOF:
            unread.discard(message.partition() or 0)
        else:
            raise KafkaException(error)
    consumer.close()
    print(f"  {isolation}: {', '.join(sorted(changes)) or 'nothing'}")


def main() -> None:
    admin = AdminClient({**CLUSTER})
    admin.create_topics([NewTopic(TOPIC, PARTITIONS)])[TOPIC].result()
    producer = Producer(
        {
            **CLUSTER,
            "transactional.id": "teller",
            "acks": "all",
            "partitioner": "murmur2_random",
        }
    )
    producer.init_transactions()

    begin_transfer(producer, 10)
    print("A transfer of 10 is open")
    show("read_committed")

    producer.commit_transaction()
    print("It is committed")
    show("read_committed")

    begin_transfer(producer, 99)
    producer.abort_transaction()
    print("A transfer of 99 is aborted")
    show("read_committed")
    show("read_uncommitted")


if __name__ == "__main__":
    main()
