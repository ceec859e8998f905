//! At most one deadline for each key, in the order that they fall due.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::time::Time;

pub(crate) struct Deadlines<K> {
    // Ties break by key, so the same inputs always give the same trace.
    queue: BTreeSet<(Time, K)>,
    by_key: BTreeMap<K, Time>,
}

impl<K> Default for Deadlines<K> {
    fn default() -> Self {
        Self {
            queue: BTreeSet::new(),
            by_key: BTreeMap::new(),
        }
    }
}

impl<K: Ord + Clone> Deadlines<K> {
    /// Replaces the key's deadline; `None` cancels it.
    pub(crate) fn set(&mut self, key: &K, due: Option<Time>) {
        if self.by_key.get(key).copied() == due {
            return;
        }
        if let Some((key, old)) = self.by_key.remove_entry(key) {
            self.queue.remove(&(old, key));
        }
        if let Some(due) = due {
            self.by_key.insert(key.clone(), due);
            self.queue.insert((due, key.clone()));
        }
    }

    pub(crate) fn contains(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub(crate) fn earliest(&self) -> Option<Time> {
        self.queue.first().map(|(due, _)| *due)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<K> {
        self.earliest().filter(|due| *due <= now)?;
        let (_, key) = self.queue.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
