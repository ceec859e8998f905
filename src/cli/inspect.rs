//! `klamm state` and `klamm log`.

use serde_json::{Value, json};

use super::client::Client;
use super::console::print;
use crate::model::error::Error;
use crate::model::state::State;
use crate::model::table::{list, table};

pub(super) fn state(client: &Client) -> Result<(), Error> {
    client.show(&client.get("/v1/state", &[])?, |state: State| {
        let status = |running| if running { "running" } else { "stopped" }.to_owned();
        let brokers = state.brokers.iter().map(|broker| {
            [
                broker.id.to_string(),
                broker.address.clone(),
                status(broker.running),
            ]
        });
        let partitions = state.partitions.iter().map(|partition| {
            let replicas = partition.replicas.iter().map(|replica| {
                let known = match replica.known_to_leader {
                    Some(known) if known == replica.log_end_offset => String::new(),
                    known => format!("(known {})", list(known)),
                };
                format!(
                    "{}:{}{known}{}",
                    replica.broker,
                    replica.log_end_offset,
                    if replica.paused { "(paused)" } else { "" }
                )
            });
            [
                format!("{}/{}", partition.topic, partition.partition),
                list(partition.leader),
                partition.leader_epoch.to_string(),
                list(&partition.isr),
                partition.log_start_offset.to_string(),
                partition.last_stable_offset.to_string(),
                partition.high_watermark.to_string(),
                partition.log_end_offset.to_string(),
                list(replicas),
            ]
        });
        let transactions = state.transactions.iter().map(|transaction| {
            [
                transaction.transactional_id.clone(),
                format!(
                    "{}{}",
                    transaction.state,
                    if transaction.markers_held {
                        " (markers held)"
                    } else {
                        ""
                    }
                ),
                transaction.producer_id.to_string(),
                transaction.producer_epoch.to_string(),
                transaction.coordinator.to_string(),
                list(&transaction.partitions),
            ]
        });
        let groups = state.groups.iter().map(|group| {
            let members = list(group.members.iter().map(|member| &member.client_id));
            [
                group.group.clone(),
                group.state.to_string(),
                group.generation.to_string(),
                group.coordinator.to_string(),
                members,
            ]
        });
        let tables = [
            table(["BROKER", "ADDRESS", "STATE"], brokers),
            table(
                [
                    "PARTITION",
                    "LEADER",
                    "EPOCH",
                    "ISR",
                    "START",
                    "LSO",
                    "HW",
                    "END",
                    "REPLICA:END",
                ],
                partitions,
            ),
            table(
                [
                    "TRANSACTIONAL ID",
                    "STATE",
                    "PRODUCER",
                    "EPOCH",
                    "COORDINATOR",
                    "PARTITIONS",
                ],
                transactions,
            ),
            table(
                ["GROUP", "STATE", "GENERATION", "COORDINATOR", "MEMBERS"],
                groups,
            ),
        ];
        tables
            .into_iter()
            .filter(|table| table.lines().count() > 1)
            .collect::<Vec<_>>()
            .join("\n")
    })
}

/// `place` is `TOPIC/PARTITION`, or `TOPIC` for all its partitions.
pub(super) fn log(client: &Client, place: &str) -> Result<(), Error> {
    let (topic, partitions) = match place.split_once('/') {
        Some((topic, partition)) => (
            topic,
            partition.parse().map(|partition| partition..=partition),
        ),
        None => {
            let state: State = client.parse(&client.get("/v1/state", &[])?)?;
            // For an unknown topic this asks for partition 0, and the cluster says what is wrong.
            (
                place,
                Ok(0..=state
                    .partitions
                    .iter()
                    .filter(|known| known.topic == place)
                    .count()
                    .saturating_sub(1)),
            )
        }
    };
    let mut records = Vec::new();
    for partition in partitions.map_err(|_| {
        Error::invalid(format!(
            "{place:?} is not TOPIC or TOPIC/PARTITION, as in orders/0"
        ))
    })? {
        let mut from = Some(0);
        while let Some(offset) = from {
            let query = [
                ("topic", topic),
                ("partition", &partition.to_string()),
                ("from", &offset.to_string()),
            ];
            let mut page: Value = client.parse(&client.get("/v1/records", &query)?)?;
            from = page["next"].as_i64();
            for mut record in page["records"]
                .as_array_mut()
                .map(std::mem::take)
                .unwrap_or_default()
            {
                record["partition"] = partition.into();
                records.push(record);
            }
        }
    }
    print(&match client.json {
        true => format!("{}\n", json!({ "records": records })),
        false => table(
            [
                "PARTITION",
                "OFFSET",
                "STATUS",
                "VISIBLE",
                "PRODUCER",
                "KEY",
                "VALUE",
                "HEADERS",
            ],
            records.iter().map(row),
        ),
    });
    Ok(())
}

fn row(record: &Value) -> [String; 8] {
    let bytes = |object: &Value, name: &str| match (
        object[name].as_str(),
        object[format!("{name}_base64")].as_str(),
    ) {
        (Some(""), _) => "\"\"".into(),
        (Some(text), _) => text.into(),
        (None, base64) => list(base64.map(|base64| format!("base64:{base64}"))),
    };
    let headers = record["headers"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|header| format!("{}={}", bytes(header, "key"), bytes(header, "value")));
    let status = match record["commits"].as_bool() {
        Some(commits) => if commits {
            "commit marker"
        } else {
            "abort marker"
        }
        .into(),
        None => bytes(record, "status"),
    };
    let visible = if record["visible"] == true {
        "yes"
    } else {
        "no"
    }
    .into();
    let [partition, offset, producer] =
        ["partition", "offset", "producer_id"].map(|name| list(record[name].as_i64()));
    [
        partition,
        offset,
        status,
        visible,
        producer,
        bytes(record, "key"),
        bytes(record, "value"),
        list(headers),
    ]
}
