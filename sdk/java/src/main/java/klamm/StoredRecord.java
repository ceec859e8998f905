package klamm;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Base64;
import java.util.List;

/**
 * One offset of a partition's log.
 *
 * @param visible whether a {@code read_committed} consumer can get it now
 * @param status {@code marker}, {@code unreplicated}, {@code open}, {@code aborted} or {@code committed}
 * @param commits for a marker, whether it commits
 */
public record StoredRecord(
        long offset,
        byte[] key,
        byte[] value,
        List<Header> headers,
        long timestamp,
        Long producerId,
        boolean visible,
        String status,
        Boolean commits) {

    public record Header(String key, byte[] value) {}

    /** The value as UTF-8, or null if it has none. */
    public String text() {
        return value == null ? null : new String(value, UTF_8);
    }

    @Override
    public String toString() {
        return offset + " (" + status + "): " + text();
    }

    record Page(List<Entry> records, Long next) {}

    /** As the control API has it. */
    record Entry(
            long offset,
            String key,
            String keyBase64,
            String value,
            String valueBase64,
            List<HeaderEntry> headers,
            long timestamp,
            Long producerId,
            boolean visible,
            String status,
            Boolean commits) {

        StoredRecord decode() {
            return new StoredRecord(
                    offset,
                    bytes(key, keyBase64),
                    bytes(value, valueBase64),
                    headers.stream().map(it -> new Header(it.key(), bytes(it.value(), it.valueBase64()))).toList(),
                    timestamp,
                    producerId,
                    visible,
                    status,
                    commits);
        }
    }

    record HeaderEntry(String key, String value, String valueBase64) {}

    private static byte[] bytes(String text, String base64) {
        if (base64 != null) {
            return Base64.getDecoder().decode(base64);
        }
        return text == null ? null : text.getBytes(UTF_8);
    }
}
