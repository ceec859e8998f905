import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.*;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import klamm.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.junit.jupiter.api.*;

/** Tests as users of the extension write them. test_junit.py knows how each must end. */
class JUnitCases {
    static KafkaProducer<byte[], byte[]> producer(String bootstrap, String name, Object value) {
        var bytes = new ByteArraySerializer();
        return new KafkaProducer<>(Map.of("bootstrap.servers", bootstrap, name, value), bytes, bytes);
    }

    static void order(Klamm klamm, String topic, boolean idempotence) throws Exception {
        try (var producer = producer(klamm.bootstrap(), "enable.idempotence", idempotence)) {
            producer.send(new ProducerRecord<>(topic, "pizza".getBytes(UTF_8))).get();
        }
    }

    static boolean attempt(Klamm klamm) throws Exception {
        try {
            order(klamm, "orders", false);
            return true;
        } catch (ExecutionException failed) {
            return false;
        }
    }

    @KlammTest("--topic orders:2 --listener 'my-net port=0'")
    static class Handle {
        Klamm field;

        @BeforeEach
        void seed(Klamm klamm) throws Exception {
            assertSame(field, klamm);
            order(klamm, "input", false);
        }

        @Test
        void readsEverything() throws Exception {
            Rule rule = field.fault("observe api=EndTxn");
            assertEquals(0, rule.hits());
            var bytes = new ByteArrayDeserializer();
            Map<String, Object> group =
                    Map.of("bootstrap.servers", field.bootstrap(), "group.id", "g", "auto.offset.reset", "earliest");
            try (var producer = producer(field.listener("my-net"), "transactional.id", "shop");
                    var consumer = new KafkaConsumer<>(group, bytes, bytes)) {
                consumer.subscribe(List.of("input"));
                assertEquals(1, consumer.poll(Duration.ofMinutes(2)).count());
                consumer.commitSync();
                producer.initTransactions();
                producer.beginTransaction();
                var record = new ProducerRecord<>("orders", 1, new byte[] {-1}, "\"\\\n\u0001\u00e9\ud83c\udf55".getBytes(UTF_8));
                record.headers().add("h", new byte[] {-2}).add("n", null);
                producer.send(record).get();

                State state = field.state();
                assertEquals("Ongoing", state.transactions().get(0).state());
                assertEquals("shop", state.partitions().get(2).openTransactions().get(0).transactionalId());
                assertEquals(List.of(new State.GroupOffset("input", 0, 1)), state.groups().get(0).offsets());
                assertEquals("input", state.groups().get(0).members().get(0).partitions().get(0).topic());
                assertEquals("open-transaction", field.report().findings().get(0).kind());
                assertThrows(AssertionError.class, () -> field.report().assertClean());
                producer.commitTransaction();
            }
            rule.await(1, Duration.ofMinutes(1));

            List<StoredRecord> records = field.records("orders", 1);
            assertArrayEquals(new byte[] {-1}, records.get(0).key());
            assertEquals("\"\\\n\u0001\u00e9\ud83c\udf55", records.get(0).text());
            assertArrayEquals(new byte[] {-2}, records.get(0).headers().get(0).value());
            assertNull(records.get(0).headers().get(1).value());
            assertEquals(true, records.get(1).commits());
            field.report().assertClean();
            assertEquals(Map.of("input", 1L, "orders", 1L), field.report("value").counts().operations());
        }

        @Test
        void readsMoreThanOnePage() {
            try (var producer = producer(field.bootstrap(), "linger.ms", 50)) {
                for (int count = 0; count < 10_001; count++) {
                    producer.send(new ProducerRecord<>("orders", 0, null, null));
                }
            }
            assertEquals(10_001, field.records("orders").size());
        }

        @KlammTest({"--brokers", "2", "--fault", "observe api=Produce"})
        void addsTheFlagsOfItsClassAndItsMethod() {
            field.act("stop-broker broker=1");
            assertEquals(List.of(false, true), field.state().brokers().stream().map(State.Broker::running).toList());
            assertEquals(1, field.report().counts().faultsFired());
            assertEquals(List.of(), field.records("orders", 1));
        }

        @Test
        void isToldWhatIsRefused() {
            assertTrue(assertThrows(KlammException.class, () -> field.fault("drop")).getMessage().contains("did you mean"));
            assertTrue(assertThrows(KlammException.class, () -> Klamm.start("--brokers 0")).getMessage().contains("is 0"));
            Rule rule = field.fault("observe api=DeleteTopics");
            assertThrows(KlammException.class, () -> rule.await(1, Duration.ofMillis(1)));
        }

        @Nested
        class Inner {
            /** The unsafe write of the set-up is not struck. With the clean runs, that makes five invocations. */
            @KlammSweep("--try response-lost,write-fails --topic audit")
            void isSweptOneRunAtATime() throws Exception {
                assertEquals(1, field.records("input").size());
                order(field, "audit", true);
            }
        }
    }

    @KlammTest("--topic orders")
    static class Endings {
        Klamm klamm;

        @BeforeEach
        void prepare(TestInfo test) {
            if (test.getTestMethod().orElseThrow().getName().equals("isUnprepared")) {
                throw new IllegalStateException("no oven");
            }
        }

        @KlammSweep("--try write-fails,request-lost")
        void raises() throws Exception {
            order(klamm, "orders", false);
        }

        @KlammSweep("--try write-fails")
        void asserts() throws Exception {
            assertTrue(attempt(klamm), "no pizza");
        }

        @KlammSweep("--try write-fails")
        void wraps() throws Exception {
            boolean isStored = attempt(klamm);
            CompletableFuture.runAsync(() -> assertTrue(isStored)).get();
        }

        @KlammSweep("--try write-fails --timeout 5s")
        void hangs() throws Exception {
            if (!attempt(klamm)) {
                new CountDownLatch(1).await();
            }
        }

        @KlammSweep
        void isUnprepared() {}

        @KlammSweep
        void isSkipped() {
            Assumptions.abort();
        }

        @KlammSweep("--try response-lost,write-fails")
        void skipsUnderAFault() throws Exception {
            Assumptions.assumeTrue(attempt(klamm));
        }

        @KlammSweep("--crash")
        void hasAWrongFlag() {}
    }

    static class Unsafe {
        @KlammSweep
        void orders(Klamm klamm) throws Exception {
            order(klamm, "orders", false);
        }
    }

    static class Waits {
        @Test
        void forEver() throws Exception {
            var started = new CompletableFuture<Klamm>();
            var thread = new Thread(() -> started.complete(Klamm.start()));
            thread.start();
            thread.join();
            order(started.get(), "orders", true);
            System.out.println(ProcessHandle.current().children().findAny().orElseThrow().pid());
            new CountDownLatch(1).await();
        }
    }
}
