//! Requests to frames and frames to responses, with no socket. A frame here has no length prefix.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

/// A string as any of the protocol's string types.
pub fn text<T: From<StrBytes>>(value: &str) -> T {
    StrBytes::from_string(value.to_owned()).into()
}

/// The newest version that klamm serves.
pub fn newest<R: Request>() -> i16 {
    match ApiKey::try_from(R::KEY).unwrap() {
        // Kafka 4.3.1 has no later one.
        ApiKey::ApiVersions => 4,
        ApiKey::DeleteGroups => 2,
        ApiKey::TxnOffsetCommit => 5,
        // These are departures.
        ApiKey::OffsetCommit | ApiKey::OffsetFetch => 9,
        ApiKey::WriteTxnMarkers => 1,
        _ => R::VERSIONS.max,
    }
}

/// Panics if the request sets a field that the version lacks.
pub fn encode<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> Bytes {
    let mut frame = BytesMut::new();
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(text(client_id)))
        .encode(&mut frame, R::header_version(version))
        .and_then(|()| request.encode(&mut frame, version))
        .unwrap_or_else(|error| panic!("cannot encode API {} v{version}: {error}", R::KEY));
    frame.freeze()
}

/// The correlation id and the response to an `R`. Panics unless the frame is exactly that.
pub fn decode<R: Request>(mut frame: Bytes, version: i16) -> (i32, R::Response) {
    let decoded = ResponseHeader::decode(&mut frame, R::Response::header_version(version))
        .and_then(|header| {
            Ok((
                header.correlation_id,
                R::Response::decode(&mut frame, version)?,
            ))
        })
        .unwrap_or_else(|error| panic!("bad response to API {} v{version}: {error}", R::KEY));
    assert!(
        frame.is_empty(),
        "bytes after the response to API {} v{version}",
        R::KEY
    );
    decoded
}
