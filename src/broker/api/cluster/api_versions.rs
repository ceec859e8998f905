//! ApiVersions, with the features by which clients choose their transaction and group protocols.

use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use crate::broker::api::wire::{
    Call, Encoded, Engine, Handler, Header, Job, Outcome, RequestSummary, code, encode, text,
};
use crate::broker::api::{SERVED, ServedApi};
use crate::model::kafka::{Api, ErrorCode};
use crate::model::wording::joined;

impl Handler for ApiVersionsRequest {
    type Response = ApiVersionsResponse;
    const QUIET: bool = true;

    fn describe(&self, _: &Engine, summary: &mut RequestSummary) {
        let software = [&self.client_software_name, &self.client_software_version];
        if software
            .iter()
            .all(|part| is_software_name(part) && part.len() <= 100)
        {
            summary.software = Some(joined(software, " "));
        }
    }

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let valid = call.version < 3
            || is_software_name(&self.client_software_name)
                && is_software_name(&self.client_software_version);
        let result = call.attempt(|| valid.then_some(()).ok_or(ErrorCode::InvalidRequest.into()));
        let mut response = ApiVersionsResponse::default().with_error_code(code(&result));
        if result.is_err() {
            return Outcome::Reply(response);
        }
        response.api_keys = SERVED.iter().map(range).collect();
        response.api_keys.sort_by_key(|range| range.api_key);
        response.finalized_features_epoch = 0;
        let features = [
            ("eligible.leader.replicas.version", 0..=1, 1),
            ("group.version", 0..=1, 1),
            // From 3.3-IV3 to 4.3-IV0.
            ("metadata.version", 7..=30, 30),
            ("share.version", 0..=1, 1),
            (
                "transaction.version",
                0..=2,
                engine.config().transaction_version,
            ),
        ];
        for (name, supported, level) in features {
            // Version 3 cannot give a range that starts at 0, and level 0 means that a feature is off.
            if call.version >= 4 || *supported.start() > 0 {
                let feature = SupportedFeatureKey::default()
                    .with_name(text(name))
                    .with_min_version(*supported.start())
                    .with_max_version(*supported.end());
                response.supported_features.push(feature);
            }
            if level > 0 {
                let feature = FinalizedFeatureKey::default()
                    .with_name(text(name))
                    .with_min_version_level(level)
                    .with_max_version_level(level);
                response.finalized_features.push(feature);
            }
        }
        Outcome::Reply(response)
    }
}

fn range(served: &ServedApi) -> ApiVersion {
    // Like Kafka, advertise Produce versions that are no longer served:
    // without them older librdkafka does not compress.
    let min = match served.api {
        Api::Produce => 0,
        _ => served.versions.min,
    };
    ApiVersion::default()
        .with_api_key(served.api as i16)
        .with_min_version(min)
        .with_max_version(served.versions.max)
}

fn is_software_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let legal = |c: char| alphanumeric(c) || matches!(c, '-' | '.');
    name.starts_with(alphanumeric) && name.ends_with(alphanumeric) && name.chars().all(legal)
}

/// An ApiVersions of a later version than is served. The reply, in version 0, tells the client what to fall back to.
pub(crate) struct TooNewApiVersions(pub Header);

impl Job for TooNewApiVersions {
    fn describe(&self, _: &Engine, _: &mut RequestSummary) {}

    fn is_quiet(&self) -> bool {
        true
    }

    fn handle(self: Box<Self>, _: &mut Engine, _: &mut Call) -> Outcome<Encoded> {
        let own = SERVED.iter().filter(|one| one.api == Api::ApiVersions);
        let response = ApiVersionsResponse::default()
            .with_error_code(ErrorCode::UnsupportedVersion.code())
            .with_api_keys(own.map(range).collect());
        let Self(mut header) = *self;
        header.version = 0;
        Outcome::Reply(encode(header, response))
    }
}
