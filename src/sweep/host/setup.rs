//! How to make a run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lookout::{Lookout, Outing};
use crate::model::input::{Portion, Supply};
use crate::model::quoting::quote;
use crate::model::secrets::Secrets;
use crate::shell::cluster::Builder;
use crate::sweep::judge::demands::Demands;
use crate::sweep::judge::judging::judge;
use crate::sweep::judge::terms::Terms;
use crate::sweep::judge::verdict::Verdict;
use crate::sweep::run::Form;
use crate::sweep::run::recording::Recording;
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
    /// After how long its run is likely to hang. `None` if the budget may end that however it stands.
    pub suspect_after: Option<Duration>,
    pub supply: Supply,
    pub input: Portion,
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
    pub lookout: Arc<Lookout>,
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
            suspect_after: None,
            supply: Supply::default(),
            input: Portion::default(),
            feeding: Feeding::AsUsual,
            services: None,
            has_check: form == Form::Test,
            expire_orphans: false,
            own_rules: Vec::new(),
            excusing_rules: Vec::new(),
            takes_census: false,
            lookout: Arc::default(),
        }
    }

    /// Whether klamm decides when the input comes.
    pub(in crate::sweep) fn feeds_services(&self) -> bool {
        self.services.is_some() && !self.input.inputs.is_empty()
    }

    /// One that begins now.
    pub(super) fn outing(&self) -> Outing {
        let name = match self.name.as_str() {
            CLEAN_RUN if self.terms.is_learnt && self.cluster.faults.is_empty() => CLEAN_RUN.into(),
            CLEAN_RUN => "run".into(),
            name => format!("run of {}", quote(name)),
        };
        Outing {
            name,
            since: Instant::now(),
            suspect_after: self.suspect_after,
        }
    }

    pub(super) fn work(&self) -> Option<Work> {
        let (terms, mut services) = (&self.terms, self.services.clone()?);
        services.ignore.clone_from(&terms.demands.ignore);
        services.has_check = self.has_check;
        services.knows_debts =
            !terms.demands.expect.is_empty() || terms.outputs.iter().any(|it| it.size() > 0);
        Some(Work::new(services, &self.cluster.processes, self.feeding))
    }

    /// As people may see it: a record that it quotes can hold a password.
    pub(crate) fn verdict(&self, recording: &Recording) -> Verdict {
        let mut verdict = judge(&self.terms, recording);
        let all = [
            &mut verdict.offences,
            &mut verdict.doubts,
            &mut verdict.tolerated,
        ];
        for quote in all.into_iter().flatten().flat_map(|it| &mut it.quote) {
            *quote = self.secrets.mask(quote);
        }
        verdict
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
