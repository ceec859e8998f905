//! A response as one line of text, with what must differ between two brokers normalised.
//!
//! To keep lines short, a field is left out when it has its one "nothing here" value: 0 for an
//! error code, and otherwise -1, false or empty. Null is shown. Any other value would appear.

use kafka_protocol::ResponseError;

use crate::script::Step;
use crate::session::{AGE_MS, Session, is_prefixed};
use crate::support::batch::{Batch, CODEC_MASK, CODECS, CONTROL, LOG_APPEND_TIME, TRANSACTIONAL};
use crate::tree::Node;

pub const NO_UUID: &str = "00000000-0000-0000-0000-000000000000";

/// Free text, and the throttle, which follows load.
const IGNORED: &[&str] = &[
    "error_message",
    "acknowledge_error_message",
    "batch_index_error_message",
    "documentation",
    "throttle_time_ms",
];
/// Particular to a machine or a cluster, so only their presence counts.
const LOCAL: &[&str] = &[
    "cluster_id",
    "log_dir",
    "total_bytes",
    "usable_bytes",
    "finalized_features_epoch",
];
/// Here null is the usual value, so it is left out and empty is shown.
const USUALLY_NULL: &[&str] = &[
    "rack",
    "rack_id",
    "group_instance_id",
    "instance_id",
    "subscribed_topic_regex",
];
/// Other lists come in the order of Kafka's hash maps, and are sorted.
const ORDERED: &[&str] = &[
    "aborted_transactions",
    "replica_nodes",
    "synonyms",
    "record_errors",
];
/// Shown without their field's name.
const OBVIOUS: &[&str] = &[
    "name",
    "topic",
    "index",
    "partition",
    "partition_index",
    "responses",
    "topics",
    "partitions",
    "partition_responses",
    "results",
    "results_by_topic_v3_and_below",
    "results_by_partition",
    "groups",
    "transaction_states",
    "coordinators",
    "error_code",
    "partition_error_code",
    "records",
];

const DELETE_HORIZON: i16 = 0x40;
const HOUR_MS: i64 = 3_600_000;

pub struct Renderer<'a> {
    session: &'a Session<'a>,
    /// `hide=FIELD,...` leaves out fields.
    hide: Vec<String>,
    /// `only=VALUE,...` keeps, of the configs, features and API keys, those with that name.
    only: Option<Vec<String>>,
    lists_everything: bool,
}

impl<'a> Renderer<'a> {
    pub fn new(session: &'a Session<'a>, step: &Step) -> Self {
        let mut hide = step.list("hide").unwrap_or_default();
        if session.target.can_fail {
            // Kafka picks a controller id at random, and klamm's coordinators were moved to broker 1.
            hide.extend(["controller_id", "coordinator_epoch"].map(String::from));
        }
        Self {
            session,
            hide,
            only: step.list("only"),
            lists_everything: step.words.is_empty() && !step.flag("everyones"),
        }
    }

    pub fn line(&self, response: &Node) -> String {
        let text = match response {
            Node::Struct(fields) => self.fields(fields),
            other => self.value("", other),
        };
        if text.is_empty() {
            "ok".to_owned()
        } else {
            text.replace(&self.session.prefix, "")
        }
    }

    fn fields(&self, fields: &[(String, Node)]) -> String {
        let named = fields.iter().any(|(key, value)| {
            key.ends_with("name") && matches!(value, Node::Text(name) if !name.is_empty())
        });
        let shown = fields.iter().filter_map(|(key, value)| {
            let key = key.as_str();
            let text = match value {
                Node::List(aborted) if key == "aborted_transactions" => {
                    self.value(key, &within(aborted, fields))
                }
                _ => self.value(key, value),
            };
            let nothing = if USUALLY_NULL.contains(&key) {
                text == "null"
            } else {
                ["", "-1", "-2147483648", "false", "\"\"", "[]", "{}"].contains(&text.as_str())
            };
            if nothing || IGNORED.contains(&key) || self.hide.iter().any(|hidden| hidden == key) {
                None
            } else if LOCAL.contains(&key) && text != "null" {
                Some(format!("{key}=*"))
            } else if OBVIOUS.contains(&key) && text != "null" || key == "topic_id" && !named {
                Some(text)
            } else {
                Some(format!("{key}={text}"))
            }
        });
        shown.collect::<Vec<_>>().join(" ")
    }

