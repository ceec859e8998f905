//! What the ledger keeps of each batch.

use crate::model::kafka::{ErrorCode, Offset};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::observe) enum Kind {
    #[default]
    Plain,
    Transactional,
    Commit,
    Abort,
}

/// The most that any reply has told a client of a write or a commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::observe) enum Told {
    #[default]
    Nothing,
    Error(ErrorCode),
    Success,
}

impl Told {
    pub(super) fn hear(&mut self, sent: bool, error: Option<ErrorCode>) {
        if sent && *self != Self::Success {
            *self = error.map_or(Self::Success, Self::Error);
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::observe) struct Write {
    pub offset: Offset,
    /// The event of its append, and its time.
    pub seq: u64,
    pub time_ms: i64,
    /// -1 without idempotence, which is half the size of an `Option`.
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub sequence: i32,
    pub records: i32,
    /// The leader's term in which it was appended. With the offset, this names it for good.
    pub branch: u32,
    pub kind: Kind,
    pub acks: i16,
    pub told: Told,
    /// Whether its producer was told that its transaction is committed.
    pub told_committed: bool,
    /// Whether it was delivered to a consumer that does not heed its transaction.
    pub read_uncommitted: bool,
    /// Whether it is from `--input`.
    pub is_input: bool,
}

const _: () = assert!(size_of::<Write>() <= 56);

impl Write {
    pub(in crate::observe) fn end(&self) -> Offset {
        self.offset + i64::from(self.records)
    }

    pub(in crate::observe) fn producer(&self) -> Option<i64> {
        (self.producer_id >= 0).then_some(self.producer_id)
    }

    pub(in crate::observe) fn is_marker(&self) -> bool {
        matches!(self.kind, Kind::Commit | Kind::Abort)
    }

    /// Whether its producer waited for a success that never came.
    pub(in crate::observe) fn is_in_doubt(&self) -> bool {
        !self.is_promised() && self.acks != 0
    }

    /// Whether its producer has a right to believe that consumers will get it.
    pub(in crate::observe) fn is_promised(&self) -> bool {
        self.told == Told::Success && (self.kind == Kind::Plain || self.told_committed)
    }
}

/// Names a write, wherever it is by now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::observe) struct WriteId {
    pub history: u32,
    pub branch: u32,
    pub offset: Offset,
}
