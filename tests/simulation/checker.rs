//! Holds the cluster to what its clients were told.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::fetch_response::PartitionData;
use klamm::internals::Core;
use klamm::{EventKind, PartitionState, State, Status};

use crate::replicas::{self, Content, Replicas};
use crate::support::batch::{Batch, TRANSACTIONAL};
use crate::world::Setup;

pub type Place = (String, i32);

pub fn place(partition: &PartitionState) -> Place {
    (partition.topic.clone(), partition.partition)
}

/// One batch, however often it is sent.
pub struct Write {
    pub place: Place,
    pub idempotent: bool,
    pub transaction: Option<usize>,
}

#[derive(Default)]
pub struct Transaction {
    pub commit_asked: bool,
    /// The group whose offset it was told that it holds.
    pub group: Option<String>,
    /// Under V1 a late request can tear a transaction, so only V2 is held to atomicity.
    v2: bool,
    /// Whether it committed, by the first evidence of any kind.
    committed: Option<bool>,
    acknowledged: Vec<(Place, usize)>,
}

pub struct Checker {
    /// As of the last check, like `seq`.
    pub state: State,
    pub seq: u64,
    pub transactions: Vec<Transaction>,
    /// How often each situation came up.
    pub seen: BTreeMap<String, u64>,
    setup: Setup,
    partitions: BTreeMap<Place, Replicas>,
    writes: Vec<Write>,
}

impl Checker {
    pub fn new(setup: Setup, core: &Core) -> Self {
        let (transactions, seen, partitions, writes) = Default::default();
        let mut checker = Self {
            state: core.state(),
            seq: 0,
            transactions,
            seen,
            setup,
            partitions,
            writes,
        };
        checker.note(&format!("{}-replicas", setup.replicas));
        checker.check(core);
        checker
    }

    fn note(&mut self, what: &str) {
        *self.seen.entry(what.into()).or_default() += 1;
    }

    pub fn write(&mut self, write: Write) -> usize {
        self.writes.push(write);
        self.writes.len() - 1
    }

    pub fn begin(&mut self, v2: bool) -> usize {
        self.transactions.push(Transaction {
            v2,
            ..Transaction::default()
        });
        self.transactions.len() - 1
    }

    /// Under acks=all. It must be among the committed records, which every later leader is checked to hold.
    pub fn acknowledged(&mut self, write: usize, offset: i64) {
        self.note("acknowledged");
        let Write {
            place, transaction, ..
        } = &self.writes[write];
        let (partition, offset) = (&self.partitions[place], offset as usize);
        let stored = partition.committed.get(offset).map(|entry| entry.content);
        assert!(
            partition.unclean
                || matches!(stored, Some(Content::Record { write: found, index: 0, .. }) if found == write),
            "write {write} was acknowledged at offset {offset} of {place:?}, where {stored:?} is committed"
        );
        if let Some(transaction) = transaction {
            self.transactions[*transaction]
                .acknowledged
                .push((place.clone(), offset));
        }
    }

    pub fn ended(&mut self, transaction: usize, committed: bool) {
        let version = if self.transactions[transaction].v2 {
            "v2"
        } else {
            "v1"
        };
        self.note(&format!(
            "{version}-{}",
            if committed { "commit" } else { "abort" }
        ));
        self.transactions[transaction].witness(transaction, committed);
    }

    /// Reads a reply as a consumer does, skipping what the list of aborted transactions tells it to.
    pub fn consumed(
        &mut self,
        place: &Place,
        from: i64,
        read_committed: bool,
        answer: &PartitionData,
    ) {
        let partition = &self.partitions[place];
        let batches = Batch::decode_all(answer.records.as_ref().unwrap());
        if partition.unclean || batches.is_empty() {
            return;
        }
        let mut aborted = answer.aborted_transactions.clone().unwrap_or_default();
        let (mut skipping, mut next) = (BTreeSet::new(), from);
        for batch in batches {
            let (offset, end) = (
                batch.base_offset as usize,
                batch.base_offset + i64::from(batch.count),
            );
            assert!(
                (batch.base_offset..end).contains(&next),
                "a fetch skipped offset {next}"
            );
            assert!(
                end as usize <= partition.committed.len(),
                "a fetch passed the high watermark"
            );
            next = end;
            skipping.extend(
                aborted
                    .extract_if(.., |begun| begun.first_offset < end)
                    .map(|begun| begun.producer_id.0),
            );
            check_content(
                partition.committed[offset].content,
                batch.marker(),
                batch.records[0].value.as_deref(),
            );
            let concluded = match batch.marker() {
                Some(commits) => {
                    skipping.retain(|id| commits || *id != batch.producer_id);
                    Status::Marker
                }
                None if batch.attributes & TRANSACTIONAL != 0
                    && skipping.contains(&batch.producer_id) =>
                {
                    Status::Aborted
                }
                None => Status::Committed,
            };
            if read_committed {
                assert_eq!(
                    concluded,
                    replicas::status(&partition.committed, offset),
                    "what read_committed makes of offset {offset}"
                );
            }
        }
        self.note("consumed");
    }