    fn value(&self, key: &str, node: &Node) -> String {
        match node {
            Node::Atom(atom) => self.atom(key, atom),
            Node::Text(text) if text.is_empty() || text == "null" => format!("{text:?}"),
            Node::Text(text) => shorten(&self.session.alias(text)),
            Node::Bytes(bytes) if key == "records" => {
                let batches: Vec<_> = Batch::decode_all(bytes)
                    .iter()
                    .map(|batch| self.batch(batch))
                    .collect();
                batches.join(" ")
            }
            Node::List(ranges) if key == "acquired_records" => {
                let shown = ranges.iter().map(|range| {
                    let [first, last, count] = ["first_offset", "last_offset", "delivery_count"]
                        .map(|key| range.find(key).unwrap());
                    format!("{first}..{last}#{count}")
                });
                format!("[{}]", Vec::from_iter(shown).join(" "))
            }
            Node::Bytes(bytes) => quoted(Some(bytes)),
            Node::Struct(fields) => format!("{{{}}}", self.fields(fields)),
            Node::List(items) => {
                let wanted = items.iter().filter(|item| self.wanted(key, item));
                let mut shown: Vec<_> = wanted.map(|item| self.value("", item)).collect();
                if !ORDERED.contains(&key) {
                    shown.sort();
                }
                match items.first() {
                    Some(Node::Struct(_)) if OBVIOUS.contains(&key) => shown.join(" "),
                    _ => format!("[{}]", shown.join(" ")),
                }
            }
        }
    }

    /// Cases share a cluster, so a listing also holds the other cases' names, and Kafka's own.
    fn wanted(&self, key: &str, item: &Node) -> bool {
        let Node::Struct(fields) = item else {
            return true;
        };
        let mut values = fields.iter().filter_map(|(_, value)| value.scalar());
        match &self.only {
            Some(only) if key == "configs" || key == "api_keys" || key.ends_with("features") => {
                values
                    .next()
                    .is_some_and(|name| only.iter().any(|wanted| wanted == name))
            }
            _ if self.lists_everything && key == "groups" => {
                values.any(|name| name.starts_with(&self.session.prefix))
            }
            _ if self.lists_everything => !values.any(|name| {
                name.starts_with("__")
                    || is_prefixed(name) && !name.starts_with(&self.session.prefix)
            }),
            _ => true,
        }
    }

    fn atom(&self, key: &str, atom: &str) -> String {
        match (atom, atom.parse::<i64>()) {
            ("None", _) => "null".to_owned(),
            (NO_UUID, _) => String::new(),
            (_, Ok(code)) if key.ends_with("error_code") => {
                ResponseError::try_from_code(code as i16)
                    .map_or(String::new(), |error| format!("{error:?}"))
            }
            (_, Ok(id)) if key == "session_id" => if id == 0 { "" } else { "*" }.to_owned(),
            (_, Ok(time)) if key.contains("time") => self.time(time),
            (_, Ok(_)) if key == "port" || key == "producer_id" => {
                self.session.alias(&format!("{key} {atom}"))
            }
            _ => shorten(&self.session.alias(atom)),
        }
    }

    /// The broker's clock shows as `now`, and what a case chose as `T` and an offset.
    fn time(&self, time: i64) -> String {
        match time.saturating_sub(self.session.time) {
            _ if time < 1_000_000_000_000 => time.to_string(),
            since if (AGE_MS - 1000..2 * AGE_MS).contains(&since) => "now".to_owned(),
            since => format!("T{since:+}"),
        }
    }

