// Bug: Its partitioner hashes a key over the partitions that have a leader, so a customer's shipments change partition while one has none.
// Report: https://github.com/kafkaex/kafka_ex/pull/595
// Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic shipments:2 --promise at-least-once
// Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic shipments:2 --promise at-least-once --fault 'delay-request api=OffsetCommit ms=500 then=set-isr,stop-broker,start-broker then.topic=shipments then.partition=1 then.isr=2 then.broker=2 then.3.after_ms=3000'

import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.Partitioner;
import org.apache.kafka.common.Cluster;

public class HashOverLivePartitions {
    private static boolean right;

    public static class ByCustomer implements Partitioner {
        @Override
        public int partition(String topic, Object key, byte[] keyBytes, Object value, byte[] bytes, Cluster cluster) {
            var live = cluster.availablePartitionsForTopic(topic);
            var partitions = right || live.isEmpty() ? cluster.partitionsForTopic(topic) : live;
            var numbers = partitions.stream().map(info -> info.partition()).sorted().toList();
            return numbers.get(Math.floorMod(key.hashCode(), numbers.size()));
        }

        @Override
        public void configure(Map<String, ?> settings) {}

        @Override
        public void close() {}
    }

    public static void main(String[] arguments) throws Exception {
        right = Plumbing.isRight(arguments);
        var running = Plumbing.runningUntilSigterm();
        try (var producer = Plumbing.producer(Map.of("partitioner.class", ByCustomer.class));
                var consumer = Plumbing.consumer(Map.of("enable.auto.commit", false))) {
            consumer.subscribe(List.of("orders"));
            while (running.get()) {
                var orders = consumer.poll(Plumbing.POLL);
                for (var order : orders) {
                    var shipment = Plumbing.jsonShipment(order);
                    if (shipment.isPresent()) {
                        producer.send(shipment.get()).get();
                    }
                }
                if (!orders.isEmpty()) {
                    consumer.commitSync();
                }
            }
        }
    }
}
