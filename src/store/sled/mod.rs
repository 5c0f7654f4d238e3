//! The default engine: sled for the records, and plain files for raw messages, in `store/` of the data folder.
//!
//! A commit syncs its messages first and its records second, so no record names a message that is not there. After a
//! failed commit sled's memory is ahead of its disk, so it is closed, and reopened on its next use.

mod database;
mod day_files;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use rayon::prelude::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use self::database::SledDb;
use self::day_files::DayFiles;
use super::engine::{Bytes, COPY_BATCH, Changes, Contents, Engine, JobLock, Purpose, Records, Turn, Values, copy_all};
use super::{Error, Result};
use crate::config::{sync_folder, write_private};
use crate::model::{DayFile, RawId};

/// sled cannot reopen on a full disk, so nothing at all is written with less room than two of its segments.
const LEAST_ROOM: u64 = 2 * database::SEGMENT_BYTES as u64;
/// From this many keys on, more threads are worth waking.
const FETCH_IN_PARALLEL: usize = 2000;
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
    let sled = Sled::with(SledDb::create(folder)?, folder)?;
    for changes in contents {
        sled.take_turn(&[])?.0.commit(changes?)?;
    }
    Ok(())
}

/// The keys that were written since a copy began.
type Rewritten = Mutex<BTreeSet<Bytes>>;

pub struct Sled {
    folder: PathBuf,
    database: RwLock<Option<SledDb>>,
    day_files: DayFiles,
    /// The writer's lock. It holds the running backups, which must hear of each key that is written.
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
        Self::with(SledDb::open(&folder)?, &folder)
    }

    fn with(database: SledDb, folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            database: RwLock::new(Some(database)),
            day_files: DayFiles::open(folder.join("messages"))?,
            writer: Mutex::default(),
            committing: RwLock::default(),
        })
    }

    fn using<T>(&self, work: impl FnOnce(&SledDb) -> Result<T>) -> Result<T> {
        if let Ok(database) = RwLockReadGuard::try_map(self.database.read(), Option::as_ref) {
            return work(&database);
        }
        let mut closed = self.database.write();
        let database = match closed.take() {
            Some(reopened_meanwhile) => reopened_meanwhile,
            None => SledDb::open(&self.folder)?,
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
        self.using(|database| match keys.len() {
            ..FETCH_IN_PARALLEL => keys.iter().map(|key| database.get(key)).collect(),
            _ => keys.par_iter().with_min_len(FETCH_IN_PARALLEL / 2).map(|key| database.get(key)).collect(),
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

    fn messages(&self, raw_ids: &[RawId]) -> Result<Values> {
        raw_ids.iter().map(|&raw_id| Ok(self.day_files.read(raw_id)?)).collect()
    }

    /// A day file goes at once.
    fn delete_some(&self, _day_file: DayFile) -> Result<bool> {
        Ok(false)
    }

    /// sled has no snapshots. This scans while writers go on, then passes on again whatever they wrote meanwhile.
    fn copy(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()> {
        let rewritten = Arc::new(Rewritten::default());
        self.writer.lock().push(Arc::downgrade(&rewritten));
        copy_all(|from, before, limit| self.range(from, before, limit), visit)?;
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
    fn lock_job(&self, _job: &str) -> Result<Option<JobLock>> {
        Ok(Some(Box::new(|| true)))
    }

    fn room(&self) -> Result<Option<u64>> {
        self.using(|database| database.room().map(Some))
    }

    fn is_remote(&self) -> bool {
        false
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
        sled.day_files.remove(&changes.erased_messages, &changes.dropped_day_files)?;
        let message_bytes: u64 = changes.messages.iter().map(|(raw_id, _)| u64::from(raw_id.length)).sum();
        if sled.using(SledDb::room)? < LEAST_ROOM + message_bytes {
            return Err(Error::DiskFull);
        }
        sled.day_files.write(&changes.messages)?;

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
