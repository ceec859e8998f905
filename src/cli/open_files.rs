//! `ulimit -n`. Each connection and pipe takes a file, and the usual soft limit is 1,024, or 256 on macOS.

use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// macOS refuses more than this, whatever its hard limit says.
const OPEN_MAX: u64 = 10_240;

static GIVEN: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// The one that klamm was started with.
pub(super) fn given_limit() -> Rlimit {
    *GIVEN
}

/// As far as the hard limit allows. If that fails, klamm makes do.
pub(super) fn raise_limit() {
    let given = given_limit();
    let raise_to = |current| setrlimit(Resource::Nofile, Rlimit { current, ..given });
    if raise_to(given.maximum).is_err() && given.current.is_some_and(|it| it < OPEN_MAX) {
        raise_to(Some(OPEN_MAX)).ok();
    }
}
