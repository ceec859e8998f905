//! Small pieces of the report's English.

use std::ops::Range;

use crate::kafka::Offset;

/// "1 record", "2 records".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "offset 3", "offsets 3 to 5".
pub(super) fn offsets(range: &Range<Offset>) -> String {
    match range.end - 1 {
        last if last == range.start => format!("offset {last}"),
        last => format!("offsets {} to {last}", range.start),
    }
}

/// "a", "a and b", "a, b and c", and for a long list "a, b, c, d and 7 more".
pub(super) fn listed(items: impl Iterator<Item = impl ToString>, total: usize) -> String {
    const SHOWN: usize = 5;
    let mut items: Vec<String> = items.take(SHOWN).map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    match total {
        ..=1 => last,
        2..=SHOWN => format!("{} and {last}", items.join(", ")),
        _ => format!("{} and {} more", items.join(", "), total - items.len()),
    }
}

pub(super) fn duration(ms: i64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..120_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min", ms / 60_000),
    }
}
