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
    private static final String WHOLE_SWEEP = ". Its whole sweep follows, because Gradle will remember a pass";

    @Override
    public boolean supportsTestTemplate(ExtensionContext context) {
        return annotation(context).isPresent();
    }

    @Override
    public Stream<TestTemplateInvocationContext> provideTestTemplateInvocationContexts(ExtensionContext context) {
        if (!Klamm.isUnderKlamm()) {
            return runs(context, true);
        }
        Stream<TestTemplateInvocationContext> once = Stream.of(new TestTemplateInvocationContext() {});
        if (Gradle.remembersAPass()) {
            Gradle.show("klamm: " + Options.name(context) + " runs once on the outer cluster" + WHOLE_SWEEP);
            return Stream.concat(once, runs(context, false));
        }
        String why = " runs once and is not swept: `klamm run` or `sweep` chooses the faults";
        System.err.println("klamm: " + Options.name(context) + why);
        return once;
    }

    private static Stream<TestTemplateInvocationContext> runs(ExtensionContext context, boolean heedsOnly) {
        Runs runs = new Runs(context, heedsOnly);
        return StreamSupport.stream(runs, false).onClose(runs::close);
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
        private final ExtensionContext context;
        /** By the name of the run. */
        private final Map<String, Throwable> failures = new HashMap<>();
        private boolean heedsOnly;
        private Sweep sweep;
        private Run last;
        private Verdict verdict;

        Runs(ExtensionContext context, boolean heedsOnly) {
            super(Long.MAX_VALUE, Spliterator.ORDERED);
            this.context = context;
            this.heedsOnly = heedsOnly;
        }

        @Override
        public boolean tryAdvance(Consumer<? super TestTemplateInvocationContext> junit) {
            if (verdict != null) {
                // A filter or a condition may have kept JUnit from invoking it.
                verdict.requireReported();
                return false;
            }
            TestTemplateInvocationContext next;
            try {
                String earlier = Maven.earlierFailure(context);
                next = earlier == null ? next() : fail(earlier, null);
            } catch (TestAbortedException skip) {
                throw skip;
            } catch (RuntimeException error) {
                next = fail(Options.name(context) + " could not be swept: " + error.getMessage(), error);
            }
            if (next != null) {
                junit.accept(next);
            }
            return next != null;
        }

        /** Null once the sweep has passed. */
        private TestTemplateInvocationContext next() {
            if (last == null) {
                sweep = new Sweep(flags(context), heedsOnly);
            } else {
                end(last);
            }
            Message run = sweep.nextRun();
            if (run == null) {
                return conclude(sweep.verdict());
            }
            ClusterExtension.lend(context, new Klamm(run, null));
            last = new Run(run.name(), sweep, last == null);
            return last;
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

        private TestTemplateInvocationContext conclude(Message result) {
            if (!result.passed()) {
                Throwable ofTheLast = last == null ? null : last.failure;
                return fail(result.text(), result.failedRun() == null ? ofTheLast : failures.get(result.failedRun()));
            }
            System.out.println(result.text());
            if (!sweep.isPartial || !Gradle.remembersAPass()) {
                return null;
            }
            Gradle.show("klamm: " + Options.name(context) + " passed the run of KLAMM_ONLY" + WHOLE_SWEEP);
            close();
            heedsOnly = false;
            last = null;
            failures.clear();
            return next();
        }

        private Verdict fail(String text, Throwable cause) {
            Gradle.show(text);
            Maven.keepFailure(context, text);
            ClusterExtension.lend(context, null);
            verdict = new Verdict(text, cause);
            return verdict;
        }

        void close() {
            if (sweep != null) {
                sweep.close();
            }
        }
    }
}
