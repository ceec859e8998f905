//! Walks the records inside a batch without allocating.

use crate::model::varint;

pub(crate) type RecordHeader = (String, Option<Vec<u8>>);

/// The bytes are not a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

#[derive(Clone, Copy, Debug)]
pub(crate) struct RawRecord<'a> {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// The key, value and headers as they are encoded.
    pub content: &'a [u8],
    headers: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// From the `content` of a record that was read before, or that [`content`] has made.
    pub(crate) fn of(content: &'a [u8]) -> Self {
        let mut rest = RecordReader(content);
        let [key, value] = [(); 2].map(|()| rest.nullable().unwrap_or_default());
        let _count = rest.varint();
        Self {
            timestamp_delta: 0,
            offset_delta: 0,
            key,
            value,
            content,
            headers: rest.0,
        }
    }

    /// In order, repeated keys included.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut reader = RecordReader(self.headers);
        std::iter::from_fn(move || reader.header().ok())
    }
}

pub(crate) struct Records<'a>(RecordReader<'a>);

impl<'a> Records<'a> {
    pub(crate) fn new(payload: &'a [u8]) -> Self {
        Self(RecordReader(payload))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<RawRecord<'a>, Malformed>;

    // Inlined, the fields that the caller ignores cost nothing, and the rest stay in registers.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.0.is_empty() {
            return None;
        }
        Some(self.0.record().inspect_err(|_| self.0.0 = &[]))
    }
}

struct RecordReader<'a>(&'a [u8]);

impl<'a> RecordReader<'a> {
    #[inline]
    fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<i32, Malformed> {
        let zigzag = varint::read(&mut self.0, 5).ok_or(Malformed)? as u32;
        Ok((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    #[inline(always)]
    fn varlong(&mut self) -> Result<i64, Malformed> {
        let zigzag = varint::read(&mut self.0, 10).ok_or(Malformed)?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Any negative length is null, as in Kafka.
    #[inline(always)]
    fn nullable(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match usize::try_from(self.varint()?) {
            Ok(length) => self.0.split_off(..length).map(Some).ok_or(Malformed),
            Err(_) => Ok(None),
        }
    }

    #[inline(always)]
    fn header(&mut self) -> Result<(&'a [u8], Option<&'a [u8]>), Malformed> {
        Ok((self.nullable()?.ok_or(Malformed)?, self.nullable()?))
    }

    #[inline(always)]
    fn record(&mut self) -> Result<RawRecord<'a>, Malformed> {
        let mut body = RecordReader(self.nullable()?.ok_or(Malformed)?);
        let _attributes = body.byte()?;
        let timestamp_delta = body.varlong()?;
        let offset_delta = body.varint()?;
        let content = body.0;
        let key = body.nullable()?;
        let value = body.nullable()?;
        let count = u32::try_from(body.varint()?).map_err(|_| Malformed)?;
        let headers = body.0;
        for _ in 0..count {
            body.header()?;
        }
        if !body.0.is_empty() {
            return Err(Malformed);
        }
        Ok(RawRecord {
            timestamp_delta,
            offset_delta,
            key,
            value,
            content,
            headers,
        })
    }
}

pub(crate) fn write(out: &mut Vec<u8>, timestamp_delta: i64, offset_delta: i32, content: &[u8]) {
    let mut deltas = vec![0];
    write_varlong(&mut deltas, timestamp_delta);
    write_varlong(&mut deltas, offset_delta.into());
    write_varlong(out, (deltas.len() + content.len()) as i64);
    out.extend(deltas);
    out.extend(content);
}

/// A key, a value and headers, for [`write`].
pub(crate) fn content(
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: &[RecordHeader],
) -> Vec<u8> {
    let mut out = Vec::new();
    write_nullable(&mut out, key);
    write_nullable(&mut out, value);
    write_varlong(&mut out, headers.len() as i64);
    for (name, value) in headers {
        write_nullable(&mut out, Some(name.as_bytes()));
        write_nullable(&mut out, value.as_deref());
    }
    out
}

/// The content of this record with another key and value.
pub(crate) fn with_body(
    record: &RawRecord<'_>,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
) -> Vec<u8> {
    let mut out = Vec::new();
    write_nullable(&mut out, key);
    write_nullable(&mut out, value);
    write_varlong(&mut out, record.headers().count() as i64);
    out.extend(record.headers);
    out
}

fn write_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    write_varlong(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend(bytes.unwrap_or_default());
}

fn write_varlong(out: &mut Vec<u8>, value: i64) {
    varint::write(out, ((value << 1) ^ (value >> 63)) as u64);
}
