//! How to make a run.

use std::sync::Arc;
use std::time::Duration;

use crate::model::input::Input;
use crate::model::secrets::Secrets;
use crate::shell::cluster::Builder;
use crate::sweep::judge::demands::Demands;
use crate::sweep::judge::terms::Terms;
use crate::sweep::run::Form;
use crate::sweep::run::services::work::Work;
use crate::sweep::run::services::{Feeding, Services};

/// The name of each run without a fault.
pub(crate) const CLEAN_RUN: &str = "clean run";

#[derive(Clone)]
pub(crate) struct Setup {
    pub form: Form,
    /// The run's, for people.
    pub name: String,
    pub cluster: Builder,
    pub secrets: Secrets,
    pub terms: Arc<Terms>,
    pub timeout: Option<Duration>,
    pub inputs: Vec<Input>,
    pub feeding: Feeding,
    /// `None` if the program is one command, which ends by itself.
    pub services: Option<Services>,
    /// Whether anything but its outputs shows what the program has done.
    pub has_check: bool,
    /// Whether the transactions of killed processes are timed out before the run is judged.
    pub expire_orphans: bool,
    /// The ids of the rules that the sweep added. If one never fires, that is no finding.
    pub own_rules: Vec<u64>,
    /// The ids of the rules under which the command may give up.
    pub excusing_rules: Vec<u64>,
    pub takes_census: bool,
}

impl Setup {
    pub(crate) fn new(form: Form, mut cluster: Builder, demands: Demands) -> Self {
        cluster.identity = demands.identity("*").clone();
        Self {
            form,
            name: CLEAN_RUN.into(),
            secrets: cluster.secrets(),
            cluster,
            terms: Terms::of(demands).into(),
            timeout: None,
            inputs: Vec::new(),
            feeding: Feeding::AsUsual,
            services: None,
            has_check: form == Form::Test,
            expire_orphans: false,
            own_rules: Vec::new(),
            excusing_rules: Vec::new(),
            takes_census: false,
        }
    }

    /// Whether klamm decides when the input comes.
    pub(in crate::sweep) fn feeds_services(&self) -> bool {
        self.services.is_some() && !self.inputs.is_empty()
    }

    pub(super) fn work(&self) -> Option<Work> {
        let (terms, mut services) = (&self.terms, self.services.clone()?);
        services.ignore.clone_from(&terms.demands.ignore);
        services.has_check = self.has_check;
        services.knows_debts =
            !terms.demands.expect.is_empty() || terms.outputs.iter().any(|it| it.size() > 0);
        Some(Work::new(services, &self.cluster.processes, self.feeding))
    }

    pub(in crate::sweep) fn faultless(&self) -> Self {
        let mut setup = self.clone();
        setup.name = CLEAN_RUN.into();
        setup.cluster.faults.clear();
        setup.own_rules.clear();
        setup.excusing_rules.clear();
        setup.takes_census = false;
        setup
    }

    /// Without a trace file, and without warnings, which would repeat those of the first run.
    pub(crate) fn silent(&self) -> Self {
        let mut setup = self.clone();
        setup.cluster.trace = None;
        setup.cluster.logs_warnings = false;
        setup
    }
}
