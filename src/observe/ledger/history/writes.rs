//! The writes of the leader's log. They lie in stretches, so that an election moves a whole tail at once.

use std::collections::VecDeque;
use std::ops::Index;

use crate::model::kafka::Offset;
use crate::model::{queue, steps};
use crate::observe::ledger::write::Write;

/// Writes that follow each other in some log. Never empty.
pub(super) type Stretch = VecDeque<Write>;

/// An election leaves it in several stretches only where a replica's log parts from it.
#[derive(Clone, Default)]
pub(in crate::observe) struct Writes(Vec<Stretch>);

impl Index<usize> for Writes {
    type Output = Write;

    fn index(&self, mut index: usize) -> &Write {
        let mut stretch = 0;
        while index >= self.0[stretch].len() {
            index -= self.0[stretch].len();
            stretch += 1;
        }
        &self.0[stretch][index]
    }
}

pub(super) fn position(stretch: &Stretch, offset: Offset) -> Option<usize> {
    if stretch.back()?.offset == offset {
        return Some(stretch.len() - 1);
    }
    stretch.binary_search_by_key(&offset, |it| it.offset).ok()
}

impl Writes {
    pub(in crate::observe) fn iter(&self) -> impl DoubleEndedIterator<Item = &Write> {
        self.0.iter().flatten()
    }

    pub(super) fn front(&self) -> Option<&Write> {
        self.0.first()?.front()
    }

    pub(in crate::observe) fn at(&self, offset: Offset) -> Option<&Write> {
        let stretch = self.0.iter().rfind(|it| it[0].offset <= offset)?;
        stretch.get(position(stretch, offset)?)
    }

    pub(super) fn at_mut(&mut self, offset: Offset) -> Option<&mut Write> {
        let stretch = self.0.iter_mut().rfind(|it| it[0].offset <= offset)?;
        stretch.get_mut(position(stretch, offset)?)
    }

    pub(super) fn before(&self, offset: Offset) -> impl DoubleEndedIterator<Item = &Write> {
        let stretches = self.0.iter();
        stretches.flat_map(move |it| it.range(..it.partition_point(|write| write.offset < offset)))
    }

    /// From the one that holds `offset`.
    pub(super) fn since(&self, offset: Offset) -> impl Iterator<Item = &Write> {
        let stretches = self.0.iter();
        stretches.flat_map(move |it| it.range(it.partition_point(|write| write.end() <= offset)..))
    }

    pub(super) fn since_mut(&mut self, offset: Offset) -> impl Iterator<Item = &mut Write> {
        self.0.iter_mut().flat_map(move |stretch| {
            stretch.range_mut(stretch.partition_point(|write| write.end() <= offset)..)
        })
    }

    pub(super) fn push(&mut self, write: Write) {
        match self.0.last_mut() {
            Some(last) => last.push_back(write),
            None => self.0 = vec![Stretch::from([write])],
        }
    }

    pub(super) fn pop_front(&mut self) {
        let Some(first) = self.0.first_mut() else {
            return;
        };
        first.pop_front();
        queue::trim(first);
        if first.is_empty() {
            self.0.remove(0);
        }
    }

    /// Takes out all from `offset` on.
    pub(super) fn split_off(&mut self, offset: Offset) -> Vec<Stretch> {
        let kept = self.0.partition_point(|it| it[0].offset < offset);
        let mut cut = self.0.split_off(kept);
        if let Some(last) = self.0.last_mut()
            && last.back().is_some_and(|write| write.offset >= offset)
        {
            let kept = last.partition_point(|write| write.offset < offset);
            steps::take(last.len() - kept);
            // Only a broken broker gives offsets so out of order that a part would be empty.
            if (1..last.len()).contains(&kept) {
                cut.push(last.split_off(kept));
            }
        }
        cut
    }

    /// Puts these at the end, and joins the stretches that meet at none of the `forks`.
    pub(super) fn extend(&mut self, mut more: Vec<Stretch>, forks: &[Offset]) {
        more.sort_by_key(|stretch| stretch[0].offset);
        self.0.append(&mut more);
        self.0.dedup_by(|later, earlier| {
            let joins = earlier
                .back()
                .is_some_and(|last| !forks.contains(&last.end()));
            if joins {
                steps::take(later.len());
                earlier.append(later);
            }
            joins
        });
    }
}
