use super::choice::Extent;
use super::repeats::CALLS;
use super::*;
use crate::model::call::{CALL_API, Callee};
use crate::model::fault::Action;
use crate::model::input::{Feed, Input};
use crate::model::kafka::{Api, TopicPartition};
use crate::model::process::{Process, Standing};
use crate::model::request::{Cue, GroupProtocol, RequestSummary, Session};
use crate::sweep::run::recording::Recording;

#[test]
fn an_id_is_named_only_where_a_rule_can_tell_its_requests_apart() {
    let mut census = Census::default();
    for (api, id) in [
        (Api::InitProducerId, Some("a")),
        (Api::InitProducerId, None),
        (Api::Heartbeat, None),
        (Api::EndTxn, Some("b")),
        (Api::EndTxn, Some("a")),
        (Api::EndTxn, Some("b")),
        (Api::AddOffsetsToTxn, Some("a")),
    ] {
        let mut request = RequestSummary::new(api, Session::new(1));
        request.transactional_ids.extend(id.map(Into::into));
        census.note(&request, 0);
    }
    let choice = Choice::of(&["request-lost".into()], Default::default()).unwrap();
    let lost = cases(&census, &census, &choice).0;
    assert_eq!(
        lost.iter()
            .map(|case| case.rules(1, 1, 1)[0].fault.to_string())
            .collect::<Vec<_>>(),
        [
            "drop-request api=InitProducerId",
            "drop-request api=InitProducerId skip=1",
            "drop-request api=EndTxn transactional_id=b",
            "drop-request api=EndTxn transactional_id=b skip=1",
            "drop-request api=EndTxn transactional_id=a",
            "drop-request api=AddOffsetsToTxn",
        ]
    );
}

/// A clean run in which each instance reads a partition of `orders` in its group, writes to `out`, and commits.
struct Service {
    groups: &'static [&'static str],
    input: &'static str,
    commits_after_ms: u32,
    is_a_member: bool,
    can_lose_a_broker: bool,
}

const TWO: Service = Service {
    groups: &["app", "app"],
    input: "a\nb\nc",
    commits_after_ms: 10,
    is_a_member: true,
    can_lose_a_broker: true,
};

impl Service {
    fn census(&self) -> Census {
        let mut census = Census::default();
        for (round, api) in [Api::JoinGroup, Api::OffsetFetch]
            .into_iter()
            .chain([Api::Fetch, Api::Produce, Api::OffsetCommit].repeat(3))
            .enumerate()
        {
            for (process, group) in self.groups.iter().enumerate() {
                let mut request = RequestSummary::new(
                    api,
                    Session {
                        process,
                        ..Session::new(1)
                    },
                );
                let topic = if api == Api::Produce { "out" } else { "orders" };
                request.add_partitions([TopicPartition::new(topic, process as i32)].into_iter());
                request.add_group(group);
                request.cue = (api == Api::Fetch).then_some(Cue::Delivery);
                request.acks = (api == Api::Produce).then_some(-1);
                request.member =
                    (self.is_a_member && api != Api::Produce).then_some(GroupProtocol::Classic);
                census.note(&request, round as u32 * self.commits_after_ms / 2);
            }
        }
        let instances = 0..self.groups.len() as u16;
        census.note_processes(&Vec::from_iter(
            instances.map(|it| Process::of_service(0, it)),
        ));
        let file = if self.input.starts_with('{') {
            "in.jsonl"
        } else {
            "in.txt"
        };
        let mut feed = Feed::new(
            &Input::read("orders", file, self.input.as_bytes()).unwrap(),
            3,
        );
        feed.written = feed.instalments_left();
        let standing = Standing {
            feeds: vec![feed],
            can_lose_a_broker: self.can_lose_a_broker,
            ..Standing::default()
        };
        census.topology.note_end(&standing, &Recording::default());
        census
    }

