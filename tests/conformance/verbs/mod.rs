//! The request that each verb sends.

mod access;
mod admin;
mod framings;
mod groups;
mod leadership;
mod records;
pub mod shares;
mod transactions;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Request;

use crate::script::Step;
use crate::session::{Call, Session};
use crate::support::wire;

/// A protocol struct from the fields that matter here; the rest keep their defaults.
/// `field: value => condition` sets a field only in the versions that have it.
macro_rules! new {
    ($type:ty { $($field:ident: $value:expr $(=> $condition:expr)?),* $(,)? }) => {{
        let mut built = <$type>::default();
        $(
            // Evaluated even where the version lacks the field, so that its argument counts as read.
            let value = $value;
            if true $(&& $condition)? {
                built.$field = value;
            }
        )*
        built
    }};
}
pub(crate) use new;

pub fn build(session: &mut Session, step: &Step) -> Call {
    let verbs = [
        records::build,
        transactions::build,
        groups::build,
        shares::build,
        admin::build,
        leadership::build,
        access::build,
    ];
    let call = verbs.iter().find_map(|build| build(session, step));
    call.unwrap_or_else(|| panic!("no verb `{}`", step.verb))
}

/// Sends what `request` builds for the version that the step asks for: `v=N`, else `VERB=N`, else by
/// `api`: `oldest`, `newest`, or `v1`, the newest that speaks the first transaction protocol.
fn call<R: Request<Response: std::fmt::Debug>>(
    step: &Step,
    request: impl FnOnce(i16) -> R,
) -> Call {
    let version = match (
        step.get("api").unwrap_or("newest"),
        ApiKey::try_from(R::KEY).unwrap(),
    ) {
        ("oldest", _) => R::VERSIONS.min,
        ("v1", ApiKey::Produce) => 11,
        ("v1", ApiKey::EndTxn | ApiKey::TxnOffsetCommit) => 4,
        // Later versions are for brokers.
        (_, ApiKey::AddPartitionsToTxn) => 3,
        ("newest" | "v1", _) => wire::newest::<R>(),
        (other, _) => panic!("no api={other}"),
    };
    let version = step.or("v", step.or(&step.verb, version));
    Call::new(step, version, request(version))
}

fn map<T, U>(items: impl IntoIterator<Item = T>, build: impl FnMut(T) -> U) -> Vec<U> {
    items.into_iter().map(build).collect()
}

fn indexes(step: &Step) -> Vec<(String, Vec<i32>)> {
    step.partitions(|_, index| index)
}
