import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * A write is replicated step by step, its reply is lost, and the producer's identical retry is
 * answered without a second copy. Replicas A, B and C are on brokers 1, 2 and 3.
 *
 * <pre>klamm run -- java -cp "$(tests/kafka/broker classpath)" examples/LostReply.java</pre>
 *
 * It needs kafka-clients and jackson-databind, which that classpath has.
 */
public class LostReply {
    static final String TOPIC = "payments";
    static final ObjectMapper JSON = new ObjectMapper();
    static final HttpClient HTTP = HttpClient.newHttpClient();

    public static void main(String[] arguments) throws Exception {
        call("/v1/actions", Map.of("action", "create-topic", "topic", TOPIC,
                "assignment", List.of(1, 2, 3), "config", Map.of("min.insync.replicas", "2")));
        // Idempotence and acks=all are the defaults.
        Map<String, Object> config = Map.of("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            for (int i = 0; i < 10; i++) producer.send(new ProducerRecord<>(TOPIC, "earlier " + i)).get();
            expect("Ten records are on every replica", "A=10 B=10/10 C=10/10 isr=[1,2,3] hw=10");

            act("pause-follower", "broker", 2);
            act("pause-follower", "broker", 3);
            var fault = "/v1/faults/" + JSON.readTree(
                    call("/v1/faults", Map.of("effect", "drop-response", "api", "Produce"))).get("id").asText();

            var sent = producer.send(new ProducerRecord<>(TOPIC, "pay alice 10"));
            call(fault + "?wait_hits=1&timeout_ms=120000", null);
            expect("A appends the record", "A=11 B=10/10 C=10/10 isr=[1,2,3] hw=10");

            act("step-follower", "broker", 2);
            expect("B copies it, unknown to A", "A=11 B=11/10 C=10/10 isr=[1,2,3] hw=10");

            act("step-follower", "broker", 2);
            expect("B's next fetch tells A, which waits for C", "A=11 B=11/11 C=10/10 isr=[1,2,3] hw=10");
            check("answered so far", sent.isDone(), false);

            act("set-isr", "isr", List.of(1, 2));
            expect("C leaves the ISR, so the record commits", "A=11 B=11/11 C=10/10 isr=[1,2] hw=11");

            check("offset that the caller is told", sent.get().offset(), 10L);
            expect("The reply was lost, and the retry adds nothing", "A=11 B=11/11 C=10/10 isr=[1,2] hw=11");
            check("replies dropped", JSON.readTree(call(fault, null)).get("hits").asInt(), 1);
            check("retries answered without an append", events("duplicate"), 1);
        }
    }

    /** A follower shows as its log end, then the log end that its leader knows of. */
    static void expect(String step, String expected) throws Exception {
        System.out.println(step);
        for (JsonNode partition : JSON.readTree(call("/v1/state", null)).get("partitions")) {
            if (!partition.get("topic").asText().equals(TOPIC)) continue;
            JsonNode b = partition.at("/replicas/1"), c = partition.at("/replicas/2");
            check("state", "A=%s B=%s/%s C=%s/%s isr=%s hw=%s".formatted(partition.get("log_end_offset"),
                    b.get("log_end_offset"), b.get("known_to_leader"),
                    c.get("log_end_offset"), c.get("known_to_leader"),
                    partition.get("isr"), partition.get("high_watermark")), expected);
            return;
        }
        throw new AssertionError("no topic " + TOPIC);
    }

    static void check(String what, Object actual, Object expected) {
        if (!actual.equals(expected)) throw new AssertionError(what + ": " + actual + ", not " + expected);
        System.out.println("  " + what + ": " + actual);
    }

    static int events(String name) throws Exception {
        int count = 0;
        for (String line : call("/v1/trace", null).split("\n")) {
            if (JSON.readTree(line).get("event").asText().equals(name)) count++;
        }
        return count;
    }

    static void act(String action, String field, Object value) throws Exception {
        call("/v1/actions", Map.of("action", action, "topic", TOPIC, "partition", 0, field, value));
    }

    /** Posts the body to klamm's control API, or without one gets the path. */
    static String call(String path, Object body) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(System.getenv("KLAMM_CONTROL") + path));
        if (body != null) request.POST(HttpRequest.BodyPublishers.ofString(JSON.writeValueAsString(body)));
        var answer = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
        if (answer.statusCode() != 200) throw new IllegalStateException(path + ": " + answer.body());
        return answer.body();
    }
}
