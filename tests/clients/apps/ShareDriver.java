import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListGroupsOptions;
import org.apache.kafka.clients.admin.ListShareGroupOffsetsSpec;
import org.apache.kafka.clients.admin.ShareMemberDescription;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.GroupType;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Members of share groups and an admin client, driven by lines as in matrix.py. One JVM serves many clusters in turn.
 *
 * <pre>
 * connect BOOTSTRAP, disconnect
 * join MEMBER GROUP TOPIC KEY=VALUE...   the member's name is its client id
 * poll MEMBER                            answers VALUE:DELIVERY_COUNT for each record
 * acknowledge MEMBER TYPE VALUE...
 * commit MEMBER                          answers the error of each partition that has one
 * lock MEMBER                            answers the broker's lock time in ms
 * leave MEMBER
 * configure GROUP KEY=VALUE...
 * describe GROUP                         answers the state, and MEMBER:PARTITION,... for each member
 * offsets GROUP                          answers PARTITION:START_OFFSET:LAG for each partition
 * alter-offset GROUP TOPIC OFFSET        of partition 0
 * delete-offsets GROUP TOPIC
 * delete GROUP
 * list TYPE                              answers GROUP:TYPE:PROTOCOL:STATE for each group
 * </pre>
 */
public class ShareDriver {
    static final Map<String, KafkaShareConsumer<String, String>> MEMBERS = new HashMap<>();
    /** The last delivery of each value to each member. */
    static final Map<List<String>, ConsumerRecord<String, String>> DELIVERED = new HashMap<>();

    static String bootstrap;
    static Admin admin;

    static Map<String, String> pairs(String[] words, int from) {
        return Arrays.stream(words, from, words.length)
                .map(word -> word.split("=", 2))
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
    }

    static String sorted(Stream<String> words, String separator) {
        return words.sorted().collect(Collectors.joining(separator));
    }

    static void join(String member, String group, String topic, Map<String, String> settings) {
        var config = new HashMap<String, Object>(settings);
        config.putAll(Map.of("bootstrap.servers", bootstrap, "group.id", group, "client.id", member));
        // A commit queues behind the member's last fetch.
        config.put("fetch.max.wait.ms", 100);
        var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        MEMBERS.put(member, consumer);
        consumer.subscribe(List.of(topic));
    }

    static String poll(String member) {
        var words = new ArrayList<String>();
        for (var record : MEMBERS.get(member).poll(Duration.ofMillis(100))) {
            DELIVERED.put(List.of(member, record.value()), record);
            words.add(record.value() + ":" + record.deliveryCount().orElseThrow());
        }
        return String.join(" ", words);
    }

    static void acknowledge(String member, AcknowledgeType type, Stream<String> values) {
        values.forEach(value -> MEMBERS.get(member).acknowledge(DELIVERED.get(List.of(member, value)), type));
    }

    static String commit(String member) {
        var errors = MEMBERS.get(member).commitSync().values().stream().flatMap(error -> error.stream());
        return sorted(errors.map(error -> error.getClass().getSimpleName()), " ");
    }

    static void configure(String group, Map<String, String> settings) throws Exception {
        var changes = settings.entrySet().stream()
                .map(entry -> new ConfigEntry(entry.getKey(), entry.getValue()))
                .map(entry -> new AlterConfigOp(entry, AlterConfigOp.OpType.SET))
                .toList();
        admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.GROUP, group), changes))
                .all().get();
    }

    static String assignment(ShareMemberDescription member) {
        var partitions = member.assignment().topicPartitions().stream();
        return member.clientId() + ":" + sorted(partitions.map(TopicPartition::toString), ",");
    }

    static String describe(String group) throws Exception {
        var description = admin.describeShareGroups(List.of(group)).all().get().get(group);
        var members = description.members().stream().map(ShareDriver::assignment);
        return description.groupState() + " " + sorted(members, " ");
    }

    static String offsets(String group) throws Exception {
        var offsets = admin.listShareGroupOffsets(Map.of(group, new ListShareGroupOffsetsSpec()))
                .partitionsToOffsetInfo(group).get();
        var known = offsets.entrySet().stream().filter(entry -> entry.getValue() != null);
        return sorted(
                known.map(e -> e.getKey() + ":" + e.getValue().startOffset() + ":" + e.getValue().lag().orElse(-1L)),
                " ");
    }

    static String list(GroupType type) throws Exception {
        var groups = admin.listGroups(new ListGroupsOptions().withTypes(Set.of(type))).all().get().stream();
        return sorted(
                groups.map(g -> g.groupId() + ":" + g.type().get() + ":" + g.protocol() + ":" + g.groupState().get()),
                " ");
    }

    static String obey(String[] words) throws Exception {
        switch (words[0]) {
            case "connect" -> {
                bootstrap = words[1];
                admin = Admin.create(Map.of("bootstrap.servers", bootstrap));
            }
            case "disconnect" -> {
                MEMBERS.values().forEach(KafkaShareConsumer::close);
                MEMBERS.clear();
                DELIVERED.clear();
                admin.close();
            }
            case "join" -> join(words[1], words[2], words[3], pairs(words, 4));
            case "acknowledge" ->
                acknowledge(words[1], AcknowledgeType.valueOf(words[2]), Arrays.stream(words, 3, words.length));
            case "leave" -> MEMBERS.remove(words[1]).close();
            case "configure" -> configure(words[1], pairs(words, 2));
            case "alter-offset" -> {
                var offsets = Map.of(new TopicPartition(words[2], 0), Long.valueOf(words[3]));
                admin.alterShareGroupOffsets(words[1], offsets).all().get();
            }
            case "delete-offsets" -> admin.deleteShareGroupOffsets(words[1], Set.of(words[2])).all().get();
            case "delete" -> admin.deleteShareGroups(List.of(words[1])).all().get();
            default -> {
                return answer(words[0], words[1]);
            }
        }
        return "";
    }

    static String answer(String question, String subject) throws Exception {
        return switch (question) {
            case "poll" -> poll(subject);
            case "commit" -> commit(subject);
            case "lock" -> MEMBERS.get(subject).acquisitionLockTimeoutMs().orElseThrow().toString();
            case "describe" -> describe(subject);
            case "offsets" -> offsets(subject);
            case "list" -> list(GroupType.parse(subject));
            default -> throw new IllegalArgumentException(question);
        };
    }

    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            try {
                System.out.println("ok " + obey(line.split(" ")));
            } catch (ExecutionException refusal) {
                System.out.println("error " + refusal.getCause());
            } catch (Exception error) {
                System.out.println("error " + error);
            }
        });
    }
}
