//! One service that reads two records in a group, and for how long it is then waited for.

use super::finish::advance;
use super::work::{Look, NextStep, Work};
use super::*;
use crate::model::call::{CALL_API, Callee};
use crate::model::kafka::{Api, TopicPartition};
use crate::model::process::{Condition, GroupStanding, Process, Standing};
use crate::model::request::{Cue, RequestSummary, Session};

#[derive(Default)]
struct Scene {
    committed: i64,
    /// Set for a share group.
    handed_out: Option<i64>,
    owes: bool,
    has_files: bool,
    /// Those beside its reading.
    requests: Vec<RequestSummary>,
    /// If set, the service has closed all its connections, after a fault or without one.
    is_struck: Option<bool>,
}

fn end_of(services: Services, committed: i64, owes: bool) -> (Result<NextStep, String>, u64) {
    let scene = Scene {
        committed,
        owes,
        ..Scene::default()
    };
    scene.end(services)
}

impl Scene {
    /// Gives the last step, and after how many whole seconds it came.
    fn end(self, services: Services) -> (Result<NextStep, String>, u64) {
        self.watch(services, |_, _| ())
    }

    fn watch(
        self,
        services: Services,
        mut see: impl FnMut(&Work, Duration),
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
        self.requests.iter().for_each(|it| work.note(it));
        let group = GroupStanding {
            is_stable: true,
            generation: 1,
            members: vec![(0, vec![id.clone()])],
            subscriptions: [id.topic.clone()].into(),
            offsets: [(id.clone(), self.committed)].into(),
            handed_out: self
                .handed_out
                .iter()
                .map(|next| (id.clone(), *next))
                .collect(),
            is_start_assumed: false,
            holders: [].into(),
            unlocks: 0,
        };
        let standing = Standing {
            conditions: vec![Condition::Running],
            ends: [(id, 2)].into(),
            groups: [("app".into(), group)].into(),
            signed_off: self.is_struck.iter().map(|_| 0).collect(),
            ..Standing::default()
        };
        for time in (0..2000).map(|tick| Duration::from_millis(100 * tick)) {
            see(&work, time);
            match advance(work.at(time), &standing, self.is_struck == Some(true)) {
                Ok(NextStep::Wait) => {}
                Ok(NextStep::Look) => work.note_look(Look {
                    time,
                    lines: Vec::new(),
                    debts: self.owes.then(String::new),
                    unacknowledged: 0,
                    has_files: self.has_files,
                }),
                last => return (last.map_err(|it| it.to_string()), time.as_secs()),
            }
        }
        panic!("it never ends");
    }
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
fn a_run_looks_bad_long_before_it_has_waited_out_a_loss_or_a_hang() {
    for (committed, owes, since) in [
        (2, false, None),
        (1, false, None),
        (2, true, Some(10)),
        (1, true, Some(60)),
    ] {
        let scene = Scene {
            committed,
            owes,
            has_files: true,
            ..Scene::default()
        };
        let mut first = None;
        _ = scene.watch(later(), |work, now| {
            first = first.or(work.looks_bad(now).then_some(now.as_secs()))
        });
        assert_eq!(first, since, "{committed} {owes}");
    }
}

#[test]
fn a_share_group_is_done_only_when_all_is_acknowledged() {
    for (handed_out, committed, step, seconds) in [
        (2, 2, NextStep::Done, 0),
        (2, 1, NextStep::Stalled, 120),
        (1, 1, NextStep::Stalled, 120),
    ] {
        let scene = Scene {
            committed,
            handed_out: Some(handed_out),
            ..Scene::default()
        };
        assert_eq!(scene.end(later()), (Ok(step), seconds));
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
    let again = with(Patience::Brief);
    assert_eq!(end_of(again, 1, true), (Ok(NextStep::Stalled), 35));
}

#[test]
fn after_a_fault_nobody_waits_out_the_session_of_a_client_that_has_shut_down() {
    let end = |is_struck| {
        let scene = Scene {
            committed: 1,
            owes: true,
            is_struck: Some(is_struck),
            ..Scene::default()
        };
        scene.end(later())
    };
    assert_eq!(end(true), (Ok(NextStep::EndSessions(0)), 5));
    assert_eq!(end(false), (Ok(NextStep::Stalled), 120));
}

#[test]
fn a_run_that_lingers_for_its_check_waits_although_nothing_is_owed() {
    let lingering = Services {
        patience: Patience::Lingering(LONG_PATIENCE),
        ..later()
    };
    assert_eq!(end_of(lingering, 2, false), (Ok(NextStep::Done), 85));
}

/// For how many seconds records are waited for whose input is committed.
fn wait(services: Services, has_files: bool, calls: &[Option<&str>], writes: bool) -> u64 {
    let call = |name: &Option<&str>| {
        let mut request = RequestSummary::new(CALL_API, Session::new(1));
        request.callee = Some(Callee {
            proxy: "DB".into(),
            name: name.map(Into::into),
        });
        request
    };
    let mut write = RequestSummary::new(Api::Produce, Session::new(1));
    write.add_topic("out");
    let scene = Scene {
        committed: 2,
        owes: true,
        has_files,
        requests: calls
            .iter()
            .map(call)
            .chain(writes.then_some(write))
            .collect(),
        ..Scene::default()
    };
    let (step, seconds) = scene.end(services);
    assert_eq!(step, Ok(NextStep::Done));
    seconds
}

#[test]
fn what_may_be_stored_is_waited_for_long() {
    let (insert, select) = (Some("INSERT jobs"), Some("SELECT jobs"));
    let prints = || Services {
        has_printed_output: true,
        ..later()
    };
    let relays = Services {
        habits: Some(Habits {
            is_late: true,
            ..Habits::default()
        }),
        ..later()
    };
    assert_eq!(wait(later(), true, &[], true), 85);
    assert_eq!(wait(later(), false, &[insert], true), 85);
    assert_eq!(wait(relays, false, &[], true), 85);
    assert_eq!(wait(prints(), false, &[], false), 85);
    assert_eq!(wait(prints(), false, &[insert, select], false), 85);
    assert_eq!(wait(prints(), false, &[None], false), 85);

    assert_eq!(wait(later(), false, &[], true), 10);
    assert_eq!(wait(prints(), false, &[insert, insert], false), 10);
}

fn with(patience: Patience) -> Services {
    Services {
        patience,
        ..later()
    }
}

#[test]
fn what_came_of_the_long_wait_counts_for_more_than_any_sign() {
    assert_eq!(wait(with(Patience::Long), false, &[], true), 85);
    assert_eq!(wait(with(Patience::Spent), true, &[], true), 10);
    assert_eq!(
        end_of(with(Patience::Long), 2, false),
        (Ok(NextStep::Done), 0)
    );
}

#[test]
fn a_run_that_had_the_long_wait_is_never_taken_back() {
    assert!(later().were_hurried(PATIENCE));
    assert!(!later().were_hurried(LONG_PATIENCE));
    // It may end early for another reason, and would do so each time.
    assert!(!with(Patience::Long).were_hurried(PATIENCE));
}
