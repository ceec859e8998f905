//! An in-memory Kafka cluster for tests, that you can break on purpose.
