//! Kafka's unsigned varint: seven bits a byte, the lowest first.

use bytes::BufMut;

/// `None` if it is cut short, or longer than `max_bytes`.
#[inline(always)]
pub(crate) fn read(input: &mut &[u8], max_bytes: u32) -> Option<u64> {
    // A batch has several for each record, and nearly all are this short.
    match **input {
        [low @ ..0x80, ref rest @ ..] => {
            *input = rest;
            return Some(low.into());
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *input = rest;
            return Some(u64::from(low & 0x7f) | u64::from(high) << 7);
        }
        _ => {}
    }
    let mut value = 0;
    for index in 0..max_bytes {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub(crate) fn write(output: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        output.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    output.put_u8(value as u8);
}
