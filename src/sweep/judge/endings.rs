//! What counts against a run for how its command, its services and its check have ended.

use super::debts::lagging;
use super::demands::Promise;
use super::output::OutputTerms;
use super::terms::Terms;
use super::verdict::{Culprit, Offence, Verdict};
use crate::model::wording::quoted;
use crate::sweep::run::recording::Recording;
use crate::sweep::run::{Ending, Form, last_words};

pub(super) const NO_RESTART: &str = "the command could not be started again";

/// The `verdict` has its findings already.
pub(super) fn judge(terms: &Terms, run: &Recording, verdict: &mut Verdict) {
    let mut command = failed(run, Culprit::Command, &run.endings.command);
    if run.gave_up {
        command.take_if(|_| !terms.demands.denies_giving_up);
        command
            .iter_mut()
            .for_each(|it| it.title.insert_str(0, "gave-up: "));
    } else if let Some(Offence {
        title, explanation, ..
    }) = command.take_if(|_| run.was_resumed)
    {
        let words = format!(
            "It had left input uncommitted, so klamm started it once more, and {title}. {explanation}"
        );
        verdict.doubt(Culprit::Command, NO_RESTART.into(), words);
    }
    let mut trouble = run.trouble.clone().and_then(|trouble| {
        Some(Offence {
            timed_out: trouble.timed_out,
            known_fault: trouble.known_fault,
            ..Offence::new(Culprit::Services, trouble.title?, trouble.words)
        })
    });
    verdict.offences.sort_by_key(|it| match it.culprit {
        Culprit::Finding(kind, _) => Some(kind),
        _ => None,
    });
    // What came of a restart says more than that there was a stall.
    verdict
        .offences
        .extend(trouble.take_if(|_| run.last_chance.is_some()));
    let check = failed(run, Culprit::Check, &run.endings.check);
    verdict
        .offences
        .splice(..0, [command, trouble, check].into_iter().flatten());

    let is_exact =
        |output: &&OutputTerms| output.promise == Promise::ExactlyOnce && output.size() > 0;
    let lag = lagging(terms, run).filter(|_| run.form == Form::Test && !run.gave_up);
    if let Some(((group, id), output)) = lag.zip(terms.outputs.iter().find(is_exact)) {
        let words = format!(
            "The test ended without an error, and group {} has not committed all of {id}. Its next start would be \
             given that input again, and klamm cannot start a test once more. Let a failed commit raise its error, \
             give --promise '{}=at-least-once', or use `klamm sweep`.",
            quoted(group),
            output.name
        );
        verdict.doubt(Culprit::Command, "input is left uncommitted".into(), words);
    }
}

fn failed(run: &Recording, culprit: Culprit, ending: &Ending) -> Option<Offence> {
    let name = match run.form {
        Form::Command if culprit == Culprit::Check => "check",
        form => form.noun(),
    };
    match ending {
        Ending::Passed => None,
        Ending::Failed { how, output } => {
            let said = last_words(output).map(|words| format!("The {name} said: {words}"));
            Some(Offence::new(
                culprit,
                format!("the {name} {how}"),
                said.unwrap_or_default(),
            ))
        }
        Ending::TimedOut => {
            let trouble = run.trouble.clone().filter(|_| culprit == Culprit::Command);
            let (words, known_fault) = trouble
                .map(|it| (it.words, it.known_fault))
                .unwrap_or_default();
            let title = format!("the {name} did not end within --timeout");
            Some(Offence {
                timed_out: true,
                known_fault,
                ..Offence::new(culprit, title, words)
            })
        }
    }
}
