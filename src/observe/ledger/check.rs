//! The outcome of holding one event against a guarantee.

/// How an event broke a guarantee.
pub(super) type Check = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($broken:tt)*) => {
        if $holds { Ok(()) } else { Err(format!($($broken)*)) }
    };
}
pub(super) use require;
