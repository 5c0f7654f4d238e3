//! Signed return paths, and the keys that sign them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Operation, Result, entry_by};
use crate::address::{Address, Domain};
use crate::entry::{Effect, Entry, Operator};
use crate::return_path::SigningKey;
use crate::service::{Service, new_signing_key};
use crate::store::tables::{BOUNCE_DOMAIN, SIGNING_KEYS};
use crate::store::{self, Read};
use crate::time::DAY;

#[derive(Debug, Serialize, Deserialize)]
pub struct Sign {
    pub addresses: Vec<Address>,
    /// Instead of the first of `domains`.
    pub domain: Option<Domain>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Signed {
    pub address: Address,
    pub return_path: String,
}

impl Operation for Sign {
    type Output = Vec<Signed>;

    fn run(self, service: &Service) -> Result<Vec<Signed>> {
        let domain = match self.domain.or_else(|| service.config.domains.first().cloned()) {
            Some(domain) => domain,
            None => service.store.get(BOUNCE_DOMAIN, &())?.ok_or_else(|| {
                Error::Invalid(
                    "a return path needs a domain: set `domains` in the configuration, or give --domain".into(),
                )
            })?,
        };
        let keys = service.signing_keys();
        let key = keys.last().ok_or_else(|| store::Error::Damaged("it has no signing key".into()))?;
        let (now, lifetime) = (service.now(), service.config.trust.return_path_lifetime);
        let sign = |address| Signed { return_path: key.sign(&address, &domain, now, lifetime), address };
        Ok(self.addresses.into_iter().map(sign).collect())
    }
}

/// The keys that still verify. The last one signs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Keys;

impl Operation for Keys {
    type Output = Vec<SigningKey>;

    fn run(self, service: &Service) -> Result<Vec<SigningKey>> {
        Ok(service.signing_keys().iter().filter(|key| key.is_valid(service.now())).cloned().collect())
    }
}

/// Makes a new key the one that signs. The old ones verify until what they signed has expired, unless revoked.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rotate {
    pub revoke: bool,
    pub operator: Operator,
}

impl Operation for Rotate {
    type Output = Vec<SigningKey>;

    fn run(self, service: &Service) -> Result<Vec<SigningKey>> {
        let mut entry = Entry { effects: vec![Effect::KeysRotated], ..entry_by(&self.operator, service)? };
        let now = entry.at;
        service.store.write(|transaction| {
            let mut keys = transaction.get(SIGNING_KEYS, &())?.unwrap_or_default();
            keys.retain(|key| !self.revoke && key.is_valid(now));
            for key in &mut keys {
                key.valid_until.get_or_insert(now + service.config.trust.return_path_lifetime + DAY);
            }
            keys.push(new_signing_key(now)?);
            transaction.log(&mut entry)?;
            transaction.put(SIGNING_KEYS, &(), &keys)
        })?;
        service.refresh_signing_keys()?;
        Keys.run(service)
    }
}
