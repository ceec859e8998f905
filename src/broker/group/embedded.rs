//! What consumers put in the classic protocol's opaque bytes. A reader gives `None` if it is something else.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};

use crate::model::kafka::{Name, TopicPartition};

/// The protocol type of the groups whose bytes these are.
pub(super) const CONSUMER: &str = "consumer";
const NEWEST_VERSION: i16 = 3;

pub(super) struct Subscription {
    pub topics: Vec<Name>,
    pub owned: Vec<TopicPartition>,
    pub rack_id: Option<Name>,
}

pub(super) fn topics(mut bytes: &[u8]) -> Option<Vec<Name>> {
    let _version = bytes.try_get_i16().ok()?;
    array(&mut bytes, topic)
}

pub(super) fn subscription(mut bytes: &[u8]) -> Option<Subscription> {
    let bytes = &mut bytes;
    let version = version(bytes)?;
    let mut subscription = Subscription {
        topics: array(bytes, topic)?,
        owned: Vec::new(),
        rack_id: None,
    };
    user_data(bytes)?;
    if version >= 1 {
        subscription.owned = partitions(bytes)?;
    }
    if version >= 2 {
        let _generation = bytes.try_get_i32().ok()?;
    }
    if version >= 3 {
        let rack_id = nullable(bytes.try_get_i16().ok()?.into(), bytes)?;
        let rack_id = str::from_utf8(rack_id).ok()?;
        subscription.rack_id = (!rack_id.is_empty()).then(|| rack_id.into());
    }
    Some(subscription)
}

pub(super) fn assigned(mut bytes: &[u8]) -> Option<Vec<TopicPartition>> {
    let _version = bytes.try_get_i16().ok()?;
    partitions(&mut bytes)
}

/// The partitions, and what their assignor has added.
pub(super) fn assignment(mut bytes: &[u8]) -> Option<(Vec<TopicPartition>, &[u8])> {
    version(&mut bytes)?;
    Some((partitions(&mut bytes)?, user_data(&mut bytes)?))
}

/// An assignment, in the version of the `subscription` that it answers.
pub(super) fn assign<'a>(
    mut subscription: &[u8],
    partitions: impl Iterator<Item = (&'a Name, i32)>,
) -> Bytes {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions.for_each(|(topic, index)| topics.entry(topic).or_default().push(index));
    let mut bytes = Vec::new();
    bytes.put_i16(version(&mut subscription).unwrap_or(0));
    bytes.put_u32(topics.len() as u32);
    for (topic, indexes) in topics {
        bytes.put_u16(topic.len() as u16);
        bytes.put_slice(topic.as_bytes());
        bytes.put_u32(indexes.len() as u32);
        indexes.into_iter().for_each(|index| bytes.put_i32(index));
    }
    // No user data.
    bytes.put_i32(-1);
    bytes.into()
}

/// A later version only adds fields at the end.
fn version(bytes: &mut &[u8]) -> Option<i16> {
    let version = bytes.try_get_i16().ok()?;
    (version >= 0).then_some(version.min(NEWEST_VERSION))
}

fn partitions(bytes: &mut &[u8]) -> Option<Vec<TopicPartition>> {
    let topics = array(bytes, |bytes| {
        let topic = topic(bytes)?;
        array(bytes, |bytes| {
            let index = bytes.try_get_i32().ok()?;
            Some(TopicPartition::new(topic.clone(), index))
        })
    })?;
    Some(topics.concat())
}

fn user_data<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    nullable(bytes.try_get_i32().ok()?, bytes)
}

/// Null is read as empty.
fn nullable<'a>(length: i32, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(length).unwrap_or(0))
}

fn array<T>(bytes: &mut &[u8], item: impl Fn(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    let count = bytes.try_get_u32().ok()?;
    // Collecting options reserves nothing ahead, so a false count is harmless.
    (0..count).map(|_| item(bytes)).collect()
}

fn topic(bytes: &mut &[u8]) -> Option<Name> {
    let length = bytes.try_get_u16().ok()?;
    let text = bytes.split_off(..usize::from(length))?;
    let text = str::from_utf8(text).ok()?;
    // No topic's name is longer, and a long one would be repeated for each partition.
    (length <= 255).then(|| text.into())
}
