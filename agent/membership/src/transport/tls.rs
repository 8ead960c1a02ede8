//! Mutual TLS from the shared secret alone. Every node derives the same key and trusts only that key's certificate.

use std::num::NonZeroU32;
use std::sync::Arc;

use gridiron_shared::config::Secret;
use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use ring::pbkdf2;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub const SERVER_NAME: &str = "gridiron";

/// Anyone who connects sees the public key, so each guess at the secret should cost something.
const KEY_ITERATIONS: NonZeroU32 = NonZeroU32::new(20_000).unwrap();

/// What comes before an Ed25519 seed in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub fn from_secret(secret: &Secret) -> anyhow::Result<(TlsConnector, TlsAcceptor)> {
    let mut seed = [0; 32];
    let salt = b"gridiron cluster port";
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, KEY_ITERATIONS, salt, secret.expose().as_bytes(), &mut seed);
    let key = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, &seed].concat());
    let signer = KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)?;
    let certificate = CertificateParams::new([SERVER_NAME.to_owned()])?.self_signed(&signer)?.der().clone();
    let mut trusted = RootCertStore::empty();
    trusted.add(certificate.clone())?;
    let trusted = Arc::new(trusted);

    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but the rest of the binary already uses it")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let client = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(trusted.clone())
        .with_client_auth_cert(vec![certificate.clone()], key.clone_key().into())?;
    let mut server = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(trusted, provider).build()?)
        .with_single_cert(vec![certificate], key.into())?;
    server.send_tls13_tickets = 0;
    Ok((Arc::new(client).into(), Arc::new(server).into()))
}
