//! How far each connection has come with its login, and what it may send meanwhile.

use std::collections::BTreeMap;

use super::dialog::{Dialog, FailedLogin, Realm, Turn};
use super::mechanisms::enabled;
use super::users::Users;
use crate::broker::outbox::Outbox;
use crate::model::config::SaslConfig;
use crate::model::kafka::{Api, BrokerId, ErrorCode, Name, Refusal};
use crate::model::limits::LOGIN_BYTES;
use crate::model::security::User;
use crate::model::time::Time;
use crate::model::wording::joined;

/// Kafka takes a SaslHandshake that comes sooner after the last re-authentication for a stray one.
const REAUTHENTICATION_GAP_MS: i64 = 1000;

enum LoginState {
    AwaitsHandshake,
    Authenticating {
        dialog: Box<dyn Dialog>,
        /// After SaslHandshake v0, tokens come and go without a header.
        is_bare: bool,
    },
    LoggedIn,
    /// The connection closes after the reply.
    Failed,
}

struct Login {
    broker: BrokerId,
    state: LoginState,
    /// These two must stay the same when it authenticates again.
    mechanism: &'static str,
    user: Option<Name>,
    expires: Option<Time>,
    reauthenticated: Option<Time>,
}

/// The broker's side of one SaslAuthenticate.
#[derive(Default)]
pub(crate) struct Accepted {
    pub token: Vec<u8>,
    pub session_lifetime_ms: i64,
}

pub(crate) struct Logins {
    pub users: Users,
    /// By connection, for those of the listeners with SASL.
    logins: BTreeMap<u64, Login>,
    nonces: fastrand::Rng,
}

