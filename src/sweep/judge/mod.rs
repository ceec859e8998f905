//! Terms from the recordings of the clean runs, and a verdict from the terms and one more.
//! All of it is pure: it has no cluster, clock or lock, and reads none of the trace's English.

mod calls;
mod changed_input;
mod compare;
pub(crate) mod debts;
pub(crate) mod demands;
mod endings;
mod explain;
mod holdings;
mod inputs;
pub(crate) mod judging;
mod laps;
mod names;
mod naming;
mod order;
pub(crate) mod output;
pub(crate) mod requirements;
pub(crate) mod story;
pub(crate) mod terms;
#[cfg(test)]
mod tests;
pub(crate) mod verdict;

use std::collections::HashMap;
use std::hash::BuildHasherDefault;

use crate::observe::report::Unhashed;

type ByHash<T> = HashMap<u64, T, BuildHasherDefault<Unhashed>>;

/// Whether they are all the same.
fn agree<T: PartialEq>(items: impl IntoIterator<Item = T>) -> bool {
    let mut items = items.into_iter();
    items.next().is_none_or(|first| items.all(|it| it == first))
}
