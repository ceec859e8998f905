import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.avro.AvroSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericData;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumReader;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericDatumWriter;
import org.apache.flink.avro.shaded.org.apache.avro.generic.GenericRecord;
import org.apache.flink.avro.shaded.org.apache.avro.io.DecoderFactory;
import org.apache.flink.avro.shaded.org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Writes an Avro receipt for each Avro order, with Confluent's registry client, and then commits. */
public class Receipts {
    static final AvroSchema RECEIPT = new AvroSchema("""
            {"type": "record", "name": "Receipt",
             "fields": [{"name": "id", "type": "string"}, {"name": "order", "type": "string"}]}""");

    public static void main(String[] arguments) throws Exception {
        var registry = new CachedSchemaRegistryClient(System.getenv("SCHEMA_REGISTRY_URL"), 10);
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"),
                "group.id", "receipts",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false);
        var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(List.of("orders"));
        while (true) {
            for (var message : consumer.poll(Duration.ofSeconds(1))) {
                byte[] value = message.value();
                int id = ByteBuffer.wrap(value).getInt(1);
                var schema = (AvroSchema) registry.getSchemaById(id);
                // As a serializer asks that may not register, in Java's own spelling of the schema.
                if (registry.getId("orders-value", new AvroSchema(schema.rawSchema())) != id) {
                    throw new AssertionError("an equal schema has another id");
                }
                var order = new GenericDatumReader<GenericRecord>(schema.rawSchema())
                        .read(null, DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, null));
                var receipt = new GenericData.Record(RECEIPT.rawSchema());
                receipt.put("id", UUID.randomUUID().toString());
                receipt.put("order", order.get("id"));
                var out = new ByteArrayOutputStream();
                out.write(ByteBuffer.allocate(5).putInt(1, registry.register("receipts-value", RECEIPT)).array());
                new GenericDatumWriter<GenericRecord>(RECEIPT.rawSchema())
                        .write(receipt, EncoderFactory.get().directBinaryEncoder(out, null));
                producer.send(new ProducerRecord<>("receipts", out.toByteArray())).get();
            }
            consumer.commitSync();
        }
    }
}
