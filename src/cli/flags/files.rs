//! The flags that name a user's own files: input and schemas.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use clap::Args;

use crate::model::error::Error;
use crate::model::input::{FileOptions, InputFile, Supply, text_of};
use crate::model::limits::{CONTROL_BODY_BYTES, INPUT_BYTES};
use crate::registry::Registry;
use crate::shell::cluster::Builder;

#[derive(Args, Clone)]
pub(super) struct FileFlags {
    /// Write a file's records to a topic: lines of text, JSON, a dump from kcat -J, or CSV; may be repeated
    #[arg(long = "input", value_name = "TOPIC=FILE", value_parser = topic_file)]
    inputs: Vec<TopicFile>,
    /// Split each line of a plain --input into key and value at the first TEXT; \t is a tab
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = separator)]
    key_separator: Option<String>,
    /// Write each --input file that has an n in double braces so many times, with the round's number there
    /// [default: 1; in a sweep, as many as it needs]
    #[arg(long, value_name = "N", requires = "inputs", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Serve a Schema Registry: "registry" in the ready line, and $SCHEMA_REGISTRY_URL for commands
    #[arg(long)]
    registry: bool,
    /// Register a .avsc, .proto or JSON Schema file as TOPIC-value, and encode the topic's --input with it;
    /// implies --registry; may be repeated
    #[arg(long = "schema", value_name = "TOPIC=FILE", value_parser = topic_file)]
    schemas: Vec<TopicFile>,
}

#[derive(Clone)]
struct TopicFile {
    topic: String,
    name: String,
}

impl FileFlags {
    /// Gives the input, and the cluster its registry. It is called once, since a file may be a pipe.
    pub(super) fn load(&self, cluster: &mut Builder) -> Result<Supply, Error> {
        let mut registry = Registry::default();
        let mut encoders = BTreeMap::new();
        for TopicFile { topic, name } in &self.schemas {
            let subject_of = |it: &&TopicFile| {
                topic
                    .strip_prefix(&it.topic)
                    .is_some_and(|it| ["-value", "-key"].contains(&it))
            };
            if let Some(input) = self.inputs.iter().find(subject_of)
                && self.inputs.iter().all(|it| it.topic != *topic)
            {
                return Err(Error::invalid(format!(
                    "--schema takes a topic, such as {}, and encodes its values. {topic} is a subject",
                    input.topic
                )));
            }
            let read = |path: &Path| text_of(&read(path, CONTROL_BODY_BYTES as u64)?);
            let encoder = registry.load(topic, name, &read);
            let encoder =
                encoder.map_err(|why| Error::invalid(format!("--schema: {name}: {why}")))?;
            if encoders.insert(topic, encoder).is_some() {
                return Err(Error::invalid(format!(
                    "--schema names the topic {topic} twice"
                )));
            }
        }
        if self.registry || !self.schemas.is_empty() {
            cluster.registry = registry.into();
        }
        let input = |TopicFile { topic, name }: &TopicFile| {
            let options = FileOptions {
                key_separator: self.key_separator.clone(),
                encoder: encoders.get(topic).map(Arc::clone),
            };
            let bytes = read(name.as_ref(), INPUT_BYTES)
                .map_err(|why| Error::invalid(format!("--input: {why}")))?;
            InputFile::read(topic, name, &bytes, options)
                .map_err(|why| Error::invalid(format!("--input: {name}, {why}")))
        };
        let files = self
            .inputs
            .iter()
            .map(input)
            .collect::<Result<Vec<_>, _>>()?;
        if self.key_separator.is_some() && !files.iter().any(InputFile::is_plain) {
            return Err(Error::invalid(
                "--key-separator splits only an --input of plain lines, such as a .txt file, and there is none",
            ));
        }
        Ok(Supply {
            files,
            rounds: self.rounds,
        })
    }
}

pub(super) fn read(path: &Path, most: u64) -> Result<Vec<u8>, String> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let read = File::open(path).and_then(|it| it.take(most + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {name}: {error}"))? as u64 > most {
        return Err(format!("{name} is larger than {} MiB", most >> 20));
    }
    Ok(bytes)
}

fn topic_file(text: &str) -> Result<TopicFile, &'static str> {
    let parts = text
        .split_once('=')
        .filter(|(topic, name)| !topic.is_empty() && !name.is_empty());
    let (topic, name) = parts.ok_or("give TOPIC=FILE, such as orders=orders.json")?;
    Ok(TopicFile {
        topic: topic.into(),
        name: name.into(),
    })
}

fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("give the text between key and value, such as :"),
        r"\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}
