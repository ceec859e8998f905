//! Who wrote to each topic and what was read, which decides what a topic can be held to.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::kafka::{Api, Name, TopicPartition};
use crate::model::request::RequestSummary;

#[derive(Default)]
pub(super) struct Traffic {
    /// The topics that Kafka Streams has written to.
    streams_topics: BTreeSet<Name>,
    /// The connection that has written to each partition. `None` if several have.
    writers: BTreeMap<TopicPartition, Option<u64>>,
    /// The partitions whose records were delivered.
    pub read: BTreeSet<TopicPartition>,
}

impl Traffic {
    pub(super) fn note(&mut self, request: &RequestSummary) {
        let partitions = request.named_partitions();
        if request.is_delivery {
            return self.read.extend(partitions);
        }
        // Streams puts this into its client ids, whatever `client.id` is.
        let mut client = request.session.client_id.iter();
        let is_streams = client.any(|id| id.contains("-StreamThread-"));
        let connection = Some(request.session.connection);
        for id in partitions.filter(|_| request.api == Api::Produce) {
            self.streams_topics
                .extend(is_streams.then(|| id.topic.clone()));
            let writer = self.writers.entry(id).or_insert(connection);
            writer.take_if(|known| Some(*known) != connection);
        }
    }

    pub(super) fn has_one_writer(&self, id: &TopicPartition) -> bool {
        self.writers.get(id).is_some_and(Option::is_some)
    }

    /// None, unless it has written a changelog.
    pub(super) fn stateful_streams_topics(&self) -> impl Iterator<Item = &str> {
        let topics = self.streams_topics.iter().map(|name| &**name);
        let stateful = topics.clone().any(|name| name.ends_with("-changelog"));
        topics.filter(move |_| stateful)
    }
}
