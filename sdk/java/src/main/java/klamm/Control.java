package klamm;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.net.URL;

/** A cluster's control API. */
record Control(String address) {
    record Refusal(String error) {}

    <T extends Record> T get(String path, Class<T> type) {
        return Json.read(call("GET", path, null), type);
    }

    /** {@code words} are the body, if there is one. */
    String call(String method, String path, String words) {
        try {
            URL url = URI.create(address + path).toURL();
            HttpURLConnection http = (HttpURLConnection) url.openConnection(Proxy.NO_PROXY);
            http.setRequestMethod(method);
            if (words != null) {
                http.setDoOutput(true);
                try (OutputStream body = http.getOutputStream()) {
                    body.write(Json.quote(words).getBytes(UTF_8));
                }
            }
            boolean isRefused = http.getResponseCode() != HttpURLConnection.HTTP_OK;
            try (InputStream stream = isRefused ? http.getErrorStream() : http.getInputStream()) {
                String answer = new String(stream.readAllBytes(), UTF_8);
                if (isRefused) {
                    throw new KlammException(Json.read(answer, Refusal.class).error());
                }
                return answer;
            }
        } catch (IOException error) {
            throw new KlammException("no cluster answers at " + address, error);
        }
    }
}
