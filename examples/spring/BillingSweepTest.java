// Each run of a sweep has a new cluster, so the test starts the application itself, without @SpringBootTest.
// orders.txt has two lines. The test waits until both are committed, and klamm then looks for what is missing.
package billing;

import static org.awaitility.Awaitility.await;

import java.time.Duration;
import klamm.Klamm;
import klamm.KlammSweep;
import org.springframework.boot.SpringApplication;

class BillingSweepTest {
    @KlammSweep("--input orders=src/test/resources/orders.txt --promise at-least-once --fail-fast")
    void everyOrderIsBilledAtLeastOnce(Klamm klamm) {
        try (var application = SpringApplication.run(Billing.class, "--spring.kafka.bootstrap-servers=" + klamm.bootstrap())) {
            await().atMost(Duration.ofMinutes(1)).until(() -> klamm.state().groups().stream()
                    .flatMap(group -> group.offsets().stream())
                    .anyMatch(committed -> committed.offset() == 2));
        }
    }
}
