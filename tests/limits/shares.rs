//! Share groups under extreme numbers and long lists.

use fastrand::Rng;
use kafka_protocol::messages::share_fetch_request::{AcknowledgementBatch, FetchPartition};
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};
use klamm::internals::{Core, Received};
use klamm::{Cluster, ErrorCode, FindingKind};

use crate::stock::{self, Broker};
use crate::support::batch::Batch;
use crate::support::{requests, wire};

const OFFSETS: [i64; 10] = [i64::MIN, -2, -1, 0, 1, 4, 11, 12, i64::MAX - 1, i64::MAX];
const AMOUNTS: [i32; 7] = [i32::MIN, -1, 0, 1, 5, i32::MAX, i32::MAX];

/// `t/0` has so many batches of so many records, and the group `s` starts at its first.
fn core(batches: usize, records: usize) -> Core {
    let mut core = Core::new(Cluster::builder().brokers(1).topic("t", 1), 0).unwrap();
    let produce = requests::produce("t", 0, Batch::of(vec![""; records]).at(0).encode());
    (0..batches).for_each(|_| drop(core.ask(9, &produce)));
    assert_eq!(core.ask(0, &stock::share_start(0)).error_code, 0);
    core
}

/// A member with a session of its own.
struct Member {
    connection: u64,
    request: ShareFetchRequest,
}

impl Member {
    fn new(core: &mut Core) -> Self {
        Self {
            connection: core.connect(1).unwrap(),
            request: stock::share_fetch(),
        }
    }

    fn fetch(
        &mut self,
        core: &mut Core,
        acknowledgements: Vec<AcknowledgementBatch>,
    ) -> ShareFetchResponse {
        self.request.topics[0].partitions[0].acknowledgement_batches = acknowledgements;
        core.request(self.connection, wire::encode(&self.request, 2, 0, ""));
        self.request.share_session_epoch += 1;
        core.advance(0);
        let Some((_, Received::Reply(pieces))) = core.received().last() else {
            panic!("no reply");
        };
        wire::decode::<ShareFetchRequest>(bytes::Bytes::from(pieces.concat()).slice(4..), 2).1
    }
}

fn acknowledgement(first: i64, last: i64, types: Vec<i8>) -> AcknowledgementBatch {
    AcknowledgementBatch::default()
        .with_first_offset(first)
        .with_last_offset(last)
        .with_acknowledge_types(types)
}

fn acquired(response: &ShareFetchResponse) -> Vec<(i64, i64)> {
    let partitions = response.responses.iter().flat_map(|it| &it.partitions);
    let ranges = partitions.flat_map(|it| &it.acquired_records);
    ranges.map(|it| (it.first_offset, it.last_offset)).collect()
}

#[test]
fn whatever_numbers_a_member_sends_it_gets_only_records_that_exist() {
    let mut ranges = 0;
    for seed in 0..300 {
        let (mut rng, mut core) = (Rng::with_seed(seed), core(4, 3));
        core.ask(0, &stock::share_start(rng.choice(OFFSETS).unwrap()));
        let mut member = Member::new(&mut core);
        for step in 0..20 {
            let request = &mut member.request;
            [
                request.min_bytes,
                request.max_bytes,
                request.max_records,
                request.batch_size,
            ] = [(); 4].map(|()| rng.choice(AMOUNTS).unwrap());
            request.max_wait_ms = rng.choice([i32::MIN, -1, 0]).unwrap();
            request.share_acquire_mode = rng.i8(-1..3);
            let acknowledgements = (0..rng.u8(..3).min(step)).map(|_| {
                let [first, last] = [(); 2].map(|()| rng.choice(OFFSETS).unwrap());
                acknowledgement(
                    first,
                    last,
                    vec![rng.i8(-1..6); rng.choice([0, 1, 1, 1, 2]).unwrap()],
                )
            });

            let response = member.fetch(&mut core, acknowledgements.collect());

            assert_eq!(response.error_code, 0, "seed {seed}");
            for (first, last) in acquired(&response) {
                assert!(0 <= first && first <= last && last < 12, "seed {seed}");
                ranges += 1;
            }
            assert_eq!(core.ask(1, &stock::share_offsets()).groups[0].error_code, 0);
        }
        core.advance(1 << 33);
        core.report().assert_no(FindingKind::BrokenInvariant);
    }
    assert!(ranges > 300, "only {ranges} ranges were acquired");
}

#[test]
fn each_offset_of_a_huge_batch_can_be_acknowledged_in_its_own_way() {
    const RECORDS: i64 = 100_000;
    let alternating = (0..RECORDS).map(|offset| 2 - (offset % 2) as i8);
    let as_one = vec![acknowledgement(
        0,
        RECORDS - 1,
        alternating.clone().collect(),
    )];
    let apart = (0..)
        .zip(alternating)
        .map(|(at, kind)| acknowledgement(at, at, vec![kind]));
    for acknowledgements in [as_one, apart.collect()] {
        let mut core = core(1, RECORDS as usize);
        let mut member = Member::new(&mut core);
        assert_eq!(
            acquired(&member.fetch(&mut core, Vec::new())),
            [(0, RECORDS - 1)]
        );

        let again = acquired(&member.fetch(&mut core, acknowledgements));

        assert_eq!(
            again,
            Vec::from_iter((0..RECORDS).step_by(2).map(|it| (it, it)))
        );
    }
}

#[test]
fn share_sessions_hold_only_so_many_partitions() {
    let mut core = core(1, 1);
    let mut member = Member::new(&mut core);
    let unknown = |index| FetchPartition::default().with_partition_index(index);
    for first in (0..200_000).step_by(50_000) {
        member.request.topics[0].partitions = (first..first + 50_000).map(unknown).collect();
        assert_eq!(member.fetch(&mut core, Vec::new()).error_code, 0);
    }
    member.request.topics[0].partitions = vec![unknown(200_000)];

    let refused = member.fetch(&mut core, Vec::new());

    assert_eq!(
        refused.error_code,
        ErrorCode::ShareSessionLimitReached.code()
    );
    core.disconnect(member.connection);
    assert_eq!(
        acquired(&Member::new(&mut core).fetch(&mut core, Vec::new())),
        [(0, 0)]
    );
}
