//! The narrow interface that an engine implements: ordered records, raw messages, and one writer at a time.
//!
//! An engine only stores. What the bytes mean is the business of `tables`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Result;
use crate::model::{DayFile, RawId};

pub(super) const COPY_BATCH: usize = 1000;

pub type Bytes = Vec<u8>;
/// One answer for each thing asked for, in order.
pub type Values = Vec<Option<Bytes>>;

/// Everything that one commit does.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// `None` deletes.
    #[serde(with = "serde_with::As::<BTreeMap<serde_with::Bytes, Option<serde_with::Bytes>>>")]
    pub records: BTreeMap<Bytes, Option<Bytes>>,
    #[serde(with = "serde_with::As::<Vec<(serde_with::Same, serde_with::Bytes)>>")]
    pub messages: Vec<(RawId, Bytes)>,
    #[serde(skip)]
    pub erased_messages: Vec<RawId>,
    #[serde(skip)]
    pub dropped_day_files: Vec<DayFile>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        let Self { records, messages, erased_messages, dropped_day_files } = self;
        records.is_empty() && messages.is_empty() && erased_messages.is_empty() && dropped_day_files.is_empty()
    }
}

/// What a new store is filled with.
pub type Contents<'a> = &'a mut dyn Iterator<Item = Result<Changes>>;

/// Why a store is built. A restore that does not finish leaves a mark, so that no empty store takes its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Create,
    Restore,
    /// A restore that may replace a store.
    Replace,
}

/// Takes the first of `items`, up to the one with which their sizes reach `bytes`.
pub(super) fn take_up_to<'a, T>(bytes: usize, items: &mut &'a [T], size: impl Fn(&T) -> usize) -> &'a [T] {
    let mut total = 0;
    let last = items.iter().position(|item| {
        total += size(item);
        total >= bytes
    });
    let first;
    (first, *items) = items.split_at(last.map_or(items.len(), |last| last + 1));
    first
}

/// Passes on all records in batches. `range` reads them, as [`Records::range`] does.
pub(super) fn copy_all(
    mut range: impl FnMut(&[u8], &[u8], usize) -> Result<Vec<(Bytes, Bytes)>>,
    visit: &mut dyn FnMut(Changes) -> Result<()>,
) -> Result<()> {
    let mut from = Vec::new();
    loop {
        let page = range(&from, &[u8::MAX], COPY_BATCH)?;
        let Some((last, _)) = page.last() else { return Ok(()) };
        from = [last.as_slice(), &[0]].concat();
        let records = page.into_iter().map(|(key, value)| (key, Some(value))).collect();
        visit(Changes { records, ..Changes::default() })?;
    }
}

pub trait Records {
    fn fetch(&self, keys: &[Bytes]) -> Result<Values>;

    /// Up to `limit` records with `from <= key < before`, in key order. Only durable ones are seen.
    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>>;
}

/// The sole right to write, across all processes. Dropping it writes nothing.
pub trait Turn: Records {
    /// All or nothing, and durable when it returns.
    fn commit(self: Box<Self>, changes: Changes) -> Result<()>;
}

/// Holds a job for one process, until it is dropped or that process dies. Calling it says whether it still holds.
pub type JobLock = Box<dyn Fn() -> bool + Send>;

pub trait Engine: Records + Send + Sync {
    /// Waits for the writer before it, and reads `keys` in the same round trip.
    fn take_turn(&self, keys: &[Bytes]) -> Result<(Box<dyn Turn + '_>, Values)>;

    /// `None` for one that is erased, or whose day file is dropped.
    fn messages(&self, raw_ids: &[RawId]) -> Result<Values>;

    /// Deletes part of a day file that is about to be dropped, while writers go on. False once the drop will be quick.
    fn delete_some(&self, day_file: DayFile) -> Result<bool>;

    /// Passes on batches of records which, applied in order, give the store as it was at one moment. Writers go on.
    fn copy(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()>;

    /// `None` while another process has the job.
    fn lock_job(&self, job: &str) -> Result<Option<JobLock>>;

    /// The bytes that can still be written, if the engine can tell.
    fn room(&self) -> Result<Option<u64>>;

    /// Whether a read waits for the network, and so must stay off the async threads.
    fn is_remote(&self) -> bool;
}
