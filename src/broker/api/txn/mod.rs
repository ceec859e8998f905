//! What the requests to the transaction coordinator share.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod describe_producers;
mod describe_transactions;
mod end_txn;
mod init_producer_id;
mod list_transactions;
mod txn_offset_commit;
mod write_txn_markers;

use crate::broker::engine::Engine;
use crate::model::kafka::{BrokerId, ErrorCode, Refusal};
use crate::observe::trace::EventKind;

/// Does `work` if this broker coordinates the id. Versions before PRODUCER_FENCED existed get the older code for it.
pub(crate) fn coordinate<T>(
    engine: &mut Engine,
    broker: BrokerId,
    transactional_id: &str,
    knows_fenced: bool,
    work: impl FnOnce(&mut Engine) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    engine
        .brokers
        .check_transaction_coordinator(broker, transactional_id)?;
    work(engine).map_err(|mut refusal| {
        if refusal.error == ErrorCode::ProducerFenced && !knows_fenced {
            refusal.error = ErrorCode::InvalidProducerEpoch;
        }
        engine.out.record(EventKind::Reject {
            error: refusal.error,
            reason: refusal.to_string(),
        });
        refusal
    })
}
