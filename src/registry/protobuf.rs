//! Protobuf, as the text of a `.proto` file or as its descriptor in base64.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{Any, FileDescriptorProto, UninterpretedOption};
use prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor,
    ReflectMessage, SerializeOptions, Value,
};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::refusal::Mismatch;
use super::{DEPTH, each_string, json_room, shown};
use crate::model::input::Encoder;
use crate::model::records::parts::hash;
use crate::model::schemas::DecodedField;
use crate::model::varint;

/// The name of a schema's own file.
const ROOT: &str = "default";
/// Clients take it that a registry has the files whose paths begin so. klamm has those of the first.
const BUILT_IN: [&str; 3] = ["google/protobuf/", "google/type/", "confluent/"];

pub(super) struct ProtobufSchema {
    pub fingerprint: u64,
    /// Its descriptor in base64.
    pub serialized: String,
    /// `None` if it needs a type that only Confluent's registry has, or is of an edition.
    file: Option<FileDescriptor>,
}

struct ProtoFiles(BTreeMap<String, FileDescriptorProto>);

impl FileResolver for ProtoFiles {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match (GoogleFileResolver::new().open_file(name), self.0.get(name)) {
            (Err(_), Some(file)) => Ok(File::from_file_descriptor_proto(file.clone())),
            // Often only options need it.
            (Err(_), None) if is_lacking(name) => File::from_source(name, ""),
            (built_in, _) => built_in,
        }
    }
}

fn is_lacking(import: &str) -> bool {
    BUILT_IN[1..].iter().any(|it| import.starts_with(it))
}

/// The files that this text imports, apart from Protobuf's own.
pub(super) fn imports(text: &str) -> Result<Vec<String>, String> {
    let all = descriptor(ROOT, text)?.dependency.into_iter();
    Ok(all
        .filter(|it| !it.starts_with(BUILT_IN[0]) && it != "confluent/meta.proto")
        .collect())
}

/// Visits a message and then those within it, until a visit fails.
fn each_message(
    message: &mut DynamicMessage,
    depth: usize,
    visit: &impl Fn(&mut DynamicMessage, usize) -> Result<(), String>,
) -> Result<(), String> {
    if depth > DEPTH {
        return Err("it is nested too deeply".into());
    }
    visit(message, depth)?;
    let mut within = |value: &mut Value| {
        value
            .as_message_mut()
            .map_or(Ok(()), |it| each_message(it, depth + 1, visit))
    };
    message.fields_mut().try_for_each(|(_, value)| match value {
        Value::List(items) => items.iter_mut().try_for_each(&mut within),
        Value::Map(entries) => entries.values_mut().try_for_each(&mut within),
        single => within(single),
    })
}

fn edited(
    file: &FileDescriptorProto,
    edit: impl Fn(&mut DynamicMessage),
) -> Result<FileDescriptorProto, String> {
    let mut dynamic = file.transcode_to_dynamic();
    each_message(&mut dynamic, 0, &|it, _| {
        edit(it);
        Ok(())
    })?;
    dynamic.transcode_to().map_err(|error| error.to_string())
}

/// The place of an error, and its cause.
fn explained(error: protox::Error) -> String {
    let text = format!("{error:?}");
    text.strip_prefix(&format!("{ROOT}:"))
        .map_or(text.clone(), |rest| match rest.strip_prefix(' ') {
            Some(cause) => cause.into(),
            None => format!("line {rest}"),
        })
}

/// Without custom options. They say nothing about the bytes, and can be nested deeper than any stack.
fn descriptor(name: &str, text: &str) -> Result<FileDescriptorProto, String> {
    let mut file = match BASE64_STANDARD.decode(text) {
        Ok(bytes) if !bytes.is_empty() => {
            FileDescriptorProto::decode(&*bytes).map_err(|error| error.to_string())?
        }
        _ => File::from_source(name, text)
            .map_err(explained)?
            .file_descriptor_proto()
            .clone(),
    };
    (file.name, file.source_code_info) = (Some(name.into()), None);
    let is_standard = |option: &Value| {
        let option = option
            .as_message()
            .and_then(|it| it.transcode_to::<UninterpretedOption>().ok());
        option.is_some_and(|it| it.name.iter().all(|part| !part.is_extension))
    };
    edited(&file, |part| {
        if part.has_field_by_name("uninterpreted_option") {
            let options = part
                .get_field_by_name_mut("uninterpreted_option")
                .and_then(Value::as_list_mut);
            options.into_iter().for_each(|all| all.retain(is_standard));
        }
    })
}

