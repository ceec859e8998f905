# Bug: A sink keeps each offset with its row, and resumes at the last one instead of the one after it.
# Report: https://github.com/confluentinc/confluent-kafka-dotnet/issues/1030
# Sweep: --before seed --output effects=effects --restarts 2 --crash
# Proof: --before seed --output effects=effects --fault 'drop-request api=LeaveGroup then=crash-client'

from confluent_kafka import OFFSET_BEGINNING, Consumer
from plumbing import EFFECTS, READER, RIGHT, effect, until_the_end


def last_stored_offset():
    rows = EFFECTS.read_text().splitlines() if EFFECTS.exists() else []
    return int(rows[-1].split()[1]) if rows else None


def resume(consumer, partitions):
    last = last_stored_offset()
    for partition in partitions:
        if last is None:
            partition.offset = OFFSET_BEGINNING
        else:
            partition.offset = last + 1 if RIGHT else last
    consumer.assign(partitions)


consumer = Consumer(READER | {"group.id": "ledger", "enable.auto.commit": False})
consumer.subscribe(["orders"], on_assign=resume)

for order in until_the_end(consumer):
    # The row and its offset are one write, so Kafka need not keep any offset.
    effect(f"{order.value().decode()} {order.offset()}")
consumer.close()
