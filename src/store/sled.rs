//! The default engine: sled for the records, and plain files for raw messages, in `store/` of the data folder.
//!
//! A commit syncs its messages first and its records second, so no record names a message that is not there. After a
//! failed commit sled's memory is ahead of its disk, so it is closed, and reopened on its next use.

mod database;
mod shelves;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use self::database::Database;
use self::shelves::Shelves;
use super::engine::{Bytes, Changes, Claim, Engine, Records, Turn, Values};
use super::location::{Contents, Purpose};
use super::{Error, Result};
use crate::data_folder::write_private;
use crate::entry::{Place, Shelf};

/// sled cannot reopen on a full disk, so nothing at all is written with less room than two of its segments.
const LEAST_ROOM: u64 = 2 * database::SEGMENT_BYTES as u64;
/// From this many keys on, a second thread is worth starting.
const FETCH_IN_HALVES: usize = 2000;
const COPY_BATCH: usize = 1000;
const UNFINISHED_RESTORE: &str = "unfinished-restore";

pub fn exists(data_folder: &Path) -> Result<bool> {
    let folder = data_folder.join("store");
    folder.try_exists().map_err(|error| Error::failed(format_args!("cannot read {}: {error}", folder.display())))
}

/// Builds beside the store's place and renames, so that a crash leaves the old store or the new one.
pub fn build(data_folder: &Path, contents: Contents, purpose: Purpose) -> Result<bool> {
    let (folder, draft) = (data_folder.join("store"), data_folder.join("store.new"));
    let is_occupied = exists(data_folder)?;
    match (is_occupied, purpose) {
        (true, Purpose::Replace) => {}
        (true, _) => return Ok(false),
        (false, Purpose::Create) => check_no_unfinished_restore(data_folder)?,
        (false, _) => write_private(&data_folder.join(UNFINISHED_RESTORE), "")?,
    }
    let clear_draft = || if draft.exists() { fs::remove_dir_all(&draft) } else { Ok(()) };
    clear_draft()?;
    let filled = fill(&draft, contents);
    if filled.is_ok() {
        let flags = if is_occupied { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
        renameat_with(CWD, &draft, CWD, &folder, flags).map_err(Error::failed)?;
        sync_folder(data_folder)?;
        // Beside a store, the mark means nothing.
        let _ = fs::remove_file(data_folder.join(UNFINISHED_RESTORE));
    }
    clear_draft()?;
    filled.map(|()| true)
}

fn check_no_unfinished_restore(data_folder: &Path) -> Result<()> {
    let mark = data_folder.join(UNFINISHED_RESTORE);
    if mark.try_exists()? {
        let (location, remedy) = (data_folder.display().to_string(), format!("delete {}", mark.display()));
        return Err(Error::UnfinishedRestore { location, remedy });
    }
    Ok(())
}

fn fill(folder: &Path, contents: Contents) -> Result<()> {
    let sled = Sled::with(Database::create(folder)?, folder)?;
    for changes in contents {
        sled.take_turn(&[])?.0.commit(changes?)?;
    }
    Ok(())
}

fn sync_folder(folder: &Path) -> std::io::Result<()> {
    File::open(folder)?.sync_all()
}

/// The keys that were written since a copy began.
type Rewritten = Mutex<BTreeSet<Bytes>>;

pub struct Sled {
    folder: PathBuf,
    database: RwLock<Option<Database>>,
    shelves: Shelves,
    /// Whose turn it is, and the copies that the writer must keep informed.
    writer: Mutex<Vec<Weak<Rewritten>>>,
    /// sled shows a batch before it is durable. Scans wait for that, or an event's id could be read and then reused.
    committing: RwLock<()>,
}

impl Sled {
    pub fn open(data_folder: &Path) -> Result<Self> {
        if !exists(data_folder)? {
            check_no_unfinished_restore(data_folder)?;
            return Err(Error::Missing(data_folder.display().to_string()));
        }
        let folder = data_folder.join("store");
        Self::with(Database::open(&folder)?, &folder)
    }

    fn with(database: Database, folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            database: RwLock::new(Some(database)),
            shelves: Shelves::open(folder.join("messages"))?,
            writer: Mutex::default(),
            committing: RwLock::default(),
        })
    }

    fn using<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        if let Ok(database) = RwLockReadGuard::try_map(self.database.read(), Option::as_ref) {
            return work(&database);
        }
        let mut closed = self.database.write();
        let database = match closed.take() {
            Some(reopened_meanwhile) => reopened_meanwhile,
            None => Database::open(&self.folder)?,
        };
        work(closed.insert(database))
    }

    fn current_values(&self, keys: BTreeSet<Bytes>) -> Result<Changes> {
        let keys: Vec<Bytes> = keys.into_iter().collect();
        let values = self.fetch(&keys)?;
        Ok(Changes { records: keys.into_iter().zip(values).collect(), ..Changes::default() })
    }
}

