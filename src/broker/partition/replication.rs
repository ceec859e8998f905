//! Followers fetch, the ISR shrinks and grows, and the high watermark follows.

use super::{Partition, Replica};
use crate::broker::outbox::Outbox;
use crate::model::error::Error;
use crate::model::kafka::{BrokerId, Offset};
use crate::model::time::Time;
use crate::observe::trace::EventKind;

impl Partition {
    /// Lets every follower that is free to fetch do so until it has caught up.
    pub(crate) fn replicate(&mut self, out: &mut Outbox) {
        let Some(leader) = self.running_leader() else {
            return;
        };
        let fetches =
            |replica: &Replica| replica.broker != leader && replica.running && !replica.paused;
        // One round copies, and the next tells the leader.
        for _ in 0..2 {
            for index in 0..self.replicas.len() {
                if fetches(&self.replicas[index]) {
                    self.fetch(index, out);
                }
            }
        }
        self.advance_high_watermark(out);
        for replica in self.replicas.iter_mut().filter(|replica| fetches(replica)) {
            replica.high_watermark = self.high_watermark;
        }
    }

    /// One fetch: the leader learns where the follower stands, then the follower copies the rest.
    fn fetch(&mut self, index: usize, out: &mut Outbox) {
        let (end, replica) = (self.log.end_offset(), &mut self.replicas[index]);
        let (broker, from) = (replica.broker, replica.shared);
        if !replica.diverged.is_empty() {
            out.record_on(
                &self.id,
                EventKind::Truncate {
                    broker,
                    from: replica.log_end_offset(),
                    log_end_offset: from,
                },
            );
            replica.diverged = Vec::new();
        }
        match replica.last_fetch.replace((out.now, end)) {
            _ if from == end => replica.caught_up = Some(out.now),
            Some((then, end_then)) if from >= end_then => {
                replica.caught_up = replica.caught_up.max(Some(then))
            }
            _ => {}
        }
        let progressed = replica.known_to_leader.replace(from) != Some(from);
        if progressed {
            out.record_on(
                &self.id,
                EventKind::FollowerProgress {
                    broker,
                    known_to_leader: from,
                },
            );
        }
        if !replica.in_sync && from >= self.high_watermark.max(self.epoch_start_offset) {
            (replica.in_sync, replica.caught_up) = (true, Some(out.now));
            self.isr_changed(format!("broker {broker} caught up"), out);
        } else if progressed {
            self.advance_high_watermark(out);
        }
        let replica = &mut self.replicas[index];
        (replica.shared, replica.high_watermark) = (end, self.high_watermark);
        if from < end {
            out.record_on(
                &self.id,
                EventKind::FollowerAppend {
                    broker,
                    from,
                    log_end_offset: end,
                },
            );
        }
    }

    fn advance_high_watermark(&mut self, out: &mut Outbox) {
        // A follower that is about to rejoin is waited for too, or it might never reach the mark.
        let awaited = self
            .replicas
            .iter()
            .filter(|replica| replica.in_sync || replica.running && replica.caught_up.is_some());
        let Some(Some(high_watermark)) = awaited.map(|replica| replica.known_to_leader).min()
        else {
            return;
        };
        if high_watermark > self.high_watermark
            && self.running_leader().is_some()
            && !self.under_min_isr()
        {
            self.high_watermark = high_watermark;
            out.record_on(
                &self.id,
                EventKind::HighWatermark {
                    high_watermark,
                    last_stable_offset: self.last_stable_offset(),
                },
            );
        }
    }

    /// Follows every change to `in_sync`.
    pub(super) fn isr_changed(&mut self, reason: String, out: &mut Outbox) {
        self.review_eligible();
        out.record_on(
            &self.id,
            EventKind::Isr {
                isr: self.isr().collect(),
                reason,
            },
        );
        self.advance_high_watermark(out);
    }

    /// Once the high watermark can move again, replicas outside the ISR may lack committed records.
    pub(super) fn review_eligible(&mut self) {
        let frozen = self.under_min_isr();
        for replica in &mut self.replicas {
            replica.eligible &= frozen && !replica.in_sync;
        }
    }

    pub(super) fn leave_isr(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        replica.eligible |= replica.in_sync;
        (replica.in_sync, replica.caught_up, replica.last_fetch) = (false, None, None);
    }

