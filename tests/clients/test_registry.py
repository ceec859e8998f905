"""The Schema Registry and `--schema`, with Confluent's clients and serializers."""

import datetime
import decimal
import json
import shlex
import sys
import urllib.error
import urllib.request

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from cluster import PATIENCE
from toolchains import HERE, KAFKA_CLIENTS, ROOT, Java, debian_program, run

EXAMPLES = ROOT / "examples" / "services"
ORDERS = f"--input=orders={EXAMPLES / 'orders.jsonl'}"
AVRO = [f"--schema=orders={EXAMPLES / 'order.avsc'}", ORDERS]
VALUE = SerializationContext("orders", MessageField.VALUE)
KILL = ["--rounds=1", "--only=Produce receipts/0 #2, client killed after"]
# Confluent's own artifacts are not on Maven Central. This one has their client within it.
CONFLUENT_CLIENT = "org.apache.flink:flink-sql-avro-confluent-registry:1.20.0"


def record(name, **fields):
    fields = [{"name": name, "type": kind} for name, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def sweep(desk, status, *flags):
    result = json.loads(
        desk.shell(shlex.join([desk.binary, "sweep", "--json", *flags]), status).stdout
    )
    assert result["runs"] > result["not_reached"]
    return result


def test_confluents_client_is_answered_with_confluents_codes(start_klamm):
    client = SchemaRegistryClient({"url": start_klamm("--registry").registry})
    first, clashing = (Schema(json.dumps(record("A", n=kind))) for kind in ("long", "string"))

    assert [client.register_schema(subject, first) for subject in ("a/b", "c")] == [1, 1]
    assert client.get_subjects() == ["a/b", "c"]
    assert client.get_latest_version("c").schema_id == 1
    assert client.test_compatibility("c", first)
    assert not client.test_compatibility("c", clashing)
    for call, codes in [
        (lambda: client.register_schema("c", clashing), (409, 409)),
        (lambda: client.get_schema(7), (404, 40403)),
        (lambda: client.get_version("d", 1), (404, 40401)),
    ]:
        with pytest.raises(SchemaRegistryError) as refusal:
            call()
        assert (refusal.value.http_status_code, refusal.value.error_code) == codes
    client.set_compatibility("c", "none")
    assert (client.get_compatibility("c"), client.register_schema("c", clashing)) == ("NONE", 2)
    assert client.delete_subject("c") == [1, 2]


def test_the_registry_is_guarded_and_outlives_a_deep_schema(start_klamm):
    url = start_klamm("--registry").registry

    def status(schema, **headers):
        body = json.dumps({"schema": schema}).encode()
        request = urllib.request.Request(f"{url}/subjects/a/versions", body, headers)
        try:
            return urllib.request.urlopen(request).status
        except urllib.error.HTTPError as refusal:
            return refusal.code

    def nested(depth):
        return '{"type":"array","items":' * depth + '"int"' + "}" * depth

    assert status('"int"', Host="elsewhere.test") == status('"int"', Origin="http://a.test") == 403
    assert status('"int"', **{"Content-Length": str(2 << 20)}) == 413
    assert [status(nested(depth)) for depth in (20_000, 126, 125)] == [422, 200, 422]


RICH = record(
    "Order",
    id={"type": "string", "avro.java.string": "String"},
    total={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
    lines={"type": "array", "items": record("Line", weight="double", note=["null", "string"])},
    tags={"type": "map", "values": "int"},
)
PLAIN = {"id": "ä", "lines": [{"weight": 0.1, "note": None}], "tags": {"a": -1}}
AT = datetime.datetime(2027, 1, 31, 10, tzinfo=datetime.UTC)
TITLED = {"title": "Order", "type": "object", "properties": {"id": {"type": "string"}}}


@pytest.mark.parametrize(
    ("name", "schema", "given", "read"),
    [
        (
            "order.avsc",
            RICH,
            {"total": "-12.50", "at": 1801389600000},
            {"total": decimal.Decimal("-12.5"), "at": AT},
        ),
        ("order.json", TITLED, {}, {}),
    ],
)
def test_klamm_and_confluents_serializers_read_each_other(
    start_klamm, tmp_path, name, schema, given, read
):
    (tmp_path / name).write_text(json.dumps(schema, indent=2))
    (tmp_path / "in.json").write_text(json.dumps([PLAIN | given], indent=2))
    klamm = start_klamm(f"--schema=orders={tmp_path / name}", f"--input=orders={tmp_path}/in.json")
    client = SchemaRegistryClient({"url": klamm.registry})
    text, known = json.dumps(schema, sort_keys=True), {"auto.register.schemas": False}
    if name.endswith("avsc"):
        reader, writer = AvroDeserializer(client), AvroSerializer(client, text, conf=known)
    else:
        reader = JSONDeserializer(None, schema_registry_client=client)
        writer = JSONSerializer(text, client, conf=known)

    consumer = Consumer({"bootstrap.servers": klamm.bootstrap, "group.id": "g"})
    consumer.assign([TopicPartition("orders", 0, 0)])
    assert reader(consumer.poll(PATIENCE).value(), VALUE) == PLAIN | read
    consumer.close()
    producer = Producer({"bootstrap.servers": klamm.bootstrap})
    producer.produce("orders", writer(PLAIN | read, VALUE))
    producer.flush()

    log = json.loads(klamm.request("/v1/records", topic="orders", partition=0))["records"]
    assert [json.loads(it["value_decoded"]) for it in log] == [PLAIN | given] * 2
    report = json.loads(klamm.request("/v1/report", identity="json:lines.0.weight"))
    assert [finding["kind"] for finding in report["findings"]] == ["duplicate"]


def doubles_after_a_kill_and_loses_nothing(desk, *flags):
    [failure] = sweep(desk, 3, *flags, *KILL)["failures"]
    assert failure["reason"].startswith("duplicate in receipts")
    sweep(desk, 0, *flags, *KILL, "--promise=at-least-once")
    return json.dumps(failure).replace("\\", "")


def test_an_avro_service_needs_only_its_schema_and_its_input(desk):
    service = shlex.join([sys.executable, str(EXAMPLES / "receipts.py")])

    failure = doubles_after_a_kill_and_loses_nothing(desk, *AVRO, "--service", service)

    assert '"order":"pears-1","cents":320' in failure


SHUFFLING = """
import json
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

client = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
for size in range(1, 9 if has_a_fault() else 1):
    client.register_schema(f"s{size}", Schema(json.dumps({"type": "fixed", "name": "F", "size": size})))
for name in "Paid", "Sent":
    schema = {"type": "record", "name": name, "fields": [{"name": "id", "type": "int"}]}
    context = SerializationContext(name, "value")
    send(Producer(SAFE), "events", AvroSerializer(client, json.dumps(schema))({"id": 1}, context))
"""


def test_other_ids_in_a_faulty_run_and_equal_fields_in_two_types_fail_nothing(desk):
    result = desk.sweep(0, SHUFFLING, "--registry", "--only=Produce events/0 #1, response lost")

    assert result["runs"] > result["not_reached"]


MONEY = 'syntax = "proto3"; package shop; message Money { int64 cents = 1; }'
SHOP = """
syntax = "proto3";
package shop;
import "money.proto";
option java_package = "shop";

// An order, as the shop takes it.
message Order {
  string id = 1;
  int64 cents = 2;
  optional string coupon = 3;
  map<string, Money> fees_by_name = 4;
  repeated int32 sizes = 5 [packed = false];
}
message Books {
  message Receipt { Order order = 1; int64 at = 2; }
}
"""
PROTOBUF_SERVICE = """
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from shop_pb2 import Books, Order

client = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
orders = SerializationContext("orders", "value")
# What protoc has made of the file is the schema that klamm has registered.
ProtobufSerializer(Order, client, {"auto.register.schemas": False})(Order(), orders)
read, write = ProtobufDeserializer(Order, None, client), ProtobufSerializer(Books.Receipt, client)
producer, consumer = Producer(SAFE), Consumer({**READER, "enable.partition.eof": False})
consumer.subscribe(["orders"])
while True:
    if message := consumer.poll(1):
        receipt = Books.Receipt(order=read(message.value(), orders))
        receipt.at = time.time_ns()
        send(producer, "receipts", write(receipt, SerializationContext("receipts", "value")))
        consumer.commit(message, asynchronous=False)
"""


@pytest.mark.full
def test_a_protobuf_service_is_judged_by_a_nested_field(desk):
    (desk.folder / "shop.proto").write_text(SHOP)
    (desk.folder / "money.proto").write_text(MONEY)
    debian_program("protoc", "protobuf-compiler")
    run("protoc", "--python_out=.", "shop.proto", "money.proto", cwd=desk.folder)
    flags = ["--schema=orders=shop.proto", ORDERS, "--identity=receipts=json:order.id"]

    service = shlex.join(desk.program(PROTOBUF_SERVICE))
    failure = doubles_after_a_kill_and_loses_nothing(desk, *flags, "--service", service)

    assert "pears-1" in failure


@pytest.mark.full
def test_a_java_service_on_confluents_client(desk):
    java = Java.of(KAFKA_CLIENTS, CONFLUENT_CLIENT)
    service = shlex.join(java.command("Receipts", HERE / "services" / "Receipts.java"))

    failure = doubles_after_a_kill_and_loses_nothing(desk, *AVRO, "--service", service)

    # It commits once for each poll, so the first record to be doubled may be an earlier one.
    assert '"order":"apples-1"' in failure or '"order":"pears-1"' in failure
