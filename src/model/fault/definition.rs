//! Faults: which requests to strike, when, and how.

use serde_json::Value;

use super::action::Action;
use super::fields::{self, Field, fields, kinds};
use crate::model::error::Error;
use crate::model::kafka::{Api, ErrorCode};
use crate::model::request::Cue;
use crate::model::spelling;

fields! {
    /// A rule that strikes matching requests. Start from its effect, then narrow it with selectors and a schedule.
    ///
    /// A selector matches only requests that carry its field. Without [`api`](Fault::api), a rule spares
    /// ApiVersions, the login, Metadata and FindCoordinator. By default it fires once, on the first match.
    ///
    /// ```
    /// use klamm::{Api, Fault};
    ///
    /// let fault = Fault::drop_response().api(Api::Produce).topic("orders").times(2);
    /// assert_eq!(fault, "drop-response api=Produce topic=orders times=2".parse()?);
    /// # Ok::<(), klamm::Error>(())
    /// ```
    Fault, effect: Effect {
        /// Selects requests of this API.
        api(Api): Api,
        /// Selects requests that name this topic.
        topic(impl Into<String>): String,
        /// Selects requests that name a partition with this number.
        partition(i32): i32,
        /// Selects requests sent to this broker.
        broker(i32): i32,
        /// Selects requests from this client id.
        client_id(impl Into<String>): String,
        /// Selects requests from this user: the name of a login, a certificate's subject, or `ANONYMOUS`.
        user(impl Into<String>): String,
        /// Selects requests that name this transactional id.
        transactional_id(impl Into<String>): String,
        /// Selects requests that name this group.
        group(impl Into<String>): String,
        /// Selects a Fetch once its reply is ready, and only if that delivers records.
        /// Its partitions are then those with records, and its groups those in which its client owns one of them.
        delivery(bool): bool,
        /// Selects a heartbeat once its reply is ready, and only if that tells the member of a rebalance.
        rebalance(bool): bool,
        /// Selects the moment before an instalment of `--input` is written.
        /// Its process and its group are those of a member that reads the topic.
        input(bool): bool,
        /// Selects calls to the dependency whose address is in this variable, under `--proxy`.
        proxy(impl Into<String>): String,
        /// Selects calls with this name, such as `COMMIT`, `POST /charge` or just `POST`.
        call(impl Into<String>): String,
        /// Selects and counts nothing until the rule with this id has fired.
        after(u64): u64,
        /// Lets this many matches pass first.
        skip(u64): u64,
        /// Fires this many times.
        times(u64): Times,
        /// Fires on each match with this chance, drawn from the cluster's seed.
        probability(f64): f64,
        error: ErrorCode,
        /// Waits this many milliseconds before the reply or the close;
        /// for `delay-request` and `crash-broker`, before applying. For `throttle`, it is the throttle time.
        ms(u32): u32,
        /// Where the client gets no reply, keeps the connection open and silent instead of closing it.
        hang(bool): bool,
        /// Starts the crashed broker again after this many milliseconds.
        down_ms(u32): u32,
        then: Vec<Action>,
    }
}

kinds!(Fault, Effect {
    /// The request is not applied, and the client gets no reply.
    DropRequest "drop-request" drop_request [hang],
    /// The request is applied in full, replication included, and the client gets no reply.
    DropResponse "drop-response" drop_response [hang],
    /// The client gets no reply, and the request is kept until [`Action::release`] applies it.
    HoldRequest "hold-request" hold_request [hang],
    /// The request is applied after a wait of [`ms`](Fault::ms).
    DelayRequest "delay-request" delay_request [],
    /// The request is applied, and its reply sent after a wait of [`ms`](Fault::ms).
    DelayResponse "delay-response" delay_response [],
    /// The matching partitions, or else the whole request, get the [`code`](Fault::code) and are not applied.
    /// An HTTP call gets 503.
    Error "error" error [error],
    /// The request is applied, and the client gets the [`code`](Fault::code) all the same.
    ErrorAfterApply "error-after-apply" error_after_apply [error],
    /// The request is applied, and its broker stops before any follower has copied it.
    /// Only a Produce with acks=1 is answered.
    CrashBroker "crash-broker" crash_broker [down_ms],
    /// The rule counts the request, and runs its [`then`](Fault::then).
    /// The request is applied as usual; with [`ms`](Fault::ms), its reply is delayed.
    Observe "observe" observe [],
    /// The reply names a throttle time of [`ms`](Fault::ms), and for so long the connection's next request waits.
    Throttle "throttle" throttle [],
});

impl Effect {
    /// Whether it settles what becomes of a request. Only one such rule fires on each.
    pub(crate) fn decides(self) -> bool {
        !matches!(self, Self::Observe | Self::Throttle)
    }
}

