//! One run of a program on a fresh cluster.

use std::time::Duration;

use super::judge::{Endings, Judge, Offence};
use crate::broker::faults::Witness;
use crate::model::error::Error;
use crate::model::fault::Fault;
use crate::observe::report::Report;
use crate::shell::cluster::{Builder, Cluster};

/// What is tested. Each job of a sweep has one of its own.
pub(crate) trait Program: Send {
    /// Why a run has no verdict. It ends the sweep.
    type Abort: From<Error> + Send;

    /// Runs once on this cluster. It arms the faults when it is set up, and heals the cluster before its check.
    fn run(&mut self, cluster: &Cluster, timeout: Option<Duration>)
    -> Result<Endings, Self::Abort>;

    /// How a person repeats a run. `learnt` is what the sweep added to their own judge.
    fn repeat_line(&self, fault: &Fault, learnt: &Judge, timeout: Option<Duration>) -> String;
}

pub(crate) struct Run {
    /// Healed, and still there for its trace.
    pub cluster: Cluster,
    pub report: Report,
    /// Empty for a pass.
    pub offences: Vec<Offence>,
    pub endings: Endings,
}

impl Run {
    pub(crate) fn execute<P: Program>(
        program: &mut P,
        mut builder: Builder,
        judge: &Judge,
        timeout: Option<Duration>,
        witness: Option<Witness>,
    ) -> Result<Self, P::Abort> {
        builder.supervised = true;
        let cluster = builder.start()?;
        cluster.arm_faults(false)?;
        if let Some(witness) = witness {
            cluster.watch_requests(witness)?;
        }
        let endings = program.run(&cluster, timeout);
        let cluster = cluster.into_healthy()?;
        let endings = endings?;
        let report = judge.report(&cluster);
        let offences = judge.verdict(&endings, &report);
        Ok(Self {
            cluster,
            report,
            offences,
            endings,
        })
    }
}
