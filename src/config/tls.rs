//! Certificates and keys in PEM files, and the cryptography for every TLS connection.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub type Certificates = Vec<CertificateDer<'static>>;

#[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub fn certificates(file: &Path) -> anyhow::Result<Certificates> {
    let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let found: Certificates = found.with_context(|| format!("cannot read the certificate {}", file.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(found)
}

/// `setting` is the one that names the file.
pub fn private_key(file: &Path, setting: &str) -> anyhow::Result<PrivateKeyDer<'static>> {
    let fault = || format!("cannot read an unencrypted PEM private key ({setting}) from {}", file.display());
    PrivateKeyDer::from_pem_file(file).with_context(fault)
}
