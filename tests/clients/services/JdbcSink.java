import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Stores each order through a pool, and tries again after an error. With "wrong", that may store it twice. */
public class JdbcSink {
    public static void main(String[] arguments) throws InterruptedException {
        String insert = "INSERT INTO invoices (item, once) VALUES (?, ?) ON CONFLICT DO NOTHING";
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"),
                "group.id", "sink",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false);
        try (HikariDataSource pool = new HikariDataSource();
                KafkaConsumer<String, String> consumer =
                        new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            pool.setJdbcUrl(System.getenv("JDBC_URL"));
            pool.setAutoCommit(false);
            consumer.subscribe(List.of("orders"));
            while (true) {
                for (ConsumerRecord<String, String> order : consumer.poll(Duration.ofSeconds(1))) {
                    while (!store(pool, insert, order.value(), arguments[0].equals("right"))) {
                        Thread.sleep(100);
                    }
                }
                consumer.commitSync();
            }
        }
    }

    static boolean store(HikariDataSource pool, String insert, String item, boolean isKeyed) {
        try (Connection connection = pool.getConnection();
                PreparedStatement statement = connection.prepareStatement(insert)) {
            statement.setString(1, item);
            statement.setString(2, isKeyed ? item : null);
            statement.executeUpdate();
            connection.commit();
            return true;
        } catch (SQLException error) {
            System.err.println("trying again: " + error);
            return false;
        }
    }
}
