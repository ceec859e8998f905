//! Reads by hand the two things for which the crate's decoders will not do: the header, and Produce.

use crate::model::varint;

pub(crate) struct Reader<'a> {
    pub input: &'a [u8],
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(input: &'a [u8], flexible: bool) -> Self {
        Self { input, flexible }
    }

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
            let _tag = self.varint()?;
            let size = self.varint()?;
            self.input.split_off(..size as usize)?;
        }
        Some(())
    }
}
