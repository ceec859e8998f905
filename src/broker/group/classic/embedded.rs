//! Reads what consumers put in a classic group's opaque bytes. `None` if it is something else.

use bytes::Buf;

use crate::model::kafka::{Name, TopicPartition};

pub(super) fn subscription(mut bytes: &[u8]) -> Option<Vec<Name>> {
    let _version = bytes.try_get_i16().ok()?;
    array(&mut bytes, string)
}

pub(super) fn assignment(mut bytes: &[u8]) -> Option<Vec<TopicPartition>> {
    let _version = bytes.try_get_i16().ok()?;
    let topics = array(&mut bytes, |bytes| {
        let topic = string(bytes)?;
        array(bytes, |bytes| {
            let index = bytes.try_get_i32().ok()?;
            Some(TopicPartition::new(topic.clone(), index))
        })
    })?;
    Some(topics.concat())
}

fn array<T>(bytes: &mut &[u8], item: impl Fn(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    let count = bytes.try_get_u32().ok()?;
    // Collecting options reserves nothing ahead, so a false count is harmless.
    (0..count).map(|_| item(bytes)).collect()
}

fn string(bytes: &mut &[u8]) -> Option<Name> {
    let length = bytes.try_get_u16().ok()?;
    let text = bytes.split_off(..usize::from(length))?;
    let text = str::from_utf8(text).ok()?;
    // No topic's name is longer, and a long one would be repeated for each partition.
    (length <= 255).then(|| text.into())
}
