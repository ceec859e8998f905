//! Reads a case back from its name.

use super::Case;
use super::choice::Choice;
use super::kind::FaultKind;
use super::planned_fault::PlannedFault;
use super::target::{Subject, Target};
use crate::model::call::Callee;
use crate::model::error::Error;
use crate::model::kafka::Api;

impl Case {
    /// The one that a person has named by this flag or variable.
    pub(crate) fn chosen(by: &str, name: &str, kinds: &Choice) -> Result<Self, Error> {
        Self::named(name, kinds).ok_or_else(|| {
            Error::invalid(format!(
                "{by} is {name:?}, which names no run, as \"Produce orders/0 #2, response lost\" does"
            ))
        })
    }

    /// `kinds` are those of the sweep, which settle a name that two faults share.
    pub(super) fn named(name: &str, kinds: &Choice) -> Option<Self> {
        let faults = name.trim().split("; then ").map(|it| fault(it, kinds));
        let faults: Vec<_> = faults.collect::<Option<_>>()?;
        let is_in_order = |pair: &[PlannedFault]| match (pair[0].lap, pair[1].lap) {
            (Some(first), Some(second)) => first <= second,
            (first, second) => first == second,
        };
        faults.windows(2).all(is_in_order).then_some(Self(faults))
    }
}

fn fault(name: &str, kinds: &Choice) -> Option<PlannedFault> {
    let (point, rest) = name.rsplit_once(" #")?;
    let (ordinal, fault) = rest.split_once(", ")?;
    let (ordinal, lap) = match ordinal.split_once(" in lap ") {
        Some((ordinal, lap)) => (ordinal, Some(lap.parse::<usize>().ok()?.checked_sub(1)?)),
        None => (ordinal, None),
    };
    let (kind, after_ms) = match fault.split_once(", ") {
        Some((kind, later)) => (kind, Some(later.strip_suffix(" ms later")?.parse().ok()?)),
        None => (fault, None),
    };
    let tried = FaultKind::displayed_as(kind).rfind(|kind| kinds.has(*kind));
    Some(PlannedFault {
        target: target(point)?,
        ordinal: ordinal.parse().ok().filter(|ordinal| *ordinal > 0)?,
        kind: tried.or(FaultKind::displayed_as(kind).next_back())?,
        after_ms,
        lap,
    })
}

fn target(name: &str) -> Option<Target> {
    let (api, subject) = name.split_once(' ').unwrap_or((name, ""));
    let api = match api {
        "Input" => return Some(Target::input((!subject.is_empty()).then(|| subject.into()))),
        "Call" => {
            let (proxy, name) = subject
                .split_once(' ')
                .map_or((subject, None), |it| (it.0, Some(it.1.into())));
            return Some(Target::call(Callee {
                proxy: proxy.into(),
                name,
            }));
        }
        "Delivery" => Api::Fetch,
        _ => api.parse().ok()?,
    };
    let topic = |topic: &str| (topic != "*").then(|| topic.into());
    let subject = match api {
        Api::Fetch => Subject::Partition(topic(subject), None),
        Api::Produce => match subject.split_once('/')? {
            (name, "*") => Subject::Partition(topic(name), None),
            (name, index) => Subject::Partition(topic(name), Some(index.parse().ok()?)),
        },
        _ if subject.is_empty() => Subject::Any,
        Api::Metadata => Subject::Partition(topic(subject), None),
        _ if api.selectors().contains(&"transactional_id") => Subject::Transaction(subject.into()),
        _ => Subject::Group(subject.into()),
    };
    Some(Target { api, subject })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::plan::choice::Extent;

    #[test]
    fn a_name_gives_back_its_rules() {
        let kinds = Choice::of(&[], Extent::default()).unwrap();
        for (name, rules) in [
            (
                "Produce orders/1 #2, response lost",
                "drop-response api=Produce topic=orders partition=1 skip=1",
            ),
            ("Produce */* #1, request lost", "drop-request api=Produce"),
            (
                "EndTxn a #1, b #1, request lost",
                "drop-request api=EndTxn transactional_id=\"a #1, b\"",
            ),
            (
                "OffsetCommit g #1, request lost; then InitProducerId #2, response lost",
                "drop-request api=OffsetCommit group=g; drop-response api=InitProducerId skip=1",
            ),
            (
                "Delivery orders #1, rebalance, 7 ms later",
                "observe api=Fetch topic=orders delivery=true then=rebalance then.after_ms=7",
            ),
            (
                "Input #2, instance leaves; then OffsetFetch g #1, slow reply",
                "observe input=true skip=1 then=stop-client then.restart=false; \
                 delay-response api=OffsetFetch group=g after=1 ms=1 then=write-input",
            ),
            (
                "Metadata orders #2, no leader",
                "delay-request api=Metadata topic=orders skip=1 ms=0 then=remove-leader,restore-leaders \
                 then.1.partition=0 then.2.after_ms=1",
            ),
        ] {
            let case = Case::named(name, &kinds).unwrap();
            let all = case.rules(1, 1, 1).into_iter().map(|rule| rule.fault);
            assert_eq!(
                Vec::from_iter(all.map(|it| it.to_string())).join("; "),
                rules
            );
            assert_eq!(case.to_string(), name);
        }
        for name in [
            "",
            "EndTxn #0, refused",
            "EndTxn #1, lost",
            "Produce t #1, refused",
        ] {
            assert!(Case::named(name, &kinds).is_none(), "{name}");
        }
    }

    #[test]
    fn a_late_commit_may_be_given_up_only_where_the_sweep_allowed_that() {
        let may_give_up = |family: &str| {
            let kinds = Choice::of(&[family.into()], Extent::default()).unwrap();
            let case = Case::named("EndTxn #1, response late", &kinds).unwrap();
            case.last().kind.allows_giving_up()
        };
        assert!(may_give_up("broker") && !may_give_up("basic"));
    }
}
