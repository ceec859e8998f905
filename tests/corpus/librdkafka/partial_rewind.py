# Bug: After it aborts a transaction, a processor rewinds only the first of its partitions.
# Report: https://github.com/confluentinc/librdkafka/issues/3257
# Sweep: --before 'seed 2' --topic invoices --restarts 2 --crash
# Proof: --before 'seed 2' --topic invoices --restarts 2 --expect invoices:6 --deny duplicate,lost,open-transaction --fault 'error api=TxnOffsetCommit error=ILLEGAL_GENERATION'

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer
from plumbing import CLUSTER, READER, RIGHT, WORKAROUNDS, record_or_end

batch = []
unread = {0, 1}


def start_over(_consumer, partitions):
    batch.clear()
    unread.update(partition.partition for partition in partitions)


def rewind():
    committed = consumer.committed(consumer.assignment())
    for partition in committed if RIGHT else committed[:1]:
        if partition.offset < 0:
            partition.offset = OFFSET_BEGINNING
        consumer.seek(partition)
        unread.add(partition.partition)


def invoice_batch():
    producer.begin_transaction()
    try:
        for order in batch:
            producer.produce("invoices", order.value() + b" invoiced", order.key())
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
    except KafkaException as error:
        if not error.args[0].txn_requires_abort():
            raise
        producer.flush()
        producer.abort_transaction()
        rewind()
    batch.clear()


producer = Producer(CLUSTER | WORKAROUNDS | {"transactional.id": "billing"})
producer.init_transactions()
consumer = Consumer(READER | {"group.id": "billing", "enable.auto.commit": False})
consumer.subscribe(["orders"], on_assign=start_over)

while unread:
    message = record_or_end(consumer)
    if message.error():
        unread.discard(message.partition())
    else:
        batch.append(message)
    if batch and not unread:
        invoice_batch()
consumer.close()
