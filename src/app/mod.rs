//! What a running process shares: the open store, the configuration, the rules and the clock.

mod counters;
mod read_ahead;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::{Mutex, RwLock};

pub use self::counters::Counters;
pub use self::read_ahead::read_ahead;
pub use self::settings::Settings;
use crate::classify::{Reader, Rules};
use crate::config::{CAMPAIGN_HEADER, Config};
use crate::model::{Clock, Time};
use crate::store::{self, Location, Read, SIGNING_KEYS, Store};
use crate::trust::SigningKey;

pub struct App {
    pub config: Config,
    pub store: Store,
    /// The name of the database that the store is in, if it is in one.
    pub database: Option<String>,
    pub counters: Counters,
    /// The background jobs whose last round failed.
    pub failing_jobs: Mutex<BTreeSet<String>>,
    clock: Clock,
    reader: RwLock<Arc<Reader>>,
    /// A copy, so that reading a report never waits for the store.
    signing_keys: RwLock<Arc<[SigningKey]>>,
}

impl App {
    pub fn open(location: &Location, config: Config, clock: Clock) -> anyhow::Result<Self> {
        let reader = RwLock::new(Arc::new(load_reader(&config)?));
        let app = Self {
            config,
            clock,
            database: location.database(),
            counters: Counters::default(),
            failing_jobs: Mutex::default(),
            store: Store::open(location)?,
            reader,
            signing_keys: RwLock::default(),
        };
        app.refresh_signing_keys()?;
        Ok(app)
    }

    #[cfg(test)]
    pub fn temporary() -> (tempfile::TempDir, Self) {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings::load(None, Some(folder.path().into()), Clock::System).unwrap();
        settings.create_store().unwrap();
        (folder, settings.open().unwrap())
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn reader(&self) -> Arc<Reader> {
        self.reader.read().clone()
    }

    /// On an error the old rules stay in force.
    pub fn reload_rules(&self) -> anyhow::Result<()> {
        let reader = load_reader(&self.config)?;
        *self.reader.write() = Arc::new(reader);
        Ok(())
    }

    pub fn signing_keys(&self) -> Arc<[SigningKey]> {
        self.signing_keys.read().clone()
    }

    pub fn refresh_signing_keys(&self) -> store::Result<()> {
        // Two refreshes take turns, or the slower could bring back keys that were just revoked.
        let copy = self.signing_keys.upgradable_read();
        let keys = self.store.get(SIGNING_KEYS, &())?.unwrap_or_default();
        *parking_lot::RwLockUpgradableReadGuard::upgrade(copy) = keys.into();
        Ok(())
    }
}

/// The built-in rules, with the operator's file if there is one.
pub fn load_reader(config: &Config) -> anyhow::Result<Reader> {
    let rules = match &config.rules {
        Some(path) => {
            let load = || anyhow::Ok(Rules::load(Some(&std::fs::read_to_string(path)?))?);
            load().with_context(|| format!("the rules in {}", path.display()))?
        }
        None => Rules::load(None)?,
    };
    Ok(Reader::new(rules, config.headers.iter().cloned().chain([CAMPAIGN_HEADER.to_owned()]).collect()))
}

/// 256 random bits, as hex digits.
pub fn random_secret() -> std::io::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(data_encoding::HEXLOWER.encode(&random))
}
