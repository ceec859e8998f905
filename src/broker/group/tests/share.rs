use proptest::prelude::*;

use super::*;

/// Joins, or sends the epoch that the group has for it.
fn beat(rig: &mut Rig, member: usize) {
    let member_id = Name::from(format!("m{member}"));
    let known = rig
        .groups
        .share(GROUP)
        .ok()
        .and_then(|it| it.members.get(&member_id));
    let beat = ShareHeartbeat {
        epoch: known.map_or(0, |it| it.epoch),
        member_id,
        client: Client::default(),
        rack_id: None,
        topic_names: Some(rig.views().map(|it| it.name).collect()),
    };
    let topics = (rig.topics_version, rig.views());
    rig.groups
        .share_heartbeat(GROUP, beat, topics, |_| true, &mut rig.out)
        .unwrap();
}

#[test]
fn a_silent_member_is_removed_and_the_group_is_kept() {
    let mut rig = Rig::with_topics(&[2]);
    beat(&mut rig, 0);
    rig.pass(44_999);
    assert_eq!(rig.summary(), "Stable 2 1");
    rig.pass(1);
    assert_eq!(rig.summary(), "Empty 3 0");
    rig.pass(3 * rig.groups.defaults.offsets_retention_ms);
    assert_eq!(rig.summary(), "Empty 3 0");
}

proptest! {
    #[test]
    fn no_member_is_idle_and_each_partition_has_as_many(
        sizes in prop::collection::vec(1..5, 1..3),
        members in 1..12usize,
    ) {
        let mut rig = Rig::with_topics(&sizes);
        (0..2 * members).for_each(|turn| beat(&mut rig, turn % members));
        let seats = rig.state().members;
        let mut readers = BTreeMap::<_, usize>::new();
        for own in seats.iter().flat_map(|it| &it.partitions) {
            *readers.entry((&own.topic, own.partition)).or_default() += 1;
        }
        let partitions = sizes.iter().sum::<i32>() as usize;
        prop_assert_eq!(Vec::from_iter(readers.into_values()), vec![members.div_ceil(partitions); partitions]);
        let loads = seats.iter().map(|it| it.partitions.len());
        let (least, most) = (loads.clone().min().unwrap(), loads.max().unwrap());
        prop_assert!(least > 0 && most <= least + 1, "{least} to {most}");
    }
}
