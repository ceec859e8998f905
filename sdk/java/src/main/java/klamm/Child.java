package klamm;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.Writer;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;

/** The {@code klamm} command as a child process, which speaks JSON Lines. */
final class Child {
    private static final int STOP_SECONDS = 10;
    private static final int QUOTED_LINES = 20;

    private final Process process;
    private final Deque<String> lastWords = new ConcurrentLinkedDeque<>();
    private final CompletableFuture<Void> logEnded = new CompletableFuture<>();

    /** It does not inherit the variables that are {@code unset}. */
    Child(String subcommand, List<String> flags, List<String> unset) {
        try {
            List<String> command = new ArrayList<>(List.of(Binary.path(), subcommand, "--exit-with-parent"));
            command.addAll(flags);
            // It inherits no stream, because Maven would wait for that to close.
            ProcessBuilder builder = new ProcessBuilder(command);
            unset.forEach(builder.environment()::remove);
            process = builder.start();
        } catch (IOException error) {
            throw new KlammException("cannot run klamm, for which KLAMM_BINARY can name another file", error);
        }
        inBackground("klamm-log", this::passOnLog);
    }

    static void inBackground(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
    }

    private void passOnLog() {
        try (BufferedReader lines = process.errorReader(UTF_8)) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                System.err.println(line);
                lastWords.add(line);
                if (lastWords.size() > QUOTED_LINES) {
                    lastWords.remove();
                }
            }
        } catch (IOException closed) {
            // It was stopped, and has no more to say.
        } finally {
            logEnded.complete(null);
        }
    }

    Message receive() {
        String line;
        try {
            line = process.inputReader(UTF_8).readLine();
        } catch (IOException closed) {
            line = null;
        }
        if (line != null && line.startsWith("{")) {
            return Json.read(line, Message.class);
        }
        stop();
        String said = String.join("\n", lastWords).strip();
        throw new KlammException(said.isEmpty() ? "klamm has stopped, with status " + process.exitValue() : said);
    }

    void send(String json) {
        try {
            Writer writer = process.outputWriter(UTF_8);
            writer.write(json + "\n");
            writer.flush();
        } catch (IOException closed) {
            // The next message says why.
        }
    }

    void stop() {
        try {
            process.getOutputStream().close();
        } catch (IOException closed) {
            // It has ended already.
        }
        // Unlike the process's own, the handle's leaves the streams open for its last words.
        process.toHandle().destroy();
        if (process.onExit().completeOnTimeout(null, STOP_SECONDS, TimeUnit.SECONDS).join() == null) {
            process.destroyForcibly().onExit().join();
        }
        logEnded.join();
    }
}
