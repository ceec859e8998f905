//! The parameters of a request.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::model::error::Error;
use crate::model::spelling;

/// A parameter with an empty value counts as absent.
pub(super) struct QueryString(BTreeMap<String, String>);

impl QueryString {
    /// Refuses any parameter but `names`.
    pub(super) fn parse(query: &str, names: &[&str]) -> Result<Self, Error> {
        let given = BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()).into_owned());
        match given.keys().find(|name| !names.contains(&name.as_str())) {
            Some(name) => Err(spelling::unknown("parameter", name, names)),
            None => Ok(Self(given)),
        }
    }

    pub(super) fn get<T: FromStr<Err: ToString>>(&self, name: &str) -> Result<Option<T>, Error> {
        let Some(value) = self.0.get(name).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        let parsed = value.parse().map_err(|error: T::Err| error.to_string());
        let invalid = |error| Error::invalid(format!("{name} cannot be {value:?}: {error}"));
        parsed.map(Some).map_err(invalid)
    }
}
