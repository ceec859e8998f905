//! klamm as a real client, librdkafka, sees it.

mod clients;
mod groups;
mod transactions;
