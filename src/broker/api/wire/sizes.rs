//! Judges a frame by its first bytes.

use crate::model::limits::REQUEST_BYTES;

const PRODUCE_KEY: &[u8] = &[0, 0];

/// The size of the frame that `input` begins with, length prefix included, once enough has arrived to judge it.
pub(crate) fn frame_size(input: &[u8], max_bytes: usize) -> Result<Option<usize>, String> {
    let Some(prefix) = input.first_chunk() else {
        return Ok(None);
    };
    let size = u32::from_be_bytes(*prefix) as usize;
    if size > max_bytes {
        let is_method = |byte: &u8| byte.is_ascii_uppercase() || *byte == b' ';
        return Err(if prefix.starts_with(&[0x16, 3]) {
            "this looks like a TLS handshake, and this port does not speak TLS; see --tls".into()
        } else if prefix.iter().all(is_method) {
            "this looks like an HTTP request; the control API has a port of its own".into()
        } else {
            format!("a frame of {size} bytes exceeds socket.request.max.bytes ({max_bytes})")
        });
    }
    if size > REQUEST_BYTES && input.get(4..6).is_some_and(|key| key != PRODUCE_KEY) {
        return Err(format!(
            "a frame of {size} bytes exceeds the limit of {REQUEST_BYTES} \
             for requests other than Produce"
        ));
    }
    Ok(Some(prefix.len() + size))
}
