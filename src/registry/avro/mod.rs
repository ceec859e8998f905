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
/// What may be copied to spell out each use of a named type.
const COPIED_BYTES: usize = 32 << 20;

pub(super) struct AvroSchema {
    pub fingerprint: u64,
    /// A record, whose fields are the schemas that it refers to, and then itself.
    all: Schema,
    /// The way to each named type, from [`part`] to part.
    places: HashMap<Name, Vec<usize>>,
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

fn part(whole: &Schema, index: usize) -> Option<&Schema> {
    match (whole, index) {
        (Schema::Record(record), _) => Some(&record.fields.get(index)?.schema),
        (Schema::Union(union), _) => union.variants().get(index),
        (Schema::Array(array), 0) => Some(&array.items),
        (Schema::Map(map), 0) => Some(&map.types),
        _ => None,
    }
}

/// A name is defined where it first comes.
fn find_names(schema: &Schema, way: &mut Vec<usize>, places: &mut HashMap<Name, Vec<usize>>) {
    if let Some(name) = schema.name() {
        places.entry(name.clone()).or_insert_with(|| way.clone());
    }
    for (index, part) in (0..).map_while(|index| Some((index, part(schema, index)?))) {
        way.push(index);
        find_names(part, way, places);
        way.pop();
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
        ResolvedSchema::new(&all).map_err(|error| error.to_string())?;
        let mut places = HashMap::new();
        find_names(&all, &mut Vec::new(), &mut places);
        let mut schema = Self {
            fingerprint: 0,
            all,
            places,
        };
        let normal = serde_json::to_value(schema.root()).map_err(|error| error.to_string())?;
        schema.fingerprint = hash(normal.to_string());
        Ok(schema)
    }

    fn root(&self) -> &Schema {
        match &self.all {
            Schema::Record(all) => &all.fields[all.fields.len() - 1].schema,
            _ => unreachable!("it was made as a record"),
        }
    }

    fn resolved<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        let Schema::Ref { name } = schema else {
            return schema;
        };
        let follow = |way: &Vec<usize>| {
            way.iter()
                .try_fold(&self.all, |whole, index| part(whole, *index))
        };
        self.places.get(name).and_then(follow).unwrap_or(schema)
    }

    /// With its defaults, and with a name only where a type is within itself. The crate's check follows no names.
    fn spelt_out(
        &self,
        schema: &Schema,
        within: &mut Vec<Option<Name>>,
        room: &mut usize,
    ) -> Option<Schema> {
        let size = serde_json::to_vec(self.resolved(schema)).ok()?.len();
        *room = room.checked_sub(size).filter(|_| within.len() < DEPTH)?;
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
        let whole = |it: &Self| it.spelt_out(it.root(), &mut Vec::new(), &mut { COPIED_BYTES });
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
fn ticks_per_second(schema: &Schema) -> Option<i128> {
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
