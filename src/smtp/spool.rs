//! Where a message waits while it arrives: in memory if it is small and there is room, else in an unnamed file.
//!
//! So a slow sender holds disk, which is plentiful, and no session ever waits for another's bytes to arrive. A spooled
//! message is read back only when it is whole, and then holds memory just as long as the inbox takes. Small and large
//! ones queue for that memory apart. Past `max_size`, `max_spool` or the disk's reserve the rest of a message is
//! dropped as it comes, and the refusal is its reply.

use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

use super::reply::Reply;
use crate::config::Config;

const LARGEST_SMALL_MESSAGE: usize = 1 << 20;
const SMALL_MESSAGES_READ_BACK: usize = 8 << 20;
/// This much of each file is not charged to `max_spool`, so that no crowd can take an ordinary bounce's room.
const SPOOLED_FREE: u64 = 128 << 10;
/// Each takes a thread, and a crowd would otherwise start hundreds.
const FILE_OPERATIONS_AT_ONCE: usize = 8;

pub struct Spool {
    folder: PathBuf,
    disk_reserve: u64,
    max_size: usize,
    memory: Budget,
    disk: Budget,
    small_queue: Semaphore,
    large_queue: Semaphore,
    file_queue: Semaphore,
}

impl Spool {
    pub fn new(config: &Config, folder: &Path) -> Self {
        let max_size = config.smtp.max_size.as_u64() as usize;
        Self {
            folder: folder.to_owned(),
            disk_reserve: config.store.reserve.as_u64(),
            max_size,
            memory: Budget(config.smtp.max_memory.as_u64().into()),
            disk: Budget(config.smtp.max_spool.as_u64().into()),
            small_queue: Semaphore::new(SMALL_MESSAGES_READ_BACK),
            large_queue: Semaphore::new(max_size),
            file_queue: Semaphore::new(FILE_OPERATIONS_AT_ONCE),
        }
    }

    pub fn start(&self) -> Arriving<'_> {
        Arriving { spool: self, size: 0, place: Place::Memory(Vec::new(), self.memory.share(0)) }
    }

    async fn write(&self, file: &mut File, share: &mut Share<'_>, bytes: &[u8]) -> io::Result<()> {
        let disk = rustix::fs::statvfs(&self.folder)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if free < self.disk_reserve.saturating_add(bytes.len() as u64) || !share.grow(bytes.len()) {
            return Err(ErrorKind::StorageFull.into());
        }
        let _turn = self.file_queue.acquire().await;
        file.write_all(bytes).await?;
        file.flush().await
    }

    async fn create_file(&self) -> io::Result<File> {
        let folder = self.folder.clone();
        let _turn = self.file_queue.acquire().await;
        let mut file = File::from_std(spawn_blocking(|| tempfile::tempfile_in(folder)).await??);
        // The file keeps a buffer as large as its largest write.
        file.set_max_buf_size(super::wire::BUFFER);
        Ok(file)
    }

    async fn read_back(&self, file: File, size: usize) -> io::Result<Vec<u8>> {
        let file = file.into_std().await;
        let _turn = self.file_queue.acquire().await;
        spawn_blocking(move || {
            let mut raw = vec![0; size];
            file.read_exact_at(&mut raw, 0).map(|()| raw)
        })
        .await?
    }
}

/// A message of which more may come.
pub struct Arriving<'a> {
    spool: &'a Spool,
    size: usize,
    place: Place<'a>,
}

enum Place<'a> {
    Memory(Vec<u8>, Share<'a>),
    Disk(File, Share<'a>),
    Refused(Reply),
}

/// Keeps a whole message's memory accounted for, until it is dropped.
pub struct Claim<'a> {
    _share: Share<'a>,
    _turn: Option<SemaphorePermit<'a>>,
}

impl<'a> Arriving<'a> {
    pub async fn append(&mut self, bytes: &[u8]) {
        self.size = self.size.saturating_add(bytes.len());
        if self.size > self.spool.max_size {
            self.place = Place::Refused(Reply::TOO_LARGE);
        } else if let Err(error) = self.keep(bytes).await {
            self.place = Place::Refused(refusal_for(error));
        }
    }

    async fn keep(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.place {
            Place::Memory(raw, share) => {
                if self.size > raw.capacity() {
                    let capacity = self.size.max(raw.capacity() * 2);
                    if self.size > LARGEST_SMALL_MESSAGE || !share.grow(capacity - raw.capacity()) {
                        self.place = Box::pin(spill(self.spool, raw, bytes)).await?;
                        return Ok(());
                    }
                    raw.reserve_exact(capacity - raw.len());
                }
                raw.extend_from_slice(bytes);
                Ok(())
            }
            Place::Disk(file, share) => self.spool.write(file, share, bytes).await,
            Place::Refused(_) => Ok(()),
        }
    }

    pub fn refusal(&self) -> Option<Reply> {
        if let Place::Refused(reply) = &self.place { Some(reply.clone()) } else { None }
    }

    /// The whole message in memory, as soon as there is room for it.
    pub async fn finish(self) -> Result<(Vec<u8>, Claim<'a>), Reply> {
        match self.place {
            Place::Memory(raw, share) => Ok((raw, Claim { _share: share, _turn: None })),
            Place::Disk(file, share) => {
                let Spool { small_queue, large_queue, .. } = self.spool;
                let queue = if self.size > LARGEST_SMALL_MESSAGE { large_queue } else { small_queue };
                let turn = queue.acquire_many(self.size as u32).await.map_err(|_| Reply::SPOOL_FAILED)?;
                let raw = self.spool.read_back(file, self.size).await.map_err(refusal_for)?;
                Ok((raw, Claim { _share: share, _turn: Some(turn) }))
            }
            Place::Refused(reply) => Err(reply),
        }
    }
}

async fn spill<'a>(spool: &'a Spool, earlier: &[u8], latest: &[u8]) -> io::Result<Place<'a>> {
    let mut file = spool.create_file().await?;
    let mut share = spool.disk.share(SPOOLED_FREE);
    spool.write(&mut file, &mut share, earlier).await?;
    spool.write(&mut file, &mut share, latest).await?;
    Ok(Place::Disk(file, share))
}

fn refusal_for(error: io::Error) -> Reply {
    if error.kind() == ErrorKind::StorageFull {
        tracing::warn!("a message is deferred: smtp.max_spool or store.reserve is reached");
        return Reply::SPOOL_FULL;
    }
    tracing::error!(%error, "a message is deferred: it cannot be spooled in the data folder");
    Reply::SPOOL_FAILED
}

/// The bytes that are left to share out.
struct Budget(AtomicU64);

impl Budget {
    fn share(&self, free: u64) -> Share<'_> {
        Share { budget: self, free, bytes: 0 }
    }
}

/// Part of a budget, given back when dropped.
struct Share<'a> {
    budget: &'a Budget,
    /// What it may still grow by without charge.
    free: u64,
    bytes: u64,
}

impl Share<'_> {
    fn grow(&mut self, more: usize) -> bool {
        let charge = (more as u64).saturating_sub(self.free);
        let granted = self.budget.0.try_update(Relaxed, Relaxed, |left| left.checked_sub(charge)).is_ok();
        if granted {
            self.free = self.free.saturating_sub(more as u64);
            self.bytes += charge;
        }
        granted
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Relaxed);
    }
}