/// The selectors that only some APIs have.
pub(super) const API_SELECTORS: &[&str] = &["topic", "partition", "transactional_id", "group"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Times {
    Count(u64),
    Always,
}

impl From<u64> for Times {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl Field for Times {
    fn read(value: &Value) -> Result<Self, Error> {
        match u64::read(value) {
            Ok(count) => Ok(Self::Count(count)),
            Err(_) if spelling::choose("", &fields::as_text(value), &["always"]).is_ok() => {
                Ok(Self::Always)
            }
            Err(_) => Err(fields::expected("a count or \"always\"", value)),
        }
    }

    fn write(&self) -> Value {
        match self {
            Self::Count(count) => (*count).into(),
            Self::Always => "always".into(),
        }
    }
}

impl Fault {
    /// Fires on every match.
    pub fn always(mut self) -> Self {
        self.times = Some(Times::Always);
        self
    }

    /// The error that the client gets: `error=` in WORDS and JSON.
    pub fn code(mut self, error: ErrorCode) -> Self {
        self.error = Some(error);
        self
    }

    /// Adds an action to run when the rule fires: on arrival where the request is not applied at once, and otherwise
    /// just before its reply. Fields that the action leaves out come from the request.
    pub fn then(mut self, action: Action) -> Self {
        self.then.get_or_insert_default().push(action);
        self
    }

    fn check_field(&self, field: &str) -> Result<(), Error> {
        if field == "after_ms" {
            return Err(Error::invalid(
                "after_ms belongs to an action: write then.after_ms, or ms to delay the reply",
            ));
        }
        let mut taken = Self::FIELDS.to_vec();
        let own = self.effect.own_fields();
        for other in Effect::ALL {
            taken.retain(|field| own.contains(field) || !other.own_fields().contains(field));
        }
        fields::check_field(self.effect.name(), field, &taken, Self::FIELDS)
    }

    fn cues(&self) -> impl Iterator<Item = Cue> {
        let cues = [
            (self.delivery, Cue::Delivery),
            (self.rebalance, Cue::Rebalance),
            (self.input, Cue::Input),
            (
                self.proxy.as_ref().or(self.call.as_ref()).map(|_| true),
                Cue::Call,
            ),
        ];
        cues.into_iter()
            .filter_map(|(is_set, cue)| is_set?.then_some(cue))
    }

    /// What it selects in place of requests.
    pub(crate) fn cue(&self) -> Option<Cue> {
        self.cues().next()
    }

    /// Which of the [`API_SELECTORS`] its requests can have.
    pub(super) fn selectors(&self) -> &'static [&'static str] {
        match (self.cue(), self.api) {
            (Some(Cue::Delivery), _) => &["topic", "partition", "group"],
            (Some(Cue::Rebalance), _) => &["group"],
            (Some(Cue::Input), _) => &["topic", "group"],
            (Some(Cue::Call), _) => &[],
            (None, Some(api)) => api.selectors(),
            (None, None) => API_SELECTORS,
        }
    }

    fn check_cue(&self) -> Result<(), Error> {
        use Effect::{DelayResponse, DropResponse, Observe};
        let effect = self.effect;
        let strikes_reply = matches!(effect, Observe | DelayResponse | DropResponse);
        let problem = match (self.cue(), self.api) {
            _ if self.cues().count() > 1 => "give only one of delivery, rebalance, input and proxy or call".into(),
            (Some(Cue::Call), _) => return self.check_call(),
            (Some(Cue::Delivery), Some(api)) if !api.is_fetch() => {
                format!("only Fetch and ShareFetch have deliveries, and {api} has none")
            }
            (Some(Cue::Delivery), _) if !strikes_reply && effect != Effect::Error => format!(
                "a delivery is too late for {effect}; use observe, error, delay-response or drop-response"
            ),
            (Some(Cue::Rebalance), Some(api)) if !api.is_heartbeat() => {
                format!("rebalance=true selects heartbeats, and not {api}")
            }
            (Some(Cue::Rebalance), _) if !strikes_reply => format!(
                "rebalance=true is too late for {effect}; use observe, delay-response or drop-response"
            ),
            (Some(Cue::Input), api) if effect != Observe || api.is_some() || self.ms.is_some() => {
                "no fault strikes the input: with input=true, use observe and then, without api or ms".into()
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }

    fn check_call(&self) -> Result<(), Error> {
        use Effect::{CrashBroker, ErrorAfterApply, HoldRequest, Throttle};
        let is_kafkas = |field: &&str| {
            API_SELECTORS.contains(field)
                || ["api", "broker", "client_id", "user", "error"].contains(field)
        };
        let problem = match self
            .given()
            .into_iter()
            .map(|(field, _)| field)
            .find(is_kafkas)
        {
            Some(field) => format!("a call has no {field}"),
            None if matches!(
                self.effect,
                CrashBroker | ErrorAfterApply | HoldRequest | Throttle
            ) =>
            {
                format!("{} cannot strike a call", self.effect)
            }
            None => return Ok(()),
        };
        Err(Error::invalid(problem))
    }

    pub(crate) fn actions(&self) -> &[Action] {
        self.then.as_deref().unwrap_or_default()
    }

    /// Refuses what is mistaken whatever the cluster.
    pub(crate) fn check(&self) -> Result<(), Error> {
        for (field, _) in self.given() {
            self.check_field(field)?;
        }
        let mut from_rule = self.selectors().to_vec();
        if self.effect == Effect::HoldRequest {
            from_rule.push("fault");
        }
        for action in self.actions() {
            action.check(Some(&from_rule))?;
        }
        self.check_cue()?;
        let effect = self.effect;
        let api = self
            .api
            .or(self.delivery.filter(|it| *it).map(|_| Api::Fetch));
        let problem = match (effect, api, self.error) {
            (Effect::Error | Effect::ErrorAfterApply, _, None) if self.cue() != Some(Cue::Call) => {
                format!(
                    "{effect} needs error=NAME or error=CODE, such as error=NOT_ENOUGH_REPLICAS"
                )
            }
            (_, Some(api), Some(error)) if !api.can_carry(error) => {
                format!("{api} cannot carry the error {error}")
            }
            (Effect::DelayRequest | Effect::DelayResponse | Effect::Throttle, ..)
                if self.ms.is_none() =>
            {
                format!("{effect} needs ms")
            }
            _ if !(0.0..=1.0).contains(&self.probability.unwrap_or(1.0)) => {
                "probability must be from 0 to 1".into()
            }
            _ if self.times == Some(Times::Count(0)) => {
                "times must be at least 1, or \"always\"".into()
            }
            _ if self.partition.is_some_and(|partition| partition < 0) => {
                "partitions count from 0".into()
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }
}
