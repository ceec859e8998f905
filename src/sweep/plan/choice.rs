//! Which faults a sweep tries: the default for its kind of program, and what `--try` makes of that.

use std::collections::BTreeSet;

use super::kind::FaultKind;
use crate::model::error::Error;

/// What the program is made of.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    /// Whether its command may be killed.
    pub may_crash: bool,
    /// Of each service. 0 if there is none.
    pub instances: u16,
    pub has_input: bool,
    pub has_proxy: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Choice {
    pub kinds: BTreeSet<FaultKind>,
    /// Those that were taken out by name, and so are no part of another fault either.
    removed: BTreeSet<FaultKind>,
}

impl Choice {
    /// `names` replace the default, except that one with `+` before it is added, and one with `-` taken out.
    pub(crate) fn of(names: &[String], extent: Extent) -> Result<Self, Error> {
        let Extent {
            may_crash,
            instances,
            has_input,
            has_proxy,
        } = extent;
        let names = names.iter().map(|name| name.trim());
        let mut added = Vec::from_iter(names.clone().filter(|it| !it.starts_with(['-', '+'])));
        if added.is_empty() {
            added.extend(["basic", "broker", "errors", "groups", "consumer"]);
            added.extend(
                ["crash", "deploy", "topics"]
                    .iter()
                    .filter(|_| instances > 0),
            );
            added.extend((instances > 0 && has_input).then_some("backlog"));
            added.extend((instances > 1).then_some("zombie"));
            added.extend(has_proxy.then_some("dependency"));
        }
        added.extend(names.clone().filter_map(|name| name.strip_prefix('+')));
        added.extend(may_crash.then_some("crash"));
        let mut choice = Self::default();
        for name in added {
            choice.kinds.extend(FaultKind::named(name)?);
        }
        for name in names.filter_map(|name| name.strip_prefix('-')) {
            choice.removed.extend(FaultKind::named(name)?);
        }
        choice.kinds = &choice.kinds - &choice.removed;
        let tries = |family| choice.kinds.iter().any(|kind| kind.family() == family);
        let problem = if instances < 2 && tries("zombie") {
            "a zombie needs another instance to overtake it: give --service and --instances 2"
        } else if instances == 0 && (tries("deploy") || tries("topics")) {
            "the faults of deploy and topics strike a program that keeps running: give it as --service"
        } else if !has_input && (tries("backlog") || tries("bad-records")) {
            "a backlog and bad records are made from the program's input: give --input"
        } else if !has_proxy && tries("dependency") {
            "the faults of dependency strike calls to a database or an API: give --proxy"
        } else if choice.kinds.is_empty() {
            "--try leaves no fault to try"
        } else {
            return Ok(choice);
        };
        Err(Error::invalid(problem))
    }

    pub(super) fn has(&self, kind: FaultKind) -> bool {
        self.kinds.contains(&kind)
    }

    /// Whether it may be a part of another fault.
    pub(super) fn allows(&self, kind: FaultKind) -> bool {
        !self.removed.contains(&kind)
    }
}
