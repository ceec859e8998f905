//! From JSON to Avro's bytes. Nothing is dropped or rounded to make it fit.

use std::collections::BTreeSet;

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, RecordSchema, UnionSchema, UuidSchema};
use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, tz::Offset};
use serde_json::{Map, Value};

use super::{AvroSchema, DEFAULT, DEPTH, branch_name, fixed_size, ticks_per_second};
use crate::model::input::Encoder;
use crate::model::records::parts::latin1;
use crate::model::varint;
use crate::model::wording::{excerpt, joined};

struct AvroWriter<'a> {
    schema: &'a AvroSchema,
    /// The whole value, as it is written.
    json: &'a str,
}

/// Where a value does not fit, from the inside out, and why.
struct Misfit(Vec<String>, String);

impl Misfit {
    fn new(why: impl Into<String>) -> Self {
        Self(Vec::new(), why.into())
    }

    fn within(mut self, name: impl ToString) -> Self {
        self.0.push(name.to_string());
        self
    }

    fn of(value: &Value, wanted: &str) -> Self {
        Self::new(format!(
            "expected {wanted}, not {}",
            excerpt(value.to_string().as_bytes(), 60)
        ))
    }
}

impl Encoder for AvroSchema {
    fn encode(&self, json: &[u8]) -> Result<Vec<u8>, String> {
        let json = str::from_utf8(json).map_err(|_| "it is not JSON")?;
        let value = serde_json::from_str(json).map_err(|_| "it is not JSON")?;
        let (writer, mut out) = (AvroWriter { schema: self, json }, Vec::new());
        match writer.write(self.root(), &value, 0, &mut out) {
            Ok(()) => Ok(out),
            Err(Misfit(path, why)) if path.is_empty() => Err(why),
            Err(Misfit(path, why)) => {
                Err(format!("field {}: {why}", joined(path.iter().rev(), ".")))
            }
        }
    }

    fn takes_text(&self, field: &str) -> bool {
        let is_text = |schema| {
            matches!(
                self.resolved(schema),
                Schema::String | Schema::Bytes | Schema::Fixed(_)
            )
        };
        let Schema::Record(record) = self.root() else {
            return true;
        };
        record
            .fields
            .iter()
            .find(|it| it.name == field)
            .is_none_or(|it| match &it.schema {
                Schema::Union(union) => union.variants().iter().any(is_text),
                other => is_text(other),
            })
    }
}

fn long(number: i64, out: &mut Vec<u8>) {
    varint::write(out, ((number << 1) ^ (number >> 63)) as u64);
}

fn sized(bytes: &[u8], size: Option<usize>, out: &mut Vec<u8>) -> Option<()> {
    match size {
        None => long(bytes.len() as i64, out),
        Some(size) => (size == bytes.len()).then_some(())?,
    }
    out.extend(bytes);
    Some(())
}

