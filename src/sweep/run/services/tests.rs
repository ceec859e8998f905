//! One service that reads two records in a group, and for how long it is then waited for.

use super::finish::advance;
use super::work::{Look, NextStep, Work};
use super::*;
use crate::model::kafka::{Api, TopicPartition};
use crate::model::process::{Condition, GroupStanding, Process, Standing};
use crate::model::request::{Cue, RequestSummary, Session};

/// Gives the last step, and after how many whole seconds it came.
fn end_of(services: Services, committed: i64, owes: bool) -> (Result<NextStep, String>, u64) {
    end_signed_off(services, committed, owes, None)
}

/// With `is_struck`, the service has closed all its connections, after a fault or without one.
fn end_signed_off(
    services: Services,
    committed: i64,
    owes: bool,
    is_struck: Option<bool>,
) -> (Result<NextStep, String>, u64) {
    let id = TopicPartition::new("orders", 0);
    let mut work = Work::new(services, &[Process::of_service(0, 0)], Feeding::AsUsual);
    work.note_start(0);
    for (api, offset, is_delivery) in [
        (Api::JoinGroup, 0, false),
        (Api::OffsetFetch, 0, false),
        (Api::Fetch, 0, false),
        (Api::Fetch, 0, true),
        (Api::Fetch, 2, false),
    ] {
        let mut request = RequestSummary::new(api, Session::new(1));
        request.add_group("app");
        request.add_partitions([id.clone()].into_iter());
        (request.offsets, request.cue) = (vec![offset], is_delivery.then_some(Cue::Delivery));
        work.note(&request);
    }
    let group = GroupStanding {
        is_stable: true,
        generation: 1,
        members: vec![(0, vec![id.clone()])],
        subscriptions: [id.topic.clone()].into(),
        offsets: [(id.clone(), committed)].into(),
    };
    let standing = Standing {
        conditions: vec![Condition::Running],
        ends: [(id, 2)].into(),
        groups: [("app".into(), group)].into(),
        signed_off: is_struck.iter().map(|_| 0).collect(),
        ..Standing::default()
    };
    for time in (0..2000).map(|tick| Duration::from_millis(100 * tick)) {
        match advance(work.at(time), &standing, is_struck == Some(true)) {
            Ok(NextStep::Wait) => {}
            Ok(NextStep::Look) => work.note_look(Look {
                time,
                lines: Vec::new(),
                debts: owes.then(String::new),
                unacknowledged: 0,
            }),
            last => return (last.map_err(|it| it.to_string()), time.as_secs()),
        }
    }
    panic!("it never ends");
}

#[test]
fn a_run_ends_when_nothing_is_owed_and_otherwise_at_a_deadline() {
    let later = |knows_debts| Services {
        knows_debts,
        ..later()
    };
    for (knows_debts, committed, owes, step, seconds) in [
        (true, 2, false, NextStep::Done, 0),
        (true, 2, true, NextStep::Done, 10),
        (true, 1, false, NextStep::Done, 10),
        (true, 1, true, NextStep::Stalled, 120),
        (false, 1, false, NextStep::Done, 85),
    ] {
        assert_eq!(
            end_of(later(knows_debts), committed, owes),
            (Ok(step), seconds)
        );
    }
}

#[test]
fn only_the_first_clean_run_guesses_and_only_if_an_output_will_tell_the_others() {
    let first = |has_printed_output| Services {
        is_first: true,
        has_printed_output,
        ..Services::default()
    };
    assert_eq!(end_of(first(false), 2, false), (Ok(NextStep::Done), 6));
    assert_eq!(end_of(first(true), 1, false), (Ok(NextStep::Done), 35));
    assert!(
        end_of(first(false), 1, false)
            .0
            .unwrap_err()
            .contains("--until is needed")
    );
    assert_eq!(
        end_of(Services::default(), 1, false),
        (Ok(NextStep::Stalled), 120)
    );
}

fn later() -> Services {
    Services {
        habits: Some(Habits::default()),
        knows_debts: true,
        ..Services::default()
    }
}

#[test]
fn a_hang_is_waited_out_in_full_only_once() {
    let again = Services {
        patience: Patience::Brief,
        ..later()
    };
    assert_eq!(end_of(again, 1, true), (Ok(NextStep::Stalled), 35));
}

#[test]
fn after_a_fault_nobody_waits_out_the_session_of_a_client_that_has_shut_down() {
    let end = |is_struck| end_signed_off(later(), 1, true, Some(is_struck));
    assert_eq!(end(true), (Ok(NextStep::EndSessions(0)), 5));
    assert_eq!(end(false), (Ok(NextStep::Stalled), 120));
}

#[test]
fn what_may_be_stored_is_waited_for_long() {
    let patient = Services {
        patience: Patience::Long,
        ..later()
    };
    assert_eq!(end_of(patient.clone(), 2, true), (Ok(NextStep::Done), 85));
    assert_eq!(end_of(patient, 2, false), (Ok(NextStep::Done), 0));
}
