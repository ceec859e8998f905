//! Reads the two clocks that the server is told.

use std::time::{Instant, SystemTime};

use crate::model::time::{Moment, Time};

pub(crate) struct Clock(Instant);

impl Clock {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    /// The wall clock is read every time, because clients stamp their records by it, also after the machine has slept.
    pub(crate) fn now(&self) -> Moment {
        Moment {
            time: Time(self.0.elapsed().as_millis() as i64),
            timestamp: timestamp(),
        }
    }
}

/// The wall clock, as in the trace.
fn timestamp() -> i64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis() as i64
}
