//! The core without sockets. Each figure is one whole request, from its frame to its response,
//! with validation, the trace and three replicas.

mod frames;
#[path = "../tests/support/mod.rs"]
mod support;

use std::cell::RefCell;

use bytes::Bytes;
use divan::Bencher;
use kafka_protocol::protocol::Request;
use klamm::internals::{Core, Received};
use klamm::{Action, Cluster, ErrorCode};

use frames::{FULL, NO_PRODUCER, Produce, Producer, TOPIC};
use support::{batch::CODECS, wire};

/// Produce v12 adds its partition to the transaction.
const PRODUCE_VERSION: i16 = 12;
const ID: &str = "transactional";
/// An unoptimised build only checks that the benchmarks run.
const LARGEST: usize = if cfg!(debug_assertions) {
    2_000
} else {
    1_000_000
};

fn main() {
    divan::main();
}

/// A cluster with a connection to each broker, and a transactional producer.
struct Rig {
    core: Core,
    connections: [u64; 3],
    leader: i32,
    producer: Producer,
    /// Its request for each partition.
    writes: Vec<Produce>,
}

impl Rig {
    fn new(partitions: i32) -> Self {
        let mut core = Core::new(Cluster::builder(), frames::now_ms()).unwrap();
        let topic = Action::create_topic().topic(TOPIC).partitions(partitions);
        core.act(&topic.assignment([1, 2, 3])).unwrap();
        core.act(&Action::move_coordinator().transactional_id(ID).broker(1))
            .unwrap();
        let write = |index| Produce::new(PRODUCE_VERSION, Some(ID), index, frames::batch(1));
        let mut rig = Self {
            connections: [1, 2, 3].map(|broker| core.connect(broker).unwrap()),
            core,
            leader: 1,
            producer: NO_PRODUCER,
            writes: (0..partitions).map(write).collect(),
        };
        let response = rig.call(5, &frames::init(Some(ID)));
        rig.producer = (response.producer_id.0, response.producer_epoch);
        rig
    }

    /// Gives the response in pieces, with its length prefix.
    fn send(&mut self, frame: Bytes) -> Vec<Bytes> {
        let connection = self.connections[self.leader as usize - 1];
        self.core.request(connection, frame);
        match self.core.received().next() {
            Some((_, Received::Reply(pieces))) => pieces,
            other => panic!("no response: {other:?}"),
        }
    }

    fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let pieces = self.send(wire::encode(request, version, 0, TOPIC));
        wire::decode::<R>(whole(&pieces), version).1
    }

    fn produce(&mut self, frame: Bytes) -> (i16, i64) {
        frames::produced(&self.send(frame)[0][4..])
    }

    fn append(&mut self, frame: Bytes) {
        assert_eq!(self.produce(frame).0, 0);
    }

    /// Opens a transaction with a batch in every partition.
    fn begin(&mut self) {
        for index in 0..self.writes.len() {
            self.append(frame(&self.writes[index], self.producer, 0));
        }
    }

    fn end(&mut self, committed: bool) {
        let response = self.call(5, &frames::end(ID, self.producer, committed));
        assert_eq!(response.error_code, 0);
        self.producer = (response.producer_id.0, response.producer_epoch);
    }

    /// The broker that [`Rig::fail_over`] elects.
    fn successor(&self) -> i32 {
        self.leader % 3 + 1
    }

    fn fail_over(&mut self) {
        self.leader = self.successor();
        self.core
            .act(&Action::elect_leader().topic(TOPIC).broker(self.leader))
            .unwrap();
    }
}

fn whole(pieces: &[Bytes]) -> Bytes {
    Bytes::from(pieces.concat()).slice(4..)
}

fn template(records: usize) -> Produce {
    Produce::new(PRODUCE_VERSION, None, 0, frames::batch(records))
}

fn frame(produce: &Produce, producer: Producer, sequence: i32) -> Bytes {
    let frame = Bytes::from([&produce.head(producer, sequence), &produce.tail[..]].concat());
    // Slices of a connection's read buffer are already shared, which spares the first clone an allocation.
    frame.clone()
}

