//! The Schema Registry has the paths that the control API does not.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::http::request::Parts;

use super::{Reply, off_thread, reply};
use crate::model::error::Error;
use crate::model::schemas::{RegistryCall, SchemaStore};

pub(super) async fn answer(
    registry: Arc<dyn SchemaStore>,
    head: &Parts,
    body: &[u8],
) -> Result<Reply, Error> {
    let (method, uri, body) = (head.method.clone(), head.uri.clone(), body.to_vec());
    let answer = move || {
        let (status, text) = registry.answer(&RegistryCall {
            method: method.as_str(),
            path: uri.path(),
            query: uri.query().unwrap_or_default(),
            body: &body,
        });
        let mut reply = reply("application/vnd.schemaregistry.v1+json", text);
        *reply.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
        reply
    };
    off_thread(answer).await
}
