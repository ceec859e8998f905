//! What a sweep found, as one value from which come the text, the JSON, the JUnit XML and the overview.

pub(crate) mod junit;
pub(super) mod outcome;
mod outputs;
pub(super) mod overview;
mod text;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use self::outcome::{CaseResult, Failure, RunOutcome};
use super::judge::output::OutputTerms;
use super::judge::terms::Terms;
use super::judge::verdict::{Culprit, Offence};
use super::run::Form;
use crate::model::error::Error;
use crate::model::wording::{counted, escape};
use crate::observe::finding::FindingKind;

/// What to ask where a run fails that another like it has passed.
pub(super) const SHARING: &str =
    "Do its runs share something outside KLAMM_TMP, such as a file, a port or a database?";

/// The variable that names the one run of a test's sweep that is to be made.
pub(crate) const ONLY: &str = "KLAMM_ONLY";

/// Why not all the planned runs were made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Only,
    Shard,
    Sample,
    FirstFailure,
    Budget,
    Interrupted,
}

#[derive(Default)]
pub(crate) struct Summary {
    pub(super) form: Form,
    pub(super) terms: Arc<Terms>,
    pub(super) results: Vec<CaseResult>,
    pub(super) planned: usize,
    pub(super) points: u64,
    /// In how many runs they were tried, if any had several.
    pub(super) packed_into: Option<usize>,
    /// The cases whose runs the budget has ended.
    pub(super) cut: Vec<String>,
    /// How one of them stood, if it looked like failing.
    pub(super) suspect: Option<String>,
    pub(super) stop: Option<Stop>,
    /// How a run without faults broke the terms, if one did.
    pub(super) own_cause: Option<String>,
    /// How a run of several laps without faults failed, if one did.
    pub(super) failure_in_a_longer_run: Option<String>,
    /// Whether no failure came again once its run was the only one.
    pub(super) fails_only_together: bool,
    /// What a pass does not cover.
    pub(super) notes: Vec<String>,
    pub(super) overview: Option<Result<PathBuf, Error>>,
}

type Failed<'a> = (&'a CaseResult, &'a Failure);

impl Summary {
    fn with(&self, outcome: RunOutcome) -> impl Iterator<Item = &CaseResult> {
        self.results
            .iter()
            .filter(move |it| it.outcome() == outcome)
    }

    fn count(&self, outcome: RunOutcome) -> usize {
        self.with(outcome).count()
    }

