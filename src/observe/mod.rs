//! What happened, and what it means. It is handed events and a snapshot, and knows nothing of the broker's insides.

pub(crate) mod counts;
pub(crate) mod finding;
pub(crate) mod ledger;
pub(crate) mod page;
pub(crate) mod report;
pub(crate) mod trace;
