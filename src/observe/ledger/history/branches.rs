//! Each leader continues the log that it held, so all logs that ever existed form a tree with a branch for each leader.

use std::ops::Index;

use crate::model::kafka::{BrokerId, Offset};
use crate::model::steps;

#[derive(Clone)]
pub(in crate::observe) struct Branch {
    depth: u32,
    parent: Ancestor,
    /// So spaced that any ancestor is a logarithmic number of moves away.
    distant: Ancestor,
    pub leader: BrokerId,
    pub unclean: bool,
    /// The event of its election.
    pub seq: u64,
}

const _: () = assert!(size_of::<Branch>() <= 56);

/// A log: the path through the tree that leads to `end` on `branch`.
#[derive(Clone, Copy, Default)]
pub(super) struct Tip {
    pub branch: u32,
    pub end: Offset,
}

/// What a branch has of an earlier one's log.
type Ancestor = Tip;

#[derive(Clone, Default)]
pub(in crate::observe) struct Branches(Vec<Branch>);

impl Index<u32> for Branches {
    type Output = Branch;

    fn index(&self, branch: u32) -> &Branch {
        &self.0[branch as usize]
    }
}

impl Branches {
    /// Gives the same log, on its new branch.
    pub(super) fn add(&mut self, parent: Tip, leader: BrokerId, unclean: bool, seq: u64) -> Tip {
        let is_root = self.0.is_empty();
        let (depth, distant) = match is_root {
            true => (0, parent),
            false => (self[parent.branch].depth + 1, self.distant_via(parent)),
        };
        self.0.push(Branch {
            depth,
            parent,
            distant,
            leader,
            unclean,
            seq,
        });
        Tip {
            branch: self.0.len() as u32 - 1,
            end: parent.end,
        }
    }

    /// Two leaps of one length make the next.
    fn distant_via(&self, parent: Ancestor) -> Ancestor {
        let near = self[parent.branch].distant;
        let far = self[near.branch].distant;
        let [first, second, third] = [parent, near, far].map(|it| self[it.branch].depth);
        if first == second || first - second != second - third {
            return parent;
        }
        Tip {
            branch: far.branch,
            end: parent.end.min(near.end).min(far.end),
        }
    }

    /// The offset up to which two logs are the same.
    pub(super) fn agreed(&self, a: Tip, b: Tip) -> Offset {
        let mut agreed = a.end.min(b.end);
        let (mut a, mut b) = (a.branch, b.branch);
        while a != b {
            steps::take_one();
            if self[a].depth < self[b].depth {
                std::mem::swap(&mut a, &mut b);
            }
            let (deeper, other) = (&self[a], &self[b]);
            let may_leap = match deeper.depth == other.depth {
                true => deeper.distant.branch != other.distant.branch,
                false => self[deeper.distant.branch].depth >= other.depth,
            };
            let next = if may_leap {
                deeper.distant
            } else {
                deeper.parent
            };
            agreed = agreed.min(next.end);
            a = next.branch;
        }
        agreed
    }

    /// The offsets that only one of two logs has.
    pub(super) fn distance(&self, a: Tip, b: Tip) -> Offset {
        let agreed = self.agreed(a, b);
        (a.end - agreed) + (b.end - agreed)
    }
}
