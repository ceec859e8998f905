//! Reads a `.csv` or `.tsv` file, whose rows become JSON objects.

use std::collections::BTreeSet;

use csv::{Reader, ReaderBuilder, StringRecord};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Encoder;
use super::envelope::RecordFields;
use super::json::RecordSink;
use crate::model::wording::{counted, excerpt, quoted};

/// Of those that split the header alike, the last is taken.
const DELIMITERS: [u8; 4] = *b"|;\t,";

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    builder.from_reader(text.as_bytes())
}

fn is_blank(row: &StringRecord) -> bool {
    row.iter().all(|cell| cell.trim().is_empty())
}

fn names(header: &StringRecord) -> Result<Vec<String>, String> {
    const ADVICE: &str =
        "The first row must name the columns; to write the lines as they are, name the file .txt";
    let mut names = Vec::from_iter(header.iter().map(|it| it.trim().to_owned()));
    // Spreadsheets save columns that were once used.
    while names.pop_if(|it| it.is_empty()).is_some() {}
    let mut seen = BTreeSet::new();
    for (column, name) in (1..).zip(&names) {
        let flaw = match name.as_str() {
            "" => "has no name",
            _ if name.starts_with(['{', '[']) || !name.contains(char::is_alphabetic) => {
                "looks like data"
            }
            _ if !seen.insert(name) => "has the name of another",
            _ => continue,
        };
        let name = quoted(&excerpt(name.as_bytes(), 40));
        return Err(format!("column {column}, {name}, {flaw}. {ADVICE}"));
    }
    Ok(names)
}

/// A cell is text, as `007` must stay, unless a schema says otherwise.
fn object(columns: &[(String, bool)], row: &StringRecord) -> Result<String, String> {
    if row.len() < columns.len()
        || row
            .iter()
            .skip(columns.len())
            .any(|it| !it.trim().is_empty())
    {
        let cells = counted(row.len() as u64, "cell");
        return Err(format!(
            "it has {cells}, but the first row names {}",
            counted(columns.len() as u64, "column")
        ));
    }
    let field = |((name, is_text), cell): (&(String, bool), &str)| match cell.trim() {
        "" if !is_text => None,
        // As spreadsheets write them.
        truth @ ("TRUE" | "True" | "FALSE" | "False") if !is_text => {
            Some(format!("{name}:{}", truth.to_lowercase()))
        }
        json if !is_text && serde_json::from_str::<IgnoredAny>(json).is_ok() => {
            Some(format!("{name}:{json}"))
        }
        _ => Some(format!("{name}:{}", Value::from(cell))),
    };
    let fields = Vec::from_iter(columns.iter().zip(row).filter_map(field));
    Ok(format!("{{{}}}", fields.join(",")))
}

pub(super) fn read(
    text: &str,
    encoder: Option<&dyn Encoder>,
    take: RecordSink<'_>,
) -> Result<(), String> {
    let width = |delimiter: &u8| {
        let first = reader(text.trim_start(), *delimiter)
            .into_records()
            .flatten()
            .next();
        first.map(|it| it.len())
    };
    let mut rows = reader(
        text,
        DELIMITERS.into_iter().max_by_key(width).unwrap_or(b','),
    );
    let (mut row, mut columns) = (StringRecord::new(), Vec::new());
    let (mut start, mut next_line, mut is_spaced) = (0, 1, false);
    while rows
        .read_record(&mut row)
        .map_err(|error| error.to_string())?
    {
        let end = rows.position().byte() as usize;
        let raw = text[start..end].trim_start_matches('\n');
        let line = next_line + end - start - raw.len();
        (start, next_line) = (end, line + raw.matches('\n').count());
        let refuse = |why| format!("line {line}: {why}");
        // The reader would take the rest of the file for this cell.
        if row.as_slice().contains('\n') && raw.matches('"').count() % 2 == 1 {
            return Err(refuse("a quotation mark is never closed".into()));
        }
        if is_blank(&row) {
            continue;
        }
        // Cells are padded if their names are.
        if is_spaced {
            row.trim();
        }
        if columns.is_empty() {
            is_spaced = row.iter().any(|it| it.starts_with(' '));
            let column = |name: String| {
                (
                    Value::from(&*name).to_string(),
                    encoder.is_none_or(|it| it.takes_text(&name)),
                )
            };
            columns.extend(names(&row).map_err(refuse)?.into_iter().map(column));
        } else {
            let value = Some(object(&columns, &row).map_err(refuse)?.into_bytes());
            take(
                line,
                RecordFields {
                    value,
                    ..RecordFields::default()
                },
            )?;
        }
    }
    Ok(())
}
