package klamm;

import java.time.Duration;

/** A fault rule in a cluster. */
public final class Rule {
    record Answer(long id, long hits) {}

    private final Control control;
    private final long id;

    Rule(Control control, String words) {
        this.control = control;
        this.id = Json.read(control.call("POST", "/v1/faults", words), Answer.class).id();
    }

    public long id() {
        return id;
    }

    /** How often it has fired by now. */
    public int hits() {
        return Math.toIntExact(control.get(path(), Answer.class).hits());
    }

    /** Blocks until it has fired so often, and throws {@link KlammException} if that takes too long. */
    public void await(int hits, Duration timeout) {
        control.get(path() + "?wait_hits=" + hits + "&timeout_ms=" + timeout.toMillis(), Answer.class);
    }

    /** Removes it, with any requests that it holds. */
    public void remove() {
        control.call("DELETE", path(), null);
    }

    private String path() {
        return "/v1/faults/" + id;
    }
}
