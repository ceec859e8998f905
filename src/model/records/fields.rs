//! The fields of the binary encodings that can be read without a schema.

use crate::model::varint;

/// Each with a number that it has in every record of its shape.
pub(super) type NumberedFields<'a> = Vec<(u64, &'a [u8])>;

pub(crate) fn has_fields(bytes: &[u8]) -> bool {
    fields(bytes).is_some()
}

pub(super) fn fields(bytes: &[u8]) -> Option<NumberedFields<'_>> {
    match bytes {
        // Behind the id of a schema in a registry, and the index of its first message.
        [0, _, _, _, _, 0, message @ ..] => protobuf(message),
        // Or behind the way to another.
        [0, _, _, _, _, count @ (2 | 4 | 6), rest @ ..] => {
            let (indexes, message) = rest.split_at_checked(usize::from(count / 2))?;
            Some([vec![(0, indexes)], protobuf(message)?].concat())
        }
        [0x80..=0x9f | 0xdc..=0xdf, ..] => message_pack(bytes).or_else(|| protobuf(bytes)),
        _ => protobuf(bytes),
    }
}

fn protobuf(mut rest: &[u8]) -> Option<NumberedFields<'_>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let tag = varint::read(&mut rest, 5).filter(|tag| *tag >= 8)?;
        let size = match tag & 7 {
            0 => rest.iter().position(|byte| *byte < 0x80)? + 1,
            1 => 8,
            2 => varint::read(&mut rest, 5)? as usize,
            5 => 4,
            _ => return None,
        };
        fields.push((tag, rest.split_off(..size)?));
    }
    Some(fields)
}

/// Its values and names, in a row.
fn message_pack(mut rest: &[u8]) -> Option<NumberedFields<'_>> {
    let mut values = Vec::new();
    let mut due = 1usize;
    while due > 0 {
        let (start, kind) = (rest, usize::from(*rest.split_off_first()?));
        let mut length = |size: usize| {
            let bytes = rest.split_off(..size)?.iter();
            Some(bytes.fold(0, |length, byte| length << 8 | usize::from(*byte)))
        };
        let (members, size) = match kind {
            0x80..=0x8f => (2 * (kind - 0x80), 0),
            0x90..=0x9f => (kind - 0x90, 0),
            0xa0..=0xbf => (0, kind - 0xa0),
            0xc4..=0xc6 => (0, length(1 << (kind - 0xc4))?),
            0xc7..=0xc9 => (0, length(1 << (kind - 0xc7))? + 1),
            0xca..=0xd3 => (0, 1 << (kind & 3)),
            0xd4..=0xd8 => (0, 1 + (1 << (kind - 0xd4))),
            0xd9..=0xdb => (0, length(1 << (kind - 0xd9))?),
            0xdc..=0xdd => (length(2 << (kind - 0xdc))?, 0),
            0xde..=0xdf => (2 * length(2 << (kind - 0xde))?, 0),
            _ => (0, 0),
        };
        due = (due - 1).checked_add(members)?;
        let value = rest.split_off(..size)?;
        values.push(if size > 0 { value } else { &start[..1] });
    }
    let shape = (values.len() as u64) << 32;
    rest.is_empty().then(|| (shape..).zip(values).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_and_what_is_cut_short_has_none() {
        let protobuf = b"\x08\x96\x01\x12\x02ab\x1d\x01\x02\x03\x04";
        let message_pack = b"\x82\xa1n\xcd\x01\x00\xa1s\x91\xd9\x02ab";
        for (bytes, values) in [
            (
                &b"\0\0\0\0\x01\x02\x04\x12\x02ab"[..],
                &[&b"\x04"[..], b"ab"][..],
            ),
            (
                &protobuf[..],
                &[&b"\x96\x01"[..], b"ab", b"\x01\x02\x03\x04"][..],
            ),
            (
                message_pack,
                &[b"\x82", b"n", b"\x01\x00", b"s", b"\x91", b"ab"],
            ),
        ] {
            assert_eq!(
                Vec::from_iter(fields(bytes).unwrap().iter().map(|it| it.1)),
                values
            );
            assert_eq!(fields(&bytes[..bytes.len() - 1]), None);
        }
    }
}
