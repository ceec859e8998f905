//! Writes the records of `--input`, as a producer would that no fault can strike.

use std::collections::BTreeMap;

use super::Engine;
use crate::broker::partition::Partition;
use crate::model::error::Error;
use crate::model::fault::Action;
use crate::model::input::{Input, InputRecord, Placed};
use crate::model::kafka::{Api, BrokerId, Name, Offset, TopicPartition};
use crate::model::records::batch::{Batch, HEADER};
use crate::observe::trace::{Answer, EventKind};

/// A producer's default `batch.size`.
const BATCH_BYTES: usize = 16 << 10;
/// The most that a batch adds to a record's content.
const RECORD_OVERHEAD: usize = 21;

/// A batch of the input, and where it goes.
pub(crate) struct InputBatch {
    id: TopicPartition,
    leader: BrokerId,
    batch: Batch,
}

impl Engine {
    /// Creates its topic if need be, and refuses the first record that the topic would.
    pub(crate) fn prepare_input(&mut self, input: &Input) -> Result<(), Error> {
        self.has_input = true;
        if self.topics.get(&input.topic).is_none() {
            self.act(&Action::create_topic().topic(&*input.topic))?;
        }
        let count = self.topics.find(&input.topic)?.partitions.len();
        for (index, record) in input.records.iter().enumerate() {
            let partition = self
                .topics
                .find_partition(&input.topic, Some(input.partition_of(index, count)));
            let partition = partition.map_err(|why| record.refused(why))?;
            let checked = partition.validate(self.batch_of(&[record]), self.out.timestamp);
            checked.map_err(|it| match it.record_errors.first() {
                Some((_, why)) => record.refused(why),
                None => record.refused(it.refusal),
            })?;
        }
        Ok(())
    }

    fn batch_of(&self, records: &[&InputRecord]) -> Batch {
        let stamped = records
            .iter()
            .map(|it| (it.timestamp.unwrap_or(self.out.timestamp), &*it.content));
        Batch::from_records(&Vec::from_iter(stamped))
    }

    /// `None` while a partition cannot take its share safely.
    pub(crate) fn input_batches(&self, topic: &Name, records: &Placed) -> Option<Vec<InputBatch>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for (partition, record) in records {
            shares.entry(*partition).or_default().push(record);
        }
        let mut batches = Vec::new();
        for (index, share) in shares {
            let id = TopicPartition::new(topic.clone(), index);
            let partition = self
                .topics
                .partition(&id)
                .ok()
                .filter(|it| self.replicates_at_once(it))?;
            let leader = partition.running_leader()?;
            let room = BATCH_BYTES.min(partition.max_message_bytes());
            let mut rest = &share[..];
            while !rest.is_empty() {
                let mut size = HEADER;
                let fitting = rest.iter().take_while(|record| {
                    size += RECORD_OVERHEAD + record.content.len();
                    size <= room
                });
                let (records, later) = rest.split_at(fitting.count().max(1));
                let batch = self.batch_of(records);
                batches.push(InputBatch {
                    id: id.clone(),
                    leader,
                    batch,
                });
                rest = later;
            }
        }
        Some(batches)
    }

    fn replicates_at_once(&self, partition: &Partition) -> bool {
        let mut followers = partition.replicas().iter().filter(|it| {
            Some(it.broker) != partition.leader() && partition.isr().any(|id| id == it.broker)
        });
        !partition.under_min_isr()
            && followers.all(|it| !it.paused && self.brokers.is_running(it.broker))
    }

    /// Gives its partition and its offset.
    pub(crate) fn append_input(&mut self, input: InputBatch) -> Result<(i32, Offset), Error> {
        let InputBatch { id, leader, batch } = input;
        let appended = self.append(leader, &id, batch, -1);
        let refused = |why| Error::invalid(format!("--input: cannot write to {id}: {why}"));
        let offset = appended.map_err(|it| refused(it.refusal))?.base_offset;
        self.out.record(EventKind::Response {
            api: Api::Produce,
            broker: leader,
            sent: true,
            error: None,
            transactional_id: None,
            group: None,
            partitions: vec![Answer {
                topic: id.topic,
                partition: id.partition,
                error: None,
                offset: Some(offset),
                end_offset: None,
            }],
            connection: None,
        });
        Ok((id.partition, offset))
    }
}
