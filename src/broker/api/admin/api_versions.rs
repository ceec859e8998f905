//! ApiVersions, with the features by which clients choose their transaction and group protocols.

use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::broker::api::wire::decode::Header;
use crate::broker::api::wire::encode::{Encoded, encode};
use crate::broker::api::wire::handler::{Call, Handler, Job, Outcome, code, text};
use crate::broker::api::{SERVED, Served};
use crate::broker::engine::Engine;
use crate::model::kafka::{Api, ErrorCode};
use crate::model::request::RequestSummary;

impl Handler for ApiVersionsRequest {
    type Response = ApiVersionsResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let valid = call.version < 3
            || is_software_name(&self.client_software_name)
                && is_software_name(&self.client_software_version);
        let result = call.attempt(|| {
            if valid {
                Ok(())
            } else {
                Err(ErrorCode::InvalidRequest.into())
            }
        });
        let mut response = ApiVersionsResponse::default().with_error_code(code(&result));
        if result.is_err() {
            return Outcome::Reply(response);
        }
        response.api_keys = SERVED.iter().map(range).collect();
        response.api_keys.sort_by_key(|range| range.api_key);
        response.finalized_features_epoch = 0;
        let features = [
            ("eligible.leader.replicas.version", 1, 1),
            ("group.version", 1, 1),
            ("transaction.version", 2, engine.config.transaction_version),
        ];
        for (name, max, level) in features {
            // Version 3 cannot give a range that starts at 0, and level 0 means that a feature is off.
            let supported = SupportedFeatureKey::default()
                .with_name(text(name))
                .with_max_version(max);
            response
                .supported_features
                .extend((call.version >= 4).then_some(supported));
            let finalized = FinalizedFeatureKey::default()
                .with_name(text(name))
                .with_min_version_level(level)
                .with_max_version_level(level);
            response
                .finalized_features
                .extend((level > 0).then_some(finalized));
        }
        Outcome::Reply(response)
    }
}

fn range(served: &Served) -> ApiVersion {
    // Like Kafka, advertise Produce versions that are no longer served: without them older librdkafka does not compress.
    let min = if served.api == Api::Produce {
        0
    } else {
        served.versions.min
    };
    ApiVersion::default()
        .with_api_key(served.api as i16)
        .with_min_version(min)
        .with_max_version(served.versions.max)
}

fn is_software_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name
            .chars()
            .all(|c| alphanumeric(c) || matches!(c, '-' | '.'))
}

/// An ApiVersions of a later version than is served. The reply, in version 0, tells the client what to fall back to.
pub(crate) struct TooNew(pub Header);

impl Job for TooNew {
    fn describe(&self, _: &Engine, _: &mut RequestSummary) {}

    fn is_quiet(&self) -> bool {
        true
    }

    fn handle(self: Box<Self>, _: &mut Engine, _: &mut Call) -> Outcome<Encoded> {
        let own = SERVED
            .iter()
            .filter(|served| served.api == Api::ApiVersions)
            .map(range)
            .collect();
        let response = ApiVersionsResponse::default()
            .with_error_code(ErrorCode::UnsupportedVersion.code())
            .with_api_keys(own);
        Outcome::Reply(encode(
            Header {
                version: 0,
                ..self.0
            },
            response,
        ))
    }
}
