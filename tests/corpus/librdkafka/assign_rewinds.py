# Bug: A replay sets its starting offset in on_assign, so every rebalance starts the replay again.
# Report: https://github.com/confluentinc/confluent-kafka-python/issues/514
# Sweep: --before seed --output effects=effects
# Proof: --before seed --output effects=effects --fault 'observe api=OffsetCommit then=expire-members'

import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException
from plumbing import READER, RIGHT, effect, until_the_end

next_offsets = {}


def start_replay(consumer, partitions):
    for partition in partitions:
        partition.offset = OFFSET_BEGINNING
        if RIGHT:
            partition.offset = next_offsets.get(partition.partition, OFFSET_BEGINNING)
    consumer.assign(partitions)


consumer = Consumer(READER | {"group.id": "replay", "enable.auto.commit": False})
consumer.subscribe(["orders"], on_assign=start_replay)

for order in until_the_end(consumer):
    effect(f"{order.value().decode()} replayed")
    next_offsets[order.partition()] = order.offset() + 1
    try:
        consumer.commit(order, asynchronous=False)
    except KafkaException as error:
        # The commits only show how far the replay has come, so it goes on without one.
        print(f"commit failed: {error}", file=sys.stderr)
consumer.close()
