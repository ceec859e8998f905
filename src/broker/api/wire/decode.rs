//! From a frame to a request, without trusting any length or count in it.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use crate::broker::api::admin::api_versions::TooNew;
use crate::broker::api::{Job, SERVED};
use crate::broker::engine::Engine;
use crate::model::kafka::Api;
use crate::model::request::{RequestSummary, Session};
use crate::model::{limits, varint};

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
}

pub(crate) struct Request {
    pub job: Box<dyn Job>,
    pub summary: RequestSummary,
    pub version: i16,
    pub size: usize,
}

/// The size of the frame that `input` begins with, length prefix included, once enough has arrived to judge it.
pub(crate) fn frame_size(
    input: &[u8],
    socket_request_max_bytes: usize,
) -> Result<Option<usize>, String> {
    let Some(prefix) = input.first_chunk() else {
        return Ok(None);
    };
    let size = u32::from_be_bytes(*prefix) as usize;
    if size > socket_request_max_bytes {
        return Err(match prefix {
            [0x16, 3, ..] => {
                "this looks like a TLS handshake, and klamm speaks only PLAINTEXT".into()
            }
            _ if prefix
                .iter()
                .all(|byte| byte.is_ascii_uppercase() || *byte == b' ') =>
            {
                "this looks like an HTTP request; the control API has a port of its own".into()
            }
            _ => format!(
                "a frame of {size} bytes exceeds socket.request.max.bytes ({socket_request_max_bytes})"
            ),
        });
    }
    if size > limits::REQUEST_BYTES && input.get(4..6).is_some_and(|key| key != [0, 0]) {
        return Err(format!(
            "a frame of {size} bytes exceeds the limit of {} for requests other than Produce",
            limits::REQUEST_BYTES
        ));
    }
    Ok(Some(prefix.len() + size))
}

/// Roughly the memory that a request takes while it waits. A Produce has by then handed its batches to the logs.
pub(crate) fn waiting_size(frame: &[u8]) -> usize {
    if frame.starts_with(&[0, 0]) {
        0
    } else {
        8 * frame.len()
    }
}

/// Notes the request's client id in its session.
pub(crate) fn decode(
    mut frame: Bytes,
    session: &mut Session,
    engine: &Engine,
) -> Result<Request, String> {
    let size = frame.len();
    let mut reader = Reader {
        input: &frame,
        flexible: false,
    };
    let short = || format!("a frame of {size} bytes holds no whole request header");
    let (key, version, correlation_id) =
        (|| Some((reader.i16()?, reader.i16()?, reader.i32()?)))().ok_or_else(short)?;
    let served = SERVED.iter().find(|served| served.api as i16 == key);
    let (served, key) = match (served, ApiKey::try_from(key)) {
        (Some(served), Ok(key)) => (served, key),
        (_, Ok(key)) => return Err(format!("klamm does not serve {key:?}")),
        (_, Err(())) => return Err(format!("{key} is not an API key")),
    };
    let (api, header) = (
        served.api,
        Header {
            key,
            version,
            correlation_id,
        },
    );
    let id = reader.string().ok_or_else(short)?;
    if session.client_id.as_deref().map(str::as_bytes) != id {
        session.client_id = id.map(|id| String::from_utf8_lossy(id).into());
    }
    reader.flexible = key.request_header_version(version) >= 2;
    reader.skip_tags().ok_or_else(short)?;
    frame.advance(size - reader.input.len());

    let job = if (served.versions.min..=served.versions.max).contains(&version) {
        (served.read)(header, frame)
            .map_err(|reason| format!("a malformed {api} v{version}: {reason}"))?
    } else if api == Api::ApiVersions {
        Box::new(TooNew(header))
    } else {
        return Err(format!(
            "{api} v{version} is not served; the versions are {} to {}",
            served.versions.min, served.versions.max
        ));
    };
    let mut summary = RequestSummary::new(api, session.clone());
    job.describe(engine, &mut summary);
    check_names(&summary)?;
    Ok(Request {
        job,
        summary,
        version,
        size,
    })
}

