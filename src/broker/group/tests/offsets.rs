use proptest::prelude::*;

use super::*;
use crate::model::kafka::coordinator_partition;

const NOBODY: (&str, i32) = ("", -1);

impl Rig {
    fn end(&mut self, producer_id: i64, committed: bool) {
        let partition = coordinator_partition(GROUP);
        self.groups
            .complete_transaction(partition, producer_id, committed, &mut self.out);
    }
}

#[test]
fn offsets_stay_pending_until_the_marker_reaches_their_own_partition() {
    let mut rig = Rig::new();
    rig.commit(NOBODY, Some(7), 0, 5).unwrap();
    let elsewhere = coordinator_partition(GROUP) + 1;
    rig.groups
        .complete_transaction(elsewhere, 7, true, &mut rig.out);
    rig.end(8, true);
    rig.pass(2 * rig.groups.defaults.offsets_retention_ms);
    assert_eq!(rig.state().offsets.len(), 0);
    assert_eq!(rig.state().pending_offsets.len(), 1);
    rig.end(7, true);
    assert_eq!(rig.state().offsets[0].offset, 5);
    assert_eq!(rig.state().pending_offsets.len(), 0);
    rig.assert_drains();
}

#[test]
fn deleting_a_topic_or_group_drops_pending_offsets_too() {
    let mut rig = Rig::new();
    rig.commit(NOBODY, None, 0, 4).unwrap();
    rig.commit(NOBODY, Some(7), 0, 5).unwrap();
    rig.groups.topic_deleted("t0");
    rig.end(7, true);
    assert_eq!(rig.state().offsets, []);
    rig.commit(NOBODY, Some(7), 0, 6).unwrap();
    rig.groups.delete(GROUP, &mut rig.out).unwrap();
    rig.end(7, true);
    assert_eq!(rig.groups.states(), []);
}

#[test]
fn a_subscription_protects_its_topics_offsets() {
    let mut rig = Rig::new();
    rig.groups.defaults.offsets_retention_ms = 1000;
    let member = rig.stable_member(who(""));
    assert_eq!(rig.commit(NOBODY, None, 0, 1), Err(UnknownMemberId));
    rig.commit((&member, 1), None, 0, 1).unwrap();
    let partitions = ["t0", "t1"].map(|topic| TopicPartition::new(topic, 0));
    let deleted = rig.groups.delete_offsets(GROUP, &partitions).unwrap();
    assert_eq!(deleted, [Err(GroupSubscribedToTopic), Ok(())]);
    rig.pass(5500);
    rig.leave(who(&member)).unwrap();
    // Retention counts from when the group became empty.
    rig.pass(999);
    assert_eq!(rig.state().offsets.len(), 1);
    rig.assert_drains();
}

proptest! {
    /// The model is the offsets topic itself: a log in which the last write that is committed counts.
    #[test]
    fn the_offset_is_the_last_committed_write(
        steps in prop::collection::vec((0..4u8, 0..3i64, 0..2i32), 1..60),
    ) {
        let mut rig = Rig::new();
        // Partition, offset, and the producer whose transaction it waits for.
        let mut log = Vec::<(i32, i64, Option<i64>)>::new();
        for (offset, (step, producer, partition)) in (0..).zip(steps) {
            let producer_id = Some(producer).filter(|_| step != 0);
            match step {
                0 | 1 => {
                    rig.commit(NOBODY, producer_id, partition, offset).unwrap();
                    log.push((partition, offset, producer_id));
                }
                2 => {
                    rig.end(producer, true);
                    log.iter_mut().filter(|write| write.2 == producer_id).for_each(|write| write.2 = None);
                }
                _ => {
                    rig.end(producer, false);
                    log.retain(|write| write.2 != producer_id);
                }
            }
            let offsets = rig.groups.offsets(GROUP, None, -1).unwrap();
            for partition in 0..2 {
                let id = TopicPartition::new("t0", partition);
                let writes = || log.iter().filter(|write| write.0 == partition);
                let offset = offsets.and_then(|offsets| offsets.get(&id)).map(|position| position.offset);
                prop_assert_eq!(offset, writes().rfind(|write| write.2.is_none()).map(|write| write.1));
                let pending = offsets.is_some_and(|offsets| offsets.is_pending(&id));
                prop_assert_eq!(pending, writes().any(|write| write.2.is_some()));
            }
        }
    }
}