impl ProtobufSchema {
    pub(super) fn parse(text: &str, imports: &[(&str, &str)]) -> Result<Self, String> {
        let all = imports
            .iter()
            .copied()
            .chain([(ROOT, text)])
            .map(|(name, text)| Ok((name.to_string(), descriptor(name, text)?)));
        let files = all.collect::<Result<BTreeMap<_, _>, String>>()?;
        let mut needed = files.values().flat_map(|it| &it.dependency);
        let may_fail = needed.any(|it| is_lacking(it) && !files.contains_key(it))
            || files.values().any(|it| it.syntax() == "editions");
        let unresolved = files[ROOT].clone();
        let mut compiler = Compiler::with_file_resolver(ProtoFiles(files));
        let file = match compiler.open_file(ROOT) {
            Ok(compiled) => compiled.descriptor_pool().get_file_by_name(ROOT),
            Err(_) if may_fail => None,
            Err(error) => return Err(explained(error)),
        };
        let proto = file
            .as_ref()
            .map_or(&unresolved, FileDescriptor::file_descriptor_proto);
        // Compilers differ in whether they write these.
        let normal = edited(proto, |part| {
            part.clear_field_by_name("json_name");
            let options = part.get_field_by_name("options");
            if options.is_some_and(|it| {
                it.as_message()
                    .is_some_and(|it| it.fields().next().is_none())
            }) {
                part.clear_field_by_name("options");
            }
        })?;
        Ok(Self {
            fingerprint: hash(normal.encode_to_vec()),
            serialized: match BASE64_STANDARD.decode(text) {
                // Only this has its custom options.
                Ok(_) => text.into(),
                Err(_) => BASE64_STANDARD.encode(proto.encode_to_vec()),
            },
            file,
        })
    }

    /// The body begins with the way to its message in the file: a count and so many indexes, or 0 for the first.
    pub(super) fn decode(&self, mut body: &[u8]) -> Option<DecodedField> {
        let mut index = || {
            varint::read(&mut body, 5)
                .filter(|it| it % 2 == 0)
                .map(|it| it as usize / 2)
        };
        let count = index()?;
        let mut kind = self
            .file
            .as_ref()?
            .messages()
            .nth(if count == 0 { 0 } else { index()? })?;
        for _ in 1..count {
            let child = kind.child_messages().nth(index()?)?;
            kind = child;
        }
        let mut message = DynamicMessage::decode(kind.clone(), body).ok()?;
        let blobs = Blobs::default();
        check_readable(&mut message, 0, &blobs).ok()?;
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .stringify_64_bit_integers(false);
        let mut room = vec![0; json_room(body)];
        let mut writer = serde_json::Serializer::new(Cursor::new(&mut room[..]));
        message
            .serialize_with_options(&mut writer, &options.skip_default_fields(false))
            .ok()?;
        let size = writer.into_inner().position() as usize;
        // As a value, it has its maps in order.
        let mut json = serde_json::from_slice(&room[..size]).ok()?;
        each_string(&mut json, &mut |field| {
            if let Some(text) = field
                .as_str()
                .and_then(|it| blobs.borrow().get(it).cloned())
            {
                *field = text.into();
            }
        });
        Some(DecodedField::Json(
            json.to_string(),
            Some(kind.full_name().into()),
        ))
    }

    /// It knows only that messages and fields may be added, and that a field may be dropped or renamed.
    pub(super) fn can_read(&self, writer: &Self) -> Result<(), Mismatch> {
        const UNCHECKED: Mismatch = Mismatch::Unchecked("this change to a Protobuf schema");
        let (reader, writer) = self
            .file
            .as_ref()
            .zip(writer.file.as_ref())
            .ok_or(UNCHECKED)?;
        let shape = |field: FieldDescriptor| {
            let oneof = field.containing_oneof().filter(|it| !it.is_synthetic());
            (
                format!("{:?}", field.kind()),
                field.cardinality(),
                oneof.map(|it| it.name().to_owned()),
            )
        };
        for old in writer
            .parent_pool()
            .all_messages()
            .filter(|it| !it.is_map_entry())
        {
            let new = match reader.parent_pool().get_message_by_name(old.full_name()) {
                Some(new) => new,
                None if old.parent_file() != *writer => continue,
                None => {
                    return Err(Mismatch::Incompatible(format!(
                        "the message {} is gone",
                        old.full_name()
                    )));
                }
            };
            // The entries of a map are a message too.
            let shapes = |message: &MessageDescriptor, number| {
                let field = message.get_field(number)?;
                let kind = field.kind();
                let entry = kind.as_message().filter(|it| it.is_map_entry());
                Some((
                    shape(field),
                    Vec::from_iter(entry.iter().flat_map(|it| it.fields().map(shape))),
                ))
            };
            for number in old.fields().chain(new.fields()).map(|it| it.number()) {
                let is_safe = match (shapes(&old, number), shapes(&new, number)) {
                    (Some(old), Some(new)) => old == new,
                    (Some(((_, cardinality, oneof), _)), None) => {
                        cardinality != Cardinality::Required && oneof.is_none()
                    }
                    (None, new) => new.is_some_and(|((_, cardinality, _), _)| {
                        cardinality != Cardinality::Required
                    }),
                };
                is_safe.then_some(()).ok_or(UNCHECKED)?;
            }
        }
        Ok(())
    }
}

