// Spring scans the application's package, and the unnamed one would be the whole classpath.
package billing;

import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;

/** Writes an invoice for each order. Spring uses transactions if its properties give a transaction id prefix. */
@SpringBootApplication
public class SpringBilling {
    private final KafkaTemplate<String, String> template;

    public SpringBilling(KafkaTemplate<String, String> template) {
        this.template = template;
    }

    @KafkaListener(topics = "orders")
    public void bill(ConsumerRecord<String, String> order) {
        template.send("invoices", order.key(), "invoice for " + order.value());
    }

    public static void main(String[] arguments) {
        var application = new SpringApplication(SpringBilling.class);
        application.setDefaultProperties(Map.of(
                "spring.kafka.bootstrap-servers", "${KAFKA_BOOTSTRAP_SERVERS}",
                "spring.kafka.consumer.group-id", "billing",
                "spring.kafka.consumer.auto-offset-reset", "earliest",
                "spring.main.banner-mode", "off",
                "logging.level.root", "warn"));
        application.run(arguments);
    }
}
