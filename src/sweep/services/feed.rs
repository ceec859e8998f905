//! One topic's input, which comes in instalments so that a fault can strike between them.

use super::conduct::Conduct;
use crate::model::error::Error;
use crate::model::input::Input;
use crate::model::kafka::TopicPartition;
use crate::model::process::Standing;
use crate::shell::cluster::Cluster;

const INSTALMENTS: usize = 3;

pub(super) struct Feed<'a> {
    pub input: &'a Input,
    written: usize,
}

impl<'a> Feed<'a> {
    pub(super) fn new(input: &'a Input) -> Self {
        Self { input, written: 0 }
    }

    fn instalments(&self) -> usize {
        INSTALMENTS.min(self.input.records.len())
    }

    pub(super) fn has_begun(&self) -> bool {
        self.written > 0
    }

    pub(super) fn instalments_left(&self) -> usize {
        self.instalments() - self.written
    }

    /// How many of its partitions a process is fetching from, and how many it has.
    pub(super) fn audience(&self, conduct: &Conduct, standing: &Standing) -> (usize, usize) {
        let is_read = |id: &&TopicPartition| {
            let mut cursors = conduct
                .lives
                .iter()
                .filter_map(|life| life.cursors.get(*id));
            cursors.any(|cursor| !cursor.fetchers.is_empty())
        };
        let partitions = || standing.ends_of(&self.input.topic).map(|(id, _)| id);
        (partitions().filter(is_read).count(), partitions().count())
    }

    /// Gives whether the cluster could take the next instalment.
    pub(super) fn write(&mut self, cluster: &Cluster) -> Result<bool, Error> {
        let start_of = |instalment: usize| {
            (instalment * self.input.records.len()).div_ceil(self.instalments())
        };
        let range = start_of(self.written)..start_of(self.written + 1);
        let is_written = cluster.write_input(self.input, range)?;
        self.written += usize::from(is_written);
        Ok(is_written)
    }
}
