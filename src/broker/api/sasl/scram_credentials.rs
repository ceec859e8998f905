//! DescribeUserScramCredentials and AlterUserScramCredentials.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use crate::broker::api::wire::{Call, Engine, Handler, Outcome, code, message, text};
use crate::broker::sasl::ScramCredential;
use crate::model::kafka::ErrorCode;

impl Handler for DescribeUserScramCredentialsRequest {
    type Response = DescribeUserScramCredentialsResponse;
    const QUIET: bool = true;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let users = &engine.logins().users;
        let result = call.attempt(|| Ok(()));
        let mut response =
            DescribeUserScramCredentialsResponse::default().with_error_code(code(&result));
        if result.is_err() {
            let each = DescribeUserScramCredentialsResult::default().with_error_code(code(&result));
            response.results = vec![each; self.users.map_or(0, |users| users.len())];
            return Outcome::Reply(response.with_error_message(message(&result)));
        }
        let mut names = Vec::from_iter(self.users.iter().flatten().map(|user| &*user.name));
        if names.is_empty() {
            names = users.scram_users();
        }
        for (name, asked) in by_user(names.into_iter().map(|name| (name, ()))) {
            let result = call.attempt(|| match asked {
                Some(()) => users.describe(name),
                None => Err(ErrorCode::DuplicateResource.because(format!(
                    "Cannot describe SCRAM credentials for the same user twice in a single request: {name}"
                ))),
            });
            let mut described = DescribeUserScramCredentialsResult::default()
                .with_user(text(name))
                .with_error_code(code(&result));
            if result.is_err() {
                described.error_message = message(&result);
            }
            for (mechanism, iterations) in result.unwrap_or_default() {
                let info = CredentialInfo::default()
                    .with_mechanism(mechanism)
                    .with_iterations(iterations);
                described.credential_infos.push(info);
            }
            response.results.push(described);
        }
        Outcome::Reply(response)
    }
}

impl Handler for AlterUserScramCredentialsRequest {
    type Response = AlterUserScramCredentialsResponse;

    fn handle(self, engine: &mut Engine, call: &mut Call) -> Outcome<Self::Response> {
        let deletions = self
            .deletions
            .iter()
            .map(|it| (&*it.name, (it.mechanism, None)));
        let upsertions = self.upsertions.iter().map(|it| {
            let credential = ScramCredential {
                salt: it.salt.to_vec(),
                iterations: it.iterations,
                salted_password: Some(it.salted_password.to_vec()),
            };
            (&*it.name, (it.mechanism, Some(credential)))
        });
        let mut response = AlterUserScramCredentialsResponse::default();
        for (name, change) in by_user(deletions.chain(upsertions)) {
            let result = call.attempt(|| {
                let twice = "A user credential cannot be altered twice in the same request";
                let (mechanism, new) =
                    change.ok_or_else(|| ErrorCode::DuplicateResource.because(twice))?;
                engine.users_mut().alter(name, mechanism, new)
            });
            let altered = AlterUserScramCredentialsResult::default()
                .with_user(text(name))
                .with_error_code(code(&result))
                .with_error_message(message(&result));
            response.results.push(altered);
        }
        Outcome::Reply(response)
    }
}

/// `None` for a user that is named twice.
fn by_user<'a, T>(entries: impl Iterator<Item = (&'a str, T)>) -> BTreeMap<&'a str, Option<T>> {
    let mut users = BTreeMap::new();
    for (name, entry) in entries {
        users
            .entry(name)
            .and_modify(|first| *first = None)
            .or_insert(Some(entry));
    }
    users
}
