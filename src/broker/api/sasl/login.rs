//! SaslHandshake and SaslAuthenticate.

use bytes::Bytes;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use crate::broker::api::wire::{
    Call, Encoded, Engine, Frame, Handler, Job, Outcome, RequestSummary, code, message, text,
};
use crate::broker::sasl::{Accepted, enabled};
use crate::model::kafka::{ErrorCode, Refusal};

impl Handler for SaslHandshakeRequest {
    type Response = SaslHandshakeResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let is_bare = call.version == 0;
        let result = attempt(engine, call, |engine, id| {
            engine.sasl_handshake(id, &self.mechanism, is_bare)
        });
        let mut response = SaslHandshakeResponse::default().with_error_code(code(&result));
        if call.error != Some(ErrorCode::IllegalSaslState) {
            response.mechanisms = enabled(&engine.config().sasl)
                .map(|it| text(it.name))
                .collect();
        }
        reply(response, engine, call)
    }
}

impl Handler for SaslAuthenticateRequest {
    type Response = SaslAuthenticateResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let result = authenticate(&self.auth_bytes, engine, call);
        let mut response = SaslAuthenticateResponse::default().with_error_code(code(&result));
        match result {
            Ok(accepted) => {
                response.auth_bytes = accepted.token.into();
                response.session_lifetime_ms = accepted.session_lifetime_ms;
            }
            Err(_) => response.error_message = message(&result),
        }
        reply(response, engine, call)
    }
}

/// What stands for SaslAuthenticate after SaslHandshake v0. It has no header, and no place for an error.
pub(crate) struct BareToken(pub Bytes);

impl Job for BareToken {
    fn describe(&self, _: &Engine, _: &mut RequestSummary) {}

    fn is_quiet(&self) -> bool {
        true
    }

    fn handle(self: Box<Self>, engine: &mut Engine, call: &mut Call) -> Outcome<Encoded> {
        match authenticate(&self.0, engine, call) {
            Ok(accepted) => Outcome::Reply(Ok(Frame::bare(&accepted.token))),
            Err(refusal) => Outcome::Close(refusal.error.to_string()),
        }
    }
}

fn authenticate(token: &[u8], engine: &mut Engine, call: &mut Call) -> Result<Accepted, Refusal> {
    attempt(engine, call, |engine, id| {
        engine.sasl_authenticate(id, token)
    })
}

/// An error that a fault injects ends the login, as a real one does.
fn attempt<T>(
    engine: &mut Engine,
    call: &mut Call,
    work: impl FnOnce(&mut Engine, u64) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let connection = call.connection;
    let result = call.attempt(|| work(engine, connection));
    if call.injection.is_some() {
        engine.fail_login(connection);
    }
    result
}

/// A failed login is answered late, so that a client that tries again at once does not spin.
fn reply<R: Send + 'static>(response: R, engine: &Engine, call: &Call) -> Outcome<R> {
    if !engine.logins().has_failed(call.connection) {
        return Outcome::Reply(response);
    }
    let due = engine.now().after(engine.config().sasl.failure_delay_ms);
    let mut response = Some(response);
    Outcome::wait(Vec::new(), Some(due), move |engine, _| {
        response.take_if(|_| engine.now() >= due)
    })
}
