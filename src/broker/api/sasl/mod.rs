//! The requests of a login, and those for its credentials.

pub(super) mod login;
mod scram_credentials;
