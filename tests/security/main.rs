//! TLS, SASL, ACLs and racks, at the level of the wire. Real clients meet them in tests/clients.

mod acls;
mod faults;
mod flags;
mod recorded;
mod scram;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod verbs;
