//! Hard limits, set above what tests really bring.

pub(crate) const BROKERS: i32 = 100;
/// Over all topics.
pub(crate) const PARTITIONS: usize = 100_000;
/// Over all share groups, and likewise over all share sessions.
pub(crate) const SHARE_PARTITIONS: usize = 2 * PARTITIONS;
/// Groups that have configs of their own, and likewise entities that have quotas.
pub(crate) const CONFIGURED_ENTITIES: usize = 10_000;
/// The names and values of one of those.
pub(crate) const CONFIGURED_ENTITY_BYTES: usize = 4 << 10;
pub(crate) const ACLS: usize = 10_000;
/// The names in one ACL.
pub(crate) const ACL_BYTES: usize = 4 << 10;
/// The filters of one DeleteAcls, times the ACLs that each is compared with.
pub(crate) const ACL_COMPARISONS: usize = 1_000 * ACLS;
/// Once the filters of one DeleteAcls have matched so many, its further ones are refused.
pub(crate) const ACL_MATCHES: usize = 10 * ACLS;
/// So many of one request's denials reach the trace.
pub(crate) const TRACED_DENIALS: usize = 100;
/// For every request but Produce, whose limit is `socket.request.max.bytes`.
pub(crate) const REQUEST_BYTES: usize = 4 << 20;
/// Fields in one request; they bound what decoding and answering it can allocate.
pub(crate) const REQUEST_FIELDS: usize = 1_000_000;
/// Topics plus partitions.
pub(crate) const PRODUCE_ENTRIES: usize = 2 * PARTITIONS;
/// In one WriteTxnMarkers.
pub(crate) const FORCED_MARKERS: usize = PARTITIONS;
/// Of one reply on the wire, apart from the records of a Fetch.
pub(crate) const REPLY_BYTES: usize = 64 << 20;
/// The bad records that one reply to Produce points at.
pub(crate) const RECORD_ERRORS: usize = 100_000;
/// Once a Fetch's reply lists so many, its further partitions wait for the next.
pub(crate) const ABORTED_TRANSACTIONS: usize = 100_000;
/// Replies that no connection has yet: those that faults delay, and those that one change completes together.
pub(crate) const READY_REPLY_BYTES: usize = 256 << 20;
/// Of one record, where a test looks at the log. Consumers get them all.
pub(crate) const SHOWN_HEADERS: usize = 10_000;
pub(crate) const DECOMPRESSED_BATCH_BYTES: usize = 128 << 20;
/// Of one `--input` file.
pub(crate) const INPUT_BYTES: u64 = 64 << 20;
/// What one file makes, and likewise all rounds. A short record takes far more memory than its line.
pub(crate) const INPUT_RECORDS: usize = 2_000_000;
/// A CSV file's header and a schema's defaults are in each record.
pub(crate) const INPUT_RECORD_BYTES: usize = 256 << 20;
/// In the Schema Registry, over all subjects.
pub(crate) const SCHEMA_VERSIONS: usize = 10_000;
/// Of all versions that were ever registered. Each counts with those that it refers to.
pub(crate) const SCHEMA_BYTES: usize = 32 << 20;
/// Of one schema, also through others.
pub(crate) const SCHEMA_REFERENCES: usize = 200;
/// Names, salts and keys together.
pub(crate) const SCRAM_CREDENTIAL_BYTES: usize = 16 << 20;
/// Of a request before its client has logged in. It is Kafka's `sasl.server.max.receive.size`.
pub(crate) const LOGIN_BYTES: usize = 512 << 10;
pub(crate) const FAULT_RULES: usize = 10_000;
/// Held or delayed by faults, and not yet applied.
pub(crate) const HELD_REQUESTS: usize = 10_000;
pub(crate) const HELD_BYTES: usize = 256 << 20;
/// Those that wait for their `after_ms`.
pub(crate) const WAITING_ACTIONS: usize = 10_000;
/// Waiting requests whose clients have gone.
pub(crate) const ABANDONED_BYTES: usize = 64 << 20;
pub(crate) const CONTROL_BODY_BYTES: usize = 1 << 20;
pub(crate) const CONTROL_CONNECTIONS: usize = 1_000;
/// Partial frames, unsent replies and waiting requests, over all connections.
pub(crate) const CONNECTION_BYTES: usize = 512 << 20;
/// So small a reply needs no room under `READY_REPLY_BYTES`: `max.connections` bounds those.
pub(crate) const SMALL_REPLY_BYTES: usize = 16 << 10;
/// A topic's name counts once for each partition that a request names, as it does in the work of answering.
pub(crate) const REQUEST_NAME_BYTES: usize = 64 << 20;
/// So many warnings of one kind go out at once, and then one each interval.
pub(crate) const WARNING_BURST: i64 = 20;
pub(crate) const WARNING_INTERVAL_MS: i64 = 10_000;
/// Beyond so many, new kinds share the ration of their place in the code.
pub(crate) const WARNING_KINDS: usize = 200;
pub(crate) const WARNING_CHARS: usize = 500;

/// Deleted topics whose records the report can still compare. Of older ones, it keeps only the findings.
pub(crate) const DELETED_TOPIC_BYTES: usize = 64 << 20;
/// Batches that were never stored, and that the report looks for in the logs.
pub(crate) const UNSTORED_BYTES: usize = 32 << 20;
/// Once a partition has lost so many writes, those that nothing can bring back are only counted.
pub(crate) const LOST_WRITES: usize = 256;
/// For the keys that one round of the cleaner tells apart. It is Kafka's `log.cleaner.dedupe.buffer.size`.
pub(crate) const OFFSET_MAP_BYTES: usize = 128 << 20;
/// What one `--output` may print.
pub(crate) const OUTPUT_BYTES: usize = 256 << 20;
