// Spring keeps the context for later tests, so the cluster is static and never closed. It stops with the JVM.
package billing;

import static org.awaitility.Awaitility.await;

import klamm.Klamm;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

@SpringBootTest
class BillingTest {
    static final Klamm klamm = Klamm.start("--topic orders --topic invoices");

    @DynamicPropertySource
    static void useKlamm(DynamicPropertyRegistry properties) {
        properties.add("spring.kafka.bootstrap-servers", klamm::bootstrap);
    }

    @Test
    void anOrderIsBilled(@Autowired KafkaTemplate<String, String> kafka) {
        kafka.send("orders", "one pizza");

        await().until(() -> klamm.records("invoices").size() == 1);
    }
}
