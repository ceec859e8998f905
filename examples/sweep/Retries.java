import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Sends an order. Without idempotence, the retry of a write that did arrive is a second copy.
 *
 * <pre>klamm sweep -- java -cp "$(tests/kafka/broker classpath)" examples/sweep/Retries.java wrong|right</pre>
 */
public class Retries {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> config = Map.of(
                "bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"),
                "enable.idempotence", arguments[0].equals("right"));
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>("orders", "order 1")).get();
        }
    }
}
