//! Where a store is, which also says which engine keeps it.

use std::fmt;
use std::path::{Path, PathBuf};

use super::engine::{Changes, Engine};
use super::tables::{CLOCK, FORMAT, FORMAT_VERSION, SIGNING_KEYS, TOTALS, Totals};
use super::{Result, postgres, sled};
use crate::clock_jump::ClockRecord;
use crate::config;
use crate::return_path::SigningKey;

#[derive(Debug, Clone)]
pub enum Location {
    Sled(PathBuf),
    Postgres(Box<config::Database>),
}

/// What a new store is filled with.
pub(super) type Contents<'a> = &'a mut dyn Iterator<Item = Result<Changes>>;

/// Why a store is built. A restore that does not finish leaves a mark, so that no empty store takes its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Create,
    Restore,
    /// A restore that may replace a store.
    Replace,
}

impl Location {
    pub fn new(data_folder: &Path, config: &config::Store) -> Self {
        config.url.clone().map_or_else(|| Self::Sled(data_folder.to_owned()), |url| Self::Postgres(url.into()))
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
            Self::Postgres(database) => Ok(Box::new(postgres::Postgres::new(database))),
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