    fn cases(&self, names: &str) -> Vec<Case> {
        let extent = Extent {
            instances: self.groups.len() as u16,
            has_input: true,
            ..Extent::default()
        };
        let choice =
            Choice::of(&Vec::from_iter(names.split(',').map(String::from)), extent).unwrap();
        cases(&self.census(), &self.census(), &choice).0
    }

    fn plan(&self, names: &str) -> Vec<String> {
        self.cases(names).iter().map(Case::to_string).collect()
    }
}

#[test]
fn every_case_has_a_name_that_gives_it_back_and_rules_that_users_could_write() {
    let service = Service {
        input: "{\"value\":{\"id\":1}}\n{\"value\":{\"id\":2}}",
        commits_after_ms: 5000,
        ..TWO
    };
    let (cases, mut families) = (service.cases("+bad-records,+replicas"), BTreeSet::new());
    for case in &cases {
        let words = |case: &Case| {
            Vec::from_iter(case.rules(3000, 4, 1).iter().map(|it| it.fault.to_string()))
        };
        let named = Case::named(&case.to_string(), &Choice::default()).unwrap();
        assert_eq!(words(&named), words(case), "{case}");
        for rule in case.rules(3000, 4, 1) {
            rule.fault.check().unwrap();
            assert_eq!(rule.fault.to_string().parse().as_ref(), Ok(&rule.fault));
            assert!(rule.fault.after.is_none_or(|id| (4..rule.id).contains(&id)));
            families.insert(rule.kind.family());
        }
    }
    assert_eq!(families.len(), 12);
    assert_eq!(
        BTreeSet::from_iter(cases.iter().map(Case::to_string)).len(),
        cases.len()
    );
}

#[test]
fn an_instance_leaves_only_where_another_takes_over() {
    const MOVES: &str = "instance-joins,instance-leaves,rolling-restart";
    assert_eq!(TWO.plan(MOVES).len(), 3);
    for groups in [&["app"][..], &["one", "other"]] {
        let service = Service { groups, ..TWO };
        assert_eq!(service.plan(MOVES), [""; 0]);
        let takeover = "Input #2, member evicted; then OffsetFetch #1, slow reply";
        assert!(service.plan("slow-reply").contains(&takeover.into()));
    }
}

#[test]
fn a_broker_is_lost_only_where_the_cluster_can_do_without_it() {
    let planned = ["Delivery orders #1", "Produce out/0 #2", "OffsetCommit #2"];
    assert_eq!(
        TWO.plan("broker-lost"),
        planned.map(|it| format!("{it}, broker lost"))
    );
    assert!(
        Service {
            can_lose_a_broker: false,
            ..TWO
        }
        .plan("broker-lost,election")
        .is_empty()
    );
}

#[test]
fn a_backlog_is_struck_at_its_first_commit_and_midway_but_by_no_fault_that_was_taken_out() {
    let seconds = |service: Service, names| {
        Vec::from_iter(service.cases(names).iter().map(|it| it.last().to_string()))
    };
    assert_eq!(
        seconds(TWO, "backlog,-deploy,-groups"),
        [
            "OffsetCommit #1, client killed after",
            "OffsetCommit #4, client killed after"
        ]
    );
    let timed = || Service {
        commits_after_ms: 5000,
        ..TWO
    };
    assert_eq!(seconds(timed(), "backlog").len(), 8);
    assert!(
        seconds(timed(), "backlog,-crash")
            .iter()
            .all(|it| !it.contains("killed"))
    );
}

#[test]
fn a_partition_is_added_when_a_record_can_go_there_and_a_group_would_read_it() {
    assert_eq!(TWO.plan("topics"), ["Input orders #2, partition added"]);
    let one_key = "{\"key\":\"k\",\"value\":1}\n{\"key\":\"k\",\"value\":2}";
    assert_eq!(
        Service {
            input: one_key,
            ..TWO
        }
        .plan("topics"),
        ["Input orders #1, partition added"]
    );
    assert!(
        Service {
            is_a_member: false,
            ..TWO
        }
        .plan("topics")
        .is_empty()
    );
}

