package klamm;

import java.lang.reflect.Method;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.extension.Extension;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.InvocationInterceptor;
import org.junit.jupiter.api.extension.ReflectiveInvocationContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContext;
import org.junit.jupiter.api.extension.TestWatcher;
import org.opentest4j.TestAbortedException;

/** One run of a sweep. It keeps the test's failure from JUnit, because only klamm can say whether that counts. */
final class Run implements TestTemplateInvocationContext, InvocationInterceptor, TestWatcher {
    final String name;
    private final Sweep sweep;
    /** The first, or null. */
    Throwable failure;
    /** A skip in a later run would throw away what the sweep has found. */
    private final boolean isFirst;

    Run(String name, Sweep sweep, boolean isFirst) {
        this.name = name;
        this.sweep = sweep;
        this.isFirst = isFirst;
    }

    boolean skipsTheTest() {
        return isFirst && failure instanceof TestAbortedException;
    }

    @Override
    public String getDisplayName(int index) {
        return "[" + index + "] " + name;
    }

    @Override
    public List<Extension> getAdditionalExtensions() {
        return List.of(this);
    }

    @Override
    public void interceptBeforeEachMethod(
            Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context) {
        if (failure == null) {
            attempt(invocation);
        } else {
            invocation.skip();
        }
    }

    @Override
    public void interceptTestTemplateMethod(
            Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context) {
        if (failure == null) {
            sweep.begin();
            attempt(invocation);
        } else {
            invocation.skip();
        }
    }

    @Override
    public void interceptAfterEachMethod(
            Invocation<Void> invocation, ReflectiveInvocationContext<Method> method, ExtensionContext context) {
        attempt(invocation);
    }

    /** By another extension, such as {@code @Timeout}. */
    @Override
    public void testFailed(ExtensionContext context, Throwable cause) {
        note(cause);
    }

    @Override
    public void testAborted(ExtensionContext context, Throwable cause) {
        note(new TestAbortedException(cause.getMessage(), cause));
    }

    @Override
    public void testDisabled(ExtensionContext context, Optional<String> reason) {
        note(new TestAbortedException(reason.orElse("it is disabled")));
    }

    private void attempt(Invocation<Void> invocation) {
        try {
            invocation.proceed();
        } catch (OutOfMemoryError notOurs) {
            throw notOurs;
        } catch (Throwable thrown) {
            note(thrown);
            if (thrown instanceof TestAbortedException skip && skipsTheTest()) {
                throw skip;
            }
            // Kafka's clients set it again, and could then not be closed.
            Thread.interrupted();
        }
    }

    private void note(Throwable thrown) {
        if (failure == null) {
            failure = thrown;
        }
    }
}