    fn failures(&self, outcome: RunOutcome) -> impl Iterator<Item = Failed<'_>> {
        self.with(outcome)
            .filter_map(|result| Some((result, result.failure.as_ref()?)))
    }

    pub(crate) fn has_term(&self, line: &str) -> bool {
        self.terms.words().iter().any(|it| escape(it) == line)
    }

    /// The name of the run that is explained first, if any has failed.
    pub(crate) fn example(&self) -> Option<String> {
        Some(surest(self.groups().first()?).0.case.to_string())
    }

    /// By the kind and the origin of their gravest offence, from which the lesser ones mostly follow.
    fn groups(&self) -> Vec<Vec<Failed<'_>>> {
        let failures = [
            RunOutcome::Failed,
            RunOutcome::Own,
            RunOutcome::Undecided,
            RunOutcome::Unconfirmed,
            RunOutcome::Accepted,
        ]
        .map(|it| self.failures(it));
        grouped(failures.into_iter().flatten(), |(_, it)| {
            let gravest = &it.offences[0];
            match gravest.culprit {
                Culprit::Finding(kind, _) => (it.outcome, gravest.origin, kind.to_string()),
                _ => (it.outcome, gravest.origin, gravest.title.clone()),
            }
        })
    }

    fn not_reached(&self) -> usize {
        self.results.iter().filter(|result| !result.reached).count()
    }

    fn is_cut_short(&self) -> bool {
        self.stop == Some(Stop::Interrupted)
    }

    fn is_complete(&self) -> bool {
        !self.is_cut_short() && self.results.len() == self.planned && self.terms.is_learnt
    }

    /// Whether the program passed. It is an error that the runs show neither that nor the opposite.
    pub(crate) fn passed(&self) -> Result<bool, Error> {
        let runs = self.results.len();
        let reached = runs - self.not_reached();
        let noun = self.form.noun();
        let why = if self.fails_only_together {
            format!(
                "no verdict: runs fail only beside other runs. {SHARING} Or are they starved? Give --jobs 1"
            )
        } else if self.count(RunOutcome::Failed) > 0 {
            return Ok(false);
        } else if let Some(cause) = &self.own_cause {
            format!(
                "no verdict: a later run without any fault failed too: {cause}. That is its own flakiness; mend it \
                 first. If a record holds what changes slowly, such as the date, give an --identity without that"
            )
        } else if let Some(why) = &self.failure_in_a_longer_run {
            format!("no verdict: a longer run failed without any fault: {why}")
        } else if let Some((_, failure)) = self.failures(RunOutcome::Undecided).next() {
            format!(
                "no verdict: {}. {}",
                failure.offences[0].title, failure.offences[0].explanation
            )
        } else if let Some((result, failure)) = self.failures(RunOutcome::Unconfirmed).next() {
            format!(
                "no verdict: {} failed with {}, and --budget ran out before that was confirmed",
                result.case,
                failure.cause()
            )
        } else if let Some(words) = &self.suspect {
            format!(
                "no verdict: --budget ended a run that may be failing. {words} Give a longer budget"
            )
        } else if self.points == 0 && self.planned == 0 {
            format!(
                "nothing was tested: the {noun} produced and committed nothing. \
                 Does it connect to {}, and get past any TLS or login?",
                self.form.address()
            )
        } else if runs == 0 && self.stop == Some(Stop::Budget) {
            "nothing was tested: --budget ran out before any run with a fault had ended".into()
        } else if self.planned == 0 {
            "nothing was tested: no fault of --try can strike these requests".into()
        } else if self.stop == Some(Stop::Only) && reached == 0 {
            format!(
                "nothing was tested: the {noun} never reached the fault of {}",
                self.only()
            )
        } else if 2 * reached < runs {
            format!(
                "too little was tested: only {reached} of {runs} runs reached their fault, so the {noun}'s requests \
                 do not repeat, or it ends before it hears of the fault. Use fixed topics, keys or partitions, and \
                 flush after each step"
            )
        } else if runs > 0 && self.count(RunOutcome::Passed) + self.count(RunOutcome::Accepted) == 0
        {
            format!(
                "no verdict: no run passed or failed, since the {noun} gave up in each. {}",
                self.advice_on_giving_up()
            )
        } else {
            return Ok(true);
        };
        Err(Error::invalid(escape(&why)))
    }

    fn only(&self) -> &'static str {
        match self.form {
            Form::Command => "--only",
            Form::Test => ONLY,
        }
    }

    fn advice_on_giving_up(&self) -> &'static str {
        match self.form {
            Form::Command => {
                "--restarts tests what comes after, and --deny gave-up makes it a failure"
            }
            Form::Test => {
                "Let it go on after an error to test what comes after; --deny gave-up makes it a failure"
            }
        }
    }

    fn all_notes(&self) -> Vec<String> {
        let mut notes = self.notes.clone();
        notes.extend((!self.cut.is_empty()).then(|| {
            format!(
                "The budget ended these runs, which count as not made: {}.",
                self.cut.join(". ")
            )
        }));
        for kind in [
            FindingKind::Diverted,
            FindingKind::Rewound,
            FindingKind::DirtyRead,
        ] {
            let is_shown =
                |it: &&Offence| matches!(it.culprit, Culprit::Finding(own, _) if own == kind);
            let shown = Vec::from_iter(
                self.results
                    .iter()
                    .filter_map(|it| Some((&it.case, it.tolerated.iter().find(is_shown)?))),
            );
            notes.extend(shown.first().map(|(case, offence)| {
                let runs = counted(shown.len() as u64, "run");
                format!(
                    "{runs} had {}, as at {case}. {} --deny {kind} makes it a failure.",
                    offence.title,
                    offence.in_full(true)
                )
            }));
        }
        let gave_up = self.count(RunOutcome::GaveUp) as u64;
        notes.extend((gave_up > 0).then(|| {
            format!(
                "In {}, the {} gave up: it failed aloud under a fault that allows that, and lost nothing that it had \
                 committed. {}.",
                counted(gave_up, "run"),
                self.form.noun(),
                self.advice_on_giving_up()
            )
        }));
        notes.iter().map(|note| escape(note)).collect()
    }

    /// `problem` is why the sweep has no verdict.
    pub(crate) fn json(&self, problem: Option<&Error>) -> Value {
        let list = |outcome| {
            Value::from_iter(
                self.failures(outcome)
                    .map(|(result, it)| it.json(&result.case)),
            )
        };
        let output = |it: &OutputTerms| {
            let [name, promise, lost, doubled, order] = outputs::row(it, &self.results);
            json!({
                "name": name,
                "promise": promise,
                "ordered": it.is_ordered(),
                "records": it.size(),
                "traced": it.traced(),
                "left_out": it.left_out(),
                "terms": it.words(),
                "lost": lost,
                "doubled": doubled,
                "order": order,
            })
        };
        let mut json = json!({
            "outputs": Value::from_iter(self.terms.outputs.iter().map(output)),
            "planned": self.planned,
            "runs": self.results.len(),
            "starts": self.packed_into.unwrap_or(self.results.len()),
            "cut": self.cut,
            "complete": self.is_complete(),
            "not_reached": self.not_reached(),
            "gave_up": self.count(RunOutcome::GaveUp),
            "failures": list(RunOutcome::Failed),
            "own_failures": list(RunOutcome::Own),
            "undecided": list(RunOutcome::Undecided),
            "unconfirmed": list(RunOutcome::Unconfirmed),
            "accepted": list(RunOutcome::Accepted),
            "no_verdict": problem.map(Error::to_string),
            "notes": self.all_notes(),
        });
        match &self.overview {
            Some(Ok(path)) => json["overview"] = path.to_string_lossy().into(),
            Some(Err(error)) => json["overview_error"] = error.to_string().into(),
            None => {}
        }
        json
    }

    fn totals(&self) -> String {
        use RunOutcome::{Accepted, Failed, GaveUp, Own, Passed, Unconfirmed, Undecided};
        let mut runs = match self.packed_into {
            Some(_) => counted(self.results.len() as u64, "fault"),
            None => counted(self.results.len() as u64, "run"),
        };
        if let Some(stop) = self.stop.filter(|_| !self.is_complete()) {
            let why = match stop {
                Stop::Only => self.only(),
                Stop::Shard => "one shard",
                Stop::Sample => "a sample",
                Stop::FirstFailure => "stopped at the first failure",
                Stop::Budget => "the budget ran out",
                Stop::Interrupted => "cut short",
            };
            runs = format!("{runs} of the {} planned ({why})", self.planned);
        }
        runs.extend(
            self.packed_into
                .map(|it| format!(" in {}", counted(it as u64, "run"))),
        );
        let count = |outcome| self.count(outcome);
        let both = self.with(Failed).filter(|it| !it.reached).count();
        // Each part has its number for the `#`. Some are told even if that is 0.
        let parts = [
            (": # passed", count(Passed), true),
            (", # gave up", count(GaveUp), false),
            (", # failed", count(Failed), true),
            (", # never reached their fault", self.not_reached(), true),
            (" (# of those among the failed)", both, false),
            ("; # accepted", count(Accepted), false),
            ("; klamm cannot tell of #", count(Undecided), false),
            ("; # more failed, not confirmed", count(Unconfirmed), false),
            (
                "; # failed by the program's own flakiness",
                count(Own),
                false,
            ),
        ];
        for (words, number, is_told) in parts {
            if is_told || number > 0 {
                runs += &words.replace('#', &number.to_string());
            }
        }
        runs
    }
}

fn surest<'a>(failures: &[Failed<'a>]) -> Failed<'a> {
    let doubt = |(result, it): &&Failed<'_>| (!result.reached, it.tries - it.failed, it.failed < 2);
    *failures
        .iter()
        .min_by_key(doubt)
        .expect("a group has a failure")
}

/// In the order of first sight.
fn grouped<T, K: PartialEq>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        match groups.iter_mut().find(|group| key(&group[0]) == key(&item)) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}
