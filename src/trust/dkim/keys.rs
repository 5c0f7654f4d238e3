//! Public keys by name: from the configuration, else from DNS (RFC 6376 §3.6.2), cached for their time to live.
//!
//! A name with no record, or a revoked or malformed one, has no key. A time-out or a server failure is an error.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use mail_auth::common::parse::TxtRecordParser;
use mail_auth::common::verify::DomainKey;
use mail_auth::hickory_resolver::TokioResolver;
use mail_auth::hickory_resolver::config::{NameServerConfig, ResolverConfig};
use mail_auth::hickory_resolver::net::NetError;
use mail_auth::hickory_resolver::proto::rr::RData;
use tokio::sync::OnceCell;

use crate::config;
use crate::model::Domain;

/// Asking again later may give an answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("DNS gave no answer for the DKIM key {name}: {cause}")]
pub struct DnsUnavailable {
    name: Domain,
    cause: String,
}

pub struct PublicKeys {
    configured: BTreeMap<Domain, Arc<DomainKey>>,
    server: Option<SocketAddr>,
    timeout: Duration,
    resolver: OnceCell<TokioResolver>,
}

impl PublicKeys {
    pub fn new(settings: &config::Dkim) -> anyhow::Result<Self> {
        let mut configured = BTreeMap::new();
        for (name, record) in &settings.keys {
            ensure!(name.as_str().contains("._domainkey."), "dkim.keys: write {name} as SELECTOR._domainkey.DOMAIN");
            let key = DomainKey::parse(record.as_bytes()).ok().with_context(|| {
                format!("dkim.keys: {name} is not a key record: write it as in DNS, \"v=DKIM1; k=rsa; p=...\"")
            })?;
            configured.insert(name.clone(), Arc::new(key));
        }
        ensure!(!settings.timeout.is_zero(), "dkim.timeout must be more than zero");
        Ok(Self { configured, server: settings.resolver, timeout: settings.timeout, resolver: OnceCell::new() })
    }

    pub async fn find(&self, name: &Domain) -> Result<Option<Arc<DomainKey>>, DnsUnavailable> {
        if let Some(key) = self.configured.get(name) {
            return Ok(Some(key.clone()));
        }
        // Boxed, so that the resolver's state is no part of every session.
        let answer = Box::pin(tokio::time::timeout(self.timeout, self.look_up(name))).await;
        match answer.unwrap_or(Err(NetError::Timeout)) {
            Ok(key) => Ok(key.map(Arc::new)),
            Err(error) if error.is_no_records_found() => Ok(None),
            Err(error) => Err(DnsUnavailable { name: name.clone(), cause: error.to_string() }),
        }
    }

    async fn look_up(&self, name: &Domain) -> Result<Option<DomainKey>, NetError> {
        let resolver = self.resolver.get_or_try_init(|| async { self.make_resolver() }).await?;
        let found = resolver.txt_lookup(format!("{name}.")).await?;
        Ok(found.answers().iter().find_map(|record| match &record.data {
            RData::TXT(text) => DomainKey::parse(&text.txt_data.concat()).ok(),
            _ => None,
        }))
    }

    fn make_resolver(&self) -> Result<TokioResolver, NetError> {
        let mut builder = match self.server {
            Some(address) => {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server.connections.iter_mut().for_each(|connection| connection.port = address.port());
                TokioResolver::builder_with_config(ResolverConfig::from_name_servers(vec![server]), Default::default())
            }
            None => TokioResolver::builder_tokio()?,
        };
        // Leaves time for a second try.
        builder.options_mut().timeout = self.timeout / 2;
        builder.build()
    }
}
