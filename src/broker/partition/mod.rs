//! One partition: the leader's log, its replicas, the ISR and the high watermark.

mod compaction;
mod election;
mod read;
mod reassignment;
mod replica;
mod replication;
mod retention;
mod write;

use std::sync::Arc;

pub(crate) use election::ElectionType;
pub(crate) use read::{Asker, Read, Reading};
pub(crate) use replica::Replica;
pub(crate) use write::Appended;

use crate::broker::log::Log;
use crate::broker::outbox::Outbox;
use crate::model::config::TopicConfig;
use crate::model::kafka::{BrokerId, ErrorCode, LeaderEpoch, Offset, Refusal, TopicPartition};
use crate::model::records::batch::Batch;
use crate::model::time::Time;
use crate::observe::trace::LogCopy;

pub(crate) struct Partition {
    pub id: TopicPartition,
    pub config: Arc<TopicConfig>,
    /// The leader's, or the last leader's while there is none.
    log: Log,
    /// In assignment order.
    replicas: Vec<Replica>,
    leader: Option<BrokerId>,
    /// The broker that leads, or last did, unless a reassignment has taken its replica away.
    last_leader: Option<BrokerId>,
    /// Since the followers last caught up. Only then does the controller look at a reassignment again.
    has_isr_grown: bool,
    leader_epoch: LeaderEpoch,
    epoch_start_offset: Offset,
    high_watermark: Offset,
    cleaning: compaction::Schedule,
    retention: retention::Ages,
}

impl Partition {
    /// Each replica is given as its broker, whether that is running, and whether its followers are paused.
    /// The first that runs leads.
    pub(crate) fn new(
        id: TopicPartition,
        config: Arc<TopicConfig>,
        replicas: impl Iterator<Item = (BrokerId, bool, bool)>,
        out: &mut Outbox,
    ) -> Self {
        let replicas: Vec<Replica> = replicas
            .map(|(broker, running, paused)| Replica::new(broker, running, paused, out.now))
            .collect();
        let first_running = replicas.iter().find(|replica| replica.running);
        let leader = first_running.map(|replica| replica.broker);
        let mut partition = Self {
            id,
            config,
            log: Log::default(),
            leader,
            last_leader: leader,
            replicas,
            has_isr_grown: false,
            leader_epoch: 0,
            epoch_start_offset: 0,
            high_watermark: 0,
            cleaning: compaction::Schedule::default(),
            retention: retention::Ages::default(),
        };
        partition.log.begin_epoch(0);
        partition.record_leader(false, "the partition was created", out);
        if partition.isr().count() < partition.replicas.len() {
            partition.isr_changed("the other replicas are stopped".into(), out);
        }
        partition
    }

    pub(crate) fn log(&self) -> &Log {
        &self.log
    }

    pub(crate) fn copy_log(&self) -> LogCopy {
        let batches = self.log.written_from(self.log.start_offset());
        LogCopy {
            batches: batches.cloned().collect(),
            compacted: self.config.compact,
        }
    }

    pub(crate) fn replicas(&self) -> &[Replica] {
        &self.replicas
    }

    pub(crate) fn leader(&self) -> Option<BrokerId> {
        self.leader
    }

    pub(crate) fn last_leader(&self) -> Option<BrokerId> {
        self.last_leader
    }

    pub(crate) fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch
    }

    pub(crate) fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    pub(crate) fn last_stable_offset(&self) -> Offset {
        self.log.last_stable_offset(self.high_watermark)
    }

    pub(crate) fn isr(&self) -> impl Iterator<Item = BrokerId> {
        let in_sync = self.replicas.iter().filter(|replica| replica.in_sync);
        in_sync.map(|replica| replica.broker)
    }

    /// The replicas outside the ISR that hold every committed record.
    pub(crate) fn eligible(&self) -> impl Iterator<Item = BrokerId> {
        let eligible = self.replicas.iter().filter(|replica| replica.eligible);
        eligible.map(|replica| replica.broker)
    }

    pub(crate) fn min_isr(&self) -> usize {
        self.config.min_insync_replicas.min(self.replicas.len())
    }

    pub(crate) fn under_min_isr(&self) -> bool {
        self.isr().count() < self.min_isr()
    }

    /// In assignment order.
    pub(crate) fn brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().map(|replica| replica.broker)
    }

    fn index_of(&self, broker: BrokerId) -> Option<usize> {
        self.brokers().position(|own| own == broker)
    }

    fn last_leader_index(&self) -> Option<usize> {
        self.index_of(self.last_leader?)
    }

    pub(crate) fn has_replica_on(&self, broker: BrokerId) -> bool {
        self.index_of(broker).is_some()
    }

    /// The bytes of this broker's replica, if it has one.
    pub(crate) fn size_on(&self, broker: BrokerId) -> Option<usize> {
        let replica = &self.replicas[self.index_of(broker)?];
        let missing: usize = self.log.batches_from(replica.shared).map(Batch::size).sum();
        let own: usize = replica.diverged.iter().map(Batch::size).sum();
        Some(self.log.size() - missing + own)
    }

    /// `None` also while the leader is stopped and nobody has taken over.
    pub(crate) fn running_leader(&self) -> Option<BrokerId> {
        let leader = &self.replicas[self.index_of(self.leader?)?];
        leader.running.then_some(leader.broker)
    }

    pub(crate) fn check_leader(&self, broker: BrokerId) -> Result<(), Refusal> {
        if self.leader == Some(broker) {
            return Ok(());
        }
        Err(ErrorCode::NotLeaderOrFollower.because(match self.leader {
            Some(leader) => format!("broker {leader} leads {}, not broker {broker}", self.id),
            None => format!("{} has no leader", self.id),
        }))
    }

    pub(crate) fn reconfigure(&mut self, config: Arc<TopicConfig>, out: &mut Outbox) {
        // Under another minimum, the high watermark may move past them.
        if config.min_insync_replicas != self.config.min_insync_replicas {
            self.replicas.iter_mut().for_each(|it| it.eligible = false);
        }
        self.config = config;
        self.elect_if_leaderless("the topic's config changed", out);
    }

    /// When [`Partition::expire`] next has work.
    pub(crate) fn next_deadline(&self, lag_ms: i64, out: &Outbox) -> Option<Time> {
        let deadlines = [
            self.lag_deadline(lag_ms),
            self.retention_deadline(out),
            self.cleaning_deadline(out),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub(crate) fn expire(&mut self, lag_ms: i64, out: &mut Outbox) {
        self.shrink_isr(lag_ms, out);
        self.apply_retention(out);
    }
}
