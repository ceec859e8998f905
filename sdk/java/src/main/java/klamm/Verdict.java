package klamm;

import java.util.List;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.Extension;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.TestTemplateInvocationContext;

/**
 * The last invocation of a sweep that has not passed. It runs none of the test's methods, and fails. A failure of the
 * method as a whole would be a container's, which some build tools drop.
 */
final class Verdict implements TestTemplateInvocationContext, BeforeEachCallback, AfterEachCallback {
    private final AssertionError failure;
    private boolean isReported;

    Verdict(String text, Throwable cause) {
        failure = new AssertionError(text, cause);
    }

    @Override
    public String getDisplayName(int index) {
        return "[" + index + "] the sweep's verdict";
    }

    @Override
    public List<Extension> getAdditionalExtensions() {
        return List.of(this);
    }

    @Override
    public void beforeEach(ExtensionContext context) {
        requireReported();
    }

    /** Another extension may have ended the invocation before its turn. */
    @Override
    public void afterEach(ExtensionContext context) {
        requireReported();
    }

    /** Throws the failure, unless JUnit has it already. */
    void requireReported() {
        if (!isReported) {
            isReported = true;
            throw failure;
        }
    }
}