    /// `<offsets attributes producer/epoch/sequence: offset@time key=value, ...>`
    fn batch(&self, batch: &Batch) -> String {
        let last = batch.base_offset + i64::from(batch.last_offset_delta);
        let mut words = vec![format!("{}..{last}", batch.base_offset)];
        let flags = [
            (TRANSACTIONAL, "txn"),
            (CONTROL, "control"),
            (LOG_APPEND_TIME, "append-time"),
        ];
        words.extend(
            flags
                .iter()
                .filter(|(bit, _)| batch.attributes & bit != 0)
                .map(|(_, name)| name.to_string()),
        );
        let has_horizon = batch.attributes & DELETE_HORIZON != 0;
        let hours = (batch.base_timestamp - self.session.time) / HOUR_MS;
        let first = batch.records.first();
        let is_rebased = first.is_none_or(|it| it.timestamp_delta != 0);
        let unusual = [
            (has_horizon, format!("horizon=now+{hours}h")),
            (
                is_rebased && !has_horizon,
                format!("base={}", self.time(batch.base_timestamp)),
            ),
            (
                batch.attributes & CODEC_MASK != 0,
                CODECS[(batch.attributes & CODEC_MASK) as usize].to_owned(),
            ),
            (
                batch.attributes >> 7 != 0,
                format!("attributes={:#x}", batch.attributes),
            ),
            (
                batch.leader_epoch != 0,
                format!("leader_epoch={}", batch.leader_epoch),
            ),
            (
                batch.count as usize != batch.records.len(),
                format!("count={}", batch.count),
            ),
            (
                batch.max_timestamp != batch.base_timestamp || has_horizon,
                format!("max={}", self.time(batch.max_timestamp)),
            ),
        ];
        words.extend(
            unusual
                .into_iter()
                .filter_map(|(shown, word)| shown.then_some(word)),
        );
        if (batch.producer_id, batch.producer_epoch, batch.base_sequence) != (-1, -1, -1) {
            let producer = self.atom("producer_id", &batch.producer_id.to_string());
            words.push(format!(
                "{producer}/{}/{}",
                batch.producer_epoch, batch.base_sequence
            ));
        }
        let records = batch.records.iter().map(|record| {
            let mut text = match (
                record.key.as_deref(),
                record.value.as_deref(),
                batch.marker(),
            ) {
                (Some([0, 0, 0, kind @ 0..=1]), Some([0, 0, epoch @ ..]), Some(_))
                    if epoch == [0; 4] || self.session.target.can_fail =>
                {
                    ["ABORT", "COMMIT"][usize::from(*kind)].to_owned()
                }
                (None, value, _) => quoted(value),
                (key, value, _) => format!("{}={}", quoted(key), quoted(value)),
            };
            for (key, value) in &record.headers {
                text += &format!(" {}:{}", quoted(Some(key)), quoted(value.as_deref()));
            }
            let time = self.time(batch.base_timestamp + record.timestamp_delta);
            let time = if time == "T+0" {
                String::new()
            } else {
                format!("@{time}")
            };
            format!(
                "{}{time} {text}",
                batch.base_offset + i64::from(record.offset_delta)
            )
        });
        format!(
            "<{}: {}>",
            words.join(" "),
            records.collect::<Vec<_>>().join(", ")
        )
    }
}

/// The aborted transactions that begin within a partition's records. Kafka also lists later ones,
/// as far as the gaps in its offset index happen to reach, and clients never get to those.
fn within(aborted: &[Node], partition: &[(String, Node)]) -> Node {
    let last = partition.iter().find_map(|(_, value)| match value {
        Node::Bytes(records) => Batch::decode_all(records).pop(),
        _ => None,
    });
    let reached = |transaction: &&Node| {
        let first: i64 = transaction.find("first_offset").unwrap().parse().unwrap();
        last.as_ref().is_none_or(|last| first <= last.base_offset)
    };
    Node::List(aborted.iter().filter(reached).cloned().collect())
}

fn quoted(bytes: Option<&[u8]>) -> String {
    bytes.map_or("null".to_owned(), |bytes| {
        format!("\"{}\"", shorten(&bytes.escape_ascii().to_string()))
    })
}

/// A long run of one letter, as a case would write it.
fn shorten(text: &str) -> String {
    let Some(letter) = text.chars().last() else {
        return String::new();
    };
    let start = text.trim_end_matches(letter);
    match text.len() - start.len() {
        run @ 20.. => format!("{start}{letter}*{run}"),
        _ => text.to_owned(),
    }
}
