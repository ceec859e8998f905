//! Members of a share group on one partition: they fetch, acknowledge, and close and open their sessions.

use fastrand::Rng;

use super::pick;

/// A release in a fetch would race with that fetch.
const FINAL: [&str; 4] = ["accept", "accept", "reject", "accept:reject:gap"];
const RELEASING: [&str; 5] = [
    "release",
    "release",
    "release:accept",
    "accept:release:release",
    "reject:accept:release",
];

pub fn steps(rng: &mut Rng) -> Vec<String> {
    let limit = pick(rng, &[2, 3, 5, 5, 7]);
    let isolation = pick(rng, &["read_committed", "read_uncommitted"]);
    // With long batches, the limit of the locks is soon reached.
    let scale = pick(rng, &[1, 1, 9]);
    let has_transactions = rng.bool();
    let mut steps = vec![
        "topic t".to_owned(),
        format!(
            "incremental-alter-configs g type=32 share.delivery.count.limit={limit} \
             share.isolation.level={isolation} share.partition.max.record.locks=100"
        ),
        "alter-share-offsets g t/0".to_owned(),
        "init p".to_owned(),
        "produce t/0 count=2".to_owned(),
        // Kafka loads the partition's state meanwhile.
        "share-fetch g t/0 as=a wait=30000".to_owned(),
        // It would unload it with the last session, and then cut the ranges by the history of its writes.
        "share-fetch g as=idle".to_owned(),
    ];
    let modes = ["a", "b", "c"].map(|name| (name, rng.u8(..2)));
    let members = &modes[..rng.usize(2..4)];
    for _ in 0..rng.usize(25..70) {
        let (name, mode) = pick(rng, members);
        let fetch = format!(
            "share-fetch g t/0 as={name} mode={mode} max_records={} batch_size={} max_bytes={}",
            pick(rng, &[1, 2, 3, 5, 500, 500]) * i32::from(scale),
            pick(rng, &[1, 3, 500]),
            pick(rng, &[1, 300, 1 << 20, 1 << 20, 1 << 20])
        );
        let ack = format!("share-ack g t/0 as={name}");
        let ranges = pick(rng, &["next", "all"]);
        let (settled, released) = (pick(rng, &FINAL), pick(rng, &RELEASING));
        let (first, count) = (rng.u8(..12), rng.u8(1..7) * scale);
        match rng.u8(..100) {
            0..12 if has_transactions => steps.push(format!("produce t/0 by=p count={count}")),
            12..20 if has_transactions => {
                steps.push(format!("{} p", pick(rng, &["commit", "abort"])))
            }
            _ => {}
        }
        steps.push(match rng.u8(..100) {
            0..16 => format!("produce t/0 count={count}"),
            16..50 => fetch,
            // The fetch would race with the move of the start offset, which then shows.
            50..56 if scale > 1 || has_transactions => fetch,
            50..56 => format!("{fetch} acks={ranges}:{settled}"),
            56..64 => format!("{ack} acks={ranges}:{settled}"),
            64..82 => format!("{ack} acks={ranges}:{released}"),
            82..86 => {
                let kind = pick(rng, &["accept", "release"]);
                format!("{ack} acks={first}:{kind}")
            }
            86..90 => format!("share-ack g as={name} epoch=-1"),
            90..92 => format!("{ack} epoch=-1 acks=next:{settled}"),
            92..94 => format!("disconnect g as={name}"),
            94..96 => format!("{fetch} epoch=0"),
            _ => "share-offsets g".to_owned(),
        });
    }
    steps.extend(["share-offsets g", "delete-topics t"].map(String::from));
    steps
}
