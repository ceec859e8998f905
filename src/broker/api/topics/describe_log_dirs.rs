//! DescribeLogDirs v1-5. Each broker has one directory, whose volume is `--max-memory`.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::LOG_DIR;
use crate::broker::api::wire::{
    Call, Engine, Handler, Outcome, RequestSummary, by_topic, code, partitions_of, text,
};
use crate::model::kafka::TopicPartition;

fn named(request: &DescribeLogDirsRequest) -> impl Iterator<Item = TopicPartition> {
    let topics = request.topics.iter().flatten();
    topics.flat_map(|topic| partitions_of(topic.topic.as_str(), &topic.partitions))
}

impl Handler for DescribeLogDirsRequest {
    type Response = DescribeLogDirsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        summary.add_partitions(named(self));
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let result = call.attempt(|| Ok(()));
        if call.access.check_request().is_err() {
            let code = if call.version >= 3 { code(&result) } else { 0 };
            return Outcome::Reply(DescribeLogDirsResponse::default().with_error_code(code));
        }
        let mut dir = DescribeLogDirsResult::default()
            .with_log_dir(text(LOG_DIR))
            .with_error_code(code(&result));
        if result.is_ok() {
            let named = BTreeSet::from_iter(named(&self));
            let all = engine.topics().partitions();
            let wanted = all.filter(|one| self.topics.is_none() || named.contains(&one.id));
            let rows = wanted.filter_map(|partition| {
                let size = partition.size_on(call.broker)?;
                let row = DescribeLogDirsPartition::default()
                    .with_partition_index(partition.id.partition)
                    .with_partition_size(size as i64);
                Some((&*partition.id.topic, row))
            });
            let topics = by_topic(rows).map(|(name, rows)| {
                DescribeLogDirsTopic::default()
                    .with_name(text(name))
                    .with_partitions(rows)
            });
            dir.topics = topics.collect();
            [dir.total_bytes, dir.usable_bytes] = engine
                .total_and_free_memory()
                .map(|bytes| bytes.try_into().unwrap_or(i64::MAX));
        }
        Outcome::Reply(DescribeLogDirsResponse::default().with_results(vec![dir]))
    }
}
