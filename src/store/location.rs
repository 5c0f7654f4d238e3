//! Where a store is, which also says which engine keeps it.

use std::fmt;
use std::path::PathBuf;

use super::engine::{Changes, Contents, Engine, Purpose};
use super::tables::{CLOCK, FORMAT, FORMAT_VERSION, SIGNING_KEYS, TOTALS, Totals};
use super::{Result, postgres, sled};
use crate::policy::clock::ClockRecord;
use crate::trust::SigningKey;

#[derive(Debug, Clone)]
pub enum Location {
    Sled(PathBuf),
    Postgres(Box<postgres::Database>),
}

impl Location {
    /// The database's name without credentials, or `None` for a store in the data folder.
    pub fn database(&self) -> Option<String> {
        matches!(self, Self::Postgres(_)).then(|| self.to_string())
    }

    /// Reads the files that connecting would, without connecting.
    pub fn check_tls_files(&self) -> anyhow::Result<()> {
        if let Self::Postgres(database) = self { postgres::check_tls_files(database) } else { Ok(()) }
    }

    pub fn has_store(&self) -> Result<bool> {
        match self {
            Self::Sled(folder) => sled::exists(folder),
            Self::Postgres(database) => postgres::exists(database),
        }
    }

    /// False if there is a store already.
    pub fn create(&self, first_key: SigningKey) -> Result<bool> {
        let mut first = Changes::default();
        first.records.insert(FORMAT.key(&()), Some(FORMAT.encode(&FORMAT_VERSION)?));
        first.records.insert(TOTALS.key(&()), Some(TOTALS.encode(&Totals::default())?));
        first.records.insert(CLOCK.key(&()), Some(CLOCK.encode(&ClockRecord::new(first_key.created_at))?));
        first.records.insert(SIGNING_KEYS.key(&()), Some(SIGNING_KEYS.encode(&vec![first_key])?));
        self.build(&mut std::iter::once(Ok(first)), Purpose::Create)
    }

    /// Makes a store of `contents`, whole or not at all. False if one is there and may not be replaced.
    pub(super) fn build(&self, contents: Contents, purpose: Purpose) -> Result<bool> {
        match self {
            Self::Sled(folder) => sled::build(folder, contents, purpose),
            Self::Postgres(database) => postgres::build(database, contents, purpose),
        }
    }

    /// The engine alone, with no check of what it holds.
    pub(super) fn engine(&self) -> Result<Box<dyn Engine>> {
        match self {
            Self::Sled(folder) => Ok(Box::new(sled::Sled::open(folder)?)),
            Self::Postgres(database) => Ok(Box::new(postgres::Postgres::new(database)?)),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sled(folder) => folder.display().fmt(f),
            Self::Postgres(database) => database.fmt(f),
        }
    }
}
