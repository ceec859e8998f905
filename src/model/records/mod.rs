//! Kafka's format for records: batches, the records in them, and their compression.

pub(crate) mod batch;
pub(crate) mod codec;
pub(crate) mod fields;
pub(crate) mod parts;
pub(crate) mod record;
