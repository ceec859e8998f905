//! A sweep as JUnit's XML, in which each run is a test.

use super::Summary;
use super::outcome::{CaseResult, RunOutcome};
use crate::model::error::Error;
use crate::model::wording::{joined, markup};

struct Test {
    name: String,
    seconds: f64,
    /// The tag of its result and the message, unless it has passed.
    mark: Option<(&'static str, String)>,
    details: String,
}

impl Test {
    fn of(result: &CaseResult) -> Self {
        let failure = result.failure.as_ref();
        let cause = failure.map(|it| it.cause()).unwrap_or_default();
        let explained =
            failure.map(|it| format!("{}\n{result}", it.explanations(&result.case).join("\n")));
        Self {
            name: result.case.to_string(),
            seconds: result.took.as_secs_f64(),
            mark: match result.outcome() {
                RunOutcome::Failed => Some(("failure", cause)),
                RunOutcome::Own | RunOutcome::Undecided | RunOutcome::Unconfirmed => {
                    Some(("error", cause))
                }
                RunOutcome::Accepted => Some(("skipped", format!("accepted: {cause}"))),
                RunOutcome::NotReached => Some(("skipped", "the fault never fired".into())),
                RunOutcome::GaveUp | RunOutcome::Passed => None,
            },
            details: explained.unwrap_or(result.outcome().to_string()),
        }
    }

    fn without_verdict(why: &Error) -> Self {
        Self {
            name: "the sweep has a verdict".into(),
            seconds: 0.0,
            mark: Some(("error", why.to_string())),
            details: String::new(),
        }
    }

    fn xml(&self, class: &str) -> String {
        let details = markup(&self.details);
        let body = match &self.mark {
            None => format!("<system-out>{details}</system-out>"),
            Some((tag, message)) => {
                format!("<{tag} message=\"{}\">{details}</{tag}>", markup(message))
            }
        };
        let name = markup(&self.name);
        format!(
            "    <testcase classname=\"{class}\" name=\"{name}\" time=\"{:.3}\">{body}</testcase>\n",
            self.seconds
        )
    }
}

/// `problem` is why the sweep has no verdict. It has no summary if that came before its first fault.
pub(crate) fn junit(program: &str, summary: Option<&Summary>, problem: Option<&Error>) -> String {
    let results = summary.iter().flat_map(|it| &it.results);
    let tests = Vec::from_iter(
        results
            .map(Test::of)
            .chain(problem.map(Test::without_verdict)),
    );
    let marks = tests.iter().filter_map(|test| test.mark.as_ref());
    let count = |wanted| marks.clone().filter(|(tag, _)| *tag == wanted).count();
    let name = markup(program);
    let totals = format!(
        "tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{:.3}\"",
        tests.len(),
        count("failure"),
        count("error"),
        count("skipped"),
        tests.iter().fold(0.0, |sum, test| sum + test.seconds)
    );
    let cases = joined(tests.iter().map(|test| test.xml(&name)), "");
    let outputs = summary.iter().flat_map(|it| &it.terms.outputs);
    let terms = outputs.map(|it| {
        format!(
            "      <property name=\"terms.{}\" value=\"{}\"/>\n",
            markup(&it.name),
            markup(&it.words())
        )
    });
    let terms = joined(terms, "");
    let words = markup(summary.map(Summary::to_string).unwrap_or_default().trim());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{name}\" {totals}>\n\
         \x20   <properties>\n{terms}    </properties>\n\
         {cases}    <system-out>{words}</system-out>\n  </testsuite>\n</testsuites>\n"
    )
}
