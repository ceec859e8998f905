package klamm;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.platform.commons.support.AnnotationSupport;

/** What annotations and the build tool say about one test. */
final class Options {
    private Options() {}

    /** Those of the outermost class come first, and those of the method last. */
    static List<String> clusterFlags(ExtensionContext context) {
        List<String> flags = context.getParent().map(Options::clusterFlags).orElseGet(ArrayList::new);
        // An invocation of a template has the same method as its parent.
        if (!context.getElement().equals(context.getParent().flatMap(ExtensionContext::getElement))) {
            AnnotationSupport.findAnnotation(context.getElement(), KlammTest.class)
                    .ifPresent(it -> flags.addAll(Flags.of(it.value())));
        }
        return flags;
    }

    /** As in {@code shop.OrdersTest#storesOnce}. */
    static String name(ExtensionContext context) {
        return context.getRequiredTestClass().getName() + "#" + context.getRequiredTestMethod().getName();
    }

    /** The shell command that runs just this test. */
    static String command(ExtensionContext context) {
        String name = name(context);
        return Gradle.IS_RUNNING ? Gradle.command(name.replace('#', '.')) : Maven.command(name);
    }

    static Path timeline(ExtensionContext context) {
        String usual = Gradle.IS_RUNNING ? "build/klamm" : "target/klamm";
        Path folder = Path.of(context.getConfigurationParameter("klamm.timelines").orElse(usual));
        try {
            Files.createDirectories(folder);
        } catch (IOException error) {
            throw new KlammException("cannot make " + folder, error);
        }
        String name = context.getRequiredTestMethod().getName().replaceAll("[^\\w]+", "-");
        // Tests of one name may be in several classes, or have several invocations.
        String digest = Integer.toHexString(context.getUniqueId().hashCode());
        return folder.toAbsolutePath().resolve(name + "." + digest + ".html");
    }
}
