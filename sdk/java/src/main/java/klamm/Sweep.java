package klamm;

import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Stream;

/** The test's side of {@code klamm sweep-test}. */
final class Sweep {
    private static final String ONLY = "KLAMM_ONLY";
    private static final int MESSAGE_CHARACTERS = 10_000;
    private static final int CAUSES = 20;
    /** What Awaitility throws for a condition that never came to hold. */
    private static final String UNMET_CONDITION = "org.awaitility.core.ConditionTimeoutException";

    private final Child child;
    private final BlockingQueue<Message> messages = new LinkedBlockingQueue<>();
    private Message verdict;
    /** The thread that is in a run. */
    private Thread runner;
    private boolean isOverdue;
    /** Whether it makes only the run that the environment names. */
    final boolean isPartial;

    Sweep(List<String> flags, boolean heedsOnly) {
        isPartial = heedsOnly && !System.getenv().getOrDefault(ONLY, "").isBlank();
        child = new Child("sweep-test", flags, isPartial ? List.of() : List.of(ONLY));
        Child.inBackground("klamm-sweep", this::listen);
    }

    private void listen() {
        Message message;
        do {
            try {
                message = child.receive();
            } catch (KlammException error) {
                message = Message.failure(error.getMessage());
            }
            heed(message);
            messages.add(message);
        } while (!message.is("verdict"));
    }

    private synchronized void heed(Message message) {
        if (runner == null) {
            return;
        }
        if (message.is("verdict") && isOverdue) {
            System.err.println(message.text());
            Stream.of(runner.getStackTrace()).forEach(frame -> System.err.println("\tat " + frame));
        }
        isOverdue |= message.is("timeout");
        if (isOverdue) {
            runner.interrupt();
        }
    }

    /** Null after the last, when there is a {@link #verdict}. */
    Message nextRun() {
        Message run = await("run");
        if (run != null) {
            synchronized (this) {
                runner = Thread.currentThread();
            }
        }
        return run;
    }

    /** The set-up is over, and faults strike from now on. */
    void begin() {
        child.send("{\"event\":\"begin\"}");
        if (await("begun") == null) {
            throw new KlammException(verdict.text());
        }
    }

    /** With null if the test has passed. */
    void end(Throwable failure) {
        synchronized (this) {
            runner = null;
            if (isOverdue) {
                Thread.interrupted();
            }
            isOverdue = false;
        }
        String fields = "";
        if (failure != null) {
            String words = String.valueOf(failure.getMessage());
            String message = Json.quote(words.substring(0, Math.min(words.length(), MESSAGE_CHARACTERS)));
            String name = Json.quote(failure.getClass().getSimpleName());
            fields = isAssertion(failure)
                    ? ",\"assertion\":" + message
                    : ",\"exception\":" + name + ",\"message\":" + message;
        }
        child.send("{\"event\":\"end\"" + fields + "}");
    }

    Message verdict() {
        return verdict;
    }

    void close() {
        synchronized (this) {
            runner = null;
        }
        child.stop();
    }

    /** Also one that another exception has wrapped, as a future's does. */
    private static boolean isAssertion(Throwable failure) {
        return Stream.iterate(failure, it -> it != null, Throwable::getCause)
                .limit(CAUSES)
                .anyMatch(it -> it instanceof AssertionError || it.getClass().getName().equals(UNMET_CONDITION));
    }

    private Message await(String event) {
        while (verdict == null) {
            try {
                Message message = messages.take();
                if (message.is(event)) {
                    return message;
                }
                verdict = message.is("verdict") ? message : null;
            } catch (InterruptedException interrupted) {
                // A client that was interrupted sets the flag again, and klamm answers in any case.
            }
        }
        return null;
    }
}
