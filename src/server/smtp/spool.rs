//! Where a message waits while it arrives: in memory if it is small and there is room, else in an unnamed file.
//!
//! So a slow sender holds disk, which is plentiful, and no session ever waits for another's bytes to arrive. A spooled
//! message is read back only when it is whole, and then holds memory just as long as the intake takes. Small and large
//! ones queue for that memory apart. Past `max_size`, `max_spool` or the disk's reserve the rest of a message is
//! dropped as it comes, and the refusal is its reply.

use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

use super::reply::Reply;
use crate::config::Config;

const LARGEST_SMALL_MESSAGE: usize = 1 << 20;
const SMALL_MESSAGES_READ_BACK: usize = 8 << 20;
/// This much of each file is not charged to `max_spool`, so that no crowd can take an ordinary bounce's room.
const SPOOLED_FREE: usize = 128 << 10;
/// Each takes a thread, and a crowd would otherwise start hundreds.
const FILE_OPERATIONS_AT_ONCE: usize = 8;

pub struct Spool {
    folder: PathBuf,
    disk_reserve: u64,
    max_size: usize,
    memory: Semaphore,
    disk: Semaphore,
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
            memory: Semaphore::new(Semaphore::MAX_PERMITS.min(config.smtp.max_memory.as_u64() as usize)),
            disk: Semaphore::new(Semaphore::MAX_PERMITS.min(config.smtp.max_spool.as_u64() as usize)),
            small_queue: Semaphore::new(SMALL_MESSAGES_READ_BACK),
            large_queue: Semaphore::new(max_size),
            file_queue: Semaphore::new(FILE_OPERATIONS_AT_ONCE),
        }
    }

    pub fn start(&self) -> Arriving<'_> {
        Arriving {
            spool: self,
            size: 0,
            buffer: Buffer::Memory(Vec::new(), Share { of: &self.memory, free: 0, taken: None }),
        }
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
    buffer: Buffer<'a>,
}

enum Buffer<'a> {
    Memory(Vec<u8>, Share<'a>),
    Disk(File, Share<'a>),
    Refused(Reply),
}

/// Keeps a whole message's memory accounted for, until it is dropped.
pub struct Reservation<'a> {
    _share: Share<'a>,
    _turn: Option<SemaphorePermit<'a>>,
}

impl<'a> Arriving<'a> {
    pub async fn append(&mut self, bytes: &[u8]) {
        self.size = self.size.saturating_add(bytes.len());
        if self.size > self.spool.max_size {
            self.buffer = Buffer::Refused(Reply::TOO_LARGE);
        } else if let Err(error) = self.keep(bytes).await {
            self.buffer = Buffer::Refused(refusal_for(error));
        }
    }

    async fn keep(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.buffer {
            Buffer::Memory(raw, share) => {
                if self.size > raw.capacity() {
                    let capacity = self.size.max(raw.capacity() * 2);
                    if self.size > LARGEST_SMALL_MESSAGE || !share.grow(capacity - raw.capacity()) {
                        self.buffer = Box::pin(spill(self.spool, raw, bytes)).await?;
                        return Ok(());
                    }
                    raw.reserve_exact(capacity - raw.len());
                }
                raw.extend_from_slice(bytes);
                Ok(())
            }
            Buffer::Disk(file, share) => self.spool.write(file, share, bytes).await,
            Buffer::Refused(_) => Ok(()),
        }
    }

    pub fn refusal(&self) -> Option<Reply> {
        if let Buffer::Refused(reply) = &self.buffer { Some(reply.clone()) } else { None }
    }

    /// The whole message in memory, as soon as there is room for it.
    pub async fn finish(self) -> Result<(Vec<u8>, Reservation<'a>), Reply> {
        match self.buffer {
            Buffer::Memory(raw, share) => Ok((raw, Reservation { _share: share, _turn: None })),
            Buffer::Disk(file, share) => {
                let Spool { small_queue, large_queue, .. } = self.spool;
                let queue = if self.size > LARGEST_SMALL_MESSAGE { large_queue } else { small_queue };
                let turn = queue.acquire_many(self.size as u32).await.map_err(|_| Reply::SPOOL_FAILED)?;
                let raw = self.spool.read_back(file, self.size).await.map_err(refusal_for)?;
                Ok((raw, Reservation { _share: share, _turn: Some(turn) }))
            }
            Buffer::Refused(reply) => Err(reply),
        }
    }
}

async fn spill<'a>(spool: &'a Spool, earlier: &[u8], latest: &[u8]) -> io::Result<Buffer<'a>> {
    let mut file = spool.create_file().await?;
    let mut share = Share { of: &spool.disk, free: SPOOLED_FREE, taken: None };
    spool.write(&mut file, &mut share, earlier).await?;
    spool.write(&mut file, &mut share, latest).await?;
    Ok(Buffer::Disk(file, share))
}

fn refusal_for(error: io::Error) -> Reply {
    if error.kind() == ErrorKind::StorageFull {
        tracing::warn!("a message is deferred: smtp.max_spool or store.reserve is reached");
        return Reply::SPOOL_FULL;
    }
    tracing::error!(%error, "a message is deferred: it cannot be spooled in the data folder");
    Reply::SPOOL_FAILED
}

/// Some bytes of the spool's memory or disk, given back when dropped.
struct Share<'a> {
    of: &'a Semaphore,
    /// What it may still grow by without charge.
    free: usize,
    taken: Option<SemaphorePermit<'a>>,
}

impl Share<'_> {
    fn grow(&mut self, more: usize) -> bool {
        let Ok(mut taken) = self.of.try_acquire_many(more.saturating_sub(self.free) as u32) else { return false };
        self.taken.take().into_iter().for_each(|earlier| taken.merge(earlier));
        (self.free, self.taken) = (self.free.saturating_sub(more), Some(taken));
        true
    }
}
