//! The certificate that STARTTLS (RFC 3207) presents: the configured one, or a self-signed one in the data folder.
//!
//! Mail servers encrypt opportunistically and do not check the name, so the generated one is enough to start with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::RwLock;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::config::{self, tls};

const GENERATED: &str = "smtp-tls.pem";

pub struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    acceptor: RwLock<TlsAcceptor>,
}

impl Certificate {
    pub fn open(settings: &config::Smtp, hostname: &str, data_folder: &Path) -> anyhow::Result<Self> {
        Self::check(settings)?;
        let chain_file = settings.certificate.clone().unwrap_or_else(|| data_folder.join(GENERATED));
        if settings.certificate.is_none() && !chain_file.exists() {
            generate(hostname, &chain_file).with_context(|| format!("cannot write {}", chain_file.display()))?;
        }
        let key_file = settings.key.clone().unwrap_or_else(|| chain_file.clone());
        Ok(Self { acceptor: RwLock::new(load(&chain_file, &key_file)?), chain_file, key_file })
    }

    /// Whether the configured certificate, if there is one, can be used.
    pub fn check(config::Smtp { certificate, key, .. }: &config::Smtp) -> anyhow::Result<()> {
        ensure!(certificate.is_some() || key.is_none(), "smtp.key needs smtp.certificate");
        certificate.iter().try_for_each(|chain| load(chain, key.as_ref().unwrap_or(chain)).map(drop))
    }

    pub fn reload(&self) -> anyhow::Result<()> {
        *self.acceptor.write() = load(&self.chain_file, &self.key_file)?;
        Ok(())
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.read().clone()
    }
}

/// Key and certificate share one file.
fn generate(hostname: &str, file: &Path) -> anyhow::Result<()> {
    let generated = rcgen::generate_simple_self_signed([hostname.to_owned()])?;
    Ok(config::write_private(file, &(generated.signing_key.serialize_pem() + &generated.cert.pem()))?)
}

fn load(chain_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let (chain, key) = (tls::certificates(chain_file)?, tls::private_key(key_file, "smtp.key")?);
    let config = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .with_context(|| {
            format!("cannot use the certificate {} with the key {}", chain_file.display(), key_file.display())
        })?;
    Ok(Arc::new(config).into())
}
