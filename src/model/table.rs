//! Tables for people.

use super::wording::joined;
use std::fmt::Display;

/// Keeps what a client chose, such as an id or a payload, from acting on the terminal.
pub(crate) fn escape(text: &str) -> String {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .flat_map(|c| {
            if acts(c) {
                c.escape_default().collect()
            } else {
                vec![c]
            }
        })
        .collect()
}

/// A list with commas, or a dash if it is empty.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter().peekable();
    match items.peek() {
        Some(_) => joined(items, ","),
        None => "-".into(),
    }
}

/// Aligned columns, with every cell escaped.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<[String; N]> = [header.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| escape(&cell)))
        .collect();
    // One long cell must not pad every other row.
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count().min(60))
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned() + "\n")
        .collect()
}