#[test]
fn a_plus_adds_to_the_default_and_a_family_that_cannot_strike_is_refused() {
    let default = TWO.plan("-instance-joins").len() + 1;
    assert_eq!(TWO.plan("+bad-records").len(), default + 3);
    assert_eq!(TWO.plan("instance-joins,+tombstone").len(), 2);
    for (name, advice) in [
        ("deploy", "--service"),
        ("+bad-records", "--input"),
        ("+nonsense", "does not know"),
    ] {
        let refusal = Choice::of(&[name.into()], Extent::default()).err().unwrap();
        assert!(refusal.to_string().contains(advice), "{refusal}");
    }
}

/// A clean run of one service. Each of its steps is a delivery, or else a call to `DB`, of which `?` has no name.
fn calls(steps: &[&str]) -> Census {
    let mut census = Census::default();
    for step in steps {
        let mut request = RequestSummary::new(CALL_API, Session::new(1));
        if *step == "delivery" {
            (request.api, request.cue) = (Api::Fetch, Some(Cue::Delivery));
            request.add_topic("orders");
        } else {
            let name = (*step != "?").then(|| (*step).into());
            request.callee = Some(Callee {
                proxy: "DB".into(),
                name,
            });
        }
        census.note(&request, 0);
    }
    census.note_processes(&[Process::of_service(0, 0)]);
    census
}

fn plan_of_calls(first: &[&str], second: &[&str], names: &str) -> Vec<String> {
    let extent = Extent {
        instances: 2,
        has_proxy: true,
        ..Extent::default()
    };
    let choice = Choice::of(&Vec::from_iter(names.split(',').map(String::from)), extent).unwrap();
    let mut census = calls(first);
    census.merge(&calls(second));
    let name = |case: &Case| {
        let rule = &Case::named(&case.to_string(), &choice)
            .unwrap()
            .rules(1, 1, 1)[0]
            .fault;
        assert_eq!(
            (rule.check(), rule),
            (Ok(()), &case.rules(1, 1, 1)[0].fault)
        );
        case.to_string()
    };
    cases(&census, &census, &choice)
        .0
        .iter()
        .map(name)
        .collect()
}

#[test]
fn calls_are_points_and_only_those_at_work_are_frozen_or_slowed() {
    let steps = ["CREATE", "delivery", "POST /orders/:id"];
    assert_eq!(
        plan_of_calls(&steps, &steps, "dependency,client-frozen-before"),
        [
            "Call DB CREATE #1, call lost",
            "Call DB CREATE #1, call reply lost",
            "Call DB POST /orders/:id #1, client frozen before",
            "Call DB POST /orders/:id #1, call lost",
            "Call DB POST /orders/:id #1, call reply lost",
            "Call DB POST /orders/:id #1, call fails",
            "Call DB POST /orders/:id #1, call keeps failing",
            "Call DB POST /orders/:id #1, call late",
            "Call DB POST /orders/:id #1, dependency down",
        ]
    );
    assert!(plan_of_calls(&steps, &steps, "crash,zombie,deploy").len() > 6);
}

#[test]
fn calls_whose_names_do_not_repeat_are_counted_and_a_poll_is_not_followed_for_ever() {
    let counted = ["Call DB #1, call lost"];
    assert_eq!(
        plan_of_calls(&["PUT /abc"], &["PUT /xyz"], "call-lost"),
        counted
    );
    assert_eq!(plan_of_calls(&["?"], &["?", "?"], "call-lost"), counted);
    let polls = plan_of_calls(&["SELECT"; 500], &["SELECT"; 190], "call-lost");
    assert_eq!(
        (polls.len(), &*polls[CALLS - 1]),
        (CALLS, "Call DB SELECT #190, call lost")
    );
}

