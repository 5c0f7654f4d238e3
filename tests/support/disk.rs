//! An ext4 image on a loop device: a disk that can fill up, or lose power. Needs root.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// Unmounted when dropped.
pub struct Disk {
    images: TempDir,
    mount_point: PathBuf,
}

impl Disk {
    pub fn mount(mount_point: &Path, mebibytes: u64) -> Self {
        let disk = Self { images: TempDir::new().unwrap(), mount_point: mount_point.to_owned() };
        File::create(disk.image()).unwrap().set_len(mebibytes << 20).unwrap();
        run(Command::new("mkfs.ext4")
            .args(["-q", "-m0", "-Elazy_itable_init=0,lazy_journal_init=0"])
            .arg(disk.image()));
        fs::create_dir(mount_point).unwrap();
        disk.attach();
        disk
    }

    fn image(&self) -> PathBuf {
        self.images.path().join("image")
    }

    /// The journal is committed only on demand, so the image holds still once its writer is dead.
    fn attach(&self) {
        run(Command::new("mount").args(["-o", "loop,commit=600"]).arg(self.image()).arg(&self.mount_point));
    }

    /// Goes on with only what has reached the device: all that is still in the page cache is lost.
    pub fn cut_power(&self) {
        let survivor = self.images.path().join("survivor");
        run(Command::new("cp").arg("--sparse=always").arg(self.image()).arg(&survivor));
        run(Command::new("umount").arg(&self.mount_point));
        fs::rename(survivor, self.image()).unwrap();
        self.attach();
    }

    /// Takes all but `bytes` of the free space, until the returned file is dropped.
    pub fn fill_leaving(&self, bytes: u64) -> File {
        let filler = tempfile::tempfile_in(&self.mount_point).unwrap();
        let free = rustix::fs::fstatvfs(&filler).map(|disk| disk.f_bavail * disk.f_frsize).unwrap();
        // Asking for all of it fails, after taking what there is.
        let taken = rustix::fs::fallocate(&filler, rustix::fs::FallocateFlags::empty(), 0, free - bytes);
        assert!(taken.is_ok() || bytes == 0);
        filler
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.mount_point).status();
    }
}

#[track_caller]
fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}
