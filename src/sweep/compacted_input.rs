//! What the cleaner took from a program's input. A program cannot be blamed for records that it was never given.

use std::collections::{BTreeMap, BTreeSet};

use super::judge::Judge;
use super::run::Run;
use crate::model::kafka::Api;
use crate::observe::trace::{Event, EventKind};

fn partition_of(event: &Event) -> Option<(&str, i32)> {
    event.topic.as_deref().zip(event.partition)
}

impl Run {
    /// Whether it was given the same records as the clean run, as far as the cleaner decides that.
    pub(crate) fn is_comparable(&self, judge: &Judge) -> bool {
        judge.compacted_input.is_some() && self.compacted_input() == judge.compacted_input
    }

    /// How many records of the input the cleaner removed before any was fetched. `None` if it overtook a consumer.
    /// Input is what a group commits offsets for. A changelog is none: it must restore alike, compacted or not.
    pub(super) fn compacted_input(&self) -> Option<u64> {
        let events = &self.page.trace.recent;
        let is_commit = |it: &&Event| matches!(it.kind, EventKind::OffsetCommit { .. });
        let input = BTreeSet::from_iter(events.iter().filter(is_commit).filter_map(partition_of));
        // For each partition that has been fetched, how far it was cleaned after that.
        let mut cleaned_since = BTreeMap::new();
        let mut removed_before = 0;
        for event in events {
            let id = partition_of(event).filter(|id| input.contains(id));
            match (&event.kind, id) {
                (
                    &EventKind::Compact {
                        end_offset,
                        removed,
                        ..
                    },
                    Some(id),
                ) if removed > 0 => match cleaned_since.get_mut(&id) {
                    Some(end) => *end = end_offset,
                    None => removed_before += removed,
                },
                (
                    EventKind::Response {
                        api: Api::Fetch,
                        partitions,
                        ..
                    },
                    _,
                ) => {
                    for answer in partitions {
                        let Some(from) = answer.offset else { continue };
                        let id = (&*answer.topic, answer.partition);
                        if from < *cleaned_since.entry(id).or_insert(0) {
                            return None;
                        }
                    }
                }
                _ => {}
            }
        }
        Some(removed_before)
    }
}