impl Records for Sled {
    fn fetch(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.using(|database| {
            let fetch = |keys: &[Bytes]| keys.iter().map(|key| database.get(key)).collect::<Result<Vec<_>>>();
            if keys.len() < FETCH_IN_HALVES {
                return fetch(keys);
            }
            let (first, second) = keys.split_at(keys.len() / 2);
            thread::scope(|scope| {
                let second = scope.spawn(|| fetch(second));
                let mut values = fetch(first)?;
                values.extend(second.join().map_err(|_| Error::Damaged("sled cannot read it".into()))??);
                Ok(values)
            })
        })
    }

    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let _durable = self.committing.read();
        self.using(|database| database.range(from, before, limit))
    }
}

impl Engine for Sled {
    fn take_turn(&self, keys: &[Bytes]) -> Result<(Box<dyn Turn + '_>, Values)> {
        let turn = SledTurn { sled: self, copies: self.writer.lock() };
        Ok((Box::new(turn), self.fetch(keys)?))
    }

    fn messages(&self, places: &[Place]) -> Result<Values> {
        places.iter().map(|&place| Ok(self.shelves.read(place)?)).collect()
    }

    /// A shelf is one file, which goes at once.
    fn thin_out(&self, _shelf: Shelf) -> Result<bool> {
        Ok(false)
    }

    /// sled has no snapshots. This scans while writers go on, then passes on again whatever they wrote meanwhile.
    fn copy(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()> {
        let rewritten = Arc::new(Rewritten::default());
        self.writer.lock().push(Arc::downgrade(&rewritten));
        let mut from = Vec::new();
        loop {
            let page = self.range(&from, &[u8::MAX], COPY_BATCH)?;
            let Some((last, _)) = page.last() else { break };
            from = [last.as_slice(), &[0]].concat();
            let records = page.into_iter().map(|(key, value)| (key, Some(value))).collect();
            visit(Changes { records, ..Changes::default() })?;
        }
        // Catch up without the writers' turn while that gains on them, and hold it only for the rest.
        let mut behind = usize::MAX;
        while (COPY_BATCH..behind).contains(&{ rewritten.lock().len() }) {
            let mut keys = std::mem::take(&mut *rewritten.lock());
            behind = keys.len();
            while !keys.is_empty() {
                let batch = std::iter::from_fn(|| keys.pop_first()).take(COPY_BATCH).collect();
                visit(self.current_values(batch)?)?;
            }
        }
        let turn = self.writer.lock();
        let rest = self.current_values(std::mem::take(&mut rewritten.lock()));
        drop(turn);
        visit(rest?)
    }

    /// One process at a time has the data folder.
    fn claim(&self, _job: &str) -> Result<Option<Box<dyn Claim>>> {
        Ok(Some(Box::new(Uncontested)))
    }

    fn room(&self) -> Result<Option<u64>> {
        self.using(|database| database.room().map(Some))
    }

    fn is_remote(&self) -> bool {
        false
    }
}

struct Uncontested;

impl Claim for Uncontested {
    fn still_holds(&mut self) -> bool {
        true
    }
}

struct SledTurn<'a> {
    sled: &'a Sled,
    copies: MutexGuard<'a, Vec<Weak<Rewritten>>>,
}

impl Records for SledTurn<'_> {
    fn fetch(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.sled.fetch(keys)
    }

    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.sled.range(from, before, limit)
    }
}

impl Turn for SledTurn<'_> {
    fn commit(mut self: Box<Self>, changes: Changes) -> Result<()> {
        let sled = self.sled;
        // Deleting comes first: it may be what makes room, and it is safe to repeat if the rest fails.
        sled.shelves.remove(&changes.erased_messages, &changes.dropped_shelves)?;
        let message_bytes: u64 = changes.messages.iter().map(|(place, _)| u64::from(place.length)).sum();
        if sled.using(Database::room)? < LEAST_ROOM + message_bytes {
            return Err(Error::DiskFull);
        }
        sled.shelves.write(&changes.messages)?;

        let _committing = sled.committing.write();
        let applied = sled.using(|database| database.apply(&changes.records));
        if applied.is_err() {
            *sled.database.write() = None;
        }
        let inform = |keys: Arc<Rewritten>| keys.lock().extend(changes.records.keys().cloned());
        self.copies.retain(|copy| copy.upgrade().map(inform).is_some());
        applied
    }
}
