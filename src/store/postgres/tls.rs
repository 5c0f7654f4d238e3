//! TLS to the database, by libpq's rules: the server's chain is checked whenever there are root certificates, and its
//! name under `sslmode=verify-full`. The files are read for each connection, so a renewed one needs no restart.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use tokio_postgres::config::{self as driver, Host};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::url::{Database, Roots, SslMode};
use crate::config::tls::{self, Certificates, certificates};

pub fn check_tls_files(database: &Database) -> anyhow::Result<()> {
    prepare(database, &mut database.connection.clone()).map(drop).context("store.url")
}

/// Tells the driver whether to insist on TLS, and returns the means for it.
pub fn prepare(database: &Database, config: &mut driver::Config) -> anyhow::Result<MakeRustlsConnect> {
    let is_local = config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
    let mode = if is_local { SslMode::Disable } else { database.ssl_mode };
    config.ssl_mode(match mode {
        SslMode::Disable => driver::SslMode::Disable,
        SslMode::Prefer => driver::SslMode::Prefer,
        _ => driver::SslMode::Require,
    });

    let provider = tls::provider();
    let verifier = ServerCheck {
        roots: roots(database.roots.as_ref(), mode)?,
        checks_name: mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut tls = match (&database.certificate, &database.key) {
        (Some(chain), key) => builder
            .with_client_auth_cert(certificates(chain)?, tls::private_key(key.as_ref().unwrap_or(chain), "sslkey")?)?,
        (None, Some(_)) => bail!("sslkey needs sslcert"),
        (None, None) => builder.with_no_client_auth(),
    };
    tls.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(tls))
}

fn roots(named: Option<&Roots>, mode: SslMode) -> anyhow::Result<Option<Certificates>> {
    match named {
        _ if mode == SslMode::Disable => Ok(None),
        Some(Roots::System) => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        Some(Roots::File(file)) => certificates(file).map(Some),
        None => {
            let usual = dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
            ensure!(usual.is_some() || mode < SslMode::VerifyCa, "this sslmode needs sslrootcert: a file, or `system`");
            usual.as_deref().map(certificates).transpose()
        }
    }
}

#[derive(Debug)]
struct ServerCheck {
    roots: Option<Certificates>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, mut anchors) = (ParsedCertificate::try_from(certificate)?, RootCertStore::empty());
        anchors.add_parsable_certificates(roots.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(&parsed, &anchors, intermediates, now, self.algorithms.all) {
            // `openssl req -x509` marks a self-signed certificate as an authority, which rustls then refuses for a
            // server. One that has expired fails with another error.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if roots.contains(certificate) => {}
            verified => verified?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