/// A service that does this for each record, and the `rare` thing for one of them.
fn records(count: usize, each: &[&'static str], rare: Option<usize>) -> Census {
    let record = |at| {
        [
            &["delivery"][..],
            if Some(at) == rare { &["REFUND"] } else { &[] },
            each,
        ]
        .concat()
    };
    calls(&Vec::from_iter((0..count).flat_map(record)))
}

fn plan_of(census: &Census, names: &str) -> Vec<Case> {
    let extent = Extent {
        instances: 2,
        has_proxy: true,
        ..Extent::default()
    };
    let choice = Choice::of(&Vec::from_iter(names.split(',').map(String::from)), extent).unwrap();
    cases(census, census, &choice).0
}

#[test]
fn the_plan_does_not_grow_with_the_input() {
    let [few, more, most] = [30, 300, 10_000]
        .map(|it| plan_of(&records(it, &["INSERT", "COMMIT"], None), "+basic").len());
    assert!(
        more * 10 <= few * 13 && most == more,
        "{few}, {more}, {most}"
    );
}

#[test]
fn a_note_counts_the_repeats_that_no_fault_strikes() {
    let note = |count| {
        let census = records(count, &["INSERT"], None);
        let extent = Extent {
            has_proxy: true,
            ..Extent::default()
        };
        let choice = Choice::of(
            &[
                "call-lost".into(),
                "call-late".into(),
                "client-killed-after".into(),
            ],
            extent,
        );
        cases(&census, &census, &choice.unwrap()).1.concat()
    };
    let long = note(300);
    assert!(
        long.contains("are 32 of 300 for Call DB INSERT. That leaves 268 repeats without any"),
        "{long}"
    );
    assert_eq!([note(3), note(12)], ["", ""]);
}

#[test]
fn a_point_is_struck_again_where_the_trace_shows_it_in_another_situation() {
    let plan = |rare| {
        let cases = plan_of(&records(300, &["COMMIT"], rare), "client-killed-after");
        let commits = cases.iter().filter(|it| it.to_string().contains("COMMIT"));
        Vec::from_iter(commits.map(|it| it.last().ordinal))
    };
    assert_eq!(plan(None), [1, 2, 300]);
    assert_eq!(plan(Some(76)), [1, 2, 77, 300]);
}

/// Where a fault of a run of 300 records strikes in the fifth lap, after four plain ones of 12.
fn placed(fault: &str, refund: Option<usize>) -> Option<String> {
    let [plain, lap] = [None, refund].map(|rare| records(12, &["COMMIT"], rare));
    let case = Case::named(&format!("Call DB COMMIT {fault}"), &Choice::default()).unwrap();
    let placed = case.placed(
        &records(300, &["COMMIT"], Some(76)),
        &[&plain, &plain, &plain, &plain, &lap],
        false,
    )?;
    Some(placed.last().point().replace("Call DB COMMIT ", ""))
}

#[test]
fn a_fault_takes_a_lap_only_where_that_has_its_situation() {
    assert_eq!(placed("#77, client killed after", None), None);
    assert_eq!(
        placed("#77, client killed after", Some(2)).unwrap(),
        "#3 in lap 5"
    );
    assert_eq!(
        placed("#2, client killed after", None).unwrap(),
        "#2 in lap 5"
    );
    assert_eq!(
        placed("#300, client killed after", None).unwrap(),
        "#12 in lap 5"
    );
}

#[test]
fn a_fault_that_strikes_record_after_record_keeps_to_its_own() {
    assert_eq!(placed("#52, call lost", None).unwrap(), "#4 in lap 5");
    for other in [4, 48, 61] {
        assert_eq!(placed(&format!("#{other}, call lost"), None), None);
    }
    let mut census = TWO.census();
    census.is_judged_outside = true;
    let kill = Case::named("OffsetCommit #5, client killed after", &Choice::default()).unwrap();
    assert_eq!(placing::fresh(&[kill], &census, true), [true]);
}

#[test]
fn a_fault_at_the_start_or_before_the_first_commit_gets_a_fresh_start() {
    let cases = TWO.cases("client-killed-before,slow-reply,request-lost,topics");
    let fresh = cases
        .iter()
        .zip(placing::fresh(&cases, &TWO.census(), true));
    assert_eq!(
        Vec::from_iter(fresh.filter(|it| it.1).map(|it| it.0.to_string())),
        [
            "Produce out/0 #1, client killed before",
            "JoinGroup #1, slow reply",
            "OffsetFetch #1, slow reply",
            "Input orders #2, partition added",
        ]
    );
}

#[test]
fn a_service_is_killed_around_each_commit_and_before_each_write_of_a_short_input() {
    let plan = TWO.plan("client-killed-before,client-killed-after");
    let count = |point: &str, side: &str| {
        let own = plan.iter().filter(|it| it.starts_with(point));
        own.filter(|it| it.ends_with(side)).count()
    };
    assert_eq!(count("OffsetCommit", "before"), 6);
    assert_eq!(count("OffsetCommit", "after"), 6);
    assert_eq!(count("Produce", "before"), 6);
    assert_eq!(count("Produce", "after"), 2);
}

#[test]
fn each_write_is_stuck_briefly_and_one_last_write_of_a_topic_for_long() {
    let mut cases = TWO.cases("client-killed-output-stuck");
    let is_long = |case: &mut Case| case.last().kind == FaultKind::KilledOutputLongStuck;
    let long = Vec::from_iter(cases.extract_if(.., is_long));
    assert_eq!((cases.len(), long.len()), (6, 1));
    assert_eq!(
        long[0].to_string(),
        "Produce out/0 #3, client killed output stuck for 36 s"
    );
    for (stall_ms, ms) in [(3000, 36_000), (50_000, 50_000)] {
        let fault = &long[0].rules(stall_ms, 1, 1)[0].fault;
        assert_eq!(fault.actions(), [Action::crash_client().after_ms(ms)]);
        assert_eq!(long[0].waits_ms(stall_ms, 2), u64::from(ms));
    }
}

#[test]
fn a_service_is_killed_once_in_an_open_transaction_and_on_both_sides_of_its_end() {
    let mut census = Census::default();
    for api in [
        Api::AddPartitionsToTxn,
        Api::AddOffsetsToTxn,
        Api::TxnOffsetCommit,
        Api::EndTxn,
    ] {
        let mut request = RequestSummary::new(api, Session::new(1));
        request.add_transactional_id("app");
        census.note(&request, 0);
    }
    census.note_processes(&[Process::of_service(0, 0)]);
    let kills = plan_of(&census, "client-killed-before,client-killed-after");
    assert_eq!(
        Vec::from_iter(kills.iter().map(Case::to_string)),
        [
            "AddPartitionsToTxn #1, client killed before",
            "EndTxn #1, client killed before",
            "EndTxn #1, client killed after",
        ]
    );
}

#[test]
fn a_delivery_is_spared_only_if_the_service_goes_on_to_write_that_very_topic() {
    let run = |read: &str, written: &str| {
        let mut census = Census::default();
        for (api, topic) in [
            (Api::Fetch, read),
            (Api::Produce, written),
            (Api::Produce, written),
        ] {
            let mut request = RequestSummary::new(api, Session::new(1));
            request.add_partitions([TopicPartition::new(topic, 0)].into_iter());
            request.cue = (api == Api::Fetch).then_some(Cue::Delivery);
            census.note(&request, 0);
        }
        census.note_processes(&[Process::of_service(0, 0)]);
        census
    };
    assert!(plan_of(&run("state", "state"), "retriable-error").is_empty());
    let mut renamed = run("orders-1", "out");
    renamed.merge(&run("orders-2", "out"));
    let plan = plan_of(&renamed, "retriable-error");
    assert_eq!(
        Vec::from_iter(plan.iter().map(Case::to_string)),
        ["Delivery * #1, retriable error"]
    );
}
