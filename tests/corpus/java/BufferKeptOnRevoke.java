// Bug: It keeps its buffer of polled orders through a rebalance, and then fetches the same orders again from the offset in its store.
// Report: https://github.com/akka/alpakka-kafka/issues/1038
// Sweep: --before seed --output effects=effects --restarts 2 --crash
// Proof: --before seed --output effects=effects --restarts 2 --fault 'delay-request api=OffsetCommit ms=100 then=expire-members'

import java.util.ArrayDeque;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;

public class BufferKeptOnRevoke {
    public static void main(String[] arguments) throws Exception {
        boolean right = Plumbing.isRight(arguments);
        var buffer = new ArrayDeque<ConsumerRecord<String, String>>();
        try (var consumer = Plumbing.consumer(Map.of("enable.auto.commit", false))) {
            long end = Plumbing.endOfOrders(consumer);
            consumer.subscribe(List.of("orders"), new ConsumerRebalanceListener() {
                @Override
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    partitions.forEach(partition -> consumer.seek(partition, storedOffset()));
                }

                @Override
                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                    if (right) {
                        buffer.clear();
                    }
                }
            });
            while (!Plumbing.hasReached(consumer, end) || !buffer.isEmpty()) {
                consumer.poll(Plumbing.POLL).forEach(buffer::add);
                if (buffer.isEmpty() || consumer.assignment().isEmpty()) {
                    continue;
                }
                var order = buffer.remove();
                Plumbing.addEffect(order.value() + " " + (order.offset() + 1));
                try {
                    consumer.commitSync(Map.of(Plumbing.ORDERS, new OffsetAndMetadata(order.offset() + 1)));
                } catch (CommitFailedException | RebalanceInProgressException e) {
                    // The store has the offset that counts. Kafka's copy only feeds the lag monitor.
                    System.err.println("could not report progress: " + e);
                }
            }
        }
    }

    private static long storedOffset() {
        var rows = Plumbing.effects();
        return rows.isEmpty() ? 0 : Long.parseLong(rows.get(rows.size() - 1).split(" ")[1]);
    }
}
