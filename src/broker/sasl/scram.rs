//! SCRAM, of RFC 5802.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256, Sha512};

use super::dialog::{Dialog, FailedLogin, Realm, Turn, split_gs2_header};
use super::users::{SCRAM_SHA_256, SCRAM_SHA_512};

const NONCE_CHARS: usize = 25;

pub(super) fn with_sha_256() -> Box<dyn Dialog> {
    Box::new(Scram::new::<Sha256>(SCRAM_SHA_256))
}

pub(super) fn with_sha_512() -> Box<dyn Dialog> {
    Box::new(Scram::new::<Sha512>(SCRAM_SHA_512))
}

struct Scram {
    mechanism: i8,
    hash: fn(&[u8]) -> Vec<u8>,
    hmac: fn(&[u8], &[u8]) -> Vec<u8>,
    salt_password: fn(&str, &[u8], i32) -> Vec<u8>,
    challenged: Option<Challenged>,
}

struct Challenged {
    user: String,
    nonce: String,
    salted_password: Vec<u8>,
    /// The two first messages, as they are signed.
    transcript: String,
}

impl Scram {
    fn new<H: EagerHash + Digest>(mechanism: i8) -> Self {
        Self {
            mechanism,
            hash: |bytes| H::digest(bytes).to_vec(),
            hmac: |key, bytes| {
                let hmac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
                hmac.chain_update(bytes).finalize().into_bytes().to_vec()
            },
            salt_password: |password, salt, iterations| {
                let mut salted = vec![0; <H as Digest>::output_size()];
                pbkdf2::pbkdf2_hmac::<H>(password.as_bytes(), salt, iterations as u32, &mut salted);
                salted
            },
            challenged: None,
        }
    }

    fn challenge(&mut self, token: &[u8], realm: &mut Realm<'_>) -> Result<Turn, FailedLogin> {
        let (identity, first) = split_gs2_header(token).ok_or_else(FailedLogin::malformed)?;
        let (user, nonce) = attribute(first, "n=")
            .zip(attribute(first, "r="))
            .ok_or_else(FailedLogin::malformed)?;
        let user = user.replace("=2C", ",").replace("=3D", "=");
        let Some(credential) = realm
            .users
            .salted(&user, self.mechanism, self.salt_password)
        else {
            return Err(FailedLogin::because(realm.users.unknown(&user)));
        };
        if !identity.is_empty() && identity != user {
            return Err(FailedLogin::impersonation());
        }
        let own = std::iter::repeat_with(|| realm.nonces.alphanumeric()).take(NONCE_CHARS);
        let nonce = String::from_iter(nonce.chars().chain(own));
        let salt = BASE64_STANDARD.encode(&credential.salt);
        let challenge = format!("r={nonce},s={salt},i={}", credential.iterations);
        self.challenged = Some(Challenged {
            user,
            nonce,
            salted_password: credential.salted_password.clone().unwrap_or_default(),
            transcript: format!("{first},{challenge}"),
        });
        Ok(Turn::Challenge(challenge.into()))
    }

    fn verify(&self, token: &[u8], challenged: Challenged) -> Result<Turn, FailedLogin> {
        let Challenged {
            user,
            nonce,
            salted_password,
            transcript,
        } = challenged;
        let last = str::from_utf8(token)
            .ok()
            .and_then(|it| it.rsplit_once(",p="));
        let (last, proof) = last.ok_or_else(FailedLogin::malformed)?;
        let proof = BASE64_STANDARD
            .decode(proof)
            .map_err(|_| FailedLogin::malformed())?;
        if attribute(last, "r=") != Some(&nonce) {
            let why = "its nonce is not the one that it was given; librdkafka before 2.6.1 has this fault";
            return Err(FailedLogin::because(why));
        }
        let signed = format!("{transcript},{last}");
        let client_key = (self.hmac)(&salted_password, b"Client Key");
        let signature = (self.hmac)(&(self.hash)(&client_key), signed.as_bytes());
        let expected = client_key.iter().zip(signature).map(|(a, b)| a ^ b);
        if !expected.eq(proof) {
            return Err(FailedLogin::because(format!(
                "the password of {user:?} is wrong"
            )));
        }
        let server_key = (self.hmac)(&salted_password, b"Server Key");
        let signature = BASE64_STANDARD.encode((self.hmac)(&server_key, signed.as_bytes()));
        Ok(Turn::Success {
            token: format!("v={signature}").into(),
            user: user.into(),
            expires: None,
        })
    }
}

impl Dialog for Scram {
    fn answer(&mut self, token: &[u8], realm: &mut Realm<'_>) -> Result<Turn, FailedLogin> {
        match self.challenged.take() {
            None => self.challenge(token, realm),
            Some(challenged) => self.verify(token, challenged),
        }
    }
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    let mut values = message.split(',').filter_map(|it| it.strip_prefix(prefix));
    values.next().filter(|value| !value.is_empty())
}
