//! The vocabulary that every other folder speaks in: values, their spellings and their checks. Nothing here runs.

pub(crate) mod acl;
pub(crate) mod call;
pub(crate) mod config;
pub(crate) mod error;
pub(crate) mod fault;
pub(crate) mod glob;
pub(crate) mod input;
pub(crate) mod kafka;
pub(crate) mod limits;
pub(crate) mod process;
pub(crate) mod queue;
pub(crate) mod quoting;
pub(crate) mod records;
pub(crate) mod request;
pub(crate) mod schemas;
pub(crate) mod secrets;
pub(crate) mod security;
pub(crate) mod spelling;
pub(crate) mod state;
pub(crate) mod table;
pub(crate) mod time;
pub(crate) mod varint;
pub(crate) mod wording;
