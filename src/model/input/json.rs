//! Reads an input file of JSON: one array, or one value after another.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::envelope::{Envelope, RecordFields, bytes, cause};

/// Takes a record, with the number of the line where it begins.
pub(super) type RecordSink<'a> = &'a mut dyn FnMut(usize, RecordFields) -> Result<(), String>;

/// As `klamm log --json` and `/v1/records` print them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordList<'a> {
    #[serde(borrow)]
    records: &'a RawValue,
    #[serde(rename = "next")]
    _next: Option<IgnoredAny>,
}

/// Whether it can hardly be meant as lines of text: it is one array of objects, or a dump.
pub(super) fn is_unmistakable(text: &str) -> bool {
    // kcat's own remarks may have got into the file, which is then refused.
    let remarks = text
        .split_inclusive('\n')
        .take_while(|it| it.starts_with('%'));
    let rest = &text[remarks.map(str::len).sum()..];
    let first = Deserializer::from_str(rest)
        .into_iter::<&RawValue>()
        .next()
        .and_then(Result::ok);
    is_array_of_objects(text) && serde_json::from_str::<IgnoredAny>(text).is_ok()
        || first.and_then(|it| Envelope::of(it.get(), false)) == Some(Envelope::Kcat)
}

fn is_array_of_objects(json: &str) -> bool {
    let inside = json.trim_start().strip_prefix('[');
    inside.is_some_and(|it| it.trim_start().starts_with('{'))
}

/// The array that holds all the records of the file, if one does.
fn only_array(text: &str) -> Option<&str> {
    let whole = serde_json::from_str::<&RawValue>(text).ok()?.get();
    let list = whole
        .starts_with('{')
        .then(|| serde_json::from_str::<RecordList<'_>>(whole).ok());
    let is_dump = |array: &&str| {
        let first = Deserializer::from_str(array.trim_start_matches('['))
            .into_iter::<&RawValue>()
            .next();
        first.is_some_and(|it| it.is_ok_and(|it| Envelope::of(it.get(), false).is_some()))
    };
    let array = list
        .flatten()
        .map(|it| it.records.get())
        .filter(is_dump)
        .unwrap_or(whole);
    array.starts_with('[').then_some(array)
}

/// Without the spaces between its tokens.
fn compact(json: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_kept = |c: &char| {
        is_quoted ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

/// `line` is that on which the flawed value begins, after `indent` bytes.
fn syntax_error(error: &serde_json::Error, line: usize, indent: usize) -> String {
    let (why, column) = (cause(error), error.column());
    match error.line() - 1 {
        _ if error.is_eof() => format!("line {line}: the JSON that begins here never ends"),
        0 => format!(
            "line {line}: {why} at column {}. To write lines that are no JSON, name the file .txt",
            indent + column
        ),
        more => format!(
            "line {}: {why} at column {column}, in the JSON that begins on line {line}",
            line + more
        ),
    }
}

pub(super) fn read(text: &str, expects_records: bool, take: RecordSink<'_>) -> Result<(), String> {
    let array = only_array(text);
    let mut rest = array.map_or(text, |it| &it[1..it.len() - 1]);
    let (mut line, mut counted, mut last_line, mut first) = (1, 0, 0, None);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',' && array.is_some());
        let at = rest.as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..at].matches('\n').count();
        counted = at;
        let indent = || text[..at].rsplit('\n').next().map_or(0, str::len);
        let Some(raw) = Deserializer::from_str(rest).into_iter::<&RawValue>().next() else {
            return Ok(());
        };
        let raw = raw
            .map_err(|error| syntax_error(&error, line, indent()))?
            .get();
        rest = &rest[raw.len()..];
        let refuse = |why: &str| format!("line {line}: {why}");
        if array.is_none() && line == last_line {
            return Err(refuse("trailing characters follow its JSON"));
        }
        if array.is_none() && is_array_of_objects(raw) {
            return Err(refuse(
                "an array of objects must be all that its file holds, or be given as {\"value\":[…]}",
            ));
        }
        last_line = line + raw.matches('\n').count();
        let json = match array.is_some() || last_line > line {
            true => Cow::from(compact(raw)),
            false => raw.into(),
        };
        let envelope = Envelope::of(&json, expects_records);
        let fields = match envelope {
            Some(envelope) => envelope.open(&json),
            None => event(&json, array.is_some()).map(Some),
        };
        let fields = fields.map_err(|why| refuse(&why))?;
        let topic = fields.as_ref().and_then(|it| it.topic.clone());
        let (first_line, first_envelope, first_topic) =
            first.get_or_insert((line, envelope, topic.clone()));
        if *first_envelope != envelope {
            let (own, other) = (called(envelope), called(*first_envelope));
            return Err(refuse(&format!(
                "this is {own}, but line {first_line} has {other}; a file holds one kind"
            )));
        }
        if *first_topic != topic {
            return Err(refuse(&format!(
                "this was dumped from another topic than line {first_line}"
            )));
        }
        fields.map_or(Ok(()), |it| take(line, it))?;
    }
}

fn event(json: &str, is_element: bool) -> Result<RecordFields, String> {
    let value = match is_element && !json.starts_with('{') {
        true => bytes("it", serde_json::from_str(json).ok(), None)?,
        false => Some(json.into()),
    };
    Ok(RecordFields {
        value,
        ..RecordFields::default()
    })
}

fn called(envelope: Option<Envelope>) -> &'static str {
    match envelope {
        None => "a bare event",
        Some(Envelope::Klamm) => "a record with a value field",
        Some(Envelope::Kcat) => "a record from kcat",
    }
}
