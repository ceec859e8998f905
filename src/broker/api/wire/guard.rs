//! Caps the fields of a request, since each takes far more memory decoded than on the wire.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use crate::model::limits::REQUEST_FIELDS;

/// Also gives how many fields it has.
pub(crate) fn decode_guarded<R: Decodable>(
    body: Bytes,
    version: i16,
) -> Result<(R, usize), String> {
    let mut guard = FieldGuard {
        bytes: body,
        fields_left: REQUEST_FIELDS,
    };
    match R::decode(&mut guard, version) {
        Ok(request) => Ok((request, REQUEST_FIELDS - guard.fields_left)),
        Err(_) if guard.fields_left == 0 => {
            Err(format!("it has more than {REQUEST_FIELDS} fields"))
        }
        Err(_) => Err(
            "a field is cut short or invalid, or a count exceeds the bytes that follow it".into(),
        ),
    }
}

/// Runs dry once a decoder has read too many fields.
struct FieldGuard {
    bytes: Bytes,
    fields_left: usize,
}

impl Buf for FieldGuard {
    fn remaining(&self) -> usize {
        if self.fields_left == 0 {
            0
        } else {
            self.bytes.len()
        }
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.fields_left = self.fields_left.saturating_sub(1);
        self.bytes.advance(count);
    }
}

impl ByteBuf for FieldGuard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }
}
