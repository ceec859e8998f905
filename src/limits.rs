//! Hard limits, set above what tests really bring.

pub(crate) const BROKERS: i32 = 100;
/// Over all topics.
pub(crate) const PARTITIONS: usize = 100_000;
/// For every request but Produce, whose limit is `socket.request.max.bytes`.
pub(crate) const REQUEST_BYTES: usize = 4 << 20;
/// Fields in one request; they bound what decoding and answering it can allocate.
pub(crate) const REQUEST_FIELDS: usize = 1_000_000;
pub(crate) const DECOMPRESSED_BATCH_BYTES: usize = 128 << 20;
pub(crate) const FAULT_RULES: usize = 10_000;
pub(crate) const HELD_REQUESTS: usize = 10_000;
pub(crate) const HELD_BYTES: usize = 256 << 20;
pub(crate) const CONTROL_BODY_BYTES: usize = 1 << 20;
