//! Frames in and out, and what the handlers of all requests share.

pub(super) mod decode;
pub(super) mod encode;
pub(super) mod handler;
pub(super) mod rows;
