//! OAUTHBEARER, of RFC 7628, with the unsigned tokens that Kafka takes by default.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use super::dialog::{Dialog, FailedLogin, Realm, Turn, split_gs2_header};

const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

#[derive(Default)]
pub(super) struct OAuthBearer {
    has_objected: bool,
}

impl Dialog for OAuthBearer {
    fn answer(&mut self, token: &[u8], realm: &mut Realm<'_>) -> Result<Turn, FailedLogin> {
        if self.has_objected && token == [1] {
            return Err(FailedLogin::default().telling(INVALID_TOKEN));
        }
        let (identity, bearer) = read_message(token).ok_or_else(FailedLogin::malformed)?;
        match validate(bearer, realm) {
            Ok((user, _)) if !identity.is_empty() && identity != user => {
                let told = format!(
                    "Authentication failed: Client requested an authorization id ({identity}) \
                     that is different from the token's principal name ({user})"
                );
                Err(FailedLogin::impersonation().telling(told))
            }
            Ok((user, expires)) => Ok(Turn::Success {
                token: Vec::new(),
                user: user.into(),
                expires: Some(expires),
            }),
            Err(why) => {
                self.has_objected = true;
                Ok(Turn::Objection {
                    token: INVALID_TOKEN.into(),
                    why,
                })
            }
        }
    }
}

/// Gives the authorization id and the bearer token.
fn read_message(token: &[u8]) -> Option<(&str, &str)> {
    let (identity, pairs) = split_gs2_header(token)?;
    let pairs = pairs.strip_prefix('\x01')?.strip_suffix("\x01\x01")?;
    let auth = pairs
        .split('\x01')
        .find_map(|pair| pair.strip_prefix("auth="))?;
    let (scheme, bearer) = auth.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some((identity, bearer.trim_start()))
}

/// Gives its user, and the timestamp at which it expires.
fn validate(bearer: &str, realm: &Realm<'_>) -> Result<(String, i64), String> {
    const MALFORMED: &str = "its token is not a JSON Web Token";
    let json = |part: &str| {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(part).ok()?;
        serde_json::from_slice::<Value>(&bytes).ok()
    };
    let [header, claims, signature] = Vec::from_iter(bearer.splitn(4, '.'))[..] else {
        return Err(MALFORMED.into());
    };
    let (header, claims) = json(header).zip(json(claims)).ok_or(MALFORMED)?;
    if header["alg"] != "none" || !signature.is_empty() {
        return Err(r#"its token is signed, and klamm takes only those with "alg":"none""#.into());
    }
    let timestamp = |claim: &str| {
        claims[claim]
            .as_f64()
            .map(|seconds| (seconds * 1000.0).round() as i64)
    };
    let user = claims["sub"].as_str().ok_or("its token has no sub")?;
    let expires = timestamp("exp").ok_or("its token has no exp")?;
    if expires <= realm.timestamp {
        return Err("its token has expired".into());
    }
    if timestamp("iat").is_some_and(|issued| issued > realm.timestamp) {
        return Err("its token's iat lies in the future".into());
    }
    match realm.users.password(user) {
        Some(_) => Ok((user.to_owned(), expires)),
        None => Err(realm.users.unknown(user)),
    }
}
