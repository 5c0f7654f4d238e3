//! What the figures were measured on. A scratch folder in memory is refused: a sync there costs nothing.

use std::fs;
use std::process::Command;

use anyhow::{Context as _, ensure};
use bytesize::ByteSize;

use crate::Options;
use crate::process::{output_of, proc_field, proc_size};

pub fn describe(Options { binary, scratch, .. }: &Options) -> anyhow::Result<String> {
    let listing = output_of(Command::new("df").arg("--output=fstype").arg(scratch))?;
    let file_system = listing.lines().last().context("df named no file system")?;
    ensure!(!["tmpfs", "ramfs"].contains(&file_system), "{} is not on a disk: give --scratch", scratch.display());
    Ok(format!(
        "{} on {} cores of {}, {} of memory, {file_system}, Linux {}. The load comes from the same cores.",
        output_of(Command::new(binary).arg("--version"))?.trim(),
        std::thread::available_parallelism()?,
        proc_field("cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into()),
        ByteSize(proc_size("meminfo", "MemTotal")?),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
    ))
}
