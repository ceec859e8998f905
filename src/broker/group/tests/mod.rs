//! Drives the coordinator with a clock of its own: stories first, then random histories.

mod classic;
mod consumer;
mod migration;
mod offsets;
mod share;

use super::*;
use crate::model::kafka::ErrorCode::*;
use crate::model::kafka::TopicPartition;
use crate::model::state::GroupState;
use crate::model::time::Moment;

const GROUP: &str = "g";

struct Rig {
    groups: GroupCoordinator,
    out: Outbox,
    /// The cluster's topics `t0`, `t1` and so on, by their partition counts.
    topic_sizes: Vec<i32>,
    topics_version: u64,
}

fn who(member_id: &str) -> MemberIdentity<'_> {
    MemberIdentity {
        member_id,
        instance_id: None,
    }
}

impl Rig {
    fn new() -> Self {
        let defaults = GroupConfig {
            overrides: Default::default(),
            initial_rebalance_delay_ms: 0,
            min_session_timeout_ms: 6000,
            max_session_timeout_ms: 1_800_000,
            max_size: 100,
            consumer_session_timeout_ms: 45_000,
            consumer_heartbeat_interval_ms: 500,
            consumer_max_size: 100,
            has_consumer_protocol: true,
            may_upgrade: true,
            may_downgrade: true,
            offset_metadata_max_bytes: 4096,
            offsets_retention_ms: 3_600_000,
            ..GroupConfig::default()
        };
        Self {
            groups: GroupCoordinator::new(defaults, 0, 0),
            out: Outbox::new(Moment {
                time: Time(0),
                timestamp: 0,
            }),
            topic_sizes: Vec::new(),
            topics_version: 1,
        }
    }

    fn views(&self) -> impl Iterator<Item = TopicView> + Clone + use<> {
        let topics = (0..).zip(self.topic_sizes.clone());
        topics.map(|(id, partitions)| TopicView {
            is_hidden: false,
            name: format!("t{id}").into(),
            id,
            partitions,
        })
    }

    fn pass(&mut self, ms: i64) {
        let end = self.out.now.after(ms);
        while let Some(due) = self.groups.next_deadline().filter(|due| *due <= end) {
            self.out.now = self.out.now.max(due);
            self.groups.expire(&mut self.out);
        }
        self.out.now = end;
    }

    fn state(&self) -> GroupState {
        self.groups.states().remove(0)
    }

    /// The state, the generation and the number of members.
    fn summary(&self) -> String {
        let group = self.state();
        let members = group.members.len();
        format!("{} {} {members}", group.state, group.generation)
    }

    fn leave(&mut self, member: MemberIdentity) -> Result<(), ErrorCode> {
        self.groups.leave(GROUP, &[member], &mut self.out)[0]
    }

    /// Commits an offset in the topic `t0`, whose id is 0.
    fn commit(
        &mut self,
        (member_id, generation): (&str, i32),
        producer_id: Option<i64>,
        partition: i32,
        offset: i64,
    ) -> Result<(), ErrorCode> {
        let by = Committer {
            who: who(member_id),
            generation,
            producer_id,
            knows_epochs: producer_id.is_none(),
            retention_ms: None,
        };
        let commit = Commit {
            partition: TopicPartition::new("t0", partition),
            topic_id: 0,
            position: Position {
                offset,
                leader_epoch: -1,
                metadata: "".into(),
            },
        };
        self.groups
            .commit(GROUP, &by, vec![commit], true, &mut self.out)?[0]
    }

    /// Left alone, everything expires.
    fn assert_drains(&mut self) {
        self.pass(3 * self.groups.defaults.offsets_retention_ms);
        assert_eq!(self.groups.states(), []);
        assert_eq!(self.groups.next_deadline(), None);
    }
}
