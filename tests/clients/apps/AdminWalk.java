import static org.apache.kafka.common.config.ConfigResource.Type.BROKER;
import static org.apache.kafka.common.config.ConfigResource.Type.TOPIC;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.function.Function;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.*;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Calls each method of Admin on a fresh cluster of one broker, and prints `STEP: ANSWER` for each step. */
public class AdminWalk {
    static final String BOOTSTRAP = System.getenv("KAFKA_BOOTSTRAP_SERVERS");
    static final TopicPartition ORDERS = new TopicPartition("orders", 0);
    static final long TIME = System.currentTimeMillis();
    static Admin admin;

    static String answerOf(Callable<?> call) {
        try {
            var result = call.call();
            var answer = result instanceof KafkaFuture<?> future ? future.get() : result;
            return answer == null ? "done" : answer.toString();
        } catch (ExecutionException refusal) {
            refusal.getCause().printStackTrace();
            return refusal.getCause().getClass().getSimpleName();
        } catch (Exception error) {
            error.printStackTrace();
            return error.getClass().getSimpleName();
        }
    }

    static void step(String name, Callable<?> call) {
        System.out.println(name + ": " + answerOf(call));
    }

    /** A step that reads what the last one changed, of which Kafka's broker hears after its controller. */
    static void readBack(String name, Callable<?> call) throws Exception {
        var barrier = "barrier-" + Uuid.randomUuid();
        admin.createTopics(List.of(new NewTopic(barrier, 1, (short) 1))).all().get();
        var partition = new TopicPartition(barrier, 0);
        var deadline = System.nanoTime() + Duration.ofMinutes(3).toNanos();
        while (!admin.listTopics().names().get().contains(barrier)) {
            if (System.nanoTime() > deadline) throw new IllegalStateException("no topic " + barrier);
        }
        admin.listOffsets(Map.of(partition, OffsetSpec.latest())).all().get();
        step(name, call);
    }

    static <T> List<String> each(Collection<T> items, Function<T, Object> show) {
        return items.stream().map(show).map(String::valueOf).filter(s -> !s.startsWith("barrier-")).sorted().toList();
    }

    static <T> T only(KafkaFuture<? extends Map<?, T>> answers) throws Exception {
        return answers.get().values().iterator().next();
    }

