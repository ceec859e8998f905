//! Makes a CA, and a certificate for the brokers under it. The CA's key is then forgotten.

use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use graviola::hashing::{Hash, Sha256};
use graviola::signing::ecdsa::{P256, SigningKey};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyIdMethod, KeyUsagePurpose, SerialNumber, SignatureAlgorithm,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// The uncompressed point, with which a P-256 key's SubjectPublicKeyInfo ends.
const POINT_BYTES: usize = 65;

type AnyError = Box<dyn std::error::Error>;

pub(super) struct Issued {
    pub ca_pem: String,
    pub certificate: CertificateDer<'static>,
    pub key: PrivateKeyDer<'static>,
}

pub(super) fn issue(hosts: Vec<String>) -> Result<Issued, AnyError> {
    let ca_key = Key::generate()?;
    let mut ca = params("klamm test CA", Vec::new(), &ca_key)?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca_pem = pem(ca.self_signed(&ca_key)?.der());

    let key = Key::generate()?;
    let mut own = params("klamm", hosts, &key)?;
    own.is_ca = IsCa::ExplicitNoCa;
    own.use_authority_key_identifier_extension = true;
    own.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    own.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = own.signed_by(&key, &Issuer::new(ca, ca_key))?.into();
    let key = PrivateKeyDer::Pkcs8(key.private.to_pkcs8_der(&mut [0; 256])?.to_vec().into());
    Ok(Issued {
        ca_pem,
        certificate,
        key,
    })
}

fn params(name: &str, hosts: Vec<String>, key: &Key) -> Result<CertificateParams, AnyError> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    let id = Sha256::hash(&key.point).as_ref()[..16].to_vec();
    params.serial_number = Some(SerialNumber::from_slice(&id));
    params.key_identifier_method = KeyIdMethod::PreSpecified(id);
    // A container's clock may be behind, and Apple's libraries refuse a certificate that lasts for years.
    let now = rcgen::date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed()?;
    params.not_before = now - DAY;
    params.not_after = now + 365 * DAY;
    Ok(params)
}

fn pem(certificate: &[u8]) -> String {
    let lines = certificate
        .chunks(48)
        .map(|line| BASE64_STANDARD.encode(line) + "\n");
    format!(
        "-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n",
        String::from_iter(lines)
    )
}

/// rcgen's own keys need a library in C.
struct Key {
    private: SigningKey<P256>,
    point: Vec<u8>,
}

impl Key {
    fn generate() -> Result<Self, AnyError> {
        let private = SigningKey::<P256>::generate()?;
        let mut room = [0; 128];
        let info = private.to_spki_der(&mut room)?;
        let point = info[info.len() - POINT_BYTES..].to_vec();
        Ok(Self { private, point })
    }
}

impl rcgen::PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.point
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let mut room = [0; 128];
        let signature = self.private.sign_asn1::<Sha256>(&[message], &mut room);
        signature
            .map(Vec::from)
            .map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
