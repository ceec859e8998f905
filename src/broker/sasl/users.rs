//! The users, with their passwords and their SCRAM credentials.

use std::collections::BTreeMap;

use crate::model::kafka::{ErrorCode, Name, Refusal};
use crate::model::limits::SCRAM_CREDENTIAL_BYTES;
use crate::model::security::User;

/// As numbered on the wire.
pub(super) const SCRAM_SHA_256: i8 = 1;
pub(super) const SCRAM_SHA_512: i8 = 2;
const MIN_ITERATIONS: i32 = 4096;
const MAX_ITERATIONS: i32 = 16384;

pub(crate) struct ScramCredential {
    pub salt: Vec<u8>,
    pub iterations: i32,
    /// `None` until a login needs it, for a user with a password: salting takes longer than all the rest of a start.
    pub salted_password: Option<Vec<u8>>,
}

impl ScramCredential {
    fn memory(&self, user: &str) -> usize {
        256 + user.len() + self.salt.len() + self.salted_password.as_ref().map_or(0, Vec::len)
    }
}

pub(crate) struct Users {
    /// For PLAIN and OAUTHBEARER. As in Kafka, no request changes them.
    passwords: BTreeMap<Name, String>,
    /// By user and mechanism.
    credentials: BTreeMap<(Name, i8), ScramCredential>,
    memory: usize,
}

impl Users {
    pub(super) fn new(users: &[User]) -> Self {
        let entry = |user: &User| (user.name.as_str().into(), user.password.clone());
        let passwords: BTreeMap<Name, String> = users.iter().map(entry).collect();
        let mut credentials = BTreeMap::new();
        for name in passwords.keys() {
            for mechanism in [SCRAM_SHA_256, SCRAM_SHA_512] {
                let credential = ScramCredential {
                    salt: b"klamm's own salt".to_vec(),
                    iterations: MIN_ITERATIONS,
                    salted_password: None,
                };
                credentials.insert((name.clone(), mechanism), credential);
            }
        }
        Self {
            passwords,
            credentials,
            memory: 0,
        }
    }

    pub(super) fn password(&self, user: &str) -> Option<&str> {
        self.passwords.get(user).map(String::as_str)
    }

    /// Why a login under this name is refused.
    pub(super) fn unknown(&self, name: &str) -> String {
        match self
            .passwords
            .values()
            .any(|password| name.contains(password))
        {
            true => "its user's name is unknown, and holds a password".into(),
            false => format!("there is no credential for the user {name:.100?}; see --user"),
        }
    }

    /// The credential, with its salted password.
    pub(super) fn salted(
        &mut self,
        user: &str,
        mechanism: i8,
        salt_password: fn(&str, &[u8], i32) -> Vec<u8>,
    ) -> Option<&ScramCredential> {
        let credential = self.credentials.get_mut(&(user.into(), mechanism))?;
        if credential.salted_password.is_none() {
            let salted = salt_password(
                self.passwords.get(user)?,
                &credential.salt,
                credential.iterations,
            );
            credential.salted_password = Some(salted);
        }
        Some(credential)
    }

    /// Those that have a SCRAM credential.
    pub(crate) fn scram_users(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.credentials.keys().map(|(name, _)| &**name));
        names.dedup();
        names
    }

    /// Each mechanism with its iterations.
    pub(crate) fn describe(&self, user: &str) -> Result<Vec<(i8, i32)>, Refusal> {
        let name = Name::from(user);
        let own = self
            .credentials
            .range((name.clone(), i8::MIN)..=(name, i8::MAX));
        let own = Vec::from_iter(own.map(|((_, mechanism), it)| (*mechanism, it.iterations)));
        if own.is_empty() {
            let reason =
                format!("Attempt to describe a user credential that does not exist: {user}");
            return Err(ErrorCode::ResourceNotFound.because(reason));
        }
        Ok(own)
    }

    /// `None` deletes it.
    pub(crate) fn alter(
        &mut self,
        user: &str,
        mechanism: i8,
        new: Option<ScramCredential>,
    ) -> Result<(), Refusal> {
        let unacceptable = |reason: &str| Err(ErrorCode::UnacceptableCredential.because(reason));
        if user.is_empty() {
            return unacceptable("Username must not be empty");
        }
        if !matches!(mechanism, SCRAM_SHA_256 | SCRAM_SHA_512) {
            return Err(ErrorCode::UnsupportedSaslMechanism.because("Unknown SCRAM mechanism"));
        }
        let key = (Name::from(user), mechanism);
        let old = match new {
            None if !self.credentials.contains_key(&key) => {
                let reason = "Attempt to delete a user credential that does not exist";
                return Err(ErrorCode::ResourceNotFound.because(reason));
            }
            None => self.credentials.remove(&key),
            Some(new) if new.iterations < MIN_ITERATIONS => {
                return unacceptable("Too few iterations");
            }
            Some(new) if new.iterations > MAX_ITERATIONS => {
                return unacceptable("Too many iterations");
            }
            Some(new) if self.memory + new.memory(user) > SCRAM_CREDENTIAL_BYTES => {
                return unacceptable(&format!(
                    "klamm holds at most {SCRAM_CREDENTIAL_BYTES} bytes of credentials"
                ));
            }
            Some(new) => {
                self.memory += new.memory(user);
                self.credentials.insert(key, new)
            }
        };
        // Those of the start were not counted.
        self.memory = self
            .memory
            .saturating_sub(old.map_or(0, |old| old.memory(user)));
        Ok(())
    }
}
