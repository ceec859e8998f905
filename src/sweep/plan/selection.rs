//! Which of the planned runs are made, and in what order.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use super::Case;
use crate::model::call::CALL_API;
use crate::model::kafka::Api;

/// One of several shares of a sweep, which together make all its runs.
#[derive(Clone, Copy)]
pub(crate) struct Shard {
    /// From 0.
    index: u64,
    count: u64,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse::<u32>().ok().map(u64::from);
        match text.split_once('/').map(|(a, b)| (number(a), number(b))) {
            Some((Some(place), Some(count))) if (1..=count).contains(&place) => Ok(Self {
                index: place - 1,
                count,
            }),
            _ => Err("give I/N, with I from 1 to N, such as 2/4"),
        }
    }
}

impl Shard {
    /// Each shard makes clean runs of its own, in which the points may come in another order or number.
    /// So a case's shard follows from its own point and fault, and not from its place in the plan.
    pub(in crate::sweep) fn keep_own(self, cases: &mut Vec<Case>) {
        let mut earlier = BTreeMap::new();
        cases.retain(|case| {
            let fault = case.last();
            let mut hasher = DefaultHasher::new();
            fault.target.to_string().hash(&mut hasher);
            let moments = earlier.entry((fault.target.clone(), fault.kind, fault.ordinal));
            let moment = *moments.and_modify(|it| *it += 1).or_insert(0);
            let place = hasher.finish() % self.count + fault.kind as u64 + fault.ordinal + moment;
            place % self.count == self.index
        });
    }
}

/// Keeps `size` of them, in their order.
pub(in crate::sweep) fn sample<T>(cases: &mut Vec<T>, size: usize, seed: u64) {
    let mut chance = fastrand::Rng::with_seed(seed);
    let mut wanted = size as u64;
    let mut left = cases.len() as u64;
    cases.retain(|_| {
        let keep = chance.u64(..left) < wanted;
        wanted -= u64::from(keep);
        left -= 1;
        keep
    });
}

/// Each kind of fault once, then each at every other kind of point, and only then any of those again.
pub(in crate::sweep) fn most_telling_first(cases: &mut Vec<Case>) {
    // By its second time, a point has something before it that can be lost, repeated or overtaken.
    cases.sort_by_key(|case| {
        let fault = case.last();
        let is_second = fault.ordinal == 2 && !fault.target.is_delivery();
        (api_rank(case), !is_second, fault.ordinal)
    });
    let mut seen = BTreeMap::<_, Vec<(Api, usize)>>::new();
    let mut keyed = Vec::new();
    for case in cases.drain(..) {
        let fault = case.last();
        let apis = seen.entry((case.0[0].kind, fault.kind)).or_default();
        let known = apis.iter().position(|(api, _)| *api == fault.target.api);
        let place = known.unwrap_or(apis.len());
        apis.extend(known.is_none().then_some((fault.target.api, 0)));
        apis[place].1 += 1;
        let rank: usize = case.0.iter().map(|fault| fault.kind.rank()).sum();
        keyed.push(((apis[place].1, place, rank), case));
    }
    keyed.sort_by_key(|(key, _)| *key);
    cases.extend(keyed.into_iter().map(|(_, case)| case));
}

/// A kill tells most at a commit, and any other fault at a write.
fn api_rank(case: &Case) -> usize {
    use Api::*;
    let fault = case.last();
    let order = match fault.kind.kills() {
        true => [
            Fetch,
            CALL_API,
            OffsetCommit,
            EndTxn,
            Produce,
            TxnOffsetCommit,
        ],
        false => [
            CALL_API,
            Produce,
            Fetch,
            EndTxn,
            OffsetCommit,
            TxnOffsetCommit,
        ],
    };
    let place = order.iter().position(|api| *api == fault.target.api);
    place.unwrap_or(order.len())
}
