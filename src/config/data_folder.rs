//! The data folder: private to its owner, and used by one process at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use rustix::process::{Gid, Uid, geteuid};

const PRIVATE: u32 = 0o700;
const STICKY: u32 = 0o1000;
const MOVED_TO: &str = "moved-to";

#[derive(Debug, Clone)]
pub struct DataFolder(PathBuf);

/// The right to open the store, until this is dropped or the process dies.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

/// Writes a file that only its owner can read, and that appears whole or not at all.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    write_private_with(path, |mut file| file.write_all(text.as_bytes()))
}

/// As [`write_private`], with the content that `fill` writes.
pub fn write_private_with<T, E: From<io::Error>>(
    path: &Path,
    fill: impl FnOnce(&File) -> Result<T, E>,
) -> Result<T, E> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let filled = fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map_err(io::Error::from)?;
    Ok(sync_folder(folder).map(|()| filled)?)
}

/// Makes the names of the files in `folder` durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

impl DataFolder {
    pub fn new(path: &Path) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> anyhow::Result<()> {
        let create = || {
            let is_new = !self.0.exists();
            DirBuilder::new().recursive(true).mode(PRIVATE).create(&self.0)?;
            // A folder such as /tmp or a home is not ours to close. The files in it are private all the same.
            let is_shared = self.0.metadata()?.mode() & STICKY != 0
                || fs::read_dir(&self.0)?.flatten().any(|entry| entry.path().is_dir());
            if !is_shared {
                fs::set_permissions(&self.0, Permissions::from_mode(PRIVATE))?;
            }
            self.0.parent().filter(|_| is_new).map_or(Ok(()), sync_folder)
        };
        create().with_context(|| format!("cannot create the data folder {}", self.0.display()))
    }

    /// Whether a process has ever worked here. It may be creating the store right now.
    pub fn was_used(&self) -> bool {
        self.0.join("lock").exists()
    }

    /// The database that holds this installation's store, and the file that says so.
    pub fn moved_to(&self) -> Option<(String, PathBuf)> {
        let mark = self.0.join(MOVED_TO);
        Some((fs::read_to_string(&mark).ok()?.trim().to_owned(), mark))
    }

    /// With `None`, the store is in this folder again.
    pub fn mark_moved_to(&self, database: Option<&str>) -> anyhow::Result<()> {
        let mark = self.0.join(MOVED_TO);
        match database {
            _ if self.moved_to().as_ref().map(|(marked, _)| marked.as_str()) == database => Ok(()),
            Some(database) => write_private(&mark, database),
            None => fs::remove_file(&mark),
        }
        .with_context(|| format!("cannot change {}", mark.display()))
    }

    /// `None` while another process has it.
    pub fn try_lock(&self) -> anyhow::Result<Option<Lock>> {
        let path = self.0.join("lock");
        let file = self.as_owner(|| Ok(File::options().append(true).create(true).open(&path)?));
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    /// Calls `use_path` with a path to the control socket that fits in a socket address, however deep the folder is.
    pub fn with_socket<T>(&self, use_path: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let folder = File::open(&self.0)?;
        use_path(Path::new(&format!("/proc/self/fd/{}/control.sock", folder.as_raw_fd())))
    }

    /// The folder's owner, if that is someone else and we are root. Files that root made there would lock them out.
    pub fn other_owner(&self) -> Option<(Uid, Gid)> {
        let folder = self.0.metadata().ok().filter(|folder| geteuid().is_root() && folder.uid() != 0)?;
        Some((Uid::from_raw(folder.uid()), Gid::from_raw(folder.gid())))
    }

    /// Runs `work` as the folder's owner. Linux keeps credentials by thread, so the caller keeps its own.
    pub fn as_owner<T: Send>(&self, work: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
        let Some((user, group)) = self.other_owner() else { return work() };
        let as_owner = || {
            rustix::thread::set_thread_groups(&[])?;
            rustix::thread::set_thread_gid(group)?;
            rustix::thread::set_thread_uid(user)?;
            work()
        };
        std::thread::scope(|scope| scope.spawn(as_owner).join()).map_err(|_| anyhow!("the store failed"))?
    }
}
