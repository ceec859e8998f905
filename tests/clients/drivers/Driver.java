import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The driver of both Java clients: see matrix.py for the commands. */
public class Driver {
    static final String BOOTSTRAP = System.getenv("KAFKA_BOOTSTRAP_SERVERS");
    static KafkaProducer<String, String> producer;

    static Map<String, Object> config(Map<String, Object> own) {
        var config = new HashMap<>(own);
        config.put("bootstrap.servers", BOOTSTRAP);
        var mechanism = System.getenv("SASL_MECHANISM");
        if (mechanism == null) return config;
        config.putAll(Map.of(
                "security.protocol", "SASL_SSL", "sasl.mechanism", mechanism,
                "sasl.jaas.config", "org.apache.kafka.common.security.scram.ScramLoginModule required"
                        + " username=alice password=secret;",
                "ssl.truststore.type", "PEM", "ssl.truststore.location", System.getenv("KLAMM_CA")));
        return config;
    }

    static void open(String codec, String mode, String transactionalId) {
        var config = config(Map.of("compression.type", codec));
        if (mode.equals("transactional")) config.put("transactional.id", transactionalId);
        producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
        if (mode.equals("transactional")) producer.initTransactions();
    }

    static String consume(String topic, String group, String protocol, int count) {
        var config = config(Map.of(
                "group.id", group, "group.protocol", protocol,
                "auto.offset.reset", "earliest", "isolation.level", "read_committed"));
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            var values = new ArrayList<String>();
            while (values.size() < count) consumer.poll(Duration.ofSeconds(1)).forEach(r -> values.add(r.value()));
            consumer.commitSync();
            return String.join(" ", values);
        }
    }

    static String obey(String[] words) throws Exception {
        switch (words[0]) {
            case "open" -> open(words[1], words[2], words[3]);
            case "begin" -> producer.beginTransaction();
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            case "send" -> {
                var sent = producer.send(new ProducerRecord<>(words[1], words[2], words[3])).get();
                return sent.partition() + " " + sent.offset();
            }
            case "consume" -> {
                return consume(words[1], words[2], words[3], Integer.parseInt(words[4]));
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            try {
                System.out.println("ok " + obey(line.split(" ")));
            } catch (Exception error) {
                System.out.println("error " + error + " " + error.getCause());
            }
        });
    }
}
