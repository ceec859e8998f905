//! DescribeCluster v0-2. A broker that was stopped with a failover counts as fenced.

use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, message, text};
use crate::model::acl::CLUSTER;
use crate::model::kafka::{CLUSTER_ID, ErrorCode};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

impl Handler for DescribeClusterRequest {
    type Response = DescribeClusterResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let result = call.attempt(|| match self.endpoint_type {
            BROKERS => Ok(()),
            CONTROLLERS => {
                Err(ErrorCode::MismatchedEndpointType.because("this is a broker, not a controller"))
            }
            other => Err(ErrorCode::UnsupportedEndpointType
                .because(format!("unknown endpoint type {other}"))),
        });
        let mut response = DescribeClusterResponse::default()
            .with_error_code(code(&result))
            .with_error_message(message(&result));
        if result.is_ok() {
            let brokers = engine.brokers().iter();
            let brokers = brokers.filter(|broker| broker.listed || self.include_fenced_brokers);
            for broker in brokers {
                let mut described = DescribeClusterBroker::default()
                    .with_broker_id(broker.id.into())
                    .with_is_fenced(!broker.listed);
                (described.host, described.port, described.rack) = call.address_of(broker);
                response.brokers.push(described);
            }
            response.cluster_id = text(CLUSTER_ID);
            response.controller_id = engine.brokers().controller().into();
            let asked = self.include_cluster_authorized_operations;
            response.cluster_authorized_operations = call.access.operations(engine, asked, CLUSTER);
        }
        Outcome::Reply(response)
    }
}
