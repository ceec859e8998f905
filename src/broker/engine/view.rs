//! Copies the engine's state out into the public types.

use std::collections::BTreeMap;

use super::Engine;
use crate::broker::partition::Partition;
use crate::broker::txn::Transaction;
use crate::model::kafka::{CoordinatorType, Offset};
use crate::model::limits::SHOWN_HEADERS;
use crate::model::records::batch::Batch;
use crate::model::state::{
    BrokerState, GroupOffset, OpenTransaction, PartitionState, Record, ReplicaState, State, Status,
    TransactionState,
};

/// A batch with where it stands. Cheap to take; the records are copied out later, so that no client waits for that.
pub(crate) struct BatchView {
    batch: Batch,
    status: Status,
    visible: bool,
    from: Offset,
    limit: usize,
}

impl Engine {
    pub(crate) fn state(&self) -> State {
        let transactions = || self.transactions.iter();
        let owners = BTreeMap::from_iter(transactions().map(|txn| (txn.producer.id, &*txn.id)));
        let partitions = self.topics.partitions();
        let partitions = partitions.map(|partition| partition_state(partition, &owners));
        let mut groups = self.groups.states();
        for group in &mut groups {
            let kind = CoordinatorType::Group;
            group.coordinator = self.brokers.coordinator(kind, &group.group).broker;
            let shares = self.shares.of(&group.group);
            group
                .offsets
                .extend(shares.filter_map(|(id, it)| Some(GroupOffset::of(id, it.start()?))));
        }
        let brokers = self.brokers.iter().map(|broker| BrokerState {
            id: broker.id,
            address: broker.addresses[0].to_string(),
            running: broker.running,
        });
        let transactions = transactions().map(|txn| self.transaction_state(txn));
        State {
            brokers: brokers.collect(),
            partitions: partitions.collect(),
            transactions: transactions.collect(),
            groups,
        }
    }

    fn transaction_state(&self, transaction: &Transaction) -> TransactionState {
        let id = &transaction.id;
        let coordinator = self.brokers.coordinator(CoordinatorType::Transaction, id);
        let partitions = transaction.partitions.iter().map(ToString::to_string);
        TransactionState {
            transactional_id: id.to_string(),
            state: format!("{:?}", transaction.state),
            producer_id: transaction.producer.id,
            producer_epoch: transaction.producer.epoch,
            coordinator: coordinator.broker,
            partitions: partitions.collect(),
            timeout_ms: transaction.timeout_ms,
            markers_held: self.markers.is_held(id),
        }
    }
}

impl BatchView {
    /// The batches that hold the first `limit` records from the offset `from`.
    pub(crate) fn of(partition: &Partition, from: Offset, limit: usize) -> Vec<Self> {
        let log = partition.log();
        let high_watermark = partition.high_watermark();
        let stable = partition.last_stable_offset();
        let from = from.max(log.start_offset());
        let mut found = 0;
        let batches = log.batches_from(from).take_while(|batch| {
            let is_needed = found < limit;
            // The cleaner may have left none of the first batch's records from there on.
            if batch.base_offset() >= from {
                found += batch.count() as usize;
            }
            is_needed
        });
        // Finding a transaction's end takes a scan, which its later batches must not repeat.
        let mut ends = BTreeMap::new();
        let view = |batch: &Batch| {
            let status = if batch.is_control() {
                ends.remove(&batch.claimed_producer().id);
                Status::Marker
            } else if batch.end_offset() > high_watermark {
                Status::Unreplicated
            } else if let Some(producer) = batch.producer().filter(|_| batch.is_transactional()) {
                let find = || log.transactions().end_of(producer.id, batch.base_offset());
                match *ends.entry(producer.id).or_insert_with(find) {
                    Some(end) if end.marker_offset < high_watermark && end.committed => {
                        Status::Committed
                    }
                    Some(end) if end.marker_offset < high_watermark => Status::Aborted,
                    _ => Status::Open,
                }
            } else {
                Status::Committed
            };
            Self {
                batch: batch.clone(),
                status,
                visible: status == Status::Committed && batch.end_offset() <= stable,
                from,
                limit,
            }
        };
        batches.map(view).collect()
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        let mut records = Vec::new();
        let commits = self.batch.marker().map(|marker| marker.committed);
        let copy = |bytes: Option<&[u8]>| bytes.filter(|_| commits.is_none()).map(<[u8]>::to_vec);
        let payload = self.batch.payload().unwrap_or_default();
        let wanted = self
            .batch
            .numbered(&payload)
            .filter(|(offset, _)| *offset >= self.from);
        for (offset, record) in wanted.take(self.limit) {
            let headers = record.headers().take(SHOWN_HEADERS);
            let headers =
                headers.map(|(name, value)| (String::from_utf8_lossy(name).into(), copy(value)));
            records.push(Record {
                offset,
                key: copy(record.key),
                value: copy(record.value),
                headers: headers.collect(),
                timestamp: self.batch.timestamp_of(&record),
                producer_id: self.batch.producer().map(|producer| producer.id),
                commits,
                visible: self.visible,
                status: self.status,
            });
        }
        records
    }
}

fn partition_state(partition: &Partition, owners: &BTreeMap<i64, &str>) -> PartitionState {
    let open = partition.log().transactions().open();
    let open = open.map(|(first_offset, producer_id)| OpenTransaction {
        transactional_id: owners.get(&producer_id).map(ToString::to_string),
        producer_id,
        first_offset,
    });
    let replicas = partition.replicas().iter().map(|replica| ReplicaState {
        broker: replica.broker,
        log_end_offset: replica.log_end_offset(),
        known_to_leader: replica.known_to_leader,
        paused: replica.paused,
    });
    PartitionState {
        topic: partition.id.topic.to_string(),
        partition: partition.id.partition,
        leader: partition.leader(),
        leader_epoch: partition.leader_epoch(),
        isr: partition.isr().collect(),
        log_start_offset: partition.log().start_offset(),
        log_end_offset: partition.log().end_offset(),
        high_watermark: partition.high_watermark(),
        last_stable_offset: partition.last_stable_offset(),
        open_transactions: open.collect(),
        replicas: replicas.collect(),
    }
}
