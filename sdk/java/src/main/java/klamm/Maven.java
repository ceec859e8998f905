package klamm;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;
import org.junit.jupiter.api.extension.ExtensionContext.Store;

/** What differs when Surefire or Failsafe runs the tests. */
final class Maven {
    private static final boolean IS_RUNNING = System.getProperty("surefire.test.class.path") != null;
    /** By the test's unique id. */
    private static final Map<String, String> FAILED = new ConcurrentHashMap<>();

    private Maven() {}

    /** JUnit closes it with the test's class. Releases before 5.13 know only the first interface. */
    private record ClassFailure(String test) implements Store.CloseableResource, AutoCloseable {
        @Override
        public void close() {
            throw new AssertionError(test + " has not passed its sweep");
        }
    }

    /** Where the verdict could pass for a flake, the class fails too. */
    static void keepFailure(ExtensionContext template, String verdict) {
        if (!IS_RUNNING) {
            return;
        }
        FAILED.put(template.getUniqueId(), verdict);
        if (looksFlaky(template)) {
            Store ofTheClass = template.getParent().orElseThrow().getStore(Namespace.create(Maven.class));
            ofTheClass.put(template.getUniqueId(), new ClassFailure(Options.name(template)));
        }
    }

    /** The verdict for a rerun, or null. A second sweep might miss the race that the first has found. */
    static String earlierFailure(ExtensionContext template) {
        String verdict = FAILED.get(template.getUniqueId());
        if (verdict != null && looksFlaky(template) && dropsClassFailures()) {
            System.err.println("klamm: ending the JVM, or this Surefire would take a failed sweep for a flake");
            System.exit(1);
        }
        return verdict;
    }

    /**
     * Many releases give all invocations of a method without parameters one name. With {@code rerunFailingTestsCount},
     * they take those for attempts at one test, of which some have passed.
     */
    private static boolean looksFlaky(ExtensionContext template) {
        return template.getRequiredTestMethod().getParameterCount() == 0;
    }

    private static boolean dropsClassFailures() {
        try {
            Class<?> provider = Class.forName("org.apache.maven.surefire.junitplatform.JUnitPlatformProvider");
            return "3.0.0-M4".equals(provider.getPackage().getImplementationVersion());
        } catch (ClassNotFoundException hidden) {
            return false;
        }
    }

    /** The shell command that runs just this test. */
    static String command(String test) {
        // The other modules of the build would fail for want of the test.
        boolean isModule = Stream.iterate(Path.of("").toAbsolutePath().getParent(), it -> it != null, Path::getParent)
                .anyMatch(it -> Files.exists(it.resolve("pom.xml")));
        String others = isModule ? " -Dsurefire.failIfNoSpecifiedTests=false" : "";
        return "mvn test " + Flags.quote("-Dtest=" + test) + others;
    }
}
