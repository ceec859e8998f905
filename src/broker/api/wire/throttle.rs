//! The throttle time, which nearly every response has.

pub(crate) trait Throttled {
    fn set_throttle_time(&mut self, _ms: i32) {}
}

macro_rules! throttled {
    ($response:ty) => {
        impl Throttled for $response {
            fn set_throttle_time(&mut self, ms: i32) {
                self.throttle_time_ms = ms;
            }
        }
    };
    ($response:ty, unthrottled) => {
        impl Throttled for $response {}
    };
}

pub(crate) use throttled;
