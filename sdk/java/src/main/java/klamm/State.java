package klamm;

import java.util.List;

/** The whole cluster at one moment. The fields are those of the control API. */
public record State(
        List<Broker> brokers, List<Partition> partitions, List<Transaction> transactions, List<Group> groups) {

    public record Broker(int id, String address, boolean running) {}

    /** Its leader is null while it has none. */
    public record Partition(
            String topic,
            int partition,
            Integer leader,
            int leaderEpoch,
            List<Integer> isr,
            long logStartOffset,
            long logEndOffset,
            long highWatermark,
            long lastStableOffset,
            List<OpenTransaction> openTransactions,
            List<Replica> replicas) {}

    public record OpenTransaction(String transactionalId, long producerId, long firstOffset) {}

    public record Replica(int broker, long logEndOffset, Long knownToLeader, boolean paused) {}

    public record Transaction(
            String transactionalId,
            String state,
            long producerId,
            int producerEpoch,
            int coordinator,
            List<String> partitions,
            boolean markersHeld,
            int timeoutMs) {}

    public record Group(
            String group,
            String protocol,
            String state,
            int generation,
            int coordinator,
            List<Member> members,
            List<GroupOffset> offsets,
            List<GroupOffset> pendingOffsets) {}

    public record Member(String memberId, String clientId, String instanceId, List<AssignedPartition> partitions) {}

    public record AssignedPartition(String topic, int partition) {}

    public record GroupOffset(String topic, int partition, long offset) {}
}
