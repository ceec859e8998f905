//! Tables for people.

use std::fmt::Display;

use super::wording::{escape, joined};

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
    Columns::new().lines([header.map(String::from)].into_iter().chain(rows))
}

/// The widths of a table that comes in pieces. They only grow.
pub(crate) struct Columns<const N: usize>([usize; N]);

impl<const N: usize> Columns<N> {
    pub(crate) fn new() -> Self {
        Self([0; N])
    }

    pub(crate) fn lines(&mut self, rows: impl Iterator<Item = [String; N]>) -> String {
        let rows: Vec<[String; N]> = rows.map(|row| row.map(|cell| escape(&cell))).collect();
        for (column, width) in self.0.iter_mut().enumerate() {
            let widest = rows.iter().map(|row| row[column].chars().count()).max();
            // One long cell must not pad every other row.
            *width = widest.unwrap_or(0).clamp(*width, 60);
        }
        let line = |row: &[String; N]| {
            let cells = row.iter().zip(self.0);
            let padded = cells.map(|(cell, width)| format!("{cell:width$}"));
            joined(padded, "  ").trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }
}
