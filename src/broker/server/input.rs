//! The `--input` that is still to come, and the actions that write it otherwise than usual.

use std::collections::BTreeMap;

use super::Server;
use crate::model::error::Error;
use crate::model::fault::{Action, Verb};
use crate::model::input::{self, Feed, Flaw, Growth, Input, Placed};
use crate::model::kafka::{Api, Offset, TopicPartition};
use crate::model::process::InputChanges;
use crate::model::request::{Cue, RequestSummary, Session};
use crate::observe::trace::Cause;

#[derive(Default)]
pub(super) struct Feeder {
    pub feeds: Vec<Feed>,
    pub changes: InputChanges,
    /// Whether the rules have seen the instalment that is due.
    is_announced: bool,
}

fn unwritable(topic: &str) -> Error {
    Error::invalid(format!(
        "--input: a partition of {topic} has no leader, or too few followers that keep up"
    ))
}

impl Server {
    /// Creates the topics that are missing, and refuses a record that its topic would.
    pub(crate) fn load_inputs(
        &mut self,
        inputs: &[Input],
        most_instalments: usize,
    ) -> Result<(), Error> {
        let result = inputs
            .iter()
            .try_for_each(|it| self.engine.prepare_input(it));
        self.feeder.feeds = Vec::from_iter(inputs.iter().map(|it| Feed::new(it, most_instalments)));
        self.settle();
        result
    }

    /// Writes the next instalment of these inputs, where their partitions can take it. If a rule fires instead,
    /// that is left for the next call. Gives whether anything has happened.
    pub(crate) fn feed(&mut self, due: &[usize]) -> Result<bool, Error> {
        let mut result = Ok(self.announce(due));
        if result.as_ref().is_ok_and(|has_fired| !has_fired) {
            result = due.iter().try_fold(false, |any, &feed| {
                let placed = self.place(feed, 1);
                Ok(self.write(feed, 1, &placed)?.is_some() || any)
            });
        }
        self.settle();
        result
    }

    /// For a program that finds its input there.
    pub(crate) fn feed_all(&mut self) -> Result<(), Error> {
        let all = Vec::from_iter(0..self.feeder.feeds.len());
        if !all.is_empty() {
            self.announce(&all);
        }
        let result = self.write_each(usize::MAX);
        self.settle();
        result
    }

    /// Gives whether a rule has fired.
    fn announce(&mut self, due: &[usize]) -> bool {
        if std::mem::replace(&mut self.feeder.is_announced, true) {
            return false;
        }
        let mut cue = RequestSummary::new(
            Api::Produce,
            Session::new(self.engine.brokers().controller()),
        );
        cue.cue = Some(Cue::Input);
        for feed in due {
            cue.add_topic(&self.feeder.feeds[*feed].input.topic);
        }
        let mut topics = cue.partitions.iter();
        if let Some((group, process)) =
            topics.find_map(|(topic, _)| self.engine.groups().reader_of(topic))
        {
            cue.groups.push(group);
            cue.session.process = process;
        }
        let fired = self.faults.fire(&cue);
        self.record_faults(&fired, &cue);
        self.run_actions(&fired, &cue);
        !fired.is_empty()
    }

    pub(super) fn act_on_input(&mut self, action: &Action) -> Result<(), Error> {
        if action.verb == Verb::WriteInput {
            return self.write_each(if action.all == Some(true) {
                usize::MAX
            } else {
                1
            });
        }
        let topic = action.needs("topic", action.topic.as_deref())?;
        let mut feeds = self.feeder.feeds.iter();
        let feed = feeds.position(|it| *it.input.topic == *topic && it.instalments_left() > 0);
        match (action.verb, feed) {
            (Verb::AddPartition, None) => self.engine.add_partition(topic).map(drop),
            (Verb::AddPartition, Some(feed)) => self.write_to_a_new_partition(feed),
            (_, Some(feed)) => self.write_bad_records(feed, action),
            (_, None) => Err(Error::invalid(format!("no --input is left for {topic}"))),
        }
    }

