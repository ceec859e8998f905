//! `klamm state`.

use super::client::ControlClient;
use crate::model::error::Error;
use crate::model::state::{
    BrokerState, GroupState, PartitionState, ReplicaState, State, TransactionState,
};
use crate::model::table::{list, table};

pub(in crate::cli) fn state(client: &ControlClient) -> Result<(), Error> {
    client.show(&client.get("/v1/state", &[])?, |state: State| {
        let mut tables = vec![
            broker_table(&state.brokers),
            partition_table(&state.partitions),
            transaction_table(&state.transactions),
            group_table(&state.groups),
        ];
        tables.retain(|table| table.lines().count() > 1);
        tables.join("\n")
    })
}

fn broker_table(brokers: &[BrokerState]) -> String {
    let rows = brokers.iter().map(|broker| {
        let state = if broker.running { "running" } else { "stopped" };
        [broker.id.to_string(), broker.address.clone(), state.into()]
    });
    table(["BROKER", "ADDRESS", "STATE"], rows)
}

fn partition_table(partitions: &[PartitionState]) -> String {
    let header = [
        "PARTITION",
        "LEADER",
        "EPOCH",
        "ISR",
        "START",
        "LSO",
        "HW",
        "END",
        "REPLICA:END",
    ];
    let rows = partitions.iter().map(|partition| {
        [
            format!("{}/{}", partition.topic, partition.partition),
            list(partition.leader),
            partition.leader_epoch.to_string(),
            list(&partition.isr),
            partition.log_start_offset.to_string(),
            partition.last_stable_offset.to_string(),
            partition.high_watermark.to_string(),
            partition.log_end_offset.to_string(),
            list(partition.replicas.iter().map(replica_cell)),
        ]
    });
    table(header, rows)
}

fn replica_cell(replica: &ReplicaState) -> String {
    let mut cell = format!("{}:{}", replica.broker, replica.log_end_offset);
    if replica.known_to_leader != Some(replica.log_end_offset) {
        cell += &format!("(known {})", list(replica.known_to_leader));
    }
    cell + if replica.paused { "(paused)" } else { "" }
}

fn transaction_table(transactions: &[TransactionState]) -> String {
    let header = [
        "TRANSACTIONAL ID",
        "STATE",
        "PRODUCER",
        "EPOCH",
        "COORDINATOR",
        "PARTITIONS",
    ];
    let rows = transactions.iter().map(|transaction| {
        let held = transaction.markers_held.then_some(" (markers held)");
        [
            transaction.transactional_id.clone(),
            transaction.state.clone() + held.unwrap_or_default(),
            transaction.producer_id.to_string(),
            transaction.producer_epoch.to_string(),
            transaction.coordinator.to_string(),
            list(&transaction.partitions),
        ]
    });
    table(header, rows)
}

fn group_table(groups: &[GroupState]) -> String {
    let header = [
        "GROUP",
        "PROTOCOL",
        "STATE",
        "GENERATION",
        "COORDINATOR",
        "MEMBERS",
    ];
    let rows = groups.iter().map(|group| {
        [
            group.group.clone(),
            group.protocol.clone(),
            group.state.clone(),
            group.generation.to_string(),
            group.coordinator.to_string(),
            list(group.members.iter().map(|member| &member.client_id)),
        ]
    });
    table(header, rows)
}
