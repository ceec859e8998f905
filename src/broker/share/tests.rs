//! Random histories of one partition, held against what a queue promises.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::broker::log::Log;
use crate::broker::outbox::Outbox;
use crate::model::config::GroupConfig;
use crate::model::records::batch::{Batch, stamp};
use crate::model::records::record;
use crate::model::time::Moment;
use crate::observe::trace::Unlocking;

fn log_of(sizes: &[usize]) -> Log {
    let (mut log, content) = (Log::default(), record::content(None, Some(b"job"), &[]));
    for size in sizes {
        let mut bytes = Batch::from_records(&vec![(0, &content[..]); *size])
            .bytes()
            .to_vec();
        stamp(&mut bytes, log.end_offset(), 0, 0, false);
        log.push(&Batch::new(bytes.into()));
    }
    log
}

proptest! {
    #[test]
    fn a_record_has_one_holder_and_comes_until_it_is_done_or_at_its_limit(
        sizes in prop::collection::vec(1..6usize, 1..6),
        steps in prop::collection::vec((0..8, 0..2usize, 1..8i64, any::<bool>()), 0..60),
    ) {
        let (log, config) = (log_of(&sizes), GroupConfig::default().share);
        let turn = &mut ShareTurn {
            group: &"g".into(),
            id: &TopicPartition::new("t", 0),
            config: &config,
            out: &mut Outbox::new(Moment { time: Time(0), timestamp: 0 }),
        };
        let mut share = SharePartition::starting_at(0);
        let mut held = [BTreeSet::new(), BTreeSet::new()];
        let mut deliveries = vec![0; log.end_offset() as usize];
        let mut done = BTreeSet::new();
        // At the end, one member takes and gives back whatever is left.
        let rest = [(0, 0, 500, false), (7, 0, 1, false), (7, 1, 1, false)].repeat(6 * deliveries.len());
        for (step, process, number, flag) in steps.into_iter().chain(rest) {
            let holder = LockHolder { member: process.to_string().into(), process };
            match step {
                0..3 => {
                    let claim = Claim { holder, max_records: number, is_strict: flag, batch_size: 2 };
                    let acquired = share.acquire(&claim, &log, log.end_offset(), turn);
                    prop_assert!(!flag || Acquired::count(&acquired) <= number);
                    let each = acquired.iter().flat_map(|it| it.offsets.clone().map(|own| (own, it.deliveries)));
                    for (offset, count) in each {
                        prop_assert!(!held[1 - process].contains(&offset) && !done.contains(&offset));
                        prop_assert!(held[process].insert(offset));
                        deliveries[offset as usize] += 1;
                        prop_assert_eq!(count, deliveries[offset as usize]);
                    }
                }
                3..6 => {
                    let offset = share.start + number / 2;
                    let one = Acknowledgement { first: offset, last: offset, types: vec![1 + i8::from(flag)] };
                    let is_taken = share.acknowledge(&holder.member, &[one], turn).is_ok();
                    prop_assert_eq!(is_taken, held[process].remove(&offset));
                    done.extend((is_taken && !flag).then_some(offset));
                }
                6 => {
                    share.unload();
                    let locked = held.iter_mut().flat_map(std::mem::take);
                    locked.for_each(|offset| deliveries[offset as usize] -= 1);
                }
                _ => {
                    share.unlock(|own, _| *own == holder, Unlocking::TimedOut, turn);
                    held[process].clear();
                }
            }
        }
        prop_assert_eq!(share.start(), Some(log.end_offset()));
        for (offset, count) in (0..).zip(deliveries) {
            prop_assert!(count == config.delivery_limit || done.contains(&offset) && count < config.delivery_limit);
        }
    }
}
