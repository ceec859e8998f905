package klamm;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Gives each test a cluster of its own, in every parameter of the type {@link Klamm}, and in every such field that is
 * neither static nor final. Put it on a class, or on one method in place of {@code @Test}.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
@Test
@ExtendWith(ClusterExtension.class)
public @interface KlammTest {
    /** The cluster's flags, such as {@code "--topic orders:2 --brokers 5"}. */
    String[] value() default {};
}
