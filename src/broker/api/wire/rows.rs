//! Flattens a request's topics into rows, and nests the rows of its reply again.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::kafka::{Name, TopicPartition};

/// Each once, so that repeating a name cannot multiply the reply.
pub(crate) fn distinct<T: Ord + Clone>(
    items: impl IntoIterator<Item = T>,
) -> impl Iterator<Item = T> {
    let mut seen = BTreeSet::new();
    items
        .into_iter()
        .filter(move |item| seen.insert(item.clone()))
}

/// The items that occur more than once.
pub(crate) fn repeated<T: Ord + Clone>(items: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut seen = BTreeSet::new();
    BTreeSet::from_iter(items.into_iter().filter(|item| !seen.insert(item.clone())))
}

/// Nests rows under their topics, in the order that each topic first appears.
pub(crate) fn by_topic<K: Ord + Clone, T>(
    rows: impl IntoIterator<Item = (K, T)>,
) -> impl Iterator<Item = (K, Vec<T>)> {
    let mut places = BTreeMap::new();
    let mut topics = Vec::<(K, Vec<T>)>::new();
    for (topic, row) in rows {
        let place = *places.entry(topic.clone()).or_insert_with(|| {
            topics.push((topic, Vec::new()));
            topics.len() - 1
        });
        topics[place].1.push(row);
    }
    topics.into_iter()
}

/// A topic's partitions with one shared copy of its name.
pub(crate) fn partitions_of<'a>(
    topic: impl Into<Name>,
    indexes: impl IntoIterator<Item = &'a i32>,
) -> impl Iterator<Item = TopicPartition> {
    let topic = topic.into();
    let id = move |index: &i32| TopicPartition::new(topic.clone(), *index);
    indexes.into_iter().map(id)
}
