//! `backup` and `restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use bytesize::ByteSize;
use serde_json::json;

use super::Context;
use super::output::warn;
use crate::config::write_private_with;
use crate::server::control::{Access, take_folder};
use crate::store::{Location, backup};

/// Write the whole store, with raw messages and signing keys, to one file; `serve` can keep running
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bouncebox backup /srv/backups/bouncebox-$(date +%F).backup")]
pub struct BackupArgs {
    /// Replaced only once the new backup is whole
    file: PathBuf,
}

pub fn backup(BackupArgs { file }: BackupArgs, context: &mut Context) -> anyhow::Result<()> {
    ensure!(file.is_file() || !file.exists(), "{} is not a plain file", file.display());
    let written = write_private_with(&file, |draft| context.client(Access::Existing).backup(draft.try_clone()?));
    let damaged = written.with_context(|| format!("cannot back up to {}", file.display()))?;
    let bytes = file.metadata()?.len();
    damaged.iter().for_each(|id| warn(format_args!("the raw message of event {id} is damaged, and was left out")));
    let text = format!("Wrote {} to {}. It holds the signing keys: keep it private.", ByteSize(bytes), file.display());
    Ok(context.output.result(json!({ "file": file.to_string_lossy(), "bytes": bytes, "damaged": damaged }), text)?)
}

/// Check a backup and make a store of it; stop `serve` first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bouncebox restore /srv/backups/bouncebox-2026-01-15.backup")]
pub struct RestoreArgs {
    file: PathBuf,

    /// Replace the store that is there
    #[arg(long)]
    force: bool,
}

pub fn restore(RestoreArgs { file, force }: RestoreArgs, context: &mut Context) -> anyhow::Result<()> {
    let (folder, location) = (&context.settings.folder, &context.settings.location);
    let restore = || {
        let mut backup = BufReader::new(File::open(&file)?);
        if let Location::Postgres(_) = location {
            backup::restore(&mut backup, location, force)?;
            // A service that still runs on the old store marks the folder when it starts on the database.
            if Location::Sled(folder.path().into()).has_store().unwrap_or(false)
                && let Some(_lock) = folder.try_lock()?
            {
                folder.as_owner(|| folder.mark_moved_to(Some(&location.to_string())))?;
            }
            return Ok(());
        }
        let _lock = take_folder(folder)?;
        folder.as_owner(|| {
            backup::restore(&mut backup, location, force)?;
            folder.mark_moved_to(None)
        })
    };
    restore().with_context(|| format!("cannot restore {}", file.display()))?;
    let text = format!("Restored {} to {location}.", file.display());
    Ok(context.output.result(json!({ "file": file.to_string_lossy(), "store": location.to_string() }), text)?)
}
