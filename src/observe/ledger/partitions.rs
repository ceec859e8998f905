//! Takes each event about a partition to its history.

use super::check::Check;
use super::unstored::UNSTORED;
use super::write::{Kind, Write, WriteId};
use super::{Awaited, Ledger};
use crate::model::input;
use crate::model::kafka::Offset;
use crate::observe::trace::{Event, EventKind, Evidence};

impl Ledger {
    pub(super) fn read_on(&mut self, place: u32, event: &Event) -> Check {
        let Some(history) = self.histories[place as usize].as_deref_mut() else {
            return Ok(());
        };
        let branch = history.branch();
        let write = |offset, records, producer_id, producer_epoch, sequence| Write {
            offset,
            seq: event.seq,
            time_ms: event.time_ms,
            producer_id,
            producer_epoch,
            sequence,
            records,
            branch,
            is_input: event.client_id.as_deref() == Some(input::CLIENT_ID),
            ..Write::default()
        };
        let id = |branch, offset| WriteId {
            history: place,
            branch,
            offset,
        };
        match event.kind {
            EventKind::Append {
                broker,
                leader_epoch,
                offset,
                records,
                acks,
                producer_id,
                producer_epoch,
                sequence,
                transactional,
                ..
            } => {
                let producer_id = producer_id.unwrap_or(-1);
                let epoch = producer_epoch.unwrap_or(-1);
                let mut write = write(offset, records, producer_id, epoch, sequence.unwrap_or(-1));
                write.acks = acks;
                if transactional && write.producer().is_some() {
                    write.kind = Kind::Transactional;
                    self.transactions.wrote(producer_id, id(branch, offset));
                }
                let check = history.append(broker, leader_epoch, write);
                let unstored = history.unstored.next_index;
                history.unstored.overtake(&write, &mut self.unstored_budget);
                for index in unstored..history.unstored.next_index {
                    self.note_unstored(place, index);
                }
                self.counts.appends += 1;
                self.counts.records += records as u64;
                self.wait(event, Awaited::Write(id(branch, offset)));
                check
            }
            EventKind::Duplicate {
                offset,
                records,
                producer_id,
                producer_epoch,
                sequence,
                ..
            } => {
                let retry = write(offset, records, producer_id, producer_epoch, sequence);
                let original = history.original(&retry);
                let branch = original.as_ref().ok().copied().flatten();
                self.counts.deduplicated += 1;
                let first = branch.map(|branch| id(branch, offset));
                self.wait(event, Awaited::Retry(first));
                original.map(drop)
            }
            EventKind::Marker {
                broker,
                leader_epoch,
                offset,
                producer_id,
                producer_epoch,
                committed,
                forced,
                ..
            } => {
                let mut marker = write(offset, 1, producer_id, producer_epoch, -1);
                marker.kind = if committed { Kind::Commit } else { Kind::Abort };
                history.append(broker, leader_epoch, marker)?;
                if forced {
                    return Ok(());
                }
                self.transactions.check_marker(producer_id, committed)
            }
            EventKind::FollowerAppend {
                broker,
                from,
                log_end_offset: end,
            } => {
                let check = history.check_copied(broker, from);
                history.follow(broker, end);
                check
            }
            EventKind::Truncate {
                broker,
                from,
                log_end_offset: end,
            } => {
                let check = history.check_copied(broker, end);
                history.follow(broker, end);
                self.suspect_sealed(place, (from - end).max(0) as usize);
                check
            }
            EventKind::FollowerProgress {
                broker,
                known_to_leader,
            } => history.check_copied(broker, known_to_leader),
            EventKind::Isr { ref isr, .. } => history.set_isr(isr),
            EventKind::Replicas { ref replicas, .. } => {
                history.set_replicas(replicas);
                let cut = history.cut.len();
                self.suspect_sealed(place, cut);
                Ok(())
            }
            EventKind::HighWatermark {
                high_watermark,
                last_stable_offset,
            } => history.raise_high_watermark(high_watermark, last_stable_offset),
            EventKind::Leader {
                leader: Some(leader),
                leader_epoch,
                log_end_offset: end,
                high_watermark,
                unclean,
                ..
            } => history.elect(
                (leader, leader_epoch),
                (high_watermark, end),
                unclean,
                event.seq,
            ),
            EventKind::Leader { leader: None, .. } => {
                history.lose_leader();
                Ok(())
            }
            EventKind::DeleteRecords {
                log_start_offset, ..
            } => history.delete_before(log_start_offset),
            EventKind::ForgetProducers { ref producer_ids } => {
                history.forget_producers(producer_ids)
            }
            EventKind::UncommittedRead { offset, end_offset } => {
                self.wait(event, Awaited::Read(place, offset, end_offset));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn read_evidence(&mut self, place: u32, event: &Event, evidence: Evidence) -> Check {
        let Some(history) = self.histories[place as usize].as_deref_mut() else {
            return Ok(());
        };
        let budget = &mut self.unstored_budget;
        match (&event.kind, evidence) {
            (EventKind::Reject { error, .. }, Evidence::Batch(batch)) => {
                if batch
                    .producer()
                    .is_some_and(|it| !history.knows_producer(it.id))
                {
                    history.unstored.refuse(&batch, *error, event, budget);
                }
            }
            (EventKind::Duplicate { offset, .. }, Evidence::Batch(batch)) => {
                let index = history.unstored.mistaken(&batch, *offset, event, budget);
                let id = self.note_unstored(place, index);
                self.wait(event, Awaited::Retry(Some(id)));
                self.suspect_sealed(place, 1);
            }
            (EventKind::DeletePartition {}, Evidence::Log(log)) => {
                self.places.remove(&history.id);
                self.last_place = u32::MAX;
                self.deleted
                    .add(history.id.partition, place, log, event.time_ms);
            }
            _ => return Err("an event came with records that it does not speak of".into()),
        }
        Ok(())
    }

    /// Its transaction's commit, if it has one, will vouch for it as for any write.
    fn note_unstored(&mut self, history: u32, index: usize) -> WriteId {
        let id = WriteId {
            history,
            branch: UNSTORED,
            offset: index as Offset,
        };
        if let Some(write) = self.write(id).filter(|it| it.kind == Kind::Transactional) {
            let producer_id = write.producer_id;
            self.transactions.wrote_unstored(producer_id, id);
        }
        id
    }
}
