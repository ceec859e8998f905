//! The crate's decoders reserve memory for whatever count they read, and would abort the process on a huge one.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use super::reader::Reader;
use crate::model::limits::REQUEST_FIELDS;

/// Also gives how many fields it has.
pub(crate) fn decode_guarded<R: Decodable>(
    body: Bytes,
    version: i16,
) -> Result<(R, usize), String> {
    let mut guard = CountGuard {
        bytes: body.clone(),
        fields_left: REQUEST_FIELDS,
        substituted: false,
        trusting: false,
    };
    let decoded = R::decode(&mut guard, version);
    let fields = REQUEST_FIELDS - guard.fields_left;
    let request = match decoded {
        // No count was too large, so the large numbers were plain values, and it is safe to read them as they are.
        Ok(_) if guard.substituted => {
            // The same type of buffer, so that the binary holds each decoder once.
            guard.bytes = body;
            guard.fields_left = usize::MAX;
            guard.trusting = true;
            R::decode(&mut guard, version).map_err(|error| error.to_string())
        }
        Ok(request) => Ok(request),
        Err(_) if guard.fields_left == 0 => {
            Err(format!("it has more than {REQUEST_FIELDS} fields"))
        }
        Err(_) => Err(
            "a field is cut short or invalid, or a count exceeds the bytes that follow it".into(),
        ),
    };
    Ok((request?, fields))
}

/// Shows a decoder no number that, as a count, would be more than the bytes that are left.
struct CountGuard {
    bytes: Bytes,
    fields_left: usize,
    substituted: bool,
    trusting: bool,
}

impl CountGuard {
    fn is_too_large(&self, count: i64) -> bool {
        !self.trusting && count > self.bytes.len().max(u16::MAX.into()) as i64
    }
}

impl Buf for CountGuard {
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

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.try_get_u32()? as i32;
        let too_large = self.is_too_large(value.into());
        self.substituted |= too_large;
        // An error as a count, and inert as a value.
        Ok(if too_large { -2 } else { value })
    }

    /// Varints, which are only ever lengths, counts and tags, are read a byte at a time through this.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        match Reader::new(self.chunk(), true).length() {
            Some(length) if !self.is_too_large(length) => self.try_get_i8().map(|byte| byte as u8),
            _ => Err(TryGetError {
                requested: usize::MAX,
                available: self.remaining(),
            }),
        }
    }
}

impl ByteBuf for CountGuard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }
}
