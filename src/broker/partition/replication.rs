//! Followers fetch, the ISR shrinks and grows, and the high watermark follows.

use super::Partition;
use super::replica::Replica;
use crate::broker::outbox::Outbox;
use crate::model::error::Error;
use crate::model::kafka::BrokerId;
use crate::model::time::Time;
use crate::observe::trace::EventKind;

impl Partition {
    /// Lets the followers catch up, which may be all that a reassignment has waited for.
    pub(crate) fn replicate(&mut self, out: &mut Outbox) {
        self.catch_up(out);
        if std::mem::take(&mut self.has_isr_grown) && self.is_reassigning() {
            self.review_reassignment(out);
            self.catch_up(out);
        }
    }

    /// Lets every follower that is free to fetch do so until it has caught up.
    fn catch_up(&mut self, out: &mut Outbox) {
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
        self.truncate_if_diverged(index, out);
        let end = self.log.end_offset();
        let replica = &mut self.replicas[index];
        let broker = replica.broker;
        let from = replica.shared;
        match replica.last_fetch.replace((out.now, end)) {
            _ if from == end => replica.caught_up = Some(out.now),
            Some((then, end_then)) if from >= end_then => {
                replica.caught_up = replica.caught_up.max(Some(then))
            }
            _ => {}
        }
        let progressed = replica.known_to_leader.replace(from) != Some(from);
        if progressed {
            let event = EventKind::FollowerProgress {
                broker,
                known_to_leader: from,
            };
            out.record_on(&self.id, event);
        }
        if !replica.in_sync && from >= self.high_watermark.max(self.epoch_start_offset) {
            replica.join_isr(out.now);
            self.has_isr_grown = true;
            self.isr_changed(format!("broker {broker} caught up"), out);
        } else if progressed {
            self.advance_high_watermark(out);
        }
        let replica = &mut self.replicas[index];
        replica.shared = end;
        replica.high_watermark = self.high_watermark;
        if from < end {
            let event = EventKind::FollowerAppend {
                broker,
                from,
                log_end_offset: end,
            };
            out.record_on(&self.id, event);
        }
    }

    fn truncate_if_diverged(&mut self, index: usize, out: &mut Outbox) {
        let replica = &mut self.replicas[index];
        if replica.log_end_offset() > replica.shared {
            let event = EventKind::Truncate {
                broker: replica.broker,
                from: replica.log_end_offset(),
                log_end_offset: replica.shared,
            };
            out.record_on(&self.id, event);
            replica.truncate();
        }
    }

    fn advance_high_watermark(&mut self, out: &mut Outbox) {
        // A follower that is about to rejoin is waited for too, or it might never reach the mark.
        let is_awaited =
            |replica: &&Replica| replica.in_sync || replica.running && replica.caught_up.is_some();
        let awaited = self.replicas.iter().filter(is_awaited);
        let lowest = awaited.map(|replica| replica.known_to_leader).min();
        if let Some(high_watermark) = lowest.flatten()
            && high_watermark > self.high_watermark
            && self.running_leader().is_some()
            && !self.under_min_isr()
        {
            self.high_watermark = high_watermark;
            let event = EventKind::HighWatermark {
                high_watermark,
                last_stable_offset: self.last_stable_offset(),
            };
            out.record_on(&self.id, event);
        }
    }

    /// Follows every change to `in_sync`.
    pub(super) fn isr_changed(&mut self, reason: String, out: &mut Outbox) {
        self.review_eligible();
        let isr = self.isr().collect();
        out.record_on(&self.id, EventKind::Isr { isr, reason });
        self.advance_high_watermark(out);
    }

    /// Once the high watermark can move again, replicas outside the ISR may lack committed records.
    fn review_eligible(&mut self) {
        let frozen = self.under_min_isr();
        for replica in &mut self.replicas {
            replica.eligible &= frozen && !replica.in_sync;
        }
    }

    /// When a follower will have lagged for too long, if it stays where it is.
    fn lag_deadline_of(&self, replica: &Replica, lag_ms: i64) -> Option<Time> {
        let behind = replica.known_to_leader != Some(self.log.end_offset());
        let caught_up = replica.caught_up?;
        (behind && self.running_leader().is_some()).then(|| caught_up.after(lag_ms))
    }

    pub(super) fn lag_deadline(&self, lag_ms: i64) -> Option<Time> {
        let deadline = |replica| self.lag_deadline_of(replica, lag_ms);
        self.replicas.iter().filter_map(deadline).min()
    }

    pub(super) fn shrink_isr(&mut self, lag_ms: i64, out: &mut Outbox) {
        let mut left = Vec::new();
        for index in 0..self.replicas.len() {
            let deadline = self.lag_deadline_of(&self.replicas[index], lag_ms);
            if deadline.is_some_and(|due| due <= out.now) {
                let replica = &mut self.replicas[index];
                if replica.in_sync {
                    left.push(format!("broker {}", replica.broker));
                }
                replica.leave_isr();
            }
        }
        if !left.is_empty() {
            let brokers = left.join(" and ");
            let reason = format!("{brokers} lagged for replica.lag.time.max.ms ({lag_ms} ms)");
            self.isr_changed(reason, out);
        }
    }

    pub(crate) fn replica_index(&self, broker: BrokerId) -> Result<usize, Error> {
        self.index_of(broker).ok_or_else(|| {
            let id = &self.id;
            let replicas = Vec::from_iter(self.brokers());
            let message =
                format!("broker {broker} holds no replica of {id}; those are on {replicas:?}");
            Error::invalid(message)
        })
    }

    /// Pauses or resumes one broker's replica, or every follower. A paused leader is held back once it follows.
    pub(crate) fn pause_followers(&mut self, broker: Option<BrokerId>, paused: bool) {
        for replica in &mut self.replicas {
            let chosen = match broker {
                Some(broker) => broker == replica.broker,
                None => !paused || self.leader != Some(replica.broker),
            };
            if chosen {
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
        let id = &self.id;
        let message = format!("broker {broker} cannot take a step on {id}: {problem}");
        Err(Error::invalid(message))
    }

    pub(crate) fn set_isr(&mut self, isr: &[BrokerId], out: &mut Outbox) -> Result<(), Error> {
        let refuse = |problem: &str| {
            let message = format!("the ISR of {} cannot be {isr:?}: {problem}", self.id);
            Err(Error::invalid(message))
        };
        for &broker in isr {
            let replica = &self.replicas[self.replica_index(broker)?];
            let shared = replica.shared;
            let mark = match replica {
                _ if replica.in_sync => continue,
                _ if !replica.running => return refuse(&format!("broker {broker} is stopped")),
                _ if shared < self.high_watermark => "the high watermark",
                _ if shared < self.epoch_start_offset => "the start of the leader's epoch",
                _ => continue,
            };
            return refuse(&format!(
                "broker {broker} has copied up to offset {shared}, which is below {mark}"
            ));
        }
        let Some(leader) = self.leader else {
            return refuse("it has no leader; use elect-leader");
        };
        if !isr.contains(&leader) {
            return refuse(&format!("that omits the leader, broker {leader}"));
        }
        for index in 0..self.replicas.len() {
            let replica = &mut self.replicas[index];
            if !isr.contains(&replica.broker) {
                replica.paused = true;
                replica.leave_isr();
            } else if !replica.in_sync {
                replica.join_isr(out.now);
                self.has_isr_grown = true;
                // In Kafka it joins by a fetch, which counts only once it agrees with the leader.
                self.truncate_if_diverged(index, out);
            }
        }
        self.isr_changed("set-isr".into(), out);
        Ok(())
    }
}
