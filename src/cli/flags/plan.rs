//! The flags that say which runs a sweep makes.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::judge::duration;
use crate::model::error::Error;
use crate::sweep::Planner;
use crate::sweep::host::setup::Setup;
use crate::sweep::plan::Case;
use crate::sweep::plan::choice::{Choice, Extent};
use crate::sweep::plan::selection::Shard;
use crate::sweep::summary::Summary;
use crate::sweep::summary::junit::junit;

#[derive(Args)]
pub(in crate::cli) struct PlanFlags {
    /// The families of faults to try (basic, broker, errors, groups, consumer, crash, deploy, topics, backlog,
    /// zombie, dependency, replicas, bad-records), or single ones such as response-lost; +NAME adds one to the
    /// default, and -NAME takes one out [default: basic to consumer; with --service also crash to backlog, with
    /// --instances zombie, and with --proxy dependency]
    #[arg(
        long = "try",
        value_name = "NAME,…",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    faults_to_try: Vec<String>,
    /// How long a late reply or an outage lasts; make it longer than the program waits
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = duration)]
    stall: Duration,
    /// With 2, also try a second fault in the recovery from each first one
    #[arg(long, value_name = "1|2", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    depth: u8,
    /// Try the most telling faults first, and stop at the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Try the most telling faults first, and end after this long, with the runs in progress
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    budget: Option<Duration>,
    /// Make only the Ith of N shares of the runs, such as 2/4
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Make only this many runs, drawn from --seed
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroUsize>,
    /// Make just this run, such as 'Produce orders/0 #2, response lost'
    #[arg(long, value_name = "POINT, FAULT")]
    only: Option<String>,
    /// Show the failures whose 'POINT, FAULT: REASON' matches this glob, and do not fail for them; may be repeated
    #[arg(long = "accept", value_name = "PATTERN")]
    accepted: Vec<String>,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl PlanFlags {
    /// `crash` adds that family. `instances` is 0 without services.
    pub(in crate::cli) fn planner(
        &self,
        setup: Setup,
        crash: bool,
        instances: u16,
    ) -> Result<Planner, Error> {
        let extent = Extent {
            may_crash: crash,
            instances,
            has_input: !setup.input.inputs.is_empty(),
            has_proxy: !setup.cluster.proxies.is_empty(),
        };
        let choice = Choice::of(&self.faults_to_try, extent)?;
        Ok(Planner {
            stall: self.stall,
            tries_pairs: self.depth == 2,
            max_runs: self.max_runs.map(NonZeroUsize::get),
            shard: self.shard,
            fail_fast: self.fail_fast,
            budget: self.budget,
            only: self
                .only
                .as_ref()
                .map(|name| Case::chosen("--only", name, &choice))
                .transpose()?,
            accepted: self.accepted.clone(),
            ..Planner::new(setup, choice)
        })
    }

    /// A file that cannot be written is refused now, and none from an earlier sweep is left to be taken for this one's.
    pub(in crate::cli) fn reserve_junit(&self, program: &str) -> Result<(), Error> {
        let unfinished = Error::invalid("the sweep has not ended");
        self.write_junit(program, None, Some(&unfinished))
    }

    pub(in crate::cli) fn write_junit(
        &self,
        program: &str,
        summary: Option<&Summary>,
        problem: Option<&Error>,
    ) -> Result<(), Error> {
        let Some(path) = &self.junit else {
            return Ok(());
        };
        std::fs::write(path, junit(program, summary, problem))
            .map_err(|error| Error::io(format!("cannot write {}: {error}", path.display())))
    }
}
