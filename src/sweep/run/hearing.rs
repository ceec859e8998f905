//! Whether a program has heard of what a rule did behind its back.

use crate::model::kafka::Api;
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
    let is_about_a_group = matches!(&**action, "rebalance" | "expire-members");
    events.any(|event| match &event.kind {
        EventKind::Response {
            sent: true,
            error: Some(_),
            api,
            group,
            transactional_id,
            ..
        } => match &**action {
            _ if is_about_a_group => group.is_some(),
            "expire-transaction" => transactional_id.is_some(),
            _ => api.is_fetch(),
        },
        // It has the news from Metadata.
        EventKind::Response {
            api: Api::OffsetForLeaderEpoch,
            ..
        } => action == "elect-leader",
        // Under KIP-848 the news is no error.
        EventKind::Member { left: false, .. } => {
            is_about_a_group && event.request.is_some() && event.request != cause
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The `action` comes with request 7.
    fn heard(action: &str, later: Value) -> bool {
        let events = [
            json!({"event": "response", "api": "Heartbeat", "broker": 1, "sent": true,
                "error": "NOT_COORDINATOR", "group": "g", "partitions": []}),
            json!({"event": "fault", "fault": 1, "effect": "observe", "api": "EndTxn", "broker": 1}),
            json!({"event": "action", "action": action, "words": action, "request": 7}),
            later,
        ];
        let event = |mut event: Value| {
            (event["seq"], event["time_ms"]) = (1.into(), 0.into());
            serde_json::from_value(event).unwrap()
        };
        has_heard(&events.map(event), 1)
    }

    #[test]
    fn only_a_later_reply_that_was_sent_brings_the_news() {
        let reply = |request: u64, sent: bool, error: Option<&str>| {
            json!({"event": "response", "request": request, "api": "Heartbeat", "broker": 1, "sent": sent,
                "error": error, "group": "g", "partitions": []})
        };
        let news = Some("REBALANCE_IN_PROGRESS");
        assert!(heard("rebalance", reply(7, true, news)));
        assert!(!heard("rebalance", reply(8, false, news)));
        assert!(!heard("rebalance", reply(8, true, None)));
        let mut unrelated = reply(8, true, Some("UNKNOWN_TOPIC_OR_PARTITION"));
        (unrelated["api"], unrelated["group"]) = ("Metadata".into(), Value::Null);
        for action in ["rebalance", "expire-transaction", "elect-leader"] {
            assert!(!heard(action, unrelated.clone()));
        }
        let member = |left: bool| {
            json!({"event": "member", "request": 8, "group": "g", "member_id": "m", "member_client_id": "c",
                "partitions": [], "left": left})
        };
        assert!(heard("rebalance", member(false)) && !heard("rebalance", member(true)));
    }
}