    static KafkaProducer<String, String> producer(String key, String value) {
        var config = Map.<String, Object>of("bootstrap.servers", BOOTSTRAP, key, value);
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    static void topics() throws Exception {
        var orders = List.of(new NewTopic("orders", 1, (short) 1).configs(Map.of("retention.ms", "86400000")));
        step("createTopics", () -> admin.createTopics(orders).numPartitions("orders"));
        step("createTopics again", () -> admin.createTopics(orders).all());
        step("createPartitions", () -> admin.createPartitions(Map.of("orders", NewPartitions.increaseTo(2))).all());
        readBack("listTopics", () -> each(admin.listTopics().names().get(), name -> name));
        step("describeTopics", () -> {
            var id = only(admin.describeTopics(List.of("orders")).allTopicNames()).topicId();
            var topic = only(admin.describeTopics(TopicCollection.ofTopicIds(List.of(id))).allTopicIds());
            return topic.name() + " " + each(topic.partitions(), p -> p.partition() + "@" + p.leader().id());
        });
        step("electLeaders", () -> only(admin.electLeaders(ElectionType.PREFERRED, Set.of(ORDERS)).partitions())
                .orElseThrow().getClass().getSimpleName());
        for (int broker : List.of(1, 9)) {
            var move = Map.of(ORDERS, Optional.of(new NewPartitionReassignment(List.of(broker))));
            step("alterPartitionReassignments to " + broker, () -> admin.alterPartitionReassignments(move).all());
        }
        step("listPartitionReassignments", () -> admin.listPartitionReassignments().reassignments());
    }

    static void write() {
        try (var producer = producer("client.id", "writer")) {
            for (long later : List.of(0L, 20L, 10L)) {
                producer.send(new ProducerRecord<>("orders", 0, TIME + later, "key", "value"));
                producer.flush();
            }
        }
    }

    static void offsets() {
        step("deleteRecords", () -> admin.deleteRecords(Map.of(ORDERS, RecordsToDelete.beforeOffset(1)))
                .lowWatermarks().get(ORDERS).get().lowWatermark());
        Map.of("earliest", OffsetSpec.earliest(), "latest", OffsetSpec.latest(),
                "forTimestamp", OffsetSpec.forTimestamp(TIME + 5), "maxTimestamp", OffsetSpec.maxTimestamp(),
                "earliestLocal", OffsetSpec.earliestLocal(), "latestTiered", OffsetSpec.latestTiered(),
                "earliestPendingUpload", OffsetSpec.earliestPendingUpload())
                .forEach((name, spec) -> step("listOffsets " + name, () -> {
                    var found = only(admin.listOffsets(Map.of(ORDERS, spec)).all());
                    return found.offset() + " in epoch " + found.leaderEpoch().orElse(-1);
                }));
    }

    static void logDirs() {
        var replica = new TopicPartitionReplica("orders", 0, 1);
        step("describeLogDirs", () -> each(only(admin.describeLogDirs(List.of(1)).allDescriptions()).values(), dir -> {
            var log = dir.replicaInfos().get(ORDERS);
            return "error " + dir.error() + ", cordoned " + dir.isCordoned() + ", size " + log.size()
                    + ", lag " + log.offsetLag() + ", future " + log.isFuture();
        }));
        step("describeReplicaLogDirs", () -> {
            var dirs = only(admin.describeLogDirs(List.of(1)).allDescriptions()).keySet();
            return dirs.contains(only(admin.describeReplicaLogDirs(List.of(replica)).all()).getCurrentReplicaLogDir());
        });
        step("alterReplicaLogDirs", () -> admin.alterReplicaLogDirs(Map.of(replica, "/nowhere")).all());
    }

    static void configs() throws Exception {
        var changes = Map.of(
                new ConfigResource(TOPIC, "orders"), "max.message.bytes",
                new ConfigResource(BROKER, "1"), "message.max.bytes");
        for (var resource : changes.keySet()) {
            var key = changes.get(resource);
            var change = List.of(new AlterConfigOp(new ConfigEntry(key, "500000"), AlterConfigOp.OpType.SET));
            step("incrementalAlterConfigs " + resource.type(),
                    () -> admin.incrementalAlterConfigs(Map.of(resource, change)).all());
            readBack("describeConfigs " + resource.type(), () -> {
                var entry = only(admin.describeConfigs(List.of(resource)).all()).get(key);
                return entry.value() + " " + entry.source() + " " + entry.type();
            });
        }
        step("listConfigResources", () -> each(
                admin.listConfigResources(Set.of(TOPIC, BROKER), new ListConfigResourcesOptions()).all().get(),
                resource -> resource.name() + " " + resource.type()));

        var shop = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, "shop"));
        var quota = new ClientQuotaAlteration(shop, List.of(new ClientQuotaAlteration.Op("producer_byte_rate", 1e6)));
        step("alterClientQuotas", () -> admin.alterClientQuotas(List.of(quota)).all());
        readBack("describeClientQuotas", () -> only(admin.describeClientQuotas(ClientQuotaFilter.all()).entities()));
    }

    static void security() throws Exception {
        var acl = new AclBinding(
                new ResourcePattern(ResourceType.TOPIC, "ord", PatternType.PREFIXED),
                new AccessControlEntry("User:alice", "*", AclOperation.READ, AclPermissionType.ALLOW));
        var matching = new AclBindingFilter(
                new ResourcePatternFilter(ResourceType.TOPIC, "orders", PatternType.MATCH),
                AccessControlEntryFilter.ANY);
        step("createAcls", () -> admin.createAcls(List.of(acl)).all());
        readBack("describeAcls", () -> each(admin.describeAcls(matching).values().get(), acl::equals));
        step("deleteAcls", () -> each(admin.deleteAcls(List.of(matching)).all().get(), acl::equals));
        readBack("describeAcls afterwards", () -> admin.describeAcls(AclBindingFilter.ANY).values());

        var scram = new ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096);
        step("alterUserScramCredentials", () -> admin.alterUserScramCredentials(
                List.of(new UserScramCredentialUpsertion("alice", scram, "secret"))).all());
        readBack("describeUserScramCredentials",
                () -> each(only(admin.describeUserScramCredentials().all()).credentialInfos(), scram::equals));

        step("createDelegationToken", () -> admin.createDelegationToken().delegationToken());
        step("renewDelegationToken", () -> admin.renewDelegationToken(new byte[1]).expiryTimestamp());
        step("expireDelegationToken", () -> admin.expireDelegationToken(new byte[1]).expiryTimestamp());
        step("describeDelegationToken", () -> admin.describeDelegationToken().delegationTokens());
    }

    /** A group that is named after its protocol. */
    static void group(String name) {
        var config = Map.<String, Object>of("bootstrap.servers", BOOTSTRAP, "group.id", name, "group.protocol", name,
                "group.instance.id", "only", "auto.offset.reset", "earliest", "enable.auto.commit", false);
        var rewind = Map.of(ORDERS, new OffsetAndMetadata(2));
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("orders"));
            if (consumer.poll(Duration.ofMinutes(3)).isEmpty()) throw new IllegalStateException("no records");
            consumer.commitSync(Map.of(ORDERS, new OffsetAndMetadata(3)));
            step("listGroups " + name, () -> each(
                    admin.listGroups().all().get(), g -> g.groupId() + " " + g.type().get() + " " + g.protocol()));
            step("describeConsumerGroups " + name, () -> {
                var group = only(admin.describeConsumerGroups(List.of(name)).all());
                return group.type() + " " + group.partitionAssignor() + " " + each(group.members(),
                        m -> m.groupInstanceId().get() + " " + each(m.assignment().topicPartitions(), p -> p));
            });
            step("describeClassicGroups " + name, () -> only(admin.describeClassicGroups(List.of(name)).all()).state());
            step("deleteConsumerGroups in use " + name, () -> admin.deleteConsumerGroups(List.of(name)).all());
        }
        var member = new RemoveMembersFromConsumerGroupOptions(List.of(new MemberToRemove("only")));
        step("removeMembersFromConsumerGroup " + name, () -> admin.removeMembersFromConsumerGroup(name, member).all());
        step("alterConsumerGroupOffsets " + name, () -> admin.alterConsumerGroupOffsets(name, rewind).all());
        step("listConsumerGroupOffsets " + name,
                () -> only(admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata()).offset());
        step("deleteConsumerGroupOffsets " + name, () -> admin.deleteConsumerGroupOffsets(name, Set.of(ORDERS)).all());
        step("deleteConsumerGroups " + name, () -> admin.deleteConsumerGroups(List.of(name)).all());
    }

    static void otherGroups() {
        step("alterShareGroupOffsets", () -> admin.alterShareGroupOffsets("queue", Map.of(ORDERS, 2L)).all());
        step("listShareGroupOffsets", () -> only(admin.listShareGroupOffsets(
                Map.of("queue", new ListShareGroupOffsetsSpec())).all()).get(ORDERS).startOffset());
        step("describeShareGroups", () -> only(admin.describeShareGroups(List.of("queue")).all()).groupState());
        step("deleteShareGroupOffsets", () -> admin.deleteShareGroupOffsets("queue", Set.of("orders")).all());
        step("deleteShareGroups", () -> admin.deleteShareGroups(List.of("queue")).all());

        var rewind = Map.of(ORDERS, new OffsetAndMetadata(2));
        step("alterStreamsGroupOffsets", () -> admin.alterStreamsGroupOffsets("flow", rewind).all());
        step("listStreamsGroupOffsets", () -> only(admin.listStreamsGroupOffsets(
                Map.of("flow", new ListStreamsGroupOffsetsSpec())).all()).get(ORDERS).offset());
        step("describeStreamsGroups", () -> admin.describeStreamsGroups(List.of("flow")).all());
        step("deleteStreamsGroupOffsets", () -> admin.deleteStreamsGroupOffsets("flow", Set.of(ORDERS)).all());
        step("deleteStreamsGroups", () -> admin.deleteStreamsGroups(List.of("flow")).all());
    }

    static void transactions() throws Exception {
        try (var producer = producer("transactional.id", "billing")) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>("orders", 0, "key", "value")).get();
            step("listTransactions", () -> each(admin.listTransactions().all().get(),
                    listing -> listing.transactionalId() + " " + listing.state()));
            var open = only(admin.describeTransactions(List.of("billing")).all());
            step("describeTransactions", () -> open.state() + " " + open.topicPartitions());
            step("describeProducers", () -> each(only(admin.describeProducers(List.of(ORDERS)).all()).activeProducers(),
                    state -> state.lastSequence() + " from " + state.currentTransactionStartOffset().orElse(-1)));
            var abort = new AbortTransactionSpec(ORDERS, open.producerId(), (short) open.producerEpoch(), 0);
            step("abortTransaction", () -> admin.abortTransaction(abort).all());
            step("forceTerminateTransaction", () -> admin.forceTerminateTransaction("billing").result());
            step("fenceProducers", () -> admin.fenceProducers(List.of("billing")).all());
        }
    }

    static void cluster() {
        step("describeCluster", () -> {
            var cluster = admin.describeCluster(new DescribeClusterOptions().includeAuthorizedOperations(true));
            return cluster.controller().get().id() + " of " + each(cluster.nodes().get(), Node::id) + " "
                    + each(cluster.authorizedOperations().get(), operation -> operation);
        });
        step("describeMetadataQuorum", () -> {
            var quorum = admin.describeMetadataQuorum().quorumInfo().get();
            return quorum.leaderId() + " of " + each(quorum.voters(), voter -> voter.replicaId()) + ", nodes "
                    + quorum.nodes().keySet() + ", observers " + quorum.observers();
        });
        for (var name : List.of("group.version", "share.version", "transaction.version")) {
            step("describeFeatures " + name, () -> admin.describeFeatures().featureMetadata().get()
                    .finalizedFeatures().get(name).maxVersionLevel());
        }
        var same = Map.of("transaction.version", new FeatureUpdate((short) 2, FeatureUpdate.UpgradeType.UPGRADE));
        step("updateFeatures", () -> admin.updateFeatures(same).all());
        var endpoints = Set.of(new RaftVoterEndpoint("CONTROLLER", "127.0.0.1", 1));
        step("addRaftVoter", () -> admin.addRaftVoter(9, Uuid.randomUuid(), endpoints).all());
        step("removeRaftVoter", () -> admin.removeRaftVoter(9, Uuid.randomUuid()).all());
        step("unregisterBroker", () -> admin.unregisterBroker(9).all());
        step("unregisterController", () -> admin.unregisterController(9).all());
        step("describeTopics __consumer_offsets",
                () -> only(admin.describeTopics(List.of("__consumer_offsets")).allTopicNames()).isInternal());
    }

    public static void main(String[] arguments) throws Exception {
        var uncalled = new TreeSet<String>();
        Arrays.stream(Admin.class.getMethods())
                .filter(method -> Modifier.isAbstract(method.getModifiers()))
                .filter(method -> !method.isAnnotationPresent(Deprecated.class))
                .filter(method -> method.getReturnType().getName().endsWith("Result"))
                .map(Method::getName)
                .forEach(uncalled::add);
        try (var real = Admin.create(Map.of("bootstrap.servers", BOOTSTRAP))) {
            admin = (Admin) Proxy.newProxyInstance(
                    Admin.class.getClassLoader(), new Class<?>[] {Admin.class}, (proxy, method, parameters) -> {
                        uncalled.remove(method.getName());
                        return method.invoke(real, parameters);
                    });
            topics();
            write();
            logDirs();
            offsets();
            configs();
            security();
            group("classic");
            group("consumer");
            otherGroups();
            transactions();
            cluster();
            step("deleteTopics", () -> admin.deleteTopics(List.of("orders")).all());
            readBack("listTopics afterwards", () -> each(admin.listTopics().names().get(), name -> name));
        }
        step("methods not called", () -> uncalled);
    }
}
