//! What Kafka stores of a classic group, and so what a new coordinator knows of it. A rebalance is not stored.

use super::{Classic, ClassicMember, JoinReply, Phase, Protocol, fulfil};
use crate::broker::group::Context;
use crate::model::kafka::ErrorCode;

impl Classic {
    pub(super) fn store(&mut self) {
        let stored = |member: &ClassicMember| ClassicMember {
            // Of the protocols that it offered, only the chosen one.
            protocols: vec![Protocol {
                name: self.protocol.clone(),
                metadata: member.metadata(&self.protocol),
            }],
            joining: None,
            syncing: None,
            ..member.clone()
        };
        let members = self.members.iter();
        self.stored = Some(Box::new(Self {
            phase: self.phase,
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: members
                .map(|(id, member)| (id.clone(), stored(member)))
                .collect(),
            emptied: self.emptied,
            ..Self::default()
        }));
    }

    pub(in crate::broker::group) fn load(&mut self, cx: &mut Context) {
        const GONE: ErrorCode = ErrorCode::NotCoordinator;
        for (id, member) in &mut self.members {
            fulfil(&mut member.joining, JoinReply::refused(id, GONE), cx);
            fulfil(&mut member.syncing, Err(GONE), cx);
        }
        let was_rebalancing = !matches!(self.phase, Phase::Empty | Phase::Stable);
        *self = *self.stored.take().unwrap_or_default();
        self.store();
        for (id, member) in &self.members {
            member.renew_session(id, cx);
        }
        if was_rebalancing {
            const WHY: &str = "a new coordinator loaded the group as it was before its rebalance";
            cx.record(self.state(), self.generation, self.members.len(), WHY);
        }
    }
}
