//! Durable state: typed reads, and transactions that are on disk when they return.
//!
//! Everything here is written once, over the narrow interface in `engine`. A missing, newer or damaged store is an
//! error, and is never replaced by an empty one.

pub mod backup;
#[cfg(test)]
mod conformance;
mod counting;
pub mod engine;
mod key;
mod location;
mod message;
mod postgres;
mod sled;
mod table;
mod tables;
mod transaction;

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use self::engine::{Bytes, Engine, Records};
pub use self::key::{Cursor, Key};
pub use self::location::Location;
pub use self::message::{KeptMessage, Packed};
pub use self::postgres::Database;
pub use self::table::{Span, Table, Value};
pub use self::tables::*;
pub use self::transaction::{ENTRY_BYTES, Transaction};
use crate::model::{Entry, RawId, Time};
use crate::policy::clock::ClockRecord;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no store in {0}: choose the right one with --data or --config, or create it with `bouncebox serve`"
    )]
    Missing(String),
    #[error("this has format version {0}, and this bouncebox reads up to version {FORMAT_VERSION}: upgrade bouncebox")]
    Newer(u32),
    #[error("the store is damaged: {0}. Restore a backup with `bouncebox restore --force FILE`")]
    Damaged(String),
    #[error("a raw message does not match its checksum")]
    DamagedMessage,
    #[error(
        "a restore into {location} did not finish, so there is no store: run `bouncebox restore FILE` again. \
         To start with an empty store instead, {remedy}"
    )]
    UnfinishedRestore { location: String, remedy: String },
    #[error("{0} is in use: stop `bouncebox serve` on every node first")]
    InUse(String),
    #[error("the disk is nearly full")]
    DiskFull,
    #[error("the store failed: {0}")]
    Failed(String),
}

impl Error {
    fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}

/// Sorts as the records of this key do. Reading or writing many in that order is much faster.
pub fn order_of<K: Key>(key: &K) -> impl Ord + use<K> {
    let mut bytes = Vec::with_capacity(48);
    key.write(&mut bytes);
    bytes
}

pub struct Store {
    engine: Box<dyn Engine>,
    /// The first change upgrades it, so that a mere question leaves it fit for the release that wrote it.
    has_older_format: AtomicBool,
}

impl Store {
    pub fn open(location: &Location) -> Result<Self> {
        let store = Self { engine: location.engine()?, has_older_format: false.into() };
        match store.format_version()? {
            version if version > FORMAT_VERSION => Err(Error::Newer(version)),
            version => Ok(Self { has_older_format: (version < FORMAT_VERSION).into(), ..store }),
        }
    }

    fn format_version(&self) -> Result<u32> {
        self.get(FORMAT, &())?.ok_or_else(|| Error::Damaged("its format version is missing".into()))
    }

    /// Runs `work` as the only writer, then commits what it wrote. On an error nothing is written.
    pub fn write<T, E: From<Error>>(&self, work: impl FnOnce(&mut Transaction) -> Result<T, E>) -> Result<T, E> {
        let mut transaction = Transaction::begin(self.engine())?;
        let result = work(&mut transaction)?;
        let upgrades = self.has_older_format.load(Ordering::Relaxed) && transaction.has_changes();
        if upgrades {
            self.upgrade(&mut transaction)?;
        }
        transaction.commit()?;
        self.has_older_format.fetch_and(!upgrades, Ordering::Relaxed);
        Ok(result)
    }

    /// Version 2 only adds fields and tables, so the records of version 1 stay as they are.
    fn upgrade(&self, transaction: &mut Transaction) -> Result<()> {
        if let (None, Some(clock)) = (transaction.get(CLOCK, &())?, self.stored_clock()?) {
            transaction.put(CLOCK, &(), &clock)?;
        }
        transaction.put(FORMAT, &(), &FORMAT_VERSION)
    }

    /// How far the clock is believed, now that it shows `now`.
    pub fn clock_at(&self, now: Time) -> Result<ClockRecord> {
        Ok(self.stored_clock()?.map_or(ClockRecord::new(now), |clock| clock.at(now)))
    }

    /// Version 1 kept no record of the clock, but its newest entry has a time.
    fn stored_clock(&self) -> Result<Option<ClockRecord>> {
        match self.get(CLOCK, &())? {
            None => Ok(self.get(LOG, &self.totals()?.last_event)?.map(|entry| ClockRecord::new(entry.logged_at))),
            stored => Ok(stored),
        }
    }

    /// Runs `work` as [`Store::write`] does, and then writes nothing.
    pub fn dry_run<T, E: From<Error>>(&self, work: impl FnOnce(&mut Transaction) -> Result<T, E>) -> Result<T, E> {
        work(&mut Transaction::begin(self.engine())?)
    }

    /// `None` once retention or `forget` has taken it.
    pub fn message(&self, raw_id: RawId) -> Result<Option<KeptMessage>> {
        self.engine.messages(&[raw_id])?.pop().flatten().map(|packed| message::unpack(&packed)).transpose()
    }

    pub fn totals(&self) -> Result<Totals> {
        Ok(self.get(TOTALS, &())?.unwrap_or_default())
    }

    pub fn engine(&self) -> &dyn Engine {
        &*self.engine
    }
}

impl Records for Store {
    fn fetch(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.engine.fetch(keys)
    }

    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.engine.range(from, before, limit)
    }
}

/// Typed reads, of a store or inside a transaction.
pub trait Read: Records {
    fn get<K: Key, V: Value>(&self, table: Table<K, V>, key: &K) -> Result<Option<V>> {
        Ok(self.get_many(table, [key])?.pop().flatten())
    }

    fn get_many<'k, K: Key + 'k, V: Value>(
        &self,
        table: Table<K, V>,
        keys: impl IntoIterator<Item = &'k K>,
    ) -> Result<Vec<Option<V>>> {
        let keys: Vec<Bytes> = keys.into_iter().map(|key| table.key(key)).collect();
        self.fetch(&keys)?.into_iter().map(|value| value.map(|value| table.decode(&value)).transpose()).collect()
    }

    /// One address's entries, newest first. They end at its first, or at one that retention has taken.
    fn entries_back_from(&self, mut next: Option<u64>) -> impl Iterator<Item = Result<Entry>> {
        std::iter::from_fn(move || {
            let entry = self.get(LOG, &next.take()?).transpose()?;
            Some(entry.inspect(|entry| next = entry.previous))
        })
    }

    /// All of a span, a page at a time.
    fn scan_all<K: Key, V: Value>(&self, span: Span<K, V>) -> impl Iterator<Item = Result<(Cursor, V)>> {
        const PAGE: usize = 1000;
        let mut rest = Some(span);
        let pages = std::iter::from_fn(move || {
            let span = rest.take()?;
            let page = self.scan(span.clone(), PAGE);
            let last = page.as_ref().ok().and_then(|page| page.get(PAGE - 1));
            rest = last.map(|(cursor, _)| span.after(Some(cursor)));
            Some(page.map_or_else(|error| vec![Err(error)], |page| page.into_iter().map(Ok).collect()))
        });
        pages.flatten()
    }

    fn scan<K: Key, V: Value>(&self, span: Span<K, V>, limit: usize) -> Result<Vec<(Cursor, V)>> {
        if span.from >= span.before {
            return Ok(Vec::new());
        }
        let records = self.range(&span.from, &span.before, limit)?;
        records.into_iter().map(|(key, value)| Ok((Cursor::of(key), span.table.decode(&value)?))).collect()
    }
}

impl<R: Records> Read for R {}
