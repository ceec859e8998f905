//! A client's side of SCRAM.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256, Sha512};

/// By the hash's bits.
#[derive(Clone, Copy)]
pub struct Scram(pub u32);

impl Scram {
    fn hmac(self, key: &[u8], bytes: &[u8]) -> Vec<u8> {
        match self.0 {
            256 => Hmac::<Sha256>::new_from_slice(key)
                .unwrap()
                .chain_update(bytes)
                .finalize()
                .into_bytes()
                .to_vec(),
            _ => Hmac::<Sha512>::new_from_slice(key)
                .unwrap()
                .chain_update(bytes)
                .finalize()
                .into_bytes()
                .to_vec(),
        }
    }

    pub fn salt(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        match self.0 {
            256 => pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), salt, iterations)
                .to_vec(),
            _ => pbkdf2::pbkdf2_hmac_array::<Sha512, 64>(password.as_bytes(), salt, iterations)
                .to_vec(),
        }
    }

    pub fn proof(self, salted: &[u8], signed: &str) -> Vec<u8> {
        let key = self.hmac(salted, b"Client Key");
        let stored = match self.0 {
            256 => Sha256::digest(&key).to_vec(),
            _ => Sha512::digest(&key).to_vec(),
        };
        let signature = self.hmac(&stored, signed.as_bytes());
        key.iter().zip(signature).map(|(a, b)| a ^ b).collect()
    }

    pub fn server_signature(self, salted: &[u8], signed: &str) -> Vec<u8> {
        self.hmac(&self.hmac(salted, b"Server Key"), signed.as_bytes())
    }
}
