//! Small pieces of English, for reports and summaries.

use std::ops::Range;

use crate::model::kafka::Offset;

/// "1 record", "2 records".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "offset 3", "offsets 3 to 5".
pub(crate) fn offsets(range: &Range<Offset>) -> String {
    match range.end - 1 {
        last if last == range.start => format!("offset {last}"),
        last => format!("offsets {} to {last}", range.start),
    }
}

/// "a", "a and b", "a, b and c", and for a long list "a, b, c, d and 7 more".
pub(crate) fn listed(items: impl Iterator<Item = impl ToString>, total: usize) -> String {
    const SHOWN: usize = 5;
    let mut items: Vec<String> = items.take(SHOWN).map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    match total {
        ..=1 => last,
        2..=SHOWN => format!("{} and {last}", items.join(", ")),
        _ => format!("{} and {} more", items.join(", "), total - items.len()),
    }
}

pub(crate) fn duration(ms: i64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..120_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min", ms / 60_000),
    }
}

/// Up to `limit` bytes as text.
pub(crate) fn excerpt(bytes: &[u8], limit: usize) -> String {
    let mut text = String::new();
    for chunk in bytes[..bytes.len().min(limit)].utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text.extend((bytes.len() > limit).then_some('…'));
    text
}

pub(crate) fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(separator)
}
