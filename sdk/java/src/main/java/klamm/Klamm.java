package klamm;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

/** A running Kafka cluster, which you can break on purpose. {@link KlammTest} gives one to each test. */
public final class Klamm implements AutoCloseable {
    private static final String LISTENER = "KLAMM_LISTENER_";

    private final Message ready;
    private final Control control;
    /** Null if the cluster is another's. */
    private final Child child;
    private final List<Rule> rules = new CopyOnWriteArrayList<>();

    Klamm(Message ready, Child child) {
        this.ready = ready;
        this.control = new Control(ready.control());
        this.child = child;
    }

    /**
     * Starts a cluster on free ports, as in {@code start("--topic orders:2")}. It stops on {@link #close}, or else with
     * the JVM. Under {@code klamm run} or {@code klamm sweep}, this gives their cluster instead.
     */
    public static Klamm start(String... flags) {
        return start(Flags.of(flags));
    }

    static Klamm start(List<String> flags) {
        if (isUnderKlamm()) {
            if (!flags.isEmpty()) {
                System.err.println("klamm: this is the cluster of `klamm run` or `sweep`: give " + flags + " to that");
            }
            return new Klamm(outerCluster(), null);
        }
        Child child = new Child("serve", Flags.withDefault(flags, "--port", "0"), List.of());
        return new Klamm(child.receive(), child);
    }

    static boolean isUnderKlamm() {
        return Stream.of("KLAMM_TMP", "KLAMM_CONTROL", "KAFKA_BOOTSTRAP_SERVERS")
                .noneMatch(name -> System.getenv().getOrDefault(name, "").isEmpty());
    }

    private static Message outerCluster() {
        Map<String, String> variables = System.getenv();
        Map<String, String> listeners = new HashMap<>();
        variables.forEach((name, value) -> {
            if (name.startsWith(LISTENER)) {
                listeners.put(name.substring(LISTENER.length()), value);
            }
        });
        String bootstrap = variables.get("KAFKA_BOOTSTRAP_SERVERS");
        return Message.ready(bootstrap, variables.get("KLAMM_CONTROL"), variables.get("KLAMM_CA"), listeners);
    }

    /** The value for a client's {@code bootstrap.servers}. */
    public String bootstrap() {
        return ready.bootstrap();
    }

    /** The URL of the control API and the timeline. */
    public String control() {
        return ready.control();
    }

    /** With {@code --tls}, the path of the PEM file that clients must trust. Otherwise null. */
    public String ca() {
        return ready.ca();
    }

    /** The bootstrap addresses of a listener that {@code --listener} has added. */
    public String listener(String name) {
        Map<String, String> listeners = ready.listeners() == null ? Map.of() : ready.listeners();
        String asInAVariable = name.toUpperCase(Locale.ROOT).replace('-', '_');
        String bootstrap = listeners.getOrDefault(name, listeners.get(asInAVariable));
        if (bootstrap == null) {
            throw new KlammException("there is no listener " + Json.quote(name));
        }
        return bootstrap;
    }

    /** Adds a fault rule, such as {@code drop-response api=Produce topic=orders}. */
    public Rule fault(String words) {
        Rule rule = new Rule(control, words);
        rules.add(rule);
        return rule;
    }

    /** Carries out an action, such as {@code stop-broker broker=1}. */
    public void act(String words) {
        control.call("POST", "/v1/actions", words);
    }

    /** The brokers, partitions, transactions and groups, as they are now. */
    public State state() {
        return control.get("/v1/state", State.class);
    }

    /** Those of partition 0. */
    public List<StoredRecord> records(String topic) {
        return records(topic, 0);
    }

    /** Every offset of the log. Markers and aborted records are there, but not {@link StoredRecord#visible}. */
    public List<StoredRecord> records(String topic, int partition) {
        String path = "/v1/records?topic=" + URLEncoder.encode(topic, UTF_8) + "&partition=" + partition;
        List<StoredRecord> records = new ArrayList<>();
        for (Long offset = 0L; offset != null; ) {
            StoredRecord.Page page = control.get(path + "&from=" + offset, StoredRecord.Page.class);
            page.records().forEach(entry -> records.add(entry.decode()));
            offset = page.next();
        }
        return records;
    }

    /** What went wrong so far, taking equal records for one operation. */
    public Report report() {
        return report("record");
    }

    /** The same, with {@code key}, {@code value}, {@code header:NAME} or {@code json:PATH} to name an operation. */
    public Report report(String identity) {
        return control.get("/v1/report?identity=" + URLEncoder.encode(identity, UTF_8), Report.class);
    }

    /** Writes the timeline as it is now, as one HTML file. */
    public void saveTimeline(Path path) {
        try {
            Files.writeString(path, control.call("GET", "/?live=false", null));
        } catch (IOException error) {
            throw new KlammException("cannot write " + path, error);
        }
    }

    /** Stops the cluster. From one that others share, it only removes this handle's rules. */
    @Override
    public void close() {
        if (child != null) {
            child.stop();
            return;
        }
        for (Rule rule : rules) {
            try {
                rule.remove();
            } catch (KlammException gone) {
                // The test has removed it.
            }
        }
    }

    @Override
    public String toString() {
        return "Klamm[bootstrap=" + bootstrap() + ", control=" + control() + "]";
    }
}
