// Writes an invoice for each order. If it did not wait for its send, BillingSweepTest would find a lost invoice.
// It needs spring-boot-starter-kafka, and its tests need spring-boot-starter-test.
package billing;

import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;

@SpringBootApplication
public class Billing {
    private final KafkaTemplate<String, String> kafka;

    public Billing(KafkaTemplate<String, String> kafka) {
        this.kafka = kafka;
    }

    @KafkaListener(topics = "orders", groupId = "billing", properties = "auto.offset.reset=earliest")
    public void bill(String order) {
        kafka.send("invoices", "invoice for " + order).join();
    }
}