/// A flexible version can spell a name of any length, and then have it compared once for each of a million partitions.
fn check_names(summary: &RequestSummary) -> Result<(), String> {
    let topics = summary.partitions.iter().map(|(topic, _)| topic);
    let mut total = 0;
    for name in topics
        .chain(&summary.transactional_ids)
        .chain(&summary.groups)
    {
        total += name.len();
        if name.len() > i16::MAX as usize {
            return Err(format!(
                "{} has a name of more than {} bytes",
                summary.api,
                i16::MAX
            ));
        }
        if total > limits::REQUEST_NAME_BYTES {
            return Err(format!(
                "{} has more than {} bytes of names, counting a topic's for each partition",
                summary.api,
                limits::REQUEST_NAME_BYTES
            ));
        }
    }
    Ok(())
}

/// Reads by hand the two things for which the crate's decoders will not do: the header, and Produce.
pub(crate) struct Reader<'a> {
    pub input: &'a [u8],
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.input.split_off(..N)?.try_into().ok()
    }

    pub(crate) fn i16(&mut self) -> Option<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub(crate) fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    fn varint(&mut self) -> Option<u32> {
        varint::read(&mut self.input, 5).map(|value| value as u32)
    }

    /// The length of an array or of bytes, which is negative for null.
    pub(crate) fn length(&mut self) -> Option<i64> {
        if self.flexible {
            Some(i64::from(self.varint()?) - 1)
        } else {
            self.i32().map(i64::from)
        }
    }

    fn nullable(&mut self, length: i64) -> Option<Option<&'a [u8]>> {
        usize::try_from(length).map_or(Some(None), |length| {
            self.input.split_off(..length).map(Some)
        })
    }

    pub(crate) fn bytes(&mut self) -> Option<Option<&'a [u8]>> {
        self.length().and_then(|length| self.nullable(length))
    }

    pub(crate) fn string(&mut self) -> Option<Option<&'a [u8]>> {
        let length = if self.flexible {
            self.length()?
        } else {
            self.i16()?.into()
        };
        self.nullable(length).filter(|_| length <= i16::MAX.into())
    }

    pub(crate) fn skip_tags(&mut self) -> Option<()> {
        for _ in 0..if self.flexible { self.varint()? } else { 0 } {
            let (_tag, size) = (self.varint()?, self.varint()?);
            self.input.split_off(..size as usize)?;
        }
        Some(())
    }
}

/// Decodes with the crate, whose decoders reserve memory for whatever count they read and would abort the process on a huge one.
pub(crate) fn guarded<R: Decodable>(body: Bytes, version: i16) -> Result<R, String> {
    let mut guard = Guard {
        bytes: body.clone(),
        fields_left: limits::REQUEST_FIELDS,
        substituted: false,
        trusting: false,
    };
    match R::decode(&mut guard, version) {
        // No count was too large, so the large numbers were plain values, and it is safe to read them as they are.
        Ok(_) if guard.substituted => {
            // The same type of buffer, so that the binary holds each decoder once.
            (guard.bytes, guard.fields_left, guard.trusting) = (body, usize::MAX, true);
            R::decode(&mut guard, version).map_err(|error| error.to_string())
        }
        Ok(request) => Ok(request),
        Err(_) if guard.fields_left == 0 => Err(format!(
            "it has more than {} fields",
            limits::REQUEST_FIELDS
        )),
        Err(_) => Err(
            "a field is cut short or invalid, or a count exceeds the bytes that follow it".into(),
        ),
    }
}

/// Shows a decoder no number that, as a count, would be more than the bytes that are left.
struct Guard {
    bytes: Bytes,
    fields_left: usize,
    substituted: bool,
    trusting: bool,
}

impl Guard {
    fn is_too_large(&self, count: i64) -> bool {
        !self.trusting && count > self.bytes.len().max(u16::MAX.into()) as i64
    }
}

impl Buf for Guard {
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
        match (Reader {
            input: self.chunk(),
            flexible: true,
        })
        .length()
        {
            Some(length) if !self.is_too_large(length) => self.try_get_i8().map(|byte| byte as u8),
            _ => Err(TryGetError {
                requested: usize::MAX,
                available: self.remaining(),
            }),
        }
    }
}

impl ByteBuf for Guard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }
}
