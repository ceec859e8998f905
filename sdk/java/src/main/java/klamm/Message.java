package klamm;

import java.util.Map;

/** A line from klamm: a ready line, or an event of {@code klamm sweep-test}. What it lacks is null. */
record Message(
        String event,
        String name,
        String bootstrap,
        String control,
        String ca,
        Map<String, String> listeners,
        Boolean passed,
        String text,
        String failedRun) {

    static Message ready(String bootstrap, String control, String ca, Map<String, String> listeners) {
        return new Message(null, null, bootstrap, control, ca, listeners, null, null, null);
    }

    static Message failure(String text) {
        return new Message("verdict", null, null, null, null, null, false, text, null);
    }

    boolean is(String wanted) {
        return wanted.equals(event);
    }
}