/// Nanoseconds since 1970. A time without an offset is in UTC.
fn since_epoch(text: &str) -> Option<i128> {
    let in_utc = || {
        Offset::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    Some(
        text.parse::<Timestamp>()
            .ok()
            .or_else(in_utc)?
            .as_nanosecond(),
    )
}

/// The digits that this number has in the `json`, of which a float may have lost some.
fn digits(number: f64, json: &str) -> Option<String> {
    let words = json.split(|it: char| !it.is_ascii_alphanumeric() && !"+-.".contains(it));
    let own = words
        .filter(|it| it.parse() == Ok(number))
        .map(|it| match it.contains(['e', 'E']) {
            true => number.to_string(),
            false if it.contains('.') => it.trim_end_matches('0').trim_end_matches('.').into(),
            false => it.into(),
        });
    let mut spellings = BTreeSet::from_iter(own);
    spellings.pop_first().filter(|_| spellings.is_empty())
}

fn decimal(
    schema: &DecimalSchema,
    size: Option<usize>,
    value: &Value,
    json: &str,
) -> Option<Vec<u8>> {
    let text = match value {
        Value::String(text) => text.clone(),
        _ if value.is_f64() => digits(value.as_f64()?, json)?,
        _ => value.to_string(),
    };
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let fraction = fraction.trim_end_matches('0');
    let shift = schema.scale.checked_sub(fraction.len())?;
    let number = format!("{whole}{fraction}").parse::<i128>().ok()?;
    let number = number.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
    let needed = (128 - (number ^ number >> 127).leading_zeros() as usize) / 8 + 1;
    let fits = number.unsigned_abs().to_string().len() <= schema.precision.get();
    let size = Some(size.unwrap_or(needed)).filter(|it| fits && (needed..=64).contains(it))?;
    Some(
        (0..size)
            .rev()
            .map(|byte| (number >> (8 * byte).min(127)) as u8)
            .collect(),
    )
}

/// Writes what has no parts, if it fits.
fn leaf(schema: &Schema, value: &Value, json: &str, out: &mut Vec<u8>) -> Option<()> {
    let size = fixed_size(schema);
    match (schema, value) {
        (Schema::Null, Value::Null) => {}
        (Schema::Boolean, Value::Bool(truth)) => out.push((*truth).into()),
        (Schema::Int | Schema::Date | Schema::TimeMillis, Value::Number(number)) => {
            long(i32::try_from(number.as_i64()?).ok()?.into(), out);
        }
        (Schema::Long | Schema::TimeMicros, _) => long(value.as_i64()?, out),
        (Schema::Float, _) => out.extend(
            Some(value.as_f64()? as f32)
                .filter(|it| it.is_finite())?
                .to_le_bytes(),
        ),
        (Schema::Double, _) => out.extend(value.as_f64()?.to_le_bytes()),
        (Schema::String | Schema::Uuid(UuidSchema::String), Value::String(text)) => {
            sized(text.as_bytes(), None, out)?
        }
        (Schema::Uuid(_), Value::String(text)) => {
            sized(text.parse::<uuid::Uuid>().ok()?.as_bytes(), size, out)?
        }
        (Schema::Enum(choices), Value::String(text)) => long(
            choices.symbols.iter().position(|it| it == text)? as i64,
            out,
        ),
        (Schema::Decimal(own), _) => sized(&decimal(own, size, value, json)?, size, out)?,
        (
            Schema::Bytes | Schema::BigDecimal | Schema::Fixed(_) | Schema::Duration(_),
            Value::String(text),
        ) => sized(&latin1(text)?, size, out)?,
        (Schema::Date, Value::String(day)) => {
            let days = Date::constant(1970, 1, 1)
                .duration_until(day.parse().ok()?)
                .as_hours()
                / 24;
            long(days, out);
        }
        (_, Value::String(time)) => {
            let tick = 1_000_000_000 / ticks_per_second(schema)?;
            long(since_epoch(time)?.div_euclid(tick).try_into().ok()?, out);
        }
        _ => long(ticks_per_second(schema).and(value.as_i64())?, out),
    }
    Some(())
}

fn wanted(schema: &Schema) -> String {
    match schema {
        Schema::Enum(choices) => format!("one of {}", choices.symbols.join(", ")),
        Schema::Decimal(it) => format!(
            "a decimal of {} digits, {} of them after the point",
            it.precision, it.scale
        ),
        Schema::Date => "a number of days, or a date such as 2027-01-31".into(),
        _ if ticks_per_second(schema).is_some() => {
            "a number, or a time such as 2027-01-31T10:00:00Z".into()
        }
        _ => branch_name(schema),
    }
}

impl AvroWriter<'_> {
    fn write(
        &self,
        schema: &Schema,
        value: &Value,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        if depth >= DEPTH {
            return Err(Misfit::new("it is nested too deeply"));
        }
        let count = |count: usize, out: &mut Vec<u8>| (count > 0).then(|| long(count as i64, out));
        match (self.schema.resolved(schema), value) {
            (Schema::Record(record), Value::Object(fields)) => {
                return self.record(record, fields, depth, out);
            }
            (Schema::Union(union), _) => return self.union(union, value, depth, out),
            (Schema::Array(array), Value::Array(items)) => {
                count(items.len(), out);
                for (index, item) in items.iter().enumerate() {
                    self.write(&array.items, item, depth + 1, out)
                        .map_err(|it| it.within(index))?;
                }
            }
            (Schema::Map(map), Value::Object(entries)) => {
                count(entries.len(), out);
                for (name, item) in entries {
                    sized(name.as_bytes(), None, out);
                    self.write(&map.types, item, depth + 1, out)
                        .map_err(|it| it.within(name))?;
                }
            }
            (other, _) => {
                return leaf(other, value, self.json, out)
                    .ok_or_else(|| Misfit::of(value, &wanted(other)));
            }
        }
        // The block that ends them.
        out.push(0);
        Ok(())
    }

    fn record(
        &self,
        record: &RecordSchema,
        given: &Map<String, Value>,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        if let Some(name) = given
            .keys()
            .find(|name| record.fields.iter().all(|it| it.name != **name))
        {
            return Err(
                Misfit::new(format!("{} has no such field", record.name.name())).within(name),
            );
        }
        for field in &record.fields {
            let default = field.custom_attributes.get(DEFAULT);
            let written = match given.get(&field.name).or(default) {
                // A schema spells a decimal by its bytes.
                Some(value @ Value::String(text))
                    if matches!(field.schema, Schema::Decimal(_))
                        && !given.contains_key(&field.name) =>
                {
                    let bytes =
                        latin1(text).and_then(|it| sized(&it, fixed_size(&field.schema), out));
                    bytes.ok_or_else(|| Misfit::of(value, "the bytes of a decimal as its default"))
                }
                Some(value) => self.write(&field.schema, value, depth + 1, out),
                None => self
                    .write(&field.schema, &Value::Null, depth + 1, out)
                    .map_err(|_| Misfit::new("it is missing")),
            };
            written.map_err(|it| it.within(&field.name))?;
        }
        Ok(())
    }

    /// The branch that the value names, as in `{"string": "a"}`, or else the first that it fits.
    fn union(
        &self,
        union: &UnionSchema,
        value: &Value,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        let branches = (0..).zip(union.variants());
        let only = value.as_object().filter(|it| it.len() == 1);
        let named = branches
            .clone()
            .filter_map(|(index, it)| Some((index, it, only?.get(&branch_name(it))?)));
        let (start, mut misfits) = (out.len(), Vec::new());
        for (index, branch, value) in named.chain(branches.map(|(index, it)| (index, it, value))) {
            out.truncate(start);
            long(index, out);
            match self.write(branch, value, depth + 1, out) {
                Ok(()) => return Ok(()),
                Err(misfit) => misfits.extend((!matches!(branch, Schema::Null)).then_some(misfit)),
            }
        }
        // The one that came furthest was most likely meant.
        let is_alone = misfits.len() == 1;
        let best = misfits
            .into_iter()
            .max_by_key(|it| it.0.len())
            .filter(|it| is_alone || !it.0.is_empty());
        Err(best.unwrap_or_else(|| {
            Misfit::of(value, &joined(union.variants().iter().map(wanted), " or "))
        }))
    }
}
