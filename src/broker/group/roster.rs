//! Tells the trace who has joined or left a group, and whose partitions have changed.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Client, Group};
use crate::broker::outbox::Outbox;
use crate::model::kafka::{Name, TopicPartition};
use crate::model::state::AssignedPartition;
use crate::observe::trace::EventKind;

const LISTED_PARTITIONS: usize = 1000;

/// The members that the trace knows of, each with its client and a hash of its partitions.
pub(super) type Roster = BTreeMap<Name, (Client, u64)>;

impl Group {
    pub(super) fn record_members(&mut self, out: &mut Outbox) {
        let mut absent = std::mem::take(&mut self.roster);
        let mut present = Vec::new();
        for mut seat in self.seats() {
            seat.partitions.sort();
            let mut hasher = DefaultHasher::new();
            seat.partitions.hash(&mut hasher);
            let hash = hasher.finish();
            if absent.remove(seat.id).map(|(_, known)| known) != Some(hash) {
                self.record_member(seat.id, seat.client, Some(&seat.partitions), out);
            }
            present.push((seat.id.clone(), (seat.client.clone(), hash)));
        }
        for (id, (client, _)) in &absent {
            self.record_member(id, client, None, out);
        }
        self.roster = Roster::from_iter(present);
    }

    /// `partitions` is `None` for one that has left.
    fn record_member(
        &self,
        id: &Name,
        client: &Client,
        partitions: Option<&[TopicPartition]>,
        out: &mut Outbox,
    ) {
        let listed = partitions.into_iter().flatten().take(LISTED_PARTITIONS);
        out.record(EventKind::Member {
            group: self.id.clone(),
            member_id: id.clone(),
            member_client_id: client.id.clone(),
            member_process: out.trace.process_name(client.process),
            partitions: listed.map(AssignedPartition::of).collect(),
            left: partitions.is_none(),
        });
    }
}
