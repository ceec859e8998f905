//! Takes runs through their steps.
//!
//! A real broker takes seconds to fail and to start. So the runs that have the same failures in the same order share
//! them: each goes up to the next failure, and waits there for the others.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use crate::failures::is_failure;
use crate::script::{Case, Step, Variant};
use crate::session::Session;
use crate::target::{Broker, Shape, Target};

pub const BROKEN: &str = "BROKEN";

pub type Run<'a> = (&'a Case, Variant);

/// The cluster of a run, and the failures that strike it.
pub fn schedule<'a>((case, variant): &Run<'a>) -> (Shape, Vec<&'a String>) {
    let shape = Shape::of(variant);
    let failures = case
        .steps
        .iter()
        .filter(|line| shape.failing.is_some() && is_failure(line));
    let failures = failures.collect();
    (shape, failures)
}

/// The answers to the steps of each run. A step that fails or panics has its reason as the last answer.
pub fn answers(broker: Broker, runs: &[Run]) -> Vec<Vec<String>> {
    let mut queues = BTreeMap::<_, Vec<usize>>::new();
    for (index, run) in runs.iter().enumerate() {
        let (shape, failures) = schedule(run);
        let is_shared = broker == Broker::Kafka && shape.failing.is_some();
        // Runs on three brokers queue for their turn, which should not keep the others waiting.
        let queue = (
            is_shared.then_some((shape.clone(), failures)),
            shape.brokers,
        );
        queues.entry(queue).or_default().push(index);
    }
    let (shared, apart): (Vec<_>, Vec<_>) = queues
        .into_iter()
        .partition(|((shared, _), _)| shared.is_some());
    let done = Mutex::new(BTreeMap::new());
    let perform = |indexes: &[usize]| {
        let answers = together(
            broker,
            &Vec::from_iter(indexes.iter().map(|index| &runs[*index])),
        );
        done.lock()
            .unwrap()
            .extend(indexes.iter().copied().zip(answers));
    };
    concurrently(&apart, 2, |((_, brokers), indexes)| {
        let width = if *brokers > 1 { 4 } else { 24 };
        concurrently(indexes, width, |index| perform(&[*index]));
    });
    for (_, indexes) in shared {
        perform(&indexes);
    }
    done.into_inner().unwrap().into_values().collect()
}

struct Progress<'a> {
    session: Session<'a>,
    steps: &'a [String],
    answers: Vec<String>,
}

fn attempt(step: impl FnOnce() -> String) -> String {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let reason = formatted.or(panic.downcast_ref::<&str>().copied());
        format!("{BROKEN} {}", reason.unwrap_or(""))
    })
}

impl Progress<'_> {
    fn note(&mut self, answer: String) {
        let is_broken = answer.starts_with(BROKEN);
        self.answers.push(answer);
        let length = if is_broken {
            self.steps.len()
        } else {
            self.answers.len().min(self.steps.len())
        };
        self.answers.resize(length, BROKEN.to_owned());
    }

    fn go_to_next_failure(&mut self) {
        let can_fail = self.session.target.can_fail;
        while let Some(line) = self
            .steps
            .get(self.answers.len())
            .filter(|line| !(can_fail && is_failure(line)))
        {
            let answer = attempt(|| self.session.run(line));
            self.note(answer);
        }
    }
}

/// The runs have one schedule.
fn together(broker: Broker, runs: &[&Run]) -> Vec<Vec<String>> {
    let (shape, failures) = schedule(runs[0]);
    let mentions = |text| runs[0].0.steps.iter().any(|step| step.contains(text));
    // On klamm `+whole` moves a coordinator, whose raised epoch would show in the markers of later cases.
    let target = match shape.failing.is_some() || broker == Broker::Klamm && mentions("+whole") {
        true => Target::start(broker, &shape),
        false => Target::shared(broker, &shape),
    };
    let is_alone = mentions("pause ") || mentions("type=4") || shape.allows_everyone.is_some();
    let _turn = target.turn(is_alone);
    let progress = Vec::from_iter(runs.iter().map(|(case, variant)| {
        Mutex::new(Progress {
            session: Session::new(&target, variant),
            steps: &case.steps,
            answers: Vec::new(),
        })
    }));
    let go_on = || concurrently(&progress, 32, |it| it.lock().unwrap().go_to_next_failure());
    let variant = Variant::new();
    let mut own = Session::new(&target, &variant);
    if shape.allows_everyone.is_some() {
        own.run("delete-acls null type=Any pattern=Any operation=Any permission=Any");
    }
    go_on();
    for line in failures {
        let answer = attempt(|| {
            target.strike(&mut own, &Step::parse(line, &variant));
            "done".to_owned()
        });
        for mut run in progress.iter().map(|it| it.lock().unwrap()) {
            run.session.reconnect();
            run.note(answer.clone());
        }
        go_on();
    }
    // A run that has broken off must not leave its broker suspended.
    if let Some(broker) = target.absences().paused.take_if(|_| is_alone) {
        target.signal("-CONT", broker);
    }
    progress
        .into_iter()
        .map(|it| it.into_inner().unwrap().answers)
        .collect()
}

/// Maps in order, on `width` threads, so that the waits for Kafka overlap.
pub fn concurrently<T: Sync, U: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let queue = Mutex::new(items.iter().enumerate());
    let done = Mutex::new(BTreeMap::new());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..width.min(items.len()) {
            scope.spawn(|| {
                while let Some((index, item)) = next() {
                    let result = work(item);
                    done.lock().unwrap().insert(index, result);
                }
            });
        }
    });
    done.into_inner().unwrap().into_values().collect()
}
