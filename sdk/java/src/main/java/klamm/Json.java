package klamm;

import java.lang.reflect.ParameterizedType;
import java.lang.reflect.RecordComponent;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** As much JSON as klamm speaks, so that no library is forced on a user's tests. */
final class Json {
    private final String text;
    private int at;

    private Json(String text) {
        this.text = text;
    }

    /** Fills a record, whose components are the object's fields in camel case. Other fields are left out. */
    static <T extends Record> T read(String text, Class<T> type) {
        try {
            return type.cast(convert(new Json(text).value(), type));
        } catch (RuntimeException | ReflectiveOperationException error) {
            throw new KlammException("the answer is not klamm's", error);
        }
    }

    static String quote(String text) {
        StringBuilder quoted = new StringBuilder("\"");
        text.codePoints().forEach(c -> {
            if (c < ' ' || c == '"' || c == '\\') {
                quoted.append(String.format("\\u%04x", c));
            } else {
                quoted.appendCodePoint(c);
            }
        });
        return quoted.append('"').toString();
    }

    private static Object convert(Object value, Type type) throws ReflectiveOperationException {
        if (value instanceof List<?> items) {
            List<Object> list = new ArrayList<>();
            for (Object item : items) {
                list.add(convert(item, ((ParameterizedType) type).getActualTypeArguments()[0]));
            }
            return Collections.unmodifiableList(list);
        }
        if (value instanceof Map<?, ?> fields && type instanceof Class<?> record) {
            RecordComponent[] components = record.getRecordComponents();
            List<Object> arguments = new ArrayList<>();
            for (RecordComponent component : components) {
                String name = component.getName().replaceAll("[A-Z]", "_$0").toLowerCase(Locale.ROOT);
                arguments.add(convert(fields.get(name), component.getGenericType()));
            }
            Class<?>[] types = Arrays.stream(components).map(RecordComponent::getType).toArray(Class<?>[]::new);
            return record.getDeclaredConstructor(types).newInstance(arguments.toArray());
        }
        if (value instanceof Long number && (type == int.class || type == Integer.class)) {
            return Math.toIntExact(number);
        }
        return value;
    }

    private Object value() {
        if (take('{')) {
            Map<String, Object> fields = new LinkedHashMap<>();
            while (!take('}')) {
                String name = (String) value();
                take(':');
                fields.put(name, value());
                take(',');
            }
            return Collections.unmodifiableMap(fields);
        }
        if (take('[')) {
            List<Object> items = new ArrayList<>();
            while (!take(']')) {
                items.add(value());
                take(',');
            }
            return items;
        }
        return take('"') ? restOfString() : literal();
    }

    /** klamm writes no white space between tokens. */
    private boolean take(char wanted) {
        boolean isNext = text.charAt(at) == wanted;
        if (isNext) {
            at++;
        }
        return isNext;
    }

    private String restOfString() {
        StringBuilder string = new StringBuilder();
        while (!take('"')) {
            if (!take('\\')) {
                string.append(text.charAt(at++));
            } else if (take('u')) {
                string.append((char) Integer.parseInt(text, at, at + 4, 16));
                at += 4;
            } else {
                string.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(text.charAt(at++))));
            }
        }
        return string.toString();
    }

    private Object literal() {
        int start = at;
        while (",]}".indexOf(text.charAt(at)) < 0) {
            at++;
        }
        String literal = text.substring(start, at);
        return switch (literal) {
            case "null" -> null;
            case "true", "false" -> Boolean.valueOf(literal);
            default -> number(literal);
        };
    }

    private static Object number(String number) {
        try {
            return Long.valueOf(number);
        } catch (NumberFormatException notWhole) {
            return Double.valueOf(number);
        }
    }
}
