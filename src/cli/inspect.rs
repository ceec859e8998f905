//! `klamm state` and `klamm log`.

use serde_json::{Value, json};

use super::client::ControlClient;
use super::console::print;
use crate::model::error::Error;
use crate::model::state::{
    BrokerState, GroupState, PartitionState, ReplicaState, State, TransactionState,
};
use crate::model::table::{list, table};

pub(super) fn state(client: &ControlClient) -> Result<(), Error> {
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
    let header = ["GROUP", "STATE", "GENERATION", "COORDINATOR", "MEMBERS"];
    let rows = groups.iter().map(|group| {
        [
            group.group.clone(),
            group.state.clone(),
            group.generation.to_string(),
            group.coordinator.to_string(),
            list(group.members.iter().map(|member| &member.client_id)),
        ]
    });
    table(header, rows)
}

/// `place` is `TOPIC/PARTITION`, or `TOPIC` for all its partitions.
pub(super) fn log(client: &ControlClient, place: &str) -> Result<(), Error> {
    let mut records = Vec::new();
    if let Some((topic, partition)) = place.split_once('/') {
        let Ok(partition) = partition.parse() else {
            let problem = format!("{place:?} is not TOPIC or TOPIC/PARTITION, as in orders/0");
            return Err(Error::invalid(problem));
        };
        records = read_partition(client, topic, partition)?;
    } else {
        let state: State = client.parse(&client.get("/v1/state", &[])?)?;
        let partitions = state.partitions.iter().filter(|known| known.topic == place);
        // For an unknown topic this asks for partition 0, and the cluster says what is wrong.
        for partition in 0..partitions.count().max(1) {
            records.extend(read_partition(client, place, partition)?);
        }
    }
    let header = [
        "PARTITION",
        "OFFSET",
        "STATUS",
        "VISIBLE",
        "PRODUCER",
        "KEY",
        "VALUE",
        "HEADERS",
    ];
    print(&match client.json {
        true => format!("{}\n", json!({ "records": records })),
        false => table(header, records.iter().map(record_row)),
    });
    Ok(())
}

fn read_partition(
    client: &ControlClient,
    topic: &str,
    partition: usize,
) -> Result<Vec<Value>, Error> {
    let mut records = Vec::new();
    let mut from = Some(0);
    while let Some(offset) = from {
        let query = [
            ("topic", topic),
            ("partition", &partition.to_string()),
            ("from", &offset.to_string()),
        ];
        let mut page: Value = client.parse(&client.get("/v1/records", &query)?)?;
        from = page["next"].as_i64();
        for record in page["records"].as_array_mut().into_iter().flatten() {
            record["partition"] = partition.into();
            records.push(record.take());
        }
    }
    Ok(records)
}

fn record_row(record: &Value) -> [String; 8] {
    let status = match record["commits"].as_bool() {
        Some(true) => "commit marker".into(),
        Some(false) => "abort marker".into(),
        None => text_cell(record, "status"),
    };
    let visible = record["visible"] == true;
    let headers = record["headers"].as_array().into_iter().flatten();
    let header = |it| format!("{}={}", text_cell(it, "key"), text_cell(it, "value"));
    [
        list(record["partition"].as_i64()),
        list(record["offset"].as_i64()),
        status,
        if visible { "yes" } else { "no" }.into(),
        list(record["producer_id"].as_i64()),
        text_cell(record, "key"),
        text_cell(record, "value"),
        list(headers.map(header)),
    ]
}

fn text_cell(object: &Value, name: &str) -> String {
    let base64 = object[format!("{name}_base64")].as_str();
    match object[name].as_str() {
        Some("") => "\"\"".into(),
        Some(text) => text.into(),
        None => list(base64.map(|base64| format!("base64:{base64}"))),
    }
}
