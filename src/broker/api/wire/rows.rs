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

/// Nests rows under their topics, in the order that each topic first appears.
pub(crate) fn by_topic<K: Ord + Clone, T>(
    rows: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let mut places = BTreeMap::new();
    let mut topics = Vec::<(K, Vec<T>)>::new();
    for (topic, row) in rows {
        let place = *places.entry(topic.clone()).or_insert_with(|| {
            topics.push((topic, Vec::new()));
            topics.len() - 1
        });
        topics[place].1.push(row);
    }
    topics
}

/// A topic's partitions with one shared copy of its name.
pub(crate) fn partitions_of<T>(
    topic: &str,
    partitions: impl IntoIterator<Item = (i32, T)>,
) -> impl Iterator<Item = (TopicPartition, T)> {
    let topic = Name::from(topic);
    let partitions = partitions.into_iter();
    partitions.map(move |(index, row)| (TopicPartition::new(topic.clone(), index), row))
}

/// A row as fault selectors see it.
pub(crate) fn selectable<T>((id, _): (TopicPartition, T)) -> (Name, Option<i32>) {
    (id.topic, Some(id.partition))
}
