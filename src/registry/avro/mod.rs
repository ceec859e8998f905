//! Avro. The crate parses and compares schemas. Its values know no path to a field, and drop those that a schema
//! lacks, so `encode` and `decode` go between JSON and the bytes by themselves.

mod decode;
mod encode;

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{
    DecimalSchema, InnerDecimalSchema, Name, ResolvedSchema, UnionSchema, UuidSchema,
};
use apache_avro::schema_compatibility::{Compatibility, SchemaCompatibility};
use serde_json::{Value, json};

use super::DEPTH;
use super::refusal::Mismatch;
use crate::model::records::parts::hash;

/// A field's default goes by this name, so that the crate does not check it. Confluent's registry does not either,
/// and the check of a recursive one would never end.
const DEFAULT: &str = "klamm.default";
/// Of a schema in which each use of a named type is spelt out.
const MOST_PARTS: usize = 100_000;

pub(super) struct AvroSchema {
    pub fingerprint: u64,
    root: Schema,
    named: HashMap<Name, Schema>,
}

fn hide_defaults(schema: &mut Value) {
    match schema {
        Value::Array(all) => all.iter_mut().for_each(hide_defaults),
        Value::Object(parts) => {
            let fields = parts.get_mut("fields").and_then(Value::as_array_mut);
            for field in fields
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut)
            {
                let default = field.remove("default");
                field.extend(default.map(|it| (DEFAULT.into(), it)));
            }
            let within = parts
                .iter_mut()
                .filter(|(name, _)| ["type", "fields", "items", "values"].contains(&name.as_str()));
            within.for_each(|(_, part)| hide_defaults(part));
        }
        _ => {}
    }
}

impl AvroSchema {
    pub(super) fn parse(text: &str, imports: &[(&str, &str)]) -> Result<Self, String> {
        // As the fields of one record, each knows the names in those before it.
        let field = |(index, text): (usize, &str)| {
            let schema: Value =
                serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
            Ok(json!({ "name": format!("f{index}"), "type": schema }))
        };
        let fields = imports
            .iter()
            .map(|it| it.1)
            .chain([text])
            .enumerate()
            .map(field);
        let fields = fields.collect::<Result<Value, String>>()?;
        let mut all = json!({ "type": "record", "name": "klamm_schemas", "fields": fields });
        hide_defaults(&mut all);
        let all = Schema::parse(all).map_err(|error| error.to_string())?;
        let resolved = ResolvedSchema::new(&all).map_err(|error| error.to_string())?;
        let named = resolved
            .get_names()
            .iter()
            .map(|(name, it)| (name.clone(), (*it).clone()))
            .collect();
        let Schema::Record(mut all) = all else {
            unreachable!("it was made as one");
        };
        let root = all.fields.swap_remove(imports.len()).schema;
        let normal = serde_json::to_value(&root).map_err(|error| error.to_string())?;
        Ok(Self {
            fingerprint: hash(normal.to_string()),
            root,
            named,
        })
    }

    fn resolved<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        match schema {
            Schema::Ref { name } => self.named.get(name).unwrap_or(schema),
            _ => schema,
        }
    }

    /// With its defaults, and with a name only where a type is within itself. The crate's check follows no names.
    fn spelt_out(
        &self,
        schema: &Schema,
        within: &mut Vec<Option<Name>>,
        room: &mut usize,
    ) -> Option<Schema> {
        *room = room.checked_sub(1).filter(|_| within.len() < DEPTH)?;
        let name = schema.name().cloned();
        if name.is_some() && within.contains(&name) {
            return Some(schema.clone());
        }
        within.push(name);
        let mut own = self.resolved(schema).clone();
        let mut spell = |part: &Schema| self.spelt_out(part, within, room);
        match &mut own {
            Schema::Array(array) => *array.items = spell(&array.items)?,
            Schema::Map(map) => *map.types = spell(&map.types)?,
            Schema::Union(union) => {
                *union =
                    UnionSchema::new(union.variants().iter().map(spell).collect::<Option<_>>()?)
                        .ok()?
            }
            Schema::Record(record) => {
                for field in &mut record.fields {
                    field.schema = spell(&field.schema)?;
                    field.default = field.custom_attributes.remove(DEFAULT);
                }
            }
            _ => {}
        }
        within.pop();
        Some(own)
    }

    pub(super) fn can_read(&self, writer: &Self) -> Result<(), Mismatch> {
        let whole = |it: &Self| it.spelt_out(&it.root, &mut Vec::new(), &mut { MOST_PARTS });
        let both = whole(writer).zip(whole(self));
        let (writer, reader) = both.ok_or(Mismatch::Unchecked("a change to so large a schema"))?;
        match SchemaCompatibility::can_read(&writer, &reader) {
            Ok(Compatibility::Full) => Ok(()),
            Ok(Compatibility::Partial) => Err(Mismatch::Incompatible(
                "the reader lacks a symbol of an enum, or a branch of a union".into(),
            )),
            Err(error) => Err(Mismatch::Incompatible(error.to_string())),
        }
    }
}

/// What Avro's JSON calls a branch of a union.
fn branch_name(schema: &Schema) -> String {
    if let Some(name) = schema.name() {
        return name.fullname(None);
    }
    match schema {
        Schema::Date | Schema::TimeMillis => "int".into(),
        Schema::Decimal(_) | Schema::BigDecimal => "bytes".into(),
        Schema::Uuid(_) => "string".into(),
        _ if ticks_per_second(schema).is_some() || matches!(schema, Schema::TimeMicros) => {
            "long".into()
        }
        _ => schema.to_string().to_lowercase(),
    }
}

/// `None` if it is no timestamp.
fn ticks_per_second(schema: &Schema) -> Option<u128> {
    match schema {
        Schema::TimestampMillis | Schema::LocalTimestampMillis => Some(1000),
        Schema::TimestampMicros | Schema::LocalTimestampMicros => Some(1_000_000),
        Schema::TimestampNanos | Schema::LocalTimestampNanos => Some(1_000_000_000),
        _ => None,
    }
}

/// `None` if it has its length before it.
fn fixed_size(schema: &Schema) -> Option<usize> {
    match schema {
        Schema::Fixed(fixed)
        | Schema::Duration(fixed)
        | Schema::Uuid(UuidSchema::Fixed(fixed))
        | Schema::Decimal(DecimalSchema {
            inner: InnerDecimalSchema::Fixed(fixed),
            ..
        }) => Some(fixed.size),
        _ => None,
    }
}
