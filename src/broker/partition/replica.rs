//! One broker's copy of a partition, and what the leader knows of it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::broker::log::Log;
use crate::model::kafka::{BrokerId, Offset};
use crate::model::records::batch::Batch;
use crate::model::steps;
use crate::model::time::Time;

/// A replica's log is the leader's up to `shared`, then its own `diverged` batches.
/// So replicas can disagree, yet cost no memory while they agree.
pub(crate) struct Replica {
    pub broker: BrokerId,
    pub(super) shared: Offset,
    /// If it has this, `diverged` follows that length of that log, and `shared` only says where it leaves the leader's.
    pub(super) aside: Option<Aside>,
    pub(super) diverged: VecDeque<Batch>,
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

/// A length of an earlier leader's log.
#[derive(Clone)]
pub(super) struct Aside {
    pub log: Arc<Log>,
    pub shared: Offset,
}

impl Replica {
    pub(super) fn new(broker: BrokerId, running: bool, paused: bool, now: Time) -> Self {
        Self {
            broker,
            shared: 0,
            aside: None,
            diverged: VecDeque::new(),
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
        let shared = self.aside.as_ref().map_or(self.shared, |it| it.shared);
        self.diverged.back().map_or(shared, Batch::end_offset)
    }

    /// Those that the leader lacks.
    pub(super) fn own_batches(&self) -> impl Iterator<Item = &Batch> {
        let aside = self.aside.iter().flat_map(|aside| {
            let batches = aside.log.written_from(self.shared);
            batches.take_while(|batch| batch.end_offset() <= aside.shared)
        });
        let diverged = self.diverged.iter();
        aside.chain(diverged.filter(|batch| batch.end_offset() > self.shared))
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

    /// It now holds this length of the leader's log, and nothing else.
    pub(super) fn copy_up_to(&mut self, end: Offset) {
        self.shared = end;
        self.aside = None;
        self.diverged = VecDeque::new();
    }

    /// Drops the batches in which it has diverged.
    pub(super) fn truncate(&mut self) {
        self.copy_up_to(self.shared);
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
            for batch in cut[..held].iter().rev() {
                steps::take_one();
                self.diverged.push_front(batch.clone());
            }
            self.shared = fork;
        }
        if self.shared == fork {
            let pairs = self.diverged.iter().zip(kept);
            let agreed = pairs.take_while(|(own, leaders)| own == leaders).count();
            self.shared = kept[..agreed].last().map_or(fork, Batch::end_offset);
            self.diverged.drain(..agreed);
            steps::take(agreed);
        }
    }

    /// Stays with `log`, which has been the leader's so far.
    pub(super) fn go_aside(&mut self, log: &Arc<Log>) {
        self.aside = Some(Aside {
            log: log.clone(),
            shared: self.shared,
        });
    }

    /// Finds out how much of a new leader's log it has, if it stays with another.
    pub(super) fn compare_with(&mut self, leaders: &Log) {
        let Some(aside) = &self.aside else {
            return;
        };
        let held = self.diverged.partition_point(|batch| leaders.holds(batch));
        self.shared = match self.diverged.range(..held).next_back() {
            Some(last) => last.end_offset(),
            None => aside.log.fork_from(leaders).min(aside.shared),
        };
    }

    /// Restates this log against the leader's.
    pub(super) fn drop_aside(&mut self) {
        if self.aside.is_some() {
            self.diverged = self.own_batches().cloned().collect();
            steps::take(self.diverged.len());
            self.aside = None;
        }
    }
}
