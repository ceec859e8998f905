//! The terms at the end of a lap, and whether a later lap could hide what they would show.

use super::demands::{ANY, Promise};
use super::inputs::Inputs;
use super::output::Unsettled;
use super::requirements::require_whole;
use super::terms::Terms;
use super::verdict::{Culprit, Offence, Verdict};
use crate::observe::finding::FindingKind::{
    self, Changed, Diverted, Duplicate, Extra, Missing, Reordered, Stuck,
};
use crate::sweep::run::recording::Recording;

impl Terms {
    /// Why no run could be judged before its end, if that is so.
    pub(crate) fn forbids_laps(&self) -> Option<String> {
        let is_counted = |count: &u64| (1..ANY).contains(count);
        if self.demands.allow.iter().any(|it| is_counted(&it.2))
            || self.outputs.iter().any(|it| it.spare > 0)
        {
            return Some("--allow or --expect gives a number that counts for one fault".into());
        }
        let late = self.outputs.iter().find(|it| it.at_stop > 0)?;
        Some(format!(
            "some of {} comes only when the services are stopped",
            late.name
        ))
    }

    /// These, for a clean run of other input, as far as it has come.
    pub(crate) fn of_lap(&self, run: &Recording) -> Result<Self, Unsettled> {
        require_whole(&self.demands, run).map_err(|words| Unsettled {
            varies: true,
            ..words.into()
        })?;
        let mut terms = Self {
            demands: self.demands.without_expectations(),
            outputs: Vec::new(),
            notes: Vec::new(),
            readers: self.readers.clone(),
            names: self.names.clone(),
            used: self.used.clone(),
            inputs: Inputs::of(run),
            unfetched: self.unfetched.clone(),
            ..*self
        };
        for like in &self.outputs {
            let logs = self.logs_of(&like.name, &run.logs, usize::MAX);
            // A program deletes what it has read back, as Kafka Streams does, and its other outputs show the rest.
            let is_purged = logs
                .iter()
                .any(|log| log.deleted > 0 && run.reads.has_read(&log.name));
            if !is_purged || self.outputs.len() == 1 {
                let output = terms.learn_output(&like.name, &[run], Some(like));
                terms.outputs.push(output?);
            }
        }
        terms.learn_alternatives();
        Ok(terms)
    }

    /// Whether the program has failed even if the terms rest on one run. An output that has other records in place of
    /// those it lacks may only depend on the order of its input.
    pub(crate) fn is_beyond_doubt(&self, verdict: &Verdict) -> bool {
        let is_traced = |name: &str| {
            let mut own = self.outputs.iter().filter(|it| it.name == name);
            own.any(|it| it.traced() > 0 && it.promise != Promise::LastValue)
        };
        let has_others = |name: &str| {
            let mut all = verdict
                .offences
                .iter()
                .chain(&verdict.doubts)
                .chain(&verdict.tolerated);
            all.any(|it| it.output_if(&[Extra, Changed]) == Some(name))
        };
        verdict
            .offences
            .iter()
            .any(|offence| match &offence.culprit {
                Culprit::Finding(Duplicate, Some(name)) => is_traced(name),
                Culprit::Finding(Missing | Stuck, Some(name)) => {
                    is_traced(name) && !has_others(name)
                }
                Culprit::Finding(Extra | Changed | Diverted | Reordered, _) => false,
                // Work that was cut short fails its check too.
                _ => !verdict.has_hung(),
            })
    }

    /// An output in which this lap would show less than the `first`, although its input is as much again.
    /// There a lost record may look like one of an `earlier` lap.
    pub(crate) fn stale_output(&self, first: &Self, earlier: &Self) -> Option<&str> {
        let mut outputs = self.outputs.iter();
        let stale = outputs.find(|output| {
            let [first, earlier] =
                [first, earlier].map(|it| it.outputs.iter().find(|it| it.name == output.name));
            let is_overwritten = output.is_printed || output.promise == Promise::LastValue;
            let due = first.map_or(0, |it| it.news(None));
            output.news(earlier) < if is_overwritten { due } else { due.min(1) }
        });
        stale.map(|it| it.name.as_str())
    }
}

impl Verdict {
    pub(crate) fn has_passed(&self) -> bool {
        self.offences.is_empty() && self.doubts.is_empty()
    }

    pub(crate) fn has_hung(&self) -> bool {
        self.offences.iter().any(|it| it.timed_out)
    }

    pub(crate) fn lacks_records(&self) -> bool {
        let mut offences = self.offences.iter();
        offences.any(|it| it.output_if(&[Missing, Stuck]).is_some())
    }

    pub(crate) fn fails_only_its_check(&self) -> bool {
        matches!(&self.offences[..], [only] if only.culprit == Culprit::Check && !only.timed_out)
    }

    /// Whether it has failed only for findings of these kinds.
    pub(crate) fn has_only(&self, kinds: &[FindingKind]) -> bool {
        !self.offences.is_empty() && self.offences.iter().all(|it| it.output_if(kinds).is_some())
    }

    /// What the terms allow, and a later loss could hide behind, such as a sum that has overshot.
    pub(crate) fn marks(&self) -> impl Iterator<Item = &Offence> {
        self.tolerated
            .iter()
            .filter(|it| matches!(it.culprit, Culprit::Finding(Extra | Changed | Diverted, _)))
    }

    pub(crate) fn leaves_no_mark(&self) -> bool {
        self.has_passed() && self.marks().next().is_none()
    }

    /// That for which it has not passed.
    pub(crate) fn gravest(&self) -> Option<&Offence> {
        self.offences.first().or(self.doubts.first())
    }
}
