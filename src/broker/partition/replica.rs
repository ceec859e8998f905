//! One broker's copy of a partition, and what the leader knows of it.

use crate::model::kafka::{BrokerId, Offset};
use crate::model::records::batch::Batch;
use crate::model::time::Time;

/// A replica's log is the leader's up to `shared`, then its own `diverged` batches.
/// So replicas can disagree, yet cost no memory while they agree.
pub(crate) struct Replica {
    pub broker: BrokerId,
    pub(super) shared: Offset,
    pub(super) diverged: Vec<Batch>,
    /// Its own, which trails the leader's.
    pub(super) high_watermark: Offset,
    /// Its log end as of its last fetch from this leader.
    pub known_to_leader: Option<Offset>,
    /// When it last held all that the leader held; `None` once that is longer ago than the lag time.
    pub(super) caught_up: Option<Time>,
    /// The time of its last fetch, and the leader's log end then.
    pub(super) last_fetch: Option<(Time, Offset)>,
    pub in_sync: bool,
    /// It left the ISR while that was below the minimum, so it still holds every committed record.
    pub(super) eligible: bool,
    pub running: bool,
    pub paused: bool,
    /// A reassignment in progress has added it, or will remove it. After a second reassignment, both can hold.
    pub(super) is_adding: bool,
    pub(super) is_removing: bool,
    /// The offsets at which it has saved its producer state.
    snapshots: Vec<Offset>,
    /// That of the snapshot from which it last read that state.
    pub(super) loaded_from: Offset,
}

impl Replica {
    pub(super) fn new(broker: BrokerId, running: bool, paused: bool, now: Time) -> Self {
        Self {
            broker,
            shared: 0,
            diverged: Vec::new(),
            high_watermark: 0,
            known_to_leader: Some(0),
            caught_up: running.then_some(now),
            last_fetch: None,
            in_sync: running,
            eligible: false,
            running,
            paused,
            is_adding: false,
            is_removing: false,
            snapshots: Vec::new(),
            loaded_from: 0,
        }
    }

    /// One that a reassignment adds. It is empty, and the leader has not heard from it.
    pub(super) fn added(broker: BrokerId, running: bool, paused: bool, now: Time) -> Self {
        Self {
            known_to_leader: None,
            caught_up: None,
            in_sync: false,
            is_adding: true,
            ..Self::new(broker, running, paused, now)
        }
    }

    pub(crate) fn log_end_offset(&self) -> Offset {
        self.diverged.last().map_or(self.shared, Batch::end_offset)
    }

    /// Whether it is sure to hold every committed record.
    pub(super) fn is_clean(&self) -> bool {
        self.in_sync || self.eligible
    }

    pub(super) fn join_isr(&mut self, now: Time) {
        self.in_sync = true;
        self.caught_up = Some(now);
    }

    pub(super) fn leave_isr(&mut self) {
        self.eligible |= self.in_sync;
        self.in_sync = false;
        self.caught_up = None;
        self.last_fetch = None;
    }

    pub(super) fn restart(&mut self, was_killed: bool) {
        // It may have lost the end of its log, for all that the controller knows.
        self.eligible &= !was_killed;
        self.loaded_from = self.log_end_offset();
        self.snapshots = vec![self.loaded_from];
    }

    /// Drops the batches in which it has diverged.
    pub(super) fn truncate(&mut self) {
        self.diverged = Vec::new();
        let kept = self.snapshots.partition_point(|it| *it <= self.shared);
        self.snapshots.truncate(kept);
        self.loaded_from = self.snapshots.last().copied().unwrap_or(0);
        if self.snapshots.last() != Some(&self.shared) {
            self.snapshots.push(self.shared);
        }
    }

    /// Restates this log against a new leader's.
    /// That is the old one up to `fork` and then `kept`, where the old one had `cut`.
    pub(super) fn rebase(&mut self, fork: Offset, cut: &[Batch], kept: &[Batch]) {
        if self.shared > fork {
            let held = cut.partition_point(|batch| batch.end_offset() <= self.shared);
            self.diverged.splice(..0, cut[..held].iter().cloned());
            self.shared = fork;
        }
        if self.shared == fork {
            let pairs = self.diverged.iter().zip(kept);
            let agreed = pairs.take_while(|(own, leaders)| own == leaders).count();
            self.shared = kept[..agreed].last().map_or(fork, Batch::end_offset);
            self.diverged.drain(..agreed);
        }
    }
}
