//! The requests that write and read records.

mod delete_records;
mod fetch;
mod list_offsets;
mod offset_for_leader_epoch;
mod produce;
mod redirect;

pub(super) use redirect::Redirects;
