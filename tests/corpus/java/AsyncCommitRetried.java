// Bug: It retries a failed asynchronous commit after later ones have succeeded, so the group's offset goes back and the next run repeats orders.
// Report: https://github.com/spring-projects/spring-kafka/pull/2088
// Sweep: --before seed --output effects=effects --promise at-least-once --deny rewound --restarts 2 --crash
// Proof: --before seed --output effects=effects --promise at-least-once --deny rewound --restarts 2 --fault 'error api=OffsetCommit error=COORDINATOR_LOAD_IN_PROGRESS ms=500'

import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RetriableCommitFailedException;

public class AsyncCommitRetried {
    public static void main(String[] arguments) throws Exception {
        boolean right = Plumbing.isRight(arguments);
        int retries = right ? 0 : 3;
        try (var consumer = Plumbing.consumer(Map.of("enable.auto.commit", false))) {
            long end = Plumbing.endOfOrders(consumer);
            consumer.subscribe(List.of("orders"));
            while (!Plumbing.hasReached(consumer, end)) {
                for (var order : consumer.poll(Plumbing.POLL)) {
                    Plumbing.addEffect(order.value());
                    commit(consumer, order.offset() + 1, retries);
                }
            }
            // A job that ends well leaves nothing for its next run to repeat.
            consumer.commitSync();
        }
    }

    private static void commit(Consumer<?, ?> consumer, long next, int retries) {
        consumer.commitAsync(Map.of(Plumbing.ORDERS, new OffsetAndMetadata(next)), (offsets, error) -> {
            if (error instanceof RetriableCommitFailedException && retries > 0) {
                commit(consumer, next, retries - 1);
            } else if (error != null) {
                System.err.println("could not commit " + next + ": " + error);
            }
        });
    }
}