    /// After every step.
    pub fn check(&mut self, core: &Core) {
        let mut touched = BTreeSet::new();
        for event in core.trace(self.seq) {
            self.seq = event.seq;
            match &event.kind {
                EventKind::Fault { effect: name, .. }
                | EventKind::Action {
                    action: name,
                    refused: None,
                    ..
                } => self.note(name),
                EventKind::Duplicate { .. } => self.note("duplicate"),
                EventKind::Truncate { .. } => self.note("truncate"),
                EventKind::DeleteRecords { .. } => self.note("delete-records"),
                EventKind::Replicas { reason, .. } => self.note(reason.rsplit(' ').next().unwrap()),
                EventKind::Leader { reason, .. } if &**reason == "ElectLeaders" => {
                    self.note(reason)
                }
                EventKind::Leader { unclean: true, .. } => self.note("unclean-election"),
                _ => {}
            }
            if let Some(place) = event
                .topic
                .as_deref()
                .map(str::to_owned)
                .zip(event.partition)
            {
                self.partitions
                    .entry(place.clone())
                    .or_default()
                    .apply(&event, &self.setup);
                touched.insert(place);
            }
        }
        let state = core.state();
        for (index, partition) in state.partitions.iter().enumerate() {
            if touched.contains(&place(partition))
                || self.state.partitions.get(index) != Some(partition)
            {
                self.partitions
                    .get_mut(&place(partition))
                    .unwrap()
                    .check(partition);
                if self.state.partitions.get(index).map(offsets) != Some(offsets(partition)) {
                    self.check_records(core, partition);
                }
            }
        }
        for offset in state.groups.iter().flat_map(|group| &group.offsets) {
            self.note("committed-offset");
            self.transactions[offset.offset as usize].witness(offset.offset as usize, true);
        }
        self.state = state;
    }

    fn check_records(&mut self, core: &Core, state: &PartitionState) {
        let partition = &self.partitions[&place(state)];
        let records = core.records(&state.topic, state.partition).unwrap();
        let kept = partition.deleted as i64..state.log_end_offset;
        let offsets = records.iter().map(|record| record.offset);
        assert!(
            offsets
                .skip_while(|offset| *offset < kept.start)
                .eq(kept.clone()),
            "the log does not hold {kept:?}"
        );
        for record in &records {
            let offset = record.offset as usize;
            check_content(
                partition.log()[offset].content,
                record.commits,
                record.value.as_deref(),
            );
            if partition.knows_transactions() {
                assert_eq!(record.status, partition.status(offset), "offset {offset}");
            }
        }
        let mut stored = BTreeSet::new();
        for (offset, entry) in partition
            .log()
            .iter()
            .enumerate()
            .filter(|_| !partition.unclean)
        {
            let Content::Record {
                write, index: 0, ..
            } = entry.content
            else {
                continue;
            };
            let Write {
                idempotent,
                transaction,
                ..
            } = self.writes[write];
            assert!(
                stored.insert(write) || !idempotent || self.setup.forgets,
                "the idempotent write {write} is stored twice"
            );
            if let (Some(number), status @ (Status::Committed | Status::Aborted)) =
                (transaction, partition.status(offset))
            {
                self.transactions[number].witness(number, status == Status::Committed);
            }
        }
        if partition.is_below_min_isr() {
            self.note("below-min-isr");
        }
    }

    /// Once the cluster has healed and every time-out has passed, nothing may be left half done.
    pub fn check_at_rest(&self) {
        for transaction in &self.state.transactions {
            assert!(
                transaction.state == "Empty" || transaction.state.starts_with("Complete"),
                "{transaction:?} never ended"
            );
        }
        for state in &self.state.partitions {
            assert_eq!(
                state.isr.len(),
                state.replicas.len(),
                "a replica never returned: {state:?}"
            );
            assert_eq!(
                state.high_watermark, state.log_end_offset,
                "the high watermark is stuck: {state:?}"
            );
            let may_hang = !self.setup.verification || self.partitions[&place(state)].unclean;
            assert!(
                may_hang || state.open_transactions.is_empty(),
                "a transaction hangs: {state:?}"
            );
        }
        for (number, transaction) in self.transactions.iter().enumerate() {
            if transaction.committed != Some(true) {
                continue;
            }
            for (place, offset) in &transaction.acknowledged {
                let partition = &self.partitions[place];
                assert!(
                    partition.unclean || partition.status(*offset) == Status::Committed,
                    "transaction {number} committed without {place:?}"
                );
            }
            if let Some(name) = &transaction.group {
                let group = self.state.groups.iter().find(|group| group.group == *name);
                let offset = group
                    .and_then(|group| group.offsets.first())
                    .map(|offset| offset.offset);
                assert!(
                    offset >= Some(number as i64),
                    "transaction {number} committed without its offset"
                );
            }
        }
    }
}

impl Transaction {
    /// Every record, offset and reply of one transaction must tell the same story.
    fn witness(&mut self, number: usize, committed: bool) {
        if self.v2 {
            assert!(
                self.commit_asked || !committed,
                "transaction {number} committed unasked"
            );
            assert_eq!(
                *self.committed.get_or_insert(committed),
                committed,
                "transaction {number} is torn"
            );
        }
    }
}

/// While these stand still, so do the records.
fn offsets(state: &PartitionState) -> [i64; 4] {
    [
        state.leader_epoch.into(),
        state.log_start_offset,
        state.high_watermark,
        state.log_end_offset,
    ]
}

fn check_content(expected: Content, commits: Option<bool>, value: Option<&[u8]>) {
    match expected {
        Content::Marker { commits: expected } => assert_eq!(commits, Some(expected)),
        Content::Record { write, index, .. } => {
            assert_eq!(value, Some(format!("{write}.{index}").as_bytes()))
        }
    }
}
