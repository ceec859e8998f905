//! The flags that several commands share, and the files that they name or come from.

pub(super) mod cluster;
#[cfg(unix)]
pub(super) mod config_file;
mod files;
pub(super) mod judge;
pub(super) mod plan;
mod properties;
pub(super) mod variables;
