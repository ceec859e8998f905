//! The rules that select a request by what its reply says.

use std::collections::BTreeSet;

use super::Server;
use super::exchange::Exchange;
use crate::broker::api::{Encoded, Wait};
use crate::broker::faults::Injection;
use crate::model::kafka::{Api, TopicPartition};
use crate::model::request::{Cue, RequestSummary};

impl Server {
    /// Gives another reply if an error takes the place of records. The request's `wait` makes that.
    pub(super) fn fire_on_reply(
        &mut self,
        exchange: &mut Exchange,
        wait: Option<Wait<Encoded>>,
    ) -> Option<Encoded> {
        let cue = match exchange.summary.api {
            _ if exchange.is_unanswered() => return None,
            api if api.is_fetch() && self.faults.heeds(Cue::Delivery) => self.delivery(exchange)?,
            _ if exchange.call.tells_of_a_rebalance && self.faults.heeds(Cue::Rebalance) => {
                RequestSummary {
                    cue: Some(Cue::Rebalance),
                    ..exchange.summary.clone()
                }
            }
            _ => return None,
        };
        let fired = self.fire(&cue);
        self.record_faults(&fired, &cue);
        let injection = fired.iter().find_map(|rule| Injection::of(rule, &cue));
        let reply = injection.zip(wait).and_then(|(injection, mut wait)| {
            exchange.call.answers.clear();
            exchange.call.injection = Some(injection);
            (wait.poll)(&mut self.engine, &mut exchange.call)
        });
        self.run_actions(&fired, &cue);
        exchange.fired.extend(fired);
        reply
    }

    /// A long poll arrives before its records do, so a delivery meets the rules only now.
    fn delivery(&self, exchange: &Exchange) -> Option<RequestSummary> {
        let answers = exchange.call.answers.iter();
        let with_records = answers.filter(|it| it.offset.is_some() && it.error.is_none());
        let partitions = BTreeSet::from_iter(
            with_records.map(|it| TopicPartition::new(it.topic.clone(), it.partition)),
        );
        partitions.first()?;
        let session = &exchange.summary.session;
        let mut delivery = RequestSummary::new(exchange.summary.api, session.clone());
        (delivery.cue, delivery.version) = (Some(Cue::Delivery), exchange.summary.version);
        (delivery.groups, delivery.member) =
            (exchange.summary.groups.clone(), exchange.summary.member);
        let readers = self.engine.groups().reading(session, &partitions);
        // A Fetch names no group.
        for group in readers.filter(|_| exchange.summary.api == Api::Fetch) {
            delivery.groups.push(group.id.clone());
            delivery.member = Some(group.protocol());
        }
        delivery.add_partitions(partitions.into_iter());
        Some(delivery)
    }
}
