//! The configuration file: TOML, every key optional, an unknown key an error.

mod alerts;
mod data_folder;
mod dkim;
#[cfg(test)]
mod example_tests;
mod http;
mod resend;
mod retry;
mod scope;
mod smtp;
mod suppression;
pub mod tls;
mod trust;
mod webhook;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use regex::Regex;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer, ValueDeserializer};

pub use self::alerts::Alerts;
pub use self::data_folder::{DataFolder, Lock, sync_folder, write_private, write_private_with};
pub use self::dkim::Dkim;
pub use self::http::{Http, Token};
pub use self::resend::{Relay, RelayTls, Resend};
pub use self::retry::{Backoff, Retry};
pub use self::scope::Scopes;
pub use self::smtp::Smtp;
pub use self::suppression::SuppressionSettings;
pub use self::trust::{Trust, Unverified};
pub use self::webhook::{CAMPAIGN_HEADER, Format, Webhook};
use crate::model::{Address, DAY, Domain, Malformed, Reason};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The domains that mail is accepted for. The first is the one in signed return paths.
    pub domains: Vec<Domain>,
    /// A file of the operator's own classification rules.
    pub rules: Option<PathBuf>,
    /// Headers of the returned message to pass on in events.
    pub headers: Vec<String>,
    /// Never suppressed by a bounce.
    pub allow: Vec<AddressOrDomain>,
    pub smtp: Smtp,
    pub http: Http,
    pub trust: Trust,
    pub dkim: Dkim,
    pub suppression: SuppressionSettings,
    #[serde(rename = "scope")]
    pub scopes: Scopes,
    pub milter: Milter,
    pub retry: Retry,
    pub resend: Resend,
    #[serde(rename = "webhook")]
    pub webhooks: Vec<Webhook>,
    pub alerts: Alerts,
    pub retention: Retention,
    pub store: Store,
}

impl Config {
    /// The error names the key and its line. It does not quote the line, which may hold a secret.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let at_its_line = |error: toml::de::Error| fault_at(text, error.span().unwrap_or_default(), error);
        let in_table = |table: &str, error: toml::de::Error, span| {
            fault_at(
                text,
                error.span().unwrap_or(span),
                format_args!("{} (in [{table}])", error.to_string().trim_end()),
            )
        };
        let mut file = DeTable::parse(text).map_err(|mut error| {
            error.set_input(None);
            at_its_line(error)
        })?;
        // These two are read by themselves, or an error in one would not name its own line.
        let reasons = match file.get_mut().get_mut("retry").map(|value| (value.span(), value.get_mut())) {
            Some((_, DeValue::Table(table))) => take_reason_tables(table),
            Some((span, _)) => return Err(fault_at(text, span, "`retry` must be a table")),
            None => DeTable::new(),
        };
        let webhooks = match file.get_mut().remove("webhook").map(|value| (value.span(), value.into_inner())) {
            Some((_, DeValue::Array(tables))) => tables.into_iter().collect(),
            Some((span, _)) => return Err(fault_at(text, span, "expected [[webhook]] tables, with two brackets")),
            None => Vec::new(),
        };
        let mut config = Self::deserialize(Deserializer::from(file)).map_err(at_its_line)?;
        let reasons = Deserializer::from(Spanned::new(0..0, reasons));
        config.retry.by_reason = Deserialize::deserialize(reasons).map_err(|error| in_table("retry", error, 0..0))?;
        config.resend.check().map_err(anyhow::Error::msg)?;
        for table in webhooks {
            let span = table.span();
            let webhook = Webhook::deserialize(ValueDeserializer::from(table));
            let webhook = webhook.map_err(|error| in_table("[webhook]", error, span.clone()))?;
            // The two would share one position.
            if config.webhooks.iter().any(|earlier| earlier.name == webhook.name) {
                return Err(fault_at(text, span, "an earlier webhook has the same `url` and `format`"));
            }
            config.webhooks.push(webhook);
        }
        Ok(config)
    }

    /// Makes the file's relative paths start from `folder`, where the file is.
    pub fn resolve_paths(&mut self, folder: &Path) {
        for path in [&mut self.rules, &mut self.smtp.certificate, &mut self.smtp.key].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    pub fn allows(&self, address: &Address) -> bool {
        self.allow.iter().any(|allowed| allowed.matches(address))
    }

    /// The name that bouncebox goes by in SMTP.
    pub fn hostname(&self) -> &str {
        self.smtp.hostname.as_ref().or(self.domains.first()).map_or("localhost", Domain::as_str)
    }

    /// Whether bouncebox itself takes the mail for this address.
    pub fn receives_for(&self, address: &Address) -> bool {
        self.domains.iter().any(|domain| domain.as_str() == address.domain())
    }
}

/// Takes `[retry.REASON]` out of `[retry]`.
fn take_reason_tables<'a>(retry: &mut DeTable<'a>) -> DeTable<'a> {
    let reasons;
    (reasons, *retry) = std::mem::take(retry).into_iter().partition(|(key, _)| key.get_ref().parse::<Reason>().is_ok());
    reasons
}

/// An error in the configuration `text`. It leaves out any URL, since one with a secret may be under the wrong key.
pub fn fault_at(text: &str, span: Range<usize>, cause: impl ToString) -> anyhow::Error {
    let quoted_url = Regex::new(r#"(?i)["`]\s*(postgres|postgresql|https?):.*["`]"#).expect("the pattern is valid");
    let cause = quoted_url.replace_all(&cause.to_string(), "\"$1://...\"").trim_end().replace('\n', " ");
    anyhow::anyhow!("line {}: {cause}", text.get(..span.start).unwrap_or_default().matches('\n').count() + 1)
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum AddressOrDomain {
    Address(Address),
    Domain(Domain),
}

impl AddressOrDomain {
    fn matches(&self, address: &Address) -> bool {
        match self {
            Self::Address(listed) => listed == address,
            Self::Domain(domain) => domain.as_str() == address.domain(),
        }
    }
}

impl TryFrom<String> for AddressOrDomain {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        if text.contains('@') { text.parse().map(Self::Address) } else { text.parse().map(Self::Domain) }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Milter {
    /// Clients whose mail is outgoing, besides this host, `trust.networks` and those that have logged in.
    pub networks: Vec<IpNet>,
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
    /// Without it the store is in the data folder. It can hold a password, so `Settings` takes it out of here.
    pub url: Option<Spanned<String>>,
    /// Mail is deferred while less than this is free on the data folder's disk.
    pub reserve: ByteSize,
    /// The most disk that held reports and other mail from strangers may take.
    pub stranger_budget: ByteSize,
}

impl Default for Store {
    fn default() -> Self {
        Self { url: None, reserve: ByteSize::mib(64), stranger_budget: ByteSize::gib(1) }
    }
}