fn appends(bencher: Bencher, rig: &mut Rig, produce: &Produce, producer: Producer, records: usize) {
    let mut sequences = (0..).step_by(records);
    bencher
        .with_inputs(|| frame(produce, producer, sequences.next().unwrap()))
        .bench_local_values(|frame| rig.append(frame));
}

/// 16 KiB from `offset`.
fn fetches(bencher: Bencher, rig: &mut Rig, offset: usize) {
    let request = frames::fetch(offset as i64, 16 << 10);
    assert!(!frames::fetched(whole(&rig.send(request.clone()))).is_empty());
    bencher.bench_local(|| rig.send(request.clone()));
}

/// The argument is the number of 100-byte records in the batch.
#[divan::bench_group(sample_count = 200, sample_size = 50)]
mod batch {
    use super::*;

    const RECORDS: [usize; 2] = [1, FULL];

    #[divan::bench(args = RECORDS)]
    fn plain(bencher: Bencher, records: usize) {
        appends(
            bencher,
            &mut Rig::new(1),
            &template(records),
            NO_PRODUCER,
            records,
        );
    }

    #[divan::bench(args = RECORDS)]
    fn idempotent(bencher: Bencher, records: usize) {
        appends(
            bencher,
            &mut Rig::new(1),
            &template(records),
            (7, 0),
            records,
        );
    }

    #[divan::bench(args = RECORDS)]
    fn transactional(bencher: Bencher, records: usize) {
        let mut rig = Rig::new(1);
        let produce = Produce::new(PRODUCE_VERSION, Some(ID), 0, frames::batch(records));
        let producer = rig.producer;
        appends(bencher, &mut rig, &produce, producer, records);
    }

    /// Sends the `nth` batch at `epoch`, after five batches at epoch 1.
    fn after_five(
        bencher: Bencher,
        records: usize,
        epoch: i16,
        nth: usize,
        error: Option<ErrorCode>,
    ) {
        let (mut rig, produce) = (Rig::new(1), template(records));
        for earlier in 0..5 {
            rig.append(frame(&produce, (7, 1), (earlier * records) as i32));
        }
        let request = frame(&produce, (7, epoch), (nth * records) as i32);
        let expected = error.map_or((0, (nth * records) as i64), |error| (error.code(), -1));
        bencher.bench_local(|| assert_eq!(rig.produce(request.clone()), expected));
    }

    #[divan::bench(args = RECORDS)]
    fn retry_of_newest(bencher: Bencher, records: usize) {
        after_five(bencher, records, 1, 4, None);
    }

    #[divan::bench(args = RECORDS)]
    fn retry_of_oldest(bencher: Bencher, records: usize) {
        after_five(bencher, records, 1, 0, None);
    }

    #[divan::bench(args = RECORDS)]
    fn gap_refused(bencher: Bencher, records: usize) {
        after_five(
            bencher,
            records,
            1,
            6,
            Some(ErrorCode::OutOfOrderSequenceNumber),
        );
    }

    #[divan::bench(args = RECORDS)]
    fn stale_epoch_refused(bencher: Bencher, records: usize) {
        after_five(
            bencher,
            records,
            0,
            5,
            Some(ErrorCode::InvalidProducerEpoch),
        );
    }

    #[divan::bench(args = RECORDS)]
    fn fetch_read_committed(bencher: Bencher, records: usize) {
        let mut rig = Rig::new(1);
        let produce = Produce::new(PRODUCE_VERSION, Some(ID), 0, frames::batch(records));
        for committed in [false, true].repeat(100) {
            rig.append(frame(&produce, rig.producer, 0));
            rig.end(committed);
        }
        fetches(bencher, &mut rig, 0);
    }
}

/// An idempotent append of 16 KiB of records.
#[divan::bench(args = CODECS, sample_count = 100, sample_size = 20)]
fn codec(bencher: Bencher, codec: &str) {
    let produce = Produce::new(
        PRODUCE_VERSION,
        None,
        0,
        frames::batch(FULL).compressed(codec),
    );
    appends(bencher, &mut Rig::new(1), &produce, (7, 0), FULL);
}

