//! One bound on the memory of all connections.
//! Past it, whichever has been still the longest gives way, so a stalled client delays nobody.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::model::limits;

/// So little is not counted: `max.connections` bounds it, and small requests then take no lock.
pub(super) const UNCOUNTED: usize = 16 << 10;

/// Each connection's bytes and the way to recall them, by position: the one that has been still the longest is first.
type Holders = BTreeMap<u64, (usize, Arc<Notify>)>;

#[derive(Default)]
pub(crate) struct Buffers {
    total: AtomicUsize,
    holders: Mutex<Holders>,
}

impl Buffers {
    fn holders(&self) -> MutexGuard<'_, Holders> {
        self.holders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn are_full(&self) -> bool {
        self.total.load(Relaxed) > limits::CONNECTION_BYTES
    }
}

/// What one connection holds, until it is dropped.
pub(crate) struct Share {
    buffers: Arc<Buffers>,
    recall: Arc<Notify>,
    /// 0 while it is not counted.
    position: AtomicU64,
}

impl Share {
    pub(crate) fn new(buffers: &Arc<Buffers>) -> Self {
        Self {
            buffers: buffers.clone(),
            recall: Arc::default(),
            position: AtomicU64::new(0),
        }
    }

    pub(super) fn is_counted(&self) -> bool {
        self.position.load(Relaxed) != 0
    }

    /// The connection has just moved, and now holds this much.
    pub(crate) fn set(&self, bytes: usize) {
        if bytes <= UNCOUNTED && !self.is_counted() {
            return;
        }
        let mut holders = self.buffers.holders();
        if let Some((held, _)) = holders.remove(&self.position.swap(0, Relaxed)) {
            self.buffers.total.fetch_sub(held, Relaxed);
        }
        if bytes > UNCOUNTED {
            let position = holders.last_key_value().map_or(1, |(last, _)| last + 1);
            holders.insert(position, (bytes, self.recall.clone()));
            self.position.store(position, Relaxed);
            self.buffers.total.fetch_add(bytes, Relaxed);
        }
        if self.buffers.are_full()
            && let Some((_, recall)) = holders.values().next()
        {
            recall.notify_one();
        }
    }

    fn must_give_way(&self) -> bool {
        self.buffers.are_full()
            && self.buffers.holders().keys().next() == Some(&self.position.load(Relaxed))
    }

    /// Waits until this connection must let go of what it holds.
    pub(crate) async fn recalled(&self) {
        while !self.must_give_way() {
            self.recall.notified().await;
        }
    }

    /// Lets those that must give way do so, which waits on no client. False if this is one of them.
    pub(super) async fn wait_for_room(&self) -> bool {
        while self.buffers.are_full() {
            if self.must_give_way() {
                return false;
            }
            tokio::task::yield_now().await;
        }
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
