import java.nio.file.Path;
import java.util.Arrays;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/** Invoicing GUARANTEE [NAME=VALUE ...]: writes an invoice for each order, and counts each key into `tallies`. */
public class Invoicing {
    public static void main(String[] arguments) throws InterruptedException {
        // Streams locks its state folder, so instances cannot share one.
        var state = Path.of(System.getenv("KLAMM_TMP"), "streams-" + System.getenv("KLAMM_INSTANCE"));
        var config = new Properties();
        config.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
        config.put("application.id", "invoicing");
        config.put("processing.guarantee", arguments[0]);
        config.put("state.dir", state.toString());
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        for (var setting : Arrays.copyOfRange(arguments, 1, arguments.length)) {
            var parts = setting.split("=", 2);
            config.put(parts[0], parts[1]);
        }

        var builder = new StreamsBuilder();
        var orders = builder.<String, String>stream("orders");
        orders.mapValues(order -> "invoice for " + order).to("invoices");
        orders.groupByKey().count().toStream().mapValues(count -> count.toString()).to("tallies");

        var streams = new KafkaStreams(builder.build(), config);
        var closed = new CountDownLatch(1);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            streams.close();
            closed.countDown();
        }));
        streams.start();
        closed.await();
    }
}
