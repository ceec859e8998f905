//! Lets a queue give back the memory of what has left it.

use std::collections::VecDeque;

/// It keeps room to double, so that one which swings is not copied each time.
pub(crate) fn trim<T>(queue: &mut VecDeque<T>) {
    let len = queue.len().max(16);
    if queue.capacity() > 4 * len {
        queue.shrink_to(2 * len);
    }
}
