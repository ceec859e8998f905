// Bug: A queue worker accepts its jobs before it does them, so a job whose work fails never comes again.
// Report: https://github.com/thomhurst/Dekaf/issues/3030
// Sweep: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic shipments --promise at-least-once
// Proof: --topic orders:2 --input orders=orders.jsonl --instances 2 --topic shipments --promise at-least-once --fault 'drop-request api=Produce then=crash-client'
//
// In the report, a client library marks each record as accepted before the work, and its close sends those marks.

import java.util.List;
import java.util.Map;

public class AcceptBeforeWork {
    public static void main(String[] arguments) throws Exception {
        boolean right = Plumbing.isRight(arguments);
        var running = Plumbing.runningUntilSigterm();
        try (var producer = Plumbing.producer(Map.of());
                var consumer = Plumbing.shareConsumer()) {
            consumer.subscribe(List.of("orders"));
            while (running.get()) {
                var orders = consumer.poll(Plumbing.POLL);
                if (!right) {
                    consumer.commitSync();
                }
                for (var order : orders) {
                    var shipment = Plumbing.jsonShipment(order);
                    if (shipment.isPresent()) {
                        producer.send(shipment.get()).get();
                    }
                }
                // It accepts all that the last poll brought. What it fails to accept comes again.
                consumer.commitSync();
            }
        }
    }
}
