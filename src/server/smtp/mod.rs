//! The SMTP (RFC 5321) and LMTP (RFC 2033) server.
//!
//! It takes mail for the configured domains and hands it, byte for byte, to the [`Intake`]. It never relays and never
//! sends. A message gets 250 only after the intake has it; whatever else goes wrong, the sender keeps it.

mod command;
mod proxy;
mod reply;
mod session;
mod spool;
mod stuffing;
mod tls;
mod wire;

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use bytesize::ByteSize;
use tokio_util::sync::CancellationToken;

use self::session::Session;
use self::spool::Spool;
use self::tls::Certificate;
use super::limit::{ConnectionLimit, most_open_files};
use super::listener::{Endpoint, Listener};
use crate::config::{self, Config};
use crate::ingest::Intake;
use crate::model::{DAY, Domain};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Protocol {
    Smtp,
    Lmtp,
}

/// What all listeners share: the limits, the certificate and the intake.
pub struct Server {
    intake: Arc<Intake>,
    hostname: String,
    domains: Vec<Domain>,
    settings: config::Smtp,
    trust: config::Trust,
    connections: Arc<ConnectionLimit>,
    spool: Spool,
    certificate: Certificate,
}

impl Server {
    /// Generates a certificate into `data_folder` unless one is configured, and raises the limit on open files.
    pub fn new(config: &Config, data_folder: &Path, intake: Arc<Intake>) -> anyhow::Result<Arc<Self>> {
        let settings = config.smtp.clone();
        check_ranges(&settings)?;
        let hostname = config.hostname();
        Ok(Arc::new(Self {
            intake,
            hostname: hostname.to_owned(),
            domains: config.domains.clone(),
            trust: config.trust.clone(),
            connections: connection_limit(settings.max_connections.get()),
            spool: Spool::new(config, data_folder),
            certificate: Certificate::open(&settings, hostname, data_folder)?,
            settings,
        }))
    }

    /// Reads the certificate again. On an error the old one stays in force.
    pub fn reload_certificate(&self) -> anyhow::Result<()> {
        self.certificate.reload()
    }

    /// Returns after `stop`, once messages already in the intake have their reply and every session has had 421.
    pub async fn serve(self: Arc<Self>, protocol: Protocol, listener: Listener, stop: CancellationToken) {
        let session = |connection, stop| {
            let server = self.clone();
            async move { Session::new(&server, protocol, connection, stop).run().await }
        };
        listener.serve(stop, session).await;
    }

    /// With no `domains` the listeners are on loopback, and take everything.
    fn takes_mail_for(&self, domain: &str) -> bool {
        self.domains.is_empty()
            || self.domains.iter().any(|ours| ours.as_str().eq_ignore_ascii_case(domain))
            || domain.parse().is_ok_and(|domain| self.domains.contains(&domain))
    }
}

/// A session needs two files, its socket and its spool. The store, other listeners and webhooks need some too.
fn connection_limit(wanted: usize) -> Arc<ConnectionLimit> {
    let most = (most_open_files().saturating_sub(256) / 2).clamp(1, wanted);
    if most < wanted {
        tracing::warn!("the limit on open files allows {most} connections, not {wanted}: raise `ulimit -Hn`");
    }
    ConnectionLimit::new(most)
}

/// Fails where starting a server on `endpoints` would, but generates no certificate.
pub fn check<'a>(config: &Config, endpoints: impl IntoIterator<Item = &'a Endpoint>) -> anyhow::Result<()> {
    check_ranges(&config.smtp)?;
    Certificate::check(&config.smtp)?;
    endpoints.into_iter().try_for_each(|endpoint| check_endpoint(config, endpoint))
}

/// Without `domains` the server would take mail for anyone from anyone.
pub fn check_endpoint(config: &Config, endpoint: &Endpoint) -> anyhow::Result<()> {
    ensure!(
        endpoint.is_local() || !config.domains.is_empty(),
        "to listen on {endpoint}, beyond loopback, name the domains to take mail for, with --domain or `domains` \
         in the configuration"
    );
    Ok(())
}

fn check_ranges(settings: &config::Smtp) -> anyhow::Result<()> {
    ensure!((ByteSize::b(1)..=ByteSize::gib(1)).contains(&settings.max_size), "smtp.max_size must be from 1B to 1GiB");
    // RFC 5321 §4.5.3.1.4 gives the least; a command must fit the read buffer.
    ensure!(
        (512..=wire::BUFFER).contains(&settings.max_line_length.get()),
        "smtp.max_line_length must be from 512 to {}",
        wire::BUFFER
    );
    for (key, timeout) in [("idle_timeout", settings.idle_timeout), ("message_timeout", settings.message_timeout)] {
        ensure!(!timeout.is_zero() && timeout <= DAY, "smtp.{key} must be more than zero and at most 24h");
    }
    Ok(())
}
