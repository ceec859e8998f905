//! The cluster's two clocks. The core is told both, and reads neither.

/// Milliseconds on the clock for deadlines. It never steps, and may stand still while the machine sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub i64);

impl Time {
    /// Saturates, because waits come from clients.
    pub(crate) fn after(self, ms: impl Into<i64>) -> Self {
        Self(self.0.saturating_add(ms.into()))
    }
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moment {
    pub time: Time,
    /// The wall clock, in milliseconds since the Unix epoch. It may jump either way.
    pub timestamp: i64,
}

impl Moment {
    /// The moment at `time` on the way to `target`. A jump forward of the wall clock shows only at the end.
    pub(crate) fn towards(self, target: Self, time: Time) -> Self {
        let time = time.max(self.time);
        let timestamp = target.timestamp.min(self.timestamp + time.0 - self.time.0);
        Self { time, timestamp }
    }
}

/// A number of milliseconds, which may also be written with a unit.
#[derive(Clone, Copy)]
pub(crate) struct Millis(pub u32);

impl std::str::FromStr for Millis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_unit = || {
            let nanos = humantime::parse_duration(text).ok()?.as_nanos();
            u32::try_from(nanos / 1_000_000)
                .ok()
                .filter(|_| nanos % 1_000_000 == 0)
        };
        let ms = text.trim().parse().ok().or_else(with_unit);
        ms.map(Self)
            .ok_or("a whole number from 0 to 4294967295, or a time such as 2s")
    }
}
