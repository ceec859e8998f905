package klamm;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.TestTemplate;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/**
 * In place of {@code @Test}: runs the test once for each fault that could strike it, each time on a fresh cluster,
 * which it gets as under {@link KlammTest}. The runs themselves do not fail. One more invocation does, with the
 * summary.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
@TestTemplate
@Execution(ExecutionMode.SAME_THREAD)
@ExtendWith({ClusterExtension.class, SweepExtension.class})
public @interface KlammSweep {
    /** The flags of the sweep and its clusters, such as {@code "--topic orders:2 --fail-fast"}. */
    String[] value() default {};
}
