//! From Avro's bytes to JSON. It trusts no length in them.

use std::collections::BTreeMap;

use apache_avro::Schema;
use apache_avro::schema::UuidSchema;
use serde_json::Value;

use super::{AvroSchema, DEPTH, branch_name, fixed_size};
use crate::model::schemas::DecodedField;
use crate::model::varint;
use crate::registry::{json_room, shown};

struct AvroReader<'a> {
    schema: &'a AvroSchema,
    rest: &'a [u8],
    /// For how much more JSON.
    room: usize,
}

impl AvroSchema {
    pub(in crate::registry) fn decode(&self, body: &[u8]) -> Option<DecodedField> {
        let room = json_room(body);
        let mut reader = AvroReader {
            schema: self,
            rest: body,
            room,
        };
        let json = reader
            .value(self.root(), 0)
            .filter(|_| reader.rest.is_empty())?;
        Some(DecodedField::Json(
            json,
            self.root().name().map(|it| it.fullname(None)),
        ))
    }
}

fn string(text: impl Into<String>) -> String {
    Value::String(text.into()).to_string()
}

/// JSON has no number for infinity.
fn float(text: String, is_finite: bool) -> String {
    if is_finite { text } else { string(text) }
}

/// As a string, which keeps every digit.
fn decimal(bytes: &[u8], scale: usize) -> Option<String> {
    let mut wide = [if *bytes.first()? > 0x7f { 0xff } else { 0 }; 16];
    wide[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    let number = i128::from_be_bytes(wide);
    let unit = 10_u128.checked_pow(scale.try_into().ok()?)?;
    let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
    Some(match scale {
        0 => format!("\"{number}\""),
        _ => format!("\"{sign}{}.{:0scale$}\"", size / unit, size % unit),
    })
}

impl<'a> AvroReader<'a> {
    fn long(&mut self) -> Option<i64> {
        let zigzag = varint::read(&mut self.rest, 10)?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn index(&mut self) -> Option<usize> {
        self.long()?.try_into().ok()
    }

    fn bytes(&mut self, size: Option<usize>) -> Option<&'a [u8]> {
        let size = size.or_else(|| self.index())?;
        self.rest.split_off(..size)
    }

    fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes(None)?).ok().map(string)
    }

    fn spend(&mut self, text: String) -> Option<String> {
        self.room = self.room.checked_sub(text.len() + 1)?;
        Some(text)
    }

    /// Those of an array or a map, which come in blocks.
    fn items<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        loop {
            match self.long()? {
                0 => return Some(items),
                count => {
                    if count < 0 {
                        let _size = self.long()?;
                    }
                    for _ in 0..count.unsigned_abs() {
                        items.push(item(self)?);
                    }
                }
            }
        }
    }

    fn value(&mut self, schema: &Schema, depth: usize) -> Option<String> {
        self.room = self.room.checked_sub(2).filter(|_| depth < DEPTH)?;
        let object = |fields: Vec<String>| Some(format!("{{{}}}", fields.join(",")));
        match self.schema.resolved(schema) {
            Schema::Record(record) => {
                let fields = record.fields.iter().map(|it| {
                    let name = self.spend(string(&*it.name))?;
                    Some(format!("{name}:{}", self.value(&it.schema, depth + 1)?))
                });
                object(fields.collect::<Option<_>>()?)
            }
            Schema::Array(array) => Some(format!(
                "[{}]",
                self.items(|it| it.value(&array.items, depth + 1))?
                    .join(",")
            )),
            Schema::Map(map) => {
                let entries =
                    self.items(|it| Some((it.text()?, it.value(&map.types, depth + 1)?)))?;
                // Their order is chance.
                object(
                    BTreeMap::from_iter(entries)
                        .iter()
                        .map(|(name, value)| format!("{name}:{value}"))
                        .collect(),
                )
            }
            Schema::Union(union) => {
                let branch = union.variants().get(self.index()?)?;
                let json = self.value(branch, depth + 1)?;
                if json == "null" || union.variants().len() - usize::from(union.is_nullable()) == 1
                {
                    return Some(json);
                }
                object(vec![format!(
                    "{}:{json}",
                    self.spend(string(branch_name(branch)))?
                )])
            }
            leaf => {
                let json = self.leaf(leaf)?;
                self.spend(json)
            }
        }
    }

    fn leaf(&mut self, schema: &Schema) -> Option<String> {
        Some(match schema {
            Schema::Null => "null".into(),
            Schema::Boolean => ["false", "true"]
                .get(usize::from(self.bytes(Some(1))?[0]))?
                .to_string(),
            Schema::Float => {
                let number = f32::from_le_bytes(self.bytes(Some(4))?.try_into().ok()?);
                float(format!("{number:?}"), number.is_finite())
            }
            Schema::Double => {
                let number = f64::from_le_bytes(self.bytes(Some(8))?.try_into().ok()?);
                float(format!("{number:?}"), number.is_finite())
            }
            Schema::String | Schema::Uuid(UuidSchema::String) => self.text()?,
            Schema::Enum(choices) => string(choices.symbols.get(self.index()?)?),
            Schema::Uuid(_) => {
                string(uuid::Uuid::from_slice(self.bytes(fixed_size(schema))?).ok()?)
            }
            Schema::Decimal(it) => decimal(self.bytes(fixed_size(schema))?, it.scale)?,
            Schema::Bytes | Schema::BigDecimal | Schema::Fixed(_) | Schema::Duration(_) => {
                string(shown(self.bytes(fixed_size(schema))?))
            }
            Schema::Ref { .. } => return None,
            _ => self.long()?.to_string(),
        })
    }
}
