//! TLS on the brokers' ports.

mod certificates;
mod subject;

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription, CertificateError, InconsistentKeys, InvalidMessage, RootCertStore,
    ServerConfig,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::model::error::Error;
use crate::model::security::TlsFiles;

/// What one connection may hold of replies that are encrypted and not yet sent.
const UNSENT_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    /// As PEM, if klamm has made the certificate.
    pub ca: Option<Arc<str>>,
}

impl Tls {
    /// Without a certificate among the files, it makes one for `hosts`.
    pub(crate) fn new(files: &TlsFiles, hosts: Vec<String>) -> Result<Self, Error> {
        // The provider would panic at its first use.
        if !graviola::util::is_cpu_supported() {
            return Err(Error::invalid(
                "TLS needs a processor with AES, AVX2 and ADX, or an ARM one with AES and SHA-2",
            ));
        }
        let provider = Arc::new(rustls_graviola::default_provider());
        let (chain, key, ca) = match &files.cert_and_key {
            Some((cert, key)) => (read_certificates("--tls-cert", cert)?, read_key(key)?, None),
            None => {
                let own = certificates::issue(hosts).map_err(|error| {
                    Error::invalid(format!("cannot make a certificate: {error}"))
                })?;
                (vec![own.certificate], own.key, Some(own.ca_pem.into()))
            }
        };
        let identity = SingleCertAndKey::from(certified_key(chain, key, &provider)?);
        let verifier = match &files.client_ca {
            Some(path) => client_verifier(path, provider.clone())?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.expect("the provider has cipher suites for both versions");
        let mut config = config
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(identity));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self {
            acceptor: Arc::new(config).into(),
            ca,
        })
    }

    pub(crate) async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let limit =
            |session: &mut rustls::ServerConnection| session.set_buffer_limit(Some(UNSENT_BYTES));
        self.acceptor.accept_with(stream, limit).await
    }
}

pub(crate) fn client_subject(stream: &TlsStream<TcpStream>) -> Option<String> {
    subject::of(stream.get_ref().1.peer_certificates()?.first()?)
}

/// Why a handshake has failed. `None` if its client has merely gone, as a check of the port does.
pub(crate) fn explain(error: &io::Error) -> Option<String> {
    use rustls::Error::{AlertReceived, InvalidCertificate, NoCertificatesPresented};
    let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
    Some(match error {
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            "this port speaks TLS, and the client does not; see its security.protocol".into()
        }
        AlertReceived(
            AlertDescription::UnknownCA
            | AlertDescription::BadCertificate
            | AlertDescription::CertificateUnknown
            | AlertDescription::DecryptError,
        ) => "the client does not trust the broker's certificate; give it the CA's file, and a host that the \
              certificate names"
            .into(),
        NoCertificatesPresented => "the client has no certificate that it would send; --tls-client-ca asks for one \
              under its CA, with an RSA, P-256, P-384 or Ed25519 key"
            .into(),
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "the client's certificate is not signed by --tls-client-ca".into()
        }
        // The verifier's own error is not among those that rustls exports.
        InvalidCertificate(why) if why.to_string().contains("UnsupportedCertVersion") => {
            "the client's certificate is not of X.509 version 3; give `openssl x509 -req` an extension".into()
        }
        InvalidCertificate(why) => format!("the client's certificate is not valid: {why}"),
        other => format!("the TLS handshake has failed: {other}"),
    })
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(path)
        .map_err(|error| Error::invalid(format!("{flag}: cannot read {}: {error}", path.display())))
}

fn read_certificates(flag: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(flag, path)?).collect();
    let none = || {
        Error::invalid(format!(
            "{flag}: {} holds no certificate in PEM form",
            path.display()
        ))
    };
    found.ok().filter(|all| !all.is_empty()).ok_or_else(none)
}

fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    let none = |_| {
        Error::invalid(format!(
            "--tls-key: {} holds no unencrypted key in PEM form",
            path.display()
        ))
    };
    PrivateKeyDer::from_pem_slice(&read("--tls-key", path)?).map_err(none)
}

fn certified_key(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, Error> {
    let unusable = |_| {
        Error::invalid(
            "--tls-key must be an RSA key of 2048 bits or more, or a P-256, P-384 or Ed25519 key",
        )
    };
    let certified = CertifiedKey::new(
        chain,
        provider
            .key_provider
            .load_private_key(key)
            .map_err(unusable)?,
    );
    // A certificate that cannot be compared, such as one of version 1, is for the clients to judge.
    match certified.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(Error::invalid(
            "--tls-key is not the key of the first certificate in --tls-cert",
        )),
        _ => Ok(certified),
    }
}

fn client_verifier(
    path: &Path,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let invalid = |error: String| Error::invalid(format!("--tls-client-ca: {error}"));
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates("--tls-client-ca", path)? {
        roots
            .add(certificate)
            .map_err(|error| invalid(error.to_string()))?;
    }
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
    verifier.map_err(|error| invalid(error.to_string()))
}
