//! The narrow interface that an engine implements: ordered records, raw messages, and one writer at a time.
//!
//! An engine only stores. What the bytes mean is the business of `tables`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Result;
use crate::entry::{Place, Shelf};

pub type Bytes = Vec<u8>;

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

pub trait Records {
    /// One answer for each key, in order.
    fn fetch(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>>;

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
    /// Waits for the writer before it.
    fn take_turn(&self) -> Result<Box<dyn Turn + '_>>;

    /// `None` once it is erased, or its shelf dropped.
    fn message(&self, place: Place) -> Result<Option<Bytes>>;

    /// Passes on batches of records which, applied in order, give the store as it was at one moment. Writers go on.
    fn copy(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()>;

    /// `None` while another process has the job.
    fn claim(&self, job: &str) -> Result<Option<Box<dyn Claim>>>;

    /// The bytes that can still be written, if the engine can tell.
    fn room(&self) -> Result<Option<u64>>;

    /// Whether a read waits for the network, and so must stay off the async threads.
    fn is_remote(&self) -> bool;
}