    fn write_to_a_new_partition(&mut self, feed: usize) -> Result<(), Error> {
        let all = self.feeder.feeds.clone();
        let is_subscribed = |it: &Feed| self.engine.groups().reader_of(&it.input.topic).is_some();
        let growth = Growth::of(feed, &all, is_subscribed);
        for &feed in &growth.grown {
            let left = all[feed].instalments_left();
            let mut placed = self.place(feed, left);
            let added = self.engine.add_partition(&all[feed].input.topic)?;
            let moved = placed.iter_mut().filter(|(_, record)| growth.moves(record));
            moved.for_each(|(partition, _)| *partition = added.partition);
            self.feeder.changes.added_partitions.insert(added);
            self.write(feed, left, &placed)?;
        }
        Ok(())
    }

    /// They go to the partition that gets the most records, behind its first unless that is its only one.
    fn write_bad_records(&mut self, feed: usize, action: &Action) -> Result<(), Error> {
        let own = self.feeder.feeds[feed].clone();
        let mut placed = self.place(feed, own.instalments_left());
        let mut places = BTreeMap::<i32, Vec<usize>>::new();
        for (place, (partition, _)) in placed.iter().enumerate() {
            places.entry(*partition).or_default().push(place);
        }
        let fullest = places.into_iter().max_by_key(|(_, places)| places.len());
        let (partition, places) = fullest.expect("an instalment has a record");
        let before = usize::from(places.len() > 1);
        let place = places[before];
        let flaw = action.needs("flaw", action.flaw)?;
        let bad = own.input.spoil(&placed[place].1, flaw);
        if bad.is_empty() {
            return Err(Error::invalid("the input has no JSON field to leave out"));
        }
        let count = bad.len();
        placed.splice(
            place..place,
            bad.into_iter().map(|record| (partition, record)),
        );
        let firsts = self.write(feed, own.instalments_left(), &placed)?;
        let first = firsts.ok_or_else(|| unwritable(&own.input.topic))?[&partition];
        let id = TopicPartition::new(own.input.topic, partition);
        self.feeder.changes.may_be_usable |= flaw == Flaw::MissingField;
        let offsets = (first..).skip(before).take(count);
        self.feeder
            .changes
            .bad_records
            .extend(offsets.map(|offset| (id.clone(), offset)));
        Ok(())
    }

    /// At most so many instalments of each input.
    fn write_each(&mut self, most: usize) -> Result<(), Error> {
        (0..self.feeder.feeds.len()).try_for_each(|feed| {
            let count = self.feeder.feeds[feed].instalments_left().min(most);
            let placed = self.place(feed, count);
            let written = self.write(feed, count, &placed)?;
            written
                .map(drop)
                .ok_or_else(|| unwritable(&self.feeder.feeds[feed].input.topic))
        })
    }

    fn place(&self, feed: usize, instalments: usize) -> Placed {
        let feed = &self.feeder.feeds[feed];
        // A topic that the program has deleted takes nothing.
        let topic = self.engine.topics().get(&feed.input.topic);
        feed.place_next(instalments, topic.map_or(1, |it| it.partitions.len()))
    }

    /// Gives each partition's first offset, or `None` if one cannot take its records now. Then none is written.
    fn write(
        &mut self,
        feed: usize,
        instalments: usize,
        placed: &Placed,
    ) -> Result<Option<BTreeMap<i32, Offset>>, Error> {
        let Some(batches) = self
            .engine
            .input_batches(&self.feeder.feeds[feed].input.topic, placed)
        else {
            return Ok(None);
        };
        self.feeder.feeds[feed].written += instalments;
        self.feeder.is_announced = false;
        let (cause, mut firsts) = (self.out().trace.cause.take(), BTreeMap::new());
        let result = batches.into_iter().try_for_each(|batch| {
            self.last_request += 1;
            self.out().trace.cause = Some(Cause {
                request: self.last_request,
                client_id: Some(input::CLIENT_ID.into()),
                process: None,
            });
            let (partition, offset) = self.engine.append_input(batch)?;
            firsts.entry(partition).or_insert(offset);
            Ok(())
        });
        self.out().trace.cause = cause;
        result.map(|()| Some(firsts))
    }
}
