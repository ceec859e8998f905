//! Small pieces of English, for reports and summaries.

use std::ops::Range;

use super::kafka::Offset;

/// "1 record", "2 records".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "3", "3 to 5".
pub(crate) fn numbers(range: &Range<Offset>) -> String {
    match range.end - 1 {
        last if last == range.start => last.to_string(),
        last => format!("{} to {last}", range.start),
    }
}

/// "offset 3", "offsets 3 to 5".
pub(crate) fn offsets(range: &Range<Offset>) -> String {
    let plural = if range.end - range.start == 1 {
        ""
    } else {
        "s"
    };
    format!("offset{plural} {}", numbers(range))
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

/// Keeps what a client chose, such as an id or a payload, from acting on the terminal.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// In quotation marks. `{:?}` would also escape the vowel signs of Hindi, Thai and many other scripts.
pub(crate) fn quoted(text: &str) -> String {
    let text = text.replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{}\"", escape(&text))
}

/// Up to `limit` bytes as text. It is not cut within a character.
pub(crate) fn excerpt(bytes: &[u8], limit: usize) -> String {
    let continues = |at: &usize| bytes.get(*at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let end = (limit.saturating_sub(3)..=limit).rfind(|at| !continues(at));
    let mut text = String::new();
    for chunk in bytes[..bytes.len().min(end.unwrap_or(limit))].utf8_chunks() {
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

/// As the text or an attribute of XML or HTML.
pub(crate) fn markup(raw: &str) -> String {
    let escaped = raw.chars().map(|c| match c {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '"' => "&quot;".into(),
        '\n' | '\t' => c.into(),
        // XML has no way to hold these.
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => c.escape_default().to_string(),
        _ => String::from(c),
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_keeps_every_script_and_no_control_character() {
        assert_eq!(quoted("नमस्ते สวัสดี"), "\"नमस्ते สวัสดี\"");
        assert_eq!(quoted("\"\x1b\u{202e}"), r#""\"\u{1b}\u{202e}""#);
    }

    #[test]
    fn an_excerpt_ends_between_characters() {
        assert_eq!(excerpt("aนม".as_bytes(), 6), "aน…");
        assert_eq!(excerpt("aนม".as_bytes(), 7), "aนม");
        assert_eq!(excerpt(b"a\xff", 6), r"a\xff");
    }
}