/// The fields of bytes as they are shown, by their base64. In that, the judge would see none of their parts.
type Blobs = RefCell<BTreeMap<String, String>>;

/// JSON would lack the unknown fields, and would follow an `Any` within an `Any` to any depth.
fn check_readable(message: &mut DynamicMessage, depth: usize, blobs: &Blobs) -> Result<(), String> {
    each_message(message, depth, &|message, depth| {
        if message.unknown_fields().next().is_some() || message.extensions().next().is_some() {
            return Err("it has unknown fields".into());
        }
        let values = message.fields().flat_map(|(_, value)| match value {
            Value::List(items) => Vec::from_iter(items),
            Value::Map(entries) => entries.values().collect(),
            single => vec![single],
        });
        let own = values
            .filter_map(Value::as_bytes)
            .map(|it| (BASE64_STANDARD.encode(it), shown(it)));
        blobs.borrow_mut().extend(own);
        let kind = message.descriptor();
        if kind.full_name() != "google.protobuf.Any" {
            return Ok(());
        }
        let any = message.transcode_to::<Any>().ok();
        let within = any.and_then(|any| {
            let kind = kind
                .parent_pool()
                .get_message_by_name(any.type_url.rsplit('/').next()?)?;
            DynamicMessage::decode(kind, &*any.value).ok()
        });
        check_readable(&mut within.ok_or("its type is unknown")?, depth + 10, blobs)
    })
}

pub(super) struct ProtobufEncoder {
    kind: MessageDescriptor,
    indexes: Vec<u8>,
}

impl ProtobufEncoder {
    pub(super) fn new(schema: &ProtobufSchema, name: Option<&str>) -> Result<Self, String> {
        let file = schema
            .file
            .as_ref()
            .ok_or("it uses a type that neither it nor its imports have")?;
        let is_named = |it: &MessageDescriptor| {
            name.is_none_or(|name| [it.name(), it.full_name()].contains(&name))
        };
        let found = file.messages().enumerate().find(|(_, it)| is_named(it));
        let (index, kind) =
            found.ok_or(format!("it has no message {}", name.unwrap_or("at all")))?;
        let mut indexes = Vec::from_iter((index > 0).then_some(2));
        varint::write(&mut indexes, 2 * index as u64);
        Ok(Self { kind, indexes })
    }
}

impl Encoder for ProtobufEncoder {
    fn encode(&self, json: &[u8]) -> Result<Vec<u8>, String> {
        let value: serde_json::Value =
            serde_json::from_slice(json).map_err(|_| "it is not JSON")?;
        let mut track = serde_path_to_error::Track::new();
        let read = DynamicMessage::deserialize(
            self.kind.clone(),
            serde_path_to_error::Deserializer::new(value, &mut track),
        );
        let mut message = read.map_err(|error| match track.path() {
            path if path.iter().next().is_none() => format!("{error}, as a {}", self.kind.name()),
            path => format!("field {path}: {error}, in a {}", self.kind.name()),
        })?;
        each_message(&mut message, 0, &|part, _| {
            let kind = part.descriptor();
            let missing = kind
                .fields()
                .find(|it| it.cardinality() == Cardinality::Required && !part.has_field(it));
            missing.map_or(Ok(()), |it| {
                Err(format!("field {}: it is missing", it.name()))
            })
        })?;
        Ok([&self.indexes[..], &message.encode_to_vec()].concat())
    }

    fn takes_text(&self, field: &str) -> bool {
        let field = self
            .kind
            .get_field_by_name(field)
            .or(self.kind.get_field_by_json_name(field));
        let is_text = |kind| match kind {
            Kind::Message(it) => it.full_name() == "google.protobuf.StringValue",
            other => matches!(other, Kind::String | Kind::Bytes),
        };
        field.is_none_or(|it| is_text(it.kind()) && !it.is_list())
    }
}
