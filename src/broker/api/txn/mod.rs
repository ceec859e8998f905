//! The requests about producers and transactions.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod describe_producers;
mod describe_transactions;
mod end_txn;
mod init_producer_id;
mod list_transactions;
mod write_txn_markers;

use crate::broker::api::wire::Call;
use crate::broker::engine::TxnCaller;
use crate::model::kafka::Producer;

/// For AddPartitionsToTxn, AddOffsetsToTxn and EndTxn, which all learnt PRODUCER_FENCED with version 2.
fn caller<'a>(call: &Call, transactional_id: &'a str, producer: Producer) -> TxnCaller<'a> {
    TxnCaller {
        broker: call.broker,
        transactional_id,
        producer,
        knows_fenced: call.version >= 2,
    }
}
