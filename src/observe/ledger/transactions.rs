//! Transactions as their producers see them: which writes each commit vouches for, and whether anyone heard of it.

use std::collections::BTreeMap;

use super::check::{Check, require};
use super::write::{Told, WriteId};
use crate::model::kafka::{ErrorCode, Name};
use crate::observe::trace::Event;

#[derive(Clone)]
pub(in crate::observe) struct ProducerTransaction {
    pub transactional_id: Name,
    pub state: Name,
    /// The epoch and the request that began its last transaction.
    begun: (i16, Option<u64>),
    writes: Vec<WriteId>,
}

#[derive(Clone)]
pub(in crate::observe) struct DecidedCommit {
    pub transactional_id: Name,
    pub writes: Vec<WriteId>,
    pub told: Told,
}

#[derive(Clone, Default)]
pub(in crate::observe) struct TransactionBook {
    /// By producer id.
    pub owners: BTreeMap<i64, ProducerTransaction>,
    /// By the event of the decision.
    pub unacknowledged: BTreeMap<u64, DecidedCommit>,
    /// Each transactional id's last commit, which is the one that a retry means.
    last_commits: BTreeMap<Name, u64>,
}

impl TransactionBook {
    pub(super) fn wrote(&mut self, producer_id: i64, write: WriteId) {
        if let Some(owner) = self.owners.get_mut(&producer_id)
            && owner.writes.last() != Some(&write)
        {
            owner.writes.push(write);
        }
    }

    /// Between two transactions it is a late copy from the last one, and the next commit does not cover it.
    pub(super) fn wrote_unstored(&mut self, producer_id: i64, write: WriteId) {
        let owner = self.owners.get(&producer_id);
        if owner.is_some_and(|owner| &*owner.state == "Ongoing") {
            self.wrote(producer_id, write);
        }
    }

    pub(super) fn enter(
        &mut self,
        event: &Event,
        id: &Name,
        (producer_id, epoch): (i64, i16),
        state: &Name,
    ) {
        let owner = self
            .owners
            .entry(producer_id)
            .or_insert_with(|| ProducerTransaction {
                transactional_id: id.clone(),
                state: state.clone(),
                begun: (epoch, None),
                writes: Vec::new(),
            });
        owner.state = state.clone();
        match &**state {
            "Ongoing" => {
                if owner.begun.0 != epoch {
                    owner.writes.clear();
                }
                owner.begun = (epoch, event.request);
            }
            "PrepareCommit" => {
                let commit = DecidedCommit {
                    transactional_id: id.clone(),
                    writes: std::mem::take(&mut owner.writes),
                    told: Told::Nothing,
                };
                self.unacknowledged.insert(event.seq, commit);
                self.last_commits.insert(id.clone(), event.seq);
            }
            // Under protocol V1 a late abort can strike the transaction after its own. The producer
            // cannot know, and takes its next commit to cover these writes too.
            "PrepareAbort" if event.request.is_some() && event.request < owner.begun.1 => {}
            "PrepareAbort" | "Empty" => owner.writes = Vec::new(),
            "Dead" => {
                self.owners.remove(&producer_id);
                self.last_commits.remove(id);
            }
            _ => {}
        }
    }

    pub(super) fn last_commit(&self, transactional_id: &str) -> Option<u64> {
        self.last_commits.get(transactional_id).copied()
    }

    /// The writes that a future EndTxn may vouch for.
    pub(super) fn uncommitted(&self) -> impl Iterator<Item = &WriteId> {
        let retriable = self.last_commits.values();
        let retriable = retriable.flat_map(|seq| self.writes_of_commit(*seq));
        let open = self.owners.values().flat_map(|owner| &owner.writes);
        open.chain(retriable)
    }

    /// None once it is acknowledged.
    pub(super) fn writes_of_commit(&self, seq: u64) -> &[WriteId] {
        self.unacknowledged.get(&seq).map_or(&[], |it| &it.writes)
    }

    /// Gives the writes that a reply to EndTxn has now vouched for.
    pub(super) fn answer(
        &mut self,
        seq: u64,
        sent: bool,
        error: Option<ErrorCode>,
    ) -> Vec<WriteId> {
        if let Some(commit) = self.unacknowledged.get_mut(&seq) {
            commit.told.hear(sent, error);
            if commit.told == Told::Success {
                let writes = std::mem::take(&mut commit.writes);
                self.unacknowledged.remove(&seq);
                return writes;
            }
        }
        Vec::new()
    }

    pub(super) fn check_marker(&self, producer_id: i64, committed: bool) -> Check {
        let state = self.owners.get(&producer_id).map(|owner| &*owner.state);
        let (marker, decided) = match committed {
            true => ("a commit", "PrepareCommit"),
            false => ("an abort", "PrepareAbort"),
        };
        require!(
            state == Some(decided),
            "producer {producer_id} got {marker} marker while its transaction was {}",
            state.unwrap_or("unknown")
        )
    }
}
