import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;

/** Counts the words of topic `lines` into topic `counts`, until its standard input ends. */
public class WordCount {
    public static void main(String[] arguments) throws Exception {
        var config = new Properties();
        config.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
        config.put("application.id", "count");
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("state.dir", arguments[0]);
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        // Emit every update, so that the test would see any that is lost or repeated.
        config.put("statestore.cache.max.bytes", 0);

        var builder = new StreamsBuilder();
        builder.<String, String>stream("lines")
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word, Grouped.as("words"))
                .count(Materialized.as("totals"))
                .toStream()
                .mapValues((word, count) -> word + "=" + count)
                .to("counts");
        try (var streams = new KafkaStreams(builder.build(), config)) {
            streams.start();
            System.in.readAllBytes();
        }
    }
}
