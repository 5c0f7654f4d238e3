//! The narrow interface that an engine implements: ordered records, raw messages, and one writer at a time.
//!
//! An engine only stores. What the bytes mean is the business of `tables`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Result;
use crate::entry::{Place, Shelf};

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
    pub messages: Vec<(Place, Bytes)>,
    #[serde(skip)]
    pub erased_messages: Vec<Place>,
    #[serde(skip)]
    pub dropped_shelves: Vec<Shelf>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        let Self { records, messages, erased_messages, dropped_shelves } = self;
        records.is_empty() && messages.is_empty() && erased_messages.is_empty() && dropped_shelves.is_empty()
    }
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

/// Holds a job for one process, until it is dropped or that process dies.
pub trait Claim: Send {
    fn still_holds(&mut self) -> bool;
}

pub trait Engine: Records + Send + Sync {
    /// Waits for the writer before it, and reads `keys` in the same round trip.
    fn take_turn(&self, keys: &[Bytes]) -> Result<(Box<dyn Turn + '_>, Values)>;

    /// `None` for one that is erased, or whose shelf is dropped.
    fn messages(&self, places: &[Place]) -> Result<Values>;

    /// Deletes part of a shelf that is about to be dropped, while writers go on. False once the drop will be quick.
    fn thin_out(&self, shelf: Shelf) -> Result<bool>;

    /// Passes on batches of records which, applied in order, give the store as it was at one moment. Writers go on.
    fn copy(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()>;

    /// `None` while another process has the job.
    fn claim(&self, job: &str) -> Result<Option<Box<dyn Claim>>>;

    /// The bytes that can still be written, if the engine can tell.
    fn room(&self) -> Result<Option<u64>>;

    /// Whether a read waits for the network, and so must stay off the async threads.
    fn is_remote(&self) -> bool;
}
