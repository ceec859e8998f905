//! Hands the logins and the authorizer their config, their clock and the way to the log.

use super::Engine;
use crate::broker::authorizer::Authorizer;
use crate::broker::sasl::{Accepted, Logins, Users};
use crate::model::kafka::Refusal;
use crate::model::request::Session;
use crate::observe::trace::EventKind;

impl Engine {
    pub(crate) fn logins(&self) -> &Logins {
        &self.logins
    }

    pub(crate) fn authorizer(&self) -> Option<&Authorizer> {
        self.authorizer.as_ref()
    }

    pub(crate) fn authorizer_mut(&mut self) -> Option<&mut Authorizer> {
        self.authorizer.as_mut()
    }

    pub(crate) fn record_denial(&mut self, denial: EventKind) {
        let words = denial.denial().unwrap_or_default();
        self.out.warn(format_args!("refusing {words}"));
        self.out.record(denial);
    }

    pub(crate) fn users_mut(&mut self) -> &mut Users {
        &mut self.logins.users
    }

    pub(crate) fn open_login(&mut self, session: &Session) {
        if session.protocol.has_sasl {
            self.logins.open(session.connection, session.broker);
        }
    }

    pub(crate) fn close_login(&mut self, connection: u64) {
        self.logins.close(connection);
    }

    pub(crate) fn fail_login(&mut self, connection: u64) {
        self.logins.fail(connection);
    }

    pub(crate) fn sasl_handshake(
        &mut self,
        connection: u64,
        mechanism: &str,
        is_bare: bool,
    ) -> Result<(), Refusal> {
        self.logins.handshake(
            connection,
            mechanism,
            is_bare,
            &self.config.sasl,
            &mut self.out,
        )
    }

    pub(crate) fn sasl_authenticate(
        &mut self,
        connection: u64,
        token: &[u8],
    ) -> Result<Accepted, Refusal> {
        self.logins
            .authenticate(connection, token, &self.config.sasl, &mut self.out)
    }
}
