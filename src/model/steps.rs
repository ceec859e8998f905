//! Counts the steps of work that could grow with a partition's past, so that a test can bound them without a clock.

#[cfg(feature = "__internals")]
thread_local! {
    static STEPS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

pub(crate) fn take_one() {
    take(1);
}

pub(crate) fn take(_count: usize) {
    #[cfg(feature = "__internals")]
    STEPS.set(STEPS.get() + _count as u64);
}

/// On this thread.
#[cfg(feature = "__internals")]
pub(crate) fn taken() -> u64 {
    STEPS.get()
}