/// EndTxn with all its markers. The argument is the number of partitions.
#[divan::bench_group(sample_count = 1000, sample_size = 1)]
mod transaction {
    use super::*;

    fn ends(bencher: Bencher, partitions: i32, committed: bool) {
        let rig = RefCell::new(Rig::new(partitions));
        bencher
            .with_inputs(|| rig.borrow_mut().begin())
            .bench_local_values(|()| rig.borrow_mut().end(committed));
    }

    #[divan::bench(args = [1, 100])]
    fn commit(bencher: Bencher, partitions: i32) {
        ends(bencher, partitions, true);
    }

    #[divan::bench(args = [1, 100])]
    fn abort(bencher: Bencher, partitions: i32) {
        ends(bencher, partitions, false);
    }
}

#[divan::bench_group(sample_count = 100, sample_size = 5)]
mod growth {
    use super::*;

    /// What the log already holds.
    #[derive(Clone, Copy, Debug)]
    enum History {
        Batches(usize),
        Aborted(usize),
    }

    const HISTORIES: [History; 4] = [
        History::Batches(1_000),
        History::Batches(LARGEST),
        History::Aborted(1_000),
        History::Aborted(LARGEST),
    ];

    impl History {
        fn rig(self) -> Rig {
            let (mut rig, produce) = (Rig::new(1), template(1));
            match self {
                Self::Batches(count) => {
                    (0..count).for_each(|sent| rig.append(frame(&produce, (7, 0), sent as i32)));
                }
                Self::Aborted(count) => (0..count).for_each(|_| {
                    rig.begin();
                    rig.end(false);
                }),
            }
            rig
        }
    }

    /// A retry by a producer drawn at random from so many.
    #[divan::bench(args = [1, 1_000, LARGEST], sample_size = 100)]
    fn retry_among_producers(bencher: Bencher, producers: usize) {
        let (mut rig, produce) = (Rig::new(1), template(1));
        let request = |id: usize| frame(&produce, (id as i64, 0), 0);
        (0..producers).for_each(|id| rig.append(request(id)));
        let mut random = fastrand::Rng::with_seed(0);
        bencher
            .with_inputs(|| {
                let id = random.usize(..producers);
                (request(id), id as i64)
            })
            .bench_local_values(|(frame, offset)| assert_eq!(rig.produce(frame), (0, offset)));
    }

    #[divan::bench(args = HISTORIES)]
    fn append(bencher: Bencher, history: History) {
        appends(bencher, &mut history.rig(), &template(1), (i64::MAX, 0), 1);
    }

    #[divan::bench(args = HISTORIES)]
    fn fetch(bencher: Bencher, history: History) {
        let (History::Batches(count) | History::Aborted(count)) = history;
        fetches(bencher, &mut history.rig(), count / 2);
    }

    #[divan::bench(args = HISTORIES)]
    fn failover(bencher: Bencher, history: History) {
        let mut rig = history.rig();
        bencher.bench_local(|| rig.fail_over());
    }

    /// The new leader lacks the last batch, so the producers and transactions are rebuilt from the log.
    #[divan::bench(args = HISTORIES, sample_count = 9, sample_size = 1)]
    fn failover_with_truncation(bencher: Bencher, history: History) {
        let (rig, produce) = (RefCell::new(history.rig()), template(1));
        let end = |rig: &Rig| rig.core.state().partitions[0].log_end_offset;
        let before = end(&rig.borrow());
        bencher
            .with_inputs(|| {
                let mut rig = rig.borrow_mut();
                let pause = Action::pause_follower().broker(rig.successor());
                rig.core.heal();
                rig.core.act(&pause).unwrap();
                // It waits for the paused follower, and the election answers it.
                let waiting = rig.connections[rig.leader as usize - 1];
                rig.core.request(waiting, frame(&produce, NO_PRODUCER, 0));
            })
            .bench_local_values(|()| rig.borrow_mut().fail_over());
        assert_eq!(end(&rig.borrow()), before);
    }
}
