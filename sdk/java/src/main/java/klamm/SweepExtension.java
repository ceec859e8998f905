package klamm;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.function.Consumer;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContextProvider;
import org.junit.platform.commons.support.AnnotationSupport;
import org.opentest4j.TestAbortedException;

/** Makes each run of a sweep an invocation of the test. */
final class SweepExtension implements TestTemplateInvocationContextProvider {
    @Override
    public boolean supportsTestTemplate(ExtensionContext context) {
        return annotation(context).isPresent();
    }

    @Override
    public Stream<TestTemplateInvocationContext> provideTestTemplateInvocationContexts(ExtensionContext context) {
        if (Klamm.isUnderKlamm()) {
            String why = " runs once and is not swept: `klamm run` or `sweep` chooses the faults";
            System.err.println("klamm: " + Options.name(context) + why);
            return Stream.of(new TestTemplateInvocationContext() {});
        }
        Sweep sweep = new Sweep(flags(context));
        return StreamSupport.stream(new Runs(sweep, context), false).onClose(sweep::close);
    }

    private static Optional<KlammSweep> annotation(ExtensionContext context) {
        return AnnotationSupport.findAnnotation(context.getTestMethod(), KlammSweep.class);
    }

    private static List<String> flags(ExtensionContext context) {
        List<String> flags = Options.clusterFlags(context);
        flags.addAll(Flags.of(annotation(context).orElseThrow().value()));
        flags.add("--name=" + Options.name(context));
        flags.add("--repeat=" + Options.command(context));
        return Flags.withDefault(flags, "--trace", Options.timeline(context).toString());
    }

    /** JUnit asks for the next run only when it is done with the last. */
    private static final class Runs extends Spliterators.AbstractSpliterator<TestTemplateInvocationContext> {
        private final Sweep sweep;
        private final ExtensionContext context;
        /** By the name of the run. */
        private final Map<String, Throwable> failures = new HashMap<>();
        private Run last;

        Runs(Sweep sweep, ExtensionContext context) {
            super(Long.MAX_VALUE, Spliterator.ORDERED);
            this.sweep = sweep;
            this.context = context;
        }

        @Override
        public boolean tryAdvance(Consumer<? super TestTemplateInvocationContext> junit) {
            if (last != null) {
                end(last);
            }
            Message next = sweep.nextRun();
            if (next == null) {
                conclude(sweep.verdict());
                return false;
            }
            ClusterExtension.lend(context, new Klamm(next, null));
            last = new Run(next.name(), sweep, last == null);
            junit.accept(last);
            return true;
        }

        private void end(Run run) {
            if (run.skipsTheTest()) {
                throw new TestAbortedException("the sweep has ended, because its " + run.name + " was skipped");
            }
            if (run.failure != null) {
                failures.put(run.name, run.failure);
            }
            sweep.end(run.failure);
        }

        private void conclude(Message verdict) {
            if (verdict.passed()) {
                System.out.println(verdict.text());
                return;
            }
            Throwable ofTheLast = last == null ? null : last.failure;
            Throwable cause = verdict.failedRun() == null ? ofTheLast : failures.get(verdict.failedRun());
            throw new AssertionError(verdict.text(), cause);
        }
    }
}
