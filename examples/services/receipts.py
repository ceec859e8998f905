"""Reads Avro orders, and writes an Avro receipt for each. It commits after the write, with no transaction.

klamm sweep --schema orders=examples/services/order.avsc --input orders=examples/services/orders.jsonl \\
    --service 'python examples/services/receipts.py'

A kill between the two doubles a receipt, so it passes only with --promise at-least-once.
It needs `pip install 'confluent-kafka[avro]'`.
"""

import json
import os
import uuid

from common import CLUSTER, records, subscribe
from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

RECEIPT = {
    "type": "record",
    "name": "Receipt",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "order", "type": "string"},
        {"name": "cents", "type": "long"},
    ],
}


def raise_errors(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


registry = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
read, write = AvroDeserializer(registry), AvroSerializer(registry, json.dumps(RECEIPT))
producer = Producer({**CLUSTER, "enable.idempotence": True, "on_delivery": raise_errors})
consumer = subscribe("receipts", "orders")

for message in records(consumer):
    order = read(message.value(), SerializationContext("orders", MessageField.VALUE))
    assert isinstance(order, dict)
    receipt = {"id": str(uuid.uuid4()), "order": order["id"], "cents": order["cents"]}
    value = write(receipt, SerializationContext("receipts", MessageField.VALUE))
    producer.produce("receipts", value)
    producer.flush()
    consumer.commit(message=message, asynchronous=False)
