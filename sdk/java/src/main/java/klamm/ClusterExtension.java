package klamm;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;
import org.junit.jupiter.api.extension.ExtensionContext.Store;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolutionException;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.platform.commons.support.HierarchyTraversalMode;
import org.junit.platform.commons.support.ReflectionSupport;
import org.opentest4j.TestAbortedException;

/** Gives a test its cluster, and adds the report to its failure. */
final class ClusterExtension implements BeforeEachCallback, AfterEachCallback, ParameterResolver {
    private static final Namespace NAMESPACE = Namespace.create(ClusterExtension.class);

    /**
     * A test's own cluster. JUnit closes it last, after any client in an {@code @AutoClose} field.
     * Releases before 5.13 know only the first interface.
     */
    private record Own(Klamm cluster) implements Store.CloseableResource, AutoCloseable {
        @Override
        public void close() {
            cluster.close();
        }
    }

    /** The cluster of a sweep's run, which is klamm's to stop. */
    private record Lent(Klamm cluster) {}

    /** Words for the stack trace of a failure. */
    private static final class KlammReport extends Throwable {
        private static final long serialVersionUID = 1;

        KlammReport(String words) {
            super(words, null, false, false);
        }
    }

    /** The next invocation of the template gets this cluster, or null if it needs none. */
    static void lend(ExtensionContext template, Klamm cluster) {
        template.getStore(NAMESPACE).put(Lent.class, new Lent(cluster));
    }

    private static Klamm cluster(ExtensionContext context) {
        Store store = context.getStore(NAMESPACE);
        Lent lent = store.get(Lent.class, Lent.class);
        if (lent != null) {
            return lent.cluster();
        }
        if (store.get(Own.class) == null) {
            store.put(Own.class, new Own(Klamm.start(Options.clusterFlags(context))));
        }
        return store.get(Own.class, Own.class).cluster();
    }

    @Override
    public void beforeEach(ExtensionContext context) throws IllegalAccessException {
        for (Object instance : context.getRequiredTestInstances().getAllInstances()) {
            List<Field> fields = ReflectionSupport.findFields(
                    instance.getClass(), ClusterExtension::isInjected, HierarchyTraversalMode.TOP_DOWN);
            for (Field field : fields) {
                field.setAccessible(true);
                field.set(instance, cluster(context));
            }
        }
    }

    private static boolean isInjected(Field field) {
        int modifiers = field.getModifiers();
        return field.getType() == Klamm.class && !Modifier.isStatic(modifiers) && !Modifier.isFinal(modifiers);
    }

    @Override
    public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
        return parameter.getParameter().getType() == Klamm.class;
    }

    @Override
    public Klamm resolveParameter(ParameterContext parameter, ExtensionContext context) {
        if (context.getTestMethod().isEmpty()) {
            throw new ParameterResolutionException("A cluster lasts for one test, so take it in a field, a test or a "
                    + "@BeforeEach method. For one that lasts longer, call Klamm.start()");
        }
        return cluster(context);
    }

    @Override
    public void afterEach(ExtensionContext context) {
        Own own = context.getStore(NAMESPACE).get(Own.class, Own.class);
        context.getExecutionException()
                .filter(failure -> own != null && !(failure instanceof TestAbortedException))
                .ifPresent(failure -> failure.addSuppressed(new KlammReport(explain(own.cluster(), context))));
    }

    private static String explain(Klamm cluster, ExtensionContext context) {
        String words = "\n";
        try {
            words += cluster.report() + "\n\n";
            Path path = Options.timeline(context);
            cluster.saveTimeline(path);
            return words + "timeline: " + path;
        } catch (KlammException error) {
            return words + "There is no timeline: " + error.getMessage();
        }
    }
}