    fn lags_out_at(&self, replica: &Replica, lag_ms: i64) -> Option<Time> {
        let behind = replica.known_to_leader != Some(self.log.end_offset());
        Some(
            replica
                .caught_up
                .filter(|_| behind && self.running_leader().is_some())?
                .after(lag_ms),
        )
    }

    pub(super) fn lag_deadline(&self, lag_ms: i64) -> Option<Time> {
        self.replicas
            .iter()
            .filter_map(|replica| self.lags_out_at(replica, lag_ms))
            .min()
    }

    pub(super) fn shrink_isr(&mut self, lag_ms: i64, out: &mut Outbox) {
        let mut left = Vec::new();
        for index in 0..self.replicas.len() {
            let replica = &self.replicas[index];
            if self
                .lags_out_at(replica, lag_ms)
                .is_some_and(|due| due <= out.now)
            {
                left.extend(
                    replica
                        .in_sync
                        .then(|| format!("broker {}", replica.broker)),
                );
                self.leave_isr(index);
            }
        }
        if !left.is_empty() {
            self.isr_changed(
                format!(
                    "{} lagged for replica.lag.time.max.ms ({lag_ms} ms)",
                    left.join(" and ")
                ),
                out,
            );
        }
    }

    pub(crate) fn replica_index(&self, broker: BrokerId) -> Result<usize, Error> {
        self.index_of(broker).ok_or_else(|| {
            let replicas: Vec<BrokerId> =
                self.replicas.iter().map(|replica| replica.broker).collect();
            Error::invalid(format!(
                "broker {broker} holds no replica of {}; those are on {replicas:?}",
                self.id
            ))
        })
    }

    /// Pauses or resumes one broker's replica, or every follower. A paused leader is held back once it follows.
    pub(crate) fn pause_followers(&mut self, broker: Option<BrokerId>, paused: bool) {
        for replica in &mut self.replicas {
            if broker.map_or(!paused || self.leader != Some(replica.broker), |broker| {
                broker == replica.broker
            }) {
                replica.paused = paused;
            }
        }
    }

    pub(crate) fn step_follower(
        &mut self,
        broker: BrokerId,
        out: &mut Outbox,
    ) -> Result<(), Error> {
        let index = self.replica_index(broker)?;
        let problem = match &self.replicas[index] {
            _ if self.leader == Some(broker) => "it is the leader",
            _ if self.running_leader().is_none() => "there is no running leader to fetch from",
            replica if !replica.running => "it is stopped",
            replica if !replica.paused => "it is not paused; use pause-follower first",
            _ => {
                self.fetch(index, out);
                return Ok(());
            }
        };
        Err(Error::invalid(format!(
            "broker {broker} cannot take a step on {}: {problem}",
            self.id
        )))
    }

    pub(crate) fn set_isr(&mut self, isr: &[BrokerId], out: &mut Outbox) -> Result<(), Error> {
        let refuse = |problem: String| {
            Err(Error::invalid(format!(
                "the ISR of {} cannot be {isr:?}: {problem}",
                self.id
            )))
        };
        let needed: Offset = self.high_watermark.max(self.epoch_start_offset);
        for &broker in isr {
            match &self.replicas[self.replica_index(broker)?] {
                replica if replica.in_sync => {}
                replica if !replica.running => {
                    return refuse(format!("broker {broker} is stopped"));
                }
                Replica { shared, .. } if *shared < needed => {
                    let mark = if *shared < self.high_watermark {
                        "the high watermark"
                    } else {
                        "the start of the leader's epoch"
                    };
                    return refuse(format!(
                        "broker {broker} has copied up to offset {shared}, which is below {mark}"
                    ));
                }
                _ => {}
            }
        }
        match self.leader {
            None => return refuse("it has no leader; use elect-leader".into()),
            Some(leader) if !isr.contains(&leader) => {
                return refuse(format!("that omits the leader, broker {leader}"));
            }
            Some(_) => {}
        }
        for index in 0..self.replicas.len() {
            let replica = &mut self.replicas[index];
            if !isr.contains(&replica.broker) {
                replica.paused = true;
                self.leave_isr(index);
            } else if !replica.in_sync {
                (replica.in_sync, replica.caught_up) = (true, Some(out.now));
            }
        }
        self.isr_changed("set-isr".into(), out);
        Ok(())
    }
}
