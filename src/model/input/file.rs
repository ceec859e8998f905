//! Reads an input file: chooses its format, and makes records of what that finds in it.

use std::sync::Arc;

use super::envelope::RecordFields;
use super::json::{self, RecordSink};
use super::{Encoder, Input, InputRecord, murmur2};
use crate::model::kafka::Name;
use crate::model::limits::{INPUT_RECORD_BYTES, INPUT_RECORDS};
use crate::model::records::record;
use crate::model::wording::quoted;

/// What the flags say about a file.
#[derive(Clone, Default)]
pub(crate) struct FileOptions {
    pub key_separator: Option<String>,
    pub encoder: Option<Arc<dyn Encoder>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileFormat {
    Lines,
    Json {
        expects_records: bool,
    },
    #[cfg(feature = "cli")]
    Rows,
}

impl FileFormat {
    pub(super) fn of(file: &str, text: &str) -> Self {
        let extension = file.rsplit_once('.').map(|(_, it)| it.to_ascii_lowercase());
        let expects_records = matches!(extension.as_deref(), Some("jsonl" | "ndjson"));
        match extension.as_deref() {
            #[cfg(feature = "cli")]
            Some("csv" | "tsv") => Self::Rows,
            other if expects_records || other == Some("json") || json::is_unmistakable(text) => {
                Self::Json { expects_records }
            }
            _ => Self::Lines,
        }
    }
}

impl Input {
    pub(super) fn parse(
        topic: &str,
        file: &str,
        text: &str,
        format: FileFormat,
        options: &FileOptions,
    ) -> Result<Self, String> {
        let (file, encoder) = (Name::from(file), options.encoder.as_deref());
        let (mut records, mut size) = (Vec::new(), 0);
        let take = &mut |line, mut it: RecordFields| {
            if let (Some(encoder), Some(json)) = (encoder, &mut it.value) {
                *json = encoder
                    .encode(json)
                    .map_err(|why| format!("line {line}: {why}"))?;
            }
            let content = record::content(it.key.as_deref(), it.value.as_deref(), &it.headers);
            size += content.len();
            check_size(records.len() + 1, size).map_err(|why| format!("the file makes {why}"))?;
            records.push(InputRecord {
                file: file.clone(),
                line,
                partition: it.partition,
                key_hash: it.key.as_deref().map(murmur2),
                timestamp: it.timestamp,
                content: content.into(),
            });
            Ok(())
        };
        match format {
            FileFormat::Lines => lines(text, options.key_separator.as_deref(), take),
            FileFormat::Json { expects_records } => json::read(text, expects_records, take),
            #[cfg(feature = "cli")]
            FileFormat::Rows => super::rows::read(text, encoder, take),
        }?;
        if records.is_empty() {
            return Err("the file has no records".into());
        }
        Ok(Self {
            topic: topic.into(),
            records: records.into(),
        })
    }
}

pub(super) fn check_size(records: usize, bytes: usize) -> Result<(), String> {
    if records > INPUT_RECORDS {
        Err(format!(
            "more than {} million records",
            INPUT_RECORDS / 1_000_000
        ))
    } else if bytes > INPUT_RECORD_BYTES {
        Err(format!(
            "more than {} MiB of records",
            INPUT_RECORD_BYTES >> 20
        ))
    } else {
        Ok(())
    }
}

fn lines(text: &str, separator: Option<&str>, take: RecordSink<'_>) -> Result<(), String> {
    for (line, text) in (1..)
        .zip(text.lines())
        .filter(|(_, it)| !it.trim().is_empty())
    {
        let split = |separator| {
            let parts = text.split_once(separator);
            parts.ok_or_else(|| {
                format!(
                    "line {line}: it has no key, since it lacks {}",
                    quoted(separator)
                )
            })
        };
        let parts = separator.map(split).transpose()?;
        let fields = RecordFields {
            key: parts.map(|(key, _)| key.into()),
            value: Some(parts.map_or(text, |(_, value)| value).into()),
            ..RecordFields::default()
        };
        take(line, fields)?;
    }
    Ok(())
}
