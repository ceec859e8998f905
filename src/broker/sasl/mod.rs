//! SASL: the users, the mechanisms, and each connection's login.

mod dialog;
mod login;
mod mechanisms;
mod oauthbearer;
mod plain;
#[cfg(feature = "security")]
mod scram;
mod users;

pub(crate) use login::{Accepted, Logins};
pub(crate) use mechanisms::{MECHANISMS, enabled};
pub(crate) use users::{ScramCredential, Users};
