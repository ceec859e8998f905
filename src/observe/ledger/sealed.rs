//! Lost writes whose fate no event can change any more. The report judges them for good, and the ledger lets them go.

use std::collections::BTreeSet;

use super::history::{Cut, History};
use super::unstored::{UNSTORED, Unstored};
use super::write::WriteId;
use super::{Awaited, Ledger};
use crate::model::limits::LOST_WRITES;

/// Of one partition.
pub(in crate::observe) struct SealedWrites {
    pub place: u32,
    /// By branch and offset.
    pub cut: Vec<Cut>,
    /// None has its batch, so each counts as lost in full, whatever the logs come to hold.
    pub unstored: Vec<Unstored>,
}

impl Ledger {
    /// So many more of a partition's writes may be sealed.
    /// A review goes over all that are kept, so it waits until it is worth that.
    pub(super) fn suspect_sealed(&mut self, place: u32, writes: usize) {
        let Some(history) = self.history(place) else {
            return;
        };
        history.unreviewed += writes;
        let kept = history.cut.len() + history.unstored.writes.len();
        if kept >= LOST_WRITES && 2 * history.unreviewed >= kept {
            history.unreviewed = 0;
            self.to_review.push(place);
        }
    }

    pub(in crate::observe) fn take_sealed(&mut self) -> Option<SealedWrites> {
        let place = self.to_review.pop()?;
        let unanswered = self.unanswered(place);
        let history = self.history(place)?;
        Some(SealedWrites {
            place,
            cut: history.take_cut_for_good(unanswered.iter().map(|id| (id.branch, id.offset))),
            unstored: take_unstored(history, place, &unanswered),
        })
    }

    /// The writes of which a reply may yet tell, be it to Produce or to EndTxn.
    fn unanswered(&self, place: u32) -> BTreeSet<WriteId> {
        let mut writes = Vec::from_iter(self.transactions.uncommitted());
        for (_, awaited) in &self.awaited {
            match awaited {
                Awaited::Write(id) | Awaited::Retry(Some(id)) => writes.push(id),
                Awaited::Commit(seq) => writes.extend(self.transactions.writes_of_commit(*seq)),
                Awaited::Retry(None) | Awaited::Read(..) => {}
            }
        }
        let own = writes.into_iter().filter(|id| id.history == place);
        own.copied().collect()
    }
}

fn take_unstored(
    history: &mut History,
    place: u32,
    unanswered: &BTreeSet<WriteId>,
) -> Vec<Unstored> {
    let start = history.start;
    history.unstored.take(|index, unstored| {
        let id = WriteId {
            history: place,
            branch: UNSTORED,
            offset: index as i64,
        };
        // While the batch that it was taken for is in the log, it also stands for the next that is.
        unstored.batch.is_none() && unstored.write.end() <= start && !unanswered.contains(&id)
    })
}