impl Logins {
    pub(crate) fn new(users: &[User], seed: u64) -> Self {
        Self {
            users: Users::new(users),
            logins: BTreeMap::new(),
            nonces: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn open(&mut self, connection: u64, broker: BrokerId) {
        let login = Login {
            broker,
            state: LoginState::AwaitsHandshake,
            mechanism: "",
            user: None,
            expires: None,
            reauthenticated: None,
        };
        self.logins.insert(connection, login);
    }

    pub(crate) fn close(&mut self, connection: u64) {
        self.logins.remove(&connection);
    }

    fn state(&self, connection: u64) -> Option<&LoginState> {
        self.logins.get(&connection).map(|login| &login.state)
    }

    pub(crate) fn awaits_bare_token(&self, connection: u64) -> bool {
        matches!(
            self.state(connection),
            Some(LoginState::Authenticating { is_bare: true, .. })
        )
    }

    pub(crate) fn user(&self, connection: u64) -> Option<Name> {
        self.logins.get(&connection)?.user.clone()
    }

    pub(crate) fn has_failed(&self, connection: u64) -> bool {
        matches!(self.state(connection), Some(LoginState::Failed))
    }

    /// Fails, with the reason, for a request that must end its connection.
    pub(crate) fn admit(
        &self,
        connection: u64,
        api: Api,
        size: usize,
        now: Time,
    ) -> Result<(), String> {
        let Some(login) = self.logins.get(&connection) else {
            return Ok(());
        };
        match (&login.state, api) {
            (LoginState::LoggedIn, Api::SaslHandshake) => Ok(()),
            (LoginState::LoggedIn, _) if login.expires.is_some_and(|end| now > end) => {
                Err(format!(
                    "{api} came after its login had expired, and it has not authenticated again"
                ))
            }
            (LoginState::LoggedIn, _) => Ok(()),
            _ if size > LOGIN_BYTES => Err(format!(
                "a request before the login exceeds {LOGIN_BYTES} bytes"
            )),
            (LoginState::AwaitsHandshake, Api::ApiVersions | Api::SaslHandshake) => Ok(()),
            (LoginState::AwaitsHandshake, _) => Err(format!(
                "{api} came before any SaslHandshake, and this port requires SASL; see the client's security.protocol"
            )),
            (LoginState::Authenticating { .. }, Api::SaslAuthenticate) => Ok(()),
            _ => Err(format!("{api} came in the middle of a login")),
        }
    }

    /// Ends a login that is under way.
    pub(crate) fn fail(&mut self, connection: u64) {
        let own = self.logins.get_mut(&connection);
        own.into_iter()
            .for_each(|login| login.state = LoginState::Failed);
    }

    pub(crate) fn handshake(
        &mut self,
        connection: u64,
        wanted: &str,
        is_bare: bool,
        config: &SaslConfig,
        out: &mut Outbox,
    ) -> Result<(), Refusal> {
        let Some(login) = self.logins.get_mut(&connection) else {
            out.warn(format_args!(
                "refusing a login: this port does not speak SASL; see --user, and the client's security.protocol"
            ));
            return Err(ErrorCode::IllegalSaslState.into());
        };
        if login.user.is_some() {
            let is_hasty = |last: Time| out.now < last.after(REAUTHENTICATION_GAP_MS);
            let objection = match login.expires {
                None => Some("it has logged in already, and that login does not expire"),
                Some(_) if login.reauthenticated.is_some_and(is_hasty) => Some(
                    "as in Kafka, it may log in again only once a second; raise connections.max.reauth.ms",
                ),
                Some(_) => None,
            };
            if let Some(why) = objection {
                login.warn(why, out);
                return Err(ErrorCode::IllegalSaslState.into());
            }
            login.reauthenticated = Some(out.now);
        }
        let Some(mechanism) = enabled(config).find(|it| it.name == wanted) else {
            let offered = joined(enabled(config).map(|it| it.name), ", ");
            let why = format!("{wanted:.40?} is not among sasl.enabled.mechanisms: {offered}");
            login.refuse(&why, out);
            return Err(ErrorCode::UnsupportedSaslMechanism.into());
        };
        if login.user.is_some() && login.mechanism != wanted {
            // Kafka answers with no error, and then closes.
            login.refuse("it has changed its mechanism", out);
            return Ok(());
        }
        let dialog = (mechanism.begin)();
        login.mechanism = mechanism.name;
        login.state = LoginState::Authenticating { dialog, is_bare };
        Ok(())
    }

    pub(crate) fn authenticate(
        &mut self,
        connection: u64,
        token: &[u8],
        config: &SaslConfig,
        out: &mut Outbox,
    ) -> Result<Accepted, Refusal> {
        let stray = || {
            ErrorCode::IllegalSaslState
                .because("SaslAuthenticate request received after successful authentication")
        };
        let login = self.logins.get_mut(&connection).ok_or_else(stray)?;
        let LoginState::Authenticating { dialog, .. } = &mut login.state else {
            return Err(stray());
        };
        let mut realm = Realm {
            users: &mut self.users,
            nonces: &mut self.nonces,
            timestamp: out.timestamp,
        };
        let turn = dialog.answer(token, &mut realm);
        let accepted = turn.and_then(|turn| login.take(turn, config, out));
        accepted.map_err(|failure| {
            match &failure.why {
                Some(why) => login.refuse(why, out),
                None => login.state = LoginState::Failed,
            }
            ErrorCode::SaslAuthenticationFailed
                .because(failure.told.unwrap_or_else(|| login.usual_refusal()))
        })
    }
}

impl Login {
    fn take(
        &mut self,
        turn: Turn,
        config: &SaslConfig,
        out: &mut Outbox,
    ) -> Result<Accepted, FailedLogin> {
        let (token, session_lifetime_ms) = match turn {
            Turn::Challenge(token) => (token, 0),
            Turn::Objection { token, why } => {
                self.warn(&why, out);
                (token, 0)
            }
            Turn::Success {
                token,
                user,
                expires,
            } => {
                if let Some(earlier) = self.user.as_ref().filter(|earlier| **earlier != user) {
                    let told = format!(
                        "Cannot change principals during re-authentication from User.{earlier}: User.{user}"
                    );
                    return Err(FailedLogin::because("it has changed its user").telling(told));
                }
                let left_ms = expires.map(|end| end.saturating_sub(out.timestamp).max(0));
                let lifetime_ms = left_ms.into_iter().chain(config.max_reauth_ms).min();
                self.expires = lifetime_ms.map(|ms| out.now.after(ms));
                self.user = Some(user);
                self.state = LoginState::LoggedIn;
                (token, lifetime_ms.unwrap_or(0))
            }
        };
        Ok(Accepted {
            token,
            session_lifetime_ms,
        })
    }

    fn usual_refusal(&self) -> String {
        let again = if self.user.is_some() { "re-" } else { "" };
        format!(
            "Authentication failed during {again}authentication due to invalid credentials with SASL mechanism {}",
            self.mechanism
        )
    }

    fn warn(&self, why: &str, out: &mut Outbox) {
        let with = if self.mechanism.is_empty() {
            ""
        } else {
            " with "
        };
        let Self {
            broker, mechanism, ..
        } = self;
        out.warn(format_args!(
            "broker {broker}: refusing a login{with}{mechanism}: {why}"
        ));
    }

    fn refuse(&mut self, why: &str, out: &mut Outbox) {
        self.warn(why, out);
        self.state = LoginState::Failed;
    }
}
