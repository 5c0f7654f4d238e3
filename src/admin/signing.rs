//! Signed return paths, and the keys that sign them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Operation, Result, entry_by};
use crate::app::{App, random_secret};
use crate::model::{Address, DAY, Domain, Effect, Entry, Operator};
use crate::store::{self, BOUNCE_DOMAIN, Read, SIGNING_KEYS};
use crate::trust::SigningKey;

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

    fn run(self, app: &App) -> Result<Vec<Signed>> {
        let domain = match self.domain.or_else(|| app.config.domains.first().cloned()) {
            Some(domain) => domain,
            None => app.store.get(BOUNCE_DOMAIN, &())?.ok_or_else(|| {
                Error::Invalid(
                    "a return path needs a domain: set `domains` in the configuration, or give --domain".into(),
                )
            })?,
        };
        let keys = app.signing_keys();
        let key = keys.last().ok_or_else(|| store::Error::Damaged("it has no signing key".into()))?;
        let (now, lifetime) = (app.now(), app.config.trust.return_path_lifetime);
        let sign = |address| Signed { return_path: key.sign(&address, &domain, now, lifetime), address };
        Ok(self.addresses.into_iter().map(sign).collect())
    }
}

/// The keys that still verify. The last one signs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Keys;

impl Operation for Keys {
    type Output = Vec<SigningKey>;

    fn run(self, app: &App) -> Result<Vec<SigningKey>> {
        Ok(app.signing_keys().iter().filter(|key| key.is_valid(app.now())).cloned().collect())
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

    fn run(self, app: &App) -> Result<Vec<SigningKey>> {
        let mut entry = Entry { effects: vec![Effect::KeysRotated], ..entry_by(&self.operator, app)? };
        let now = entry.at;
        app.store.write(|transaction| {
            let mut keys = transaction.get(SIGNING_KEYS, &())?.unwrap_or_default();
            keys.retain(|key| !self.revoke && key.is_valid(now));
            for key in &mut keys {
                key.valid_until.get_or_insert(now + app.config.trust.return_path_lifetime + DAY);
            }
            keys.push(SigningKey::new(random_secret()?, now));
            transaction.log(&mut entry)?;
            transaction.put(SIGNING_KEYS, &(), &keys)
        })?;
        app.refresh_signing_keys()?;
        Keys.run(app)
    }
}
