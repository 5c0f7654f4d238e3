//! sled 0.34, with the precautions that it needs to survive a crash. docs/architecture.md gives the evidence for each.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::config::sync_folder;
use crate::store::engine::Bytes;
use crate::store::{Error, Result};

/// A page above a quarter of this would go to a blob file, which sled never syncs.
pub const SEGMENT_BYTES: usize = 16 << 20;
/// sled counts pages by their size on disk; in memory they take several times that.
const CACHE_BYTES: u64 = 64 << 20;
/// Beyond the keys of every table, so that no scan meets it.
const COMMITS_KEY: &[u8] = &[u8::MAX];

pub struct SledDb {
    sled: sled::Db,
    /// sled's `flush` does not make the growth of this file durable.
    file: File,
    commits: AtomicU64,
    /// A second count of commits. sled takes damage for the end of its log, and would open as an older or empty store.
    commits_file: File,
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => error.into(),
            other => Self::Damaged(other.to_string()),
        }
    }
}

impl SledDb {
    pub fn create(folder: &Path) -> Result<Self> {
        fs::create_dir(folder)?;
        fs::write(folder.join("commits"), 0_u64.to_be_bytes())?;
        let database = Self::start(folder)?;
        for name in ["commits", "conf"] {
            File::open(folder.join(name))?.sync_all()?;
        }
        Ok(database)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        if let Some(missing) =
            ["commits", "conf", "db"].iter().map(|name| folder.join(name)).find(|file| !file.exists())
        {
            return Err(Error::Damaged(format!("{} is missing", missing.display())));
        }
        // Waits until the threads of an earlier instance in this process have let go of sled's own lock.
        let file = File::open(folder.join("db"))?;
        file.lock()?;
        if room_beside(&file)? < SEGMENT_BYTES as u64 {
            return Err(Error::DiskFull);
        }
        drop(file);
        for file in fs::read_dir(folder)? {
            // sled would take a snapshot that a crash cut short for its newest, and refuse to open.
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(path)?;
            }
        }
        // sled panics on some kinds of damage.
        std::panic::catch_unwind(|| Self::start(folder))
            .unwrap_or_else(|_| Err(Error::Damaged("sled cannot read it".into())))
    }

    fn start(folder: &Path) -> Result<Self> {
        let settings = sled::Config::new().path(folder).segment_size(SEGMENT_BYTES).cache_capacity(CACHE_BYTES);
        let sled = settings.flush_every_ms(None).open()?;
        // Opening creates or replaces files.
        sync_folder(folder)?;

        let count = |bytes: &[u8]| bytes.first_chunk().map(|bytes| u64::from_be_bytes(*bytes));
        let commits = sled.get(COMMITS_KEY)?.and_then(|bytes| count(&bytes)).unwrap_or(0);
        let counted = count(&fs::read(folder.join("commits"))?).unwrap_or(0);
        if commits < counted {
            return Err(Error::Damaged(format!("{} holds {commits} of its {counted} commits", folder.display())));
        }
        let commits_file = File::options().write(true).open(folder.join("commits"))?;
        Ok(Self { sled, file: File::open(folder.join("db"))?, commits: commits.into(), commits_file })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.sled.get(key)?.map(|value| value.to_vec()))
    }

    pub fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let records = self.sled.range(from..before).take(limit);
        records.map(|record| Ok(record.map(|(key, value)| (key.to_vec(), value.to_vec()))?)).collect()
    }

    /// Atomic, and durable when it returns.
    pub fn apply(&self, records: &BTreeMap<Bytes, Option<Bytes>>) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in records {
            match value {
                Some(value) => batch.insert(key.as_slice(), value.as_slice()),
                None => batch.remove(key.as_slice()),
            }
        }
        let commits = (self.commits.fetch_add(1, Ordering::Relaxed) + 1).to_be_bytes();
        batch.insert(COMMITS_KEY, &commits);
        self.sled.apply_batch(batch)?;
        self.sled.flush()?;
        self.file.sync_data()?;
        free_replaced_pages(records.len());
        // This file may lag behind, so it needs no sync.
        Ok(self.commits_file.write_all_at(&commits, 0)?)
    }

    pub fn room(&self) -> Result<u64> {
        room_beside(&self.file)
    }
}

/// sled copies a page for each write, and frees the old ones a few at a time as it is called. A batch is one call, so
/// batches with no reads between them, as in a restore, would keep every copy.
fn free_replaced_pages(writes: usize) {
    const WRITES_FREED_AT_A_TIME: usize = 64;
    (0..writes / WRITES_FREED_AT_A_TIME).for_each(|_| crossbeam_epoch::pin().flush());
}

/// The disk's free space, less what opening needs for a new snapshot, which grows with the store.
fn room_beside(file: &File) -> Result<u64> {
    let disk = rustix::fs::fstatvfs(file).map_err(Error::failed)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(file.metadata()?.len() / 32))
}
