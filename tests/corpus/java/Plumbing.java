import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.ShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** What the programs share. No bug lives here. */
final class Plumbing {
    static final TopicPartition ORDERS = new TopicPartition("orders", 0);
    static final Duration POLL = Duration.ofMillis(100);
    private static final Path EFFECTS = Path.of(System.getenv("KLAMM_TMP"), "effects");
    private static final Pattern ORDER_ID = Pattern.compile("\"order\": *\"([\\w-]+)\"");

    private Plumbing() {}

    static boolean isRight(String[] arguments) {
        if (arguments.length != 1 || !List.of("wrong", "right").contains(arguments[0])) {
            throw new IllegalArgumentException("give one argument: wrong or right");
        }
        return arguments[0].equals("right");
    }

    static Producer<String, String> producer(Map<String, Object> settings) {
        return new KafkaProducer<>(withBrokers(settings), new StringSerializer(), new StringSerializer());
    }

    /** A member of the group `shipping`, which starts at the earliest offset. */
    static Consumer<String, String> consumer(Map<String, Object> settings) {
        var config = withBrokers(settings);
        config.put("group.id", "shipping");
        config.put("auto.offset.reset", "earliest");
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    /** A member of the share group `shipping`. */
    static ShareConsumer<String, String> shareConsumer() {
        var config = withBrokers(Map.of("group.id", "shipping"));
        return new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    private static Map<String, Object> withBrokers(Map<String, Object> settings) {
        var config = new HashMap<>(settings);
        config.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
        return config;
    }

    static long endOfOrders(Consumer<?, ?> consumer) {
        return consumer.endOffsets(List.of(ORDERS)).get(ORDERS);
    }

    static boolean hasReached(Consumer<?, ?> consumer, long end) {
        return consumer.assignment().contains(ORDERS) && consumer.position(ORDERS) >= end;
    }

    static ProducerRecord<String, String> shipment(ConsumerRecord<String, String> order) {
        return new ProducerRecord<>("shipments", order.key(), order.value());
    }

    /** What a service writes for an order. A record that holds no order is only logged. */
    static Optional<ProducerRecord<String, String>> jsonShipment(ConsumerRecord<String, String> order) {
        var id = ORDER_ID.matcher(String.valueOf(order.value()));
        if (order.key() == null || !id.find()) {
            System.err.println("skipping " + order.partition() + "@" + order.offset() + ", which is no order");
            return Optional.empty();
        }
        var value = String.format(
                "{\"id\": \"%s\", \"at\": \"%s\", \"order\": \"%s\"}", UUID.randomUUID(), Instant.now(), id.group(1));
        return Optional.of(new ProducerRecord<>("shipments", order.key(), value));
    }

    /** True until SIGTERM, after which the process waits for the calling thread to end. */
    static AtomicBoolean runningUntilSigterm() {
        var running = new AtomicBoolean(true);
        var caller = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            running.set(false);
            try {
                caller.join();
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        }));
        return running;
    }

    /** Appends a line with one write, so that a kill cannot leave half of it. */
    static void addEffect(String line) throws IOException {
        Files.writeString(EFFECTS, line + "\n", CREATE, APPEND);
    }

    static List<String> effects() {
        try {
            return Files.exists(EFFECTS) ? Files.readAllLines(EFFECTS) : List.of();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
