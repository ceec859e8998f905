//! What the releases have made public, which every later one must keep: Rust items, flags, exit codes, routes and
//! JSON fields. An addition or a change of wording fails nothing here.
//!
//! If a test here fails or does not compile, a user's program would too, so restore what has changed. At each release,
//! add what it makes public.

mod commands;
mod desk;
mod exits;
mod fields;
mod http;
mod items;
mod names;
mod routes;
mod story;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod vocabulary;
mod words;
