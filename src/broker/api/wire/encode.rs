//! From a response to a frame.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Encodable;

use super::throttle::Throttled;
use crate::model::limits::REPLY_BYTES;

/// Below this size, copying a batch costs less than giving the kernel one more slice.
const SPLICE_BYTES: usize = 1024;

/// As much of a request's header as its reply needs.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
}

/// A reply with its length prefix, in pieces so that record batches need no copying.
pub(crate) struct Frame {
    pieces: Vec<Bytes>,
    head: Option<BytesMut>,
    size_before_tail: usize,
    pub(crate) tail: BytesMut,
    /// The bytes that it shares with the logs, less what it takes to point at them.
    pub spliced: usize,
}

/// A response fails to encode only if it echoes something that its version cannot hold.
pub(crate) type Encoded = Result<Frame, String>;

impl Frame {
    fn with_length(length: u32) -> Self {
        let mut tail = BytesMut::with_capacity(128);
        tail.put_u32(length);
        Self {
            pieces: Vec::new(),
            head: None,
            size_before_tail: 0,
            spliced: 0,
            tail,
        }
    }

    /// With no header.
    pub(crate) fn bare(bytes: &[u8]) -> Self {
        let mut frame = Self::with_length(bytes.len() as u32);
        frame.tail.put_slice(bytes);
        frame
    }

    pub(crate) fn splice(&mut self, bytes: Bytes) {
        if bytes.len() < SPLICE_BYTES {
            return self.tail.put_slice(&bytes);
        }
        self.spliced += bytes.len() - size_of::<Bytes>();
        self.size_before_tail += self.tail.len() + bytes.len();
        match self.head {
            None => self.head = Some(self.tail.split()),
            Some(_) if self.tail.is_empty() => {}
            Some(_) => self.pieces.push(self.tail.split().freeze()),
        }
        self.pieces.push(bytes);
    }

    pub(crate) fn put(&mut self, message: &impl Encodable, version: i16) -> Result<(), String> {
        message
            .encode(&mut self.tail, version)
            .map_err(|error| format!("its response cannot be encoded: {error}"))
    }

    fn size(&self) -> usize {
        self.size_before_tail + self.tail.len()
    }

    /// What it does not share with the logs.
    pub(crate) fn memory(&self) -> usize {
        self.size() - self.spliced
    }

    pub(crate) fn into_pieces(self) -> impl Iterator<Item = Bytes> {
        let head = self.head.map(BytesMut::freeze).into_iter();
        let pieces = head.chain(self.pieces).chain([self.tail.freeze()]);
        pieces.filter(|piece| !piece.is_empty())
    }
}

pub(crate) trait Response: Throttled {
    fn write(self, frame: &mut Frame, version: i16) -> Result<(), String>;
}

impl<T: Encodable + Throttled> Response for T {
    fn write(self, frame: &mut Frame, version: i16) -> Result<(), String> {
        // It may share bytes with what is stored, and so far have cost nothing.
        let size = self.compute_size(version).unwrap_or(0);
        if size > REPLY_BYTES {
            return Err(too_large());
        }
        frame.tail.reserve(size);
        frame.put(&self, version)
    }
}

pub(super) fn too_large() -> String {
    format!("its reply would have more than {REPLY_BYTES} bytes")
}

pub(crate) fn encode(header: Header, response: impl Response) -> Encoded {
    let mut frame = Frame::with_length(0);
    frame.tail.put_i32(header.correlation_id);
    if header.key.response_header_version(header.version) >= 1 {
        frame.tail.put_u8(0);
    }
    response.write(&mut frame, header.version)?;
    let size = frame.size();
    let length =
        i32::try_from(size - 4).map_err(|_| "its response is larger than a frame can be")?;
    frame.head.as_mut().unwrap_or(&mut frame.tail)[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}
