//! The configuration file: TOML, every key optional, an unknown key an error.

mod alerts;
mod database;
mod dkim;
#[cfg(test)]
mod example_tests;
mod http;
mod retry;
mod smtp;
mod trust;
mod webhook;

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

pub use self::alerts::Alerts;
pub use self::database::{Database, Roots, SslMode};
pub use self::dkim::Dkim;
pub use self::http::{Http, Token};
pub use self::retry::{Backoff, Retry};
pub use self::smtp::Smtp;
pub use self::trust::{Trust, Unverified};
pub use self::webhook::{Format, Webhook};
use crate::address::{Address, Domain, Malformed};
use crate::time::DAY;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The domains that mail is accepted for. The first is the one in signed return paths.
    pub domains: Vec<Domain>,
    /// A file of the operator's own classification rules.
    pub rules: Option<PathBuf>,
    /// Headers of the returned message to pass on in events.
    pub headers: Vec<String>,
    /// Never suppressed automatically.
    pub allow: Vec<Allowed>,
    pub smtp: Smtp,
    pub http: Http,
    pub trust: Trust,
    pub dkim: Dkim,
    pub retry: Retry,
    #[serde(rename = "webhook", deserialize_with = "webhook::tables")]
    pub webhooks: Vec<Webhook>,
    pub alerts: Alerts,
    pub retention: Retention,
    pub store: Store,
}

impl Config {
    /// The error names the key and its line. It does not quote the line, which may hold a secret.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        toml::from_str(text).map_err(|mut error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            error.set_input(None);
            let cause = database::without_urls(&error.to_string()).trim_end().replace('\n', " ");
            anyhow::anyhow!("line {}: {cause}", before.matches('\n').count() + 1)
        })
    }

    /// Makes the file's relative paths start from `folder`, where the file is.
    pub fn resolve_paths(&mut self, folder: &Path) {
        for path in [&mut self.rules, &mut self.smtp.certificate, &mut self.smtp.key].into_iter().flatten() {
            *path = folder.join(&path);
        }
        self.store.url.iter_mut().for_each(|database| database.resolve_paths(folder));
    }

    pub fn allows(&self, address: &Address) -> bool {
        self.allow.iter().any(|allowed| match allowed {
            Allowed::Address(allowed) => allowed == address,
            Allowed::Domain(domain) => domain.as_str() == address.domain(),
        })
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Allowed {
    Address(Address),
    Domain(Domain),
}

impl TryFrom<String> for Allowed {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        if text.contains('@') { text.parse().map(Self::Address) } else { text.parse().map(Self::Domain) }
    }
}

/// How long things are kept after they arrive. Suppressions do not expire with them.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub messages: Duration,
    #[serde(with = "humantime_serde")]
    pub events: Duration,
    #[serde(with = "humantime_serde")]
    pub duplicates: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { messages: DAY * 30, events: DAY * 90, duplicates: DAY * 90 }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// Without it the store is in the data folder.
    pub url: Option<Database>,
    /// Mail is deferred while less than this is free on the data folder's disk.
    pub reserve: ByteSize,
    /// The most disk that held reports and other mail from strangers may take.
    pub stranger_budget: ByteSize,
}

impl Store {
    /// The database's name without credentials, or `None` for a store in the data folder.
    pub fn database(&self) -> Option<String> {
        self.url.as_ref().map(Database::to_string)
    }
}

impl Default for Store {
    fn default() -> Self {
        Self { url: None, reserve: ByteSize::mib(64), stranger_budget: ByteSize::gib(1) }
    }
}
