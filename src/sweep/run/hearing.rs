//! Whether a program has heard of what a rule did behind its back.

use crate::observe::trace::{Event, EventKind};

/// Whether a reply has since told of the first action of the rule `id`.
pub(in crate::sweep) fn has_heard(events: &[Event], id: u64) -> bool {
    let has_fired = |it: &&Event| matches!(it.kind, EventKind::Fault { fault, .. } if fault == id);
    let mut events = events.iter().skip_while(|it| !has_fired(it));
    let first = events.find_map(|event| match &event.kind {
        EventKind::Action {
            action,
            refused: None,
            ..
        } => Some((action, event.request)),
        _ => None,
    });
    let Some((action, cause)) = first else {
        return false;
    };
    let is_another = |event: &Event| event.request.is_some() && event.request != cause;
    events.any(|event| match (&**action, &event.kind) {
        ("hold-markers", EventKind::Response { sent: true, .. }) => is_another(event),
        (
            _,
            EventKind::Response {
                sent: true, error, ..
            },
        ) => error.is_some(),
        // Under KIP-848 the news is no error.
        ("rebalance" | "expire-members", EventKind::Member { left: false, .. }) => {
            is_another(event)
        }
        _ => false,
    })
}
