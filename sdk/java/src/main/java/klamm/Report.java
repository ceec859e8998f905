package klamm;

import java.util.List;
import java.util.Map;

/** What went wrong so far, and how much happened. The fields are those of the control API. */
public record Report(List<Finding> findings, Counts counts, String text) {

    public record Finding(
            String kind,
            String explanation,
            String topic,
            Integer partition,
            List<Long> offsets,
            long count,
            Long seq) {}

    public record Counts(
            long appends,
            long records,
            long deduplicated,
            Map<String, Long> refusals,
            long commits,
            long aborts,
            long faultsFired,
            Map<String, Long> operations,
            Map<String, Long> unidentified,
            Map<String, Long> deleted,
            long events,
            long droppedEvents) {}

    /** Fails, and shows the report, if it has any finding. A fault that never fired is one. */
    public void assertClean() {
        if (!findings.isEmpty()) {
            throw new AssertionError("klamm has findings:\n" + text);
        }
    }

    @Override
    public String toString() {
        return text;
    }
}
