"""Makes and inspects topics over Kafka's protocol alone, so on a real broker too."""

import time
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from cluster import PATIENCE, wait_for


class Topic:
    def __init__(self, cluster, partitions=1, config=None, name=None, replicas=-1):
        self.name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.partitions = partitions
        self.client = {"bootstrap.servers": cluster.bootstrap}
        admin = AdminClient(self.client)
        new = NewTopic(self.name, partitions, replicas, config=config or {})
        admin.create_topics([new])[self.name].result(PATIENCE)
        wait_for(lambda: self.name in admin.list_topics().topics, "the new topic")

    def __str__(self):
        return self.name

    def produce(self, values, producer=None, key=None):
        """Returns the delivered messages."""
        # A producer is false while it has nothing queued.
        producer = Producer(self.client) if producer is None else producer
        reports = []
        for value in values:
            producer.produce(
                self.name, value, key and key(value), on_delivery=lambda *r: reports.append(r)
            )
        assert producer.flush(PATIENCE) == 0
        assert [error for error, _ in reports] == [None] * len(values)
        return [message for _, message in reports]

    def produce_batch(self, values):
        """Writes the values as one batch."""
        producer = Producer(self.client | {"batch.num.messages": len(values), "linger.ms": 10_000})
        # Records that wait for the topic's metadata can be sent before the last is added.
        producer.list_topics(self.name, PATIENCE)
        self.produce(values, producer)

    def begin_transaction(self, values):
        """Writes the values with the topic's name as transactional id, and returns the producer."""
        producer = Producer(
            self.client | {"transactional.id": self.name, "transaction.timeout.ms": 900_000}
        )
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        self.produce(values, producer)
        return producer

    def messages(self, isolation="read_committed", partition=None):
        """All that a consumer can read now, from one partition or all."""
        consumer = Consumer(
            self.client
            | {"group.id": "unused", "enable.auto.commit": False, "isolation.level": isolation}
            | {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        )
        unread = set(range(self.partitions)) if partition is None else {partition}
        consumer.assign([TopicPartition(self.name, p, OFFSET_BEGINNING) for p in unread])
        messages, deadline = [], time.monotonic() + PATIENCE
        while unread:
            message = consumer.poll(deadline - time.monotonic())
            assert message is not None, f"partitions {unread} of {self} have no end"
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                unread.discard(message.partition())
            else:
                messages.append(message)
        consumer.close()
        return messages

    def values(self, isolation="read_committed", partition=None):
        return [message.value().decode() for message in self.messages(isolation, partition)]

    def committed(self, group):
        """The group's offset in each partition; 0 where it has none."""
        consumer = Consumer(self.client | {"group.id": group})
        partitions = [TopicPartition(self.name, p) for p in range(self.partitions)]
        offsets = [max(p.offset, 0) for p in consumer.committed(partitions, PATIENCE)]
        consumer.close()
        return offsets
