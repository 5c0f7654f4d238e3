//! The backup file, which is the same for every engine.
//!
//! A line with the format version, then batches of changes, then an empty batch. Each batch is its length and its
//! MessagePack, packed as a raw message is. A file that is cut short or altered is refused, and nothing is replaced.

use std::io::{BufRead, Read, Write};

use super::engine::{Changes, Purpose, take_up_to};
use super::tables::{FORMAT_VERSION, LOG};
use super::{Error, Location, Packed, Result, Store, message};

const FIRST_WORDS: &str = "bouncebox backup, format ";
/// A batch is closed once its messages reach this size.
const BATCH_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("this is not a bouncebox backup")]
    NotABackup,
    #[error("the backup is cut short or damaged; nothing was restored")]
    Damaged,
    #[error("there is a store in {0} already: add --force to replace it")]
    Occupied(String),
    #[error(transparent)]
    Store(#[from] Error),
}

/// Leaves out the raw messages that are damaged, and returns the ids of their events.
pub fn write(store: &Store, out: &mut dyn Write) -> Result<Vec<u64>> {
    writeln!(out, "{FIRST_WORDS}{}", store.format_version()?)?;
    let (mut last_raw_id, mut damaged) = (None, Vec::new());
    store.engine.copy(&mut |mut batch| {
        let mut kept = Vec::new();
        for value in batch.records.iter().filter(|(key, _)| LOG.owns(key)).filter_map(|(_, value)| value.as_ref()) {
            let entry = LOG.decode(value)?;
            // The entries of one report follow each other, and share its message.
            let raw_id =
                entry.mail.map(|mail| mail.raw_id).filter(|&raw_id| last_raw_id.replace(raw_id) != Some(raw_id));
            kept.extend(raw_id.map(|raw_id| (entry.id, raw_id)));
        }
        let mut kept = kept.as_slice();
        loop {
            let some = take_up_to(BATCH_BYTES, &mut kept, |(_, raw_id)| raw_id.length as usize);
            let raw_ids: Vec<_> = some.iter().map(|&(_, raw_id)| raw_id).collect();
            for (&(id, raw_id), packed) in some.iter().zip(store.engine.messages(&raw_ids)?) {
                match packed {
                    Some(packed) if message::verified(&packed).is_none() => damaged.push(id),
                    packed => batch.messages.extend(packed.map(|packed| (raw_id, packed))),
                }
            }
            if !batch.is_empty() {
                write_batch(out, &std::mem::take(&mut batch))?;
            }
            if kept.is_empty() {
                return Ok(());
            }
        }
    })?;
    write_batch(out, &Changes::default())?;
    out.flush()?;
    Ok(damaged)
}

fn write_batch(out: &mut dyn Write, batch: &Changes) -> Result<()> {
    let packed = Packed::new(None, &rmp_serde::to_vec(batch).map_err(Error::failed)?)?;
    out.write_all(&packed.size().to_be_bytes())?;
    Ok(out.write_all(&packed.0)?)
}

pub fn restore(backup: &mut dyn BufRead, location: &Location, replace: bool) -> Result<(), RestoreError> {
    let mut first_line = String::new();
    backup.take(64).read_line(&mut first_line).map_err(|_| RestoreError::NotABackup)?;
    let version = first_line.strip_prefix(FIRST_WORDS).and_then(|version| version.trim_end().parse().ok());
    match version.ok_or(RestoreError::NotABackup)? {
        ..=FORMAT_VERSION => {}
        newer => return Err(Error::Newer(newer).into()),
    }
    let mut is_damaged = false;
    let mut batches = std::iter::from_fn(|| {
        let batch = read_batch(backup).inspect_err(|_| is_damaged = true);
        batch.map(|batch| Some(batch).filter(|batch| !batch.is_empty())).transpose()
    });
    match location.build(&mut batches, if replace { Purpose::Replace } else { Purpose::Restore }) {
        Ok(true) => Ok(()),
        Ok(false) => Err(RestoreError::Occupied(location.to_string())),
        Err(_) if is_damaged => Err(RestoreError::Damaged),
        Err(error) => Err(error.into()),
    }
}

fn read_batch(backup: &mut dyn BufRead) -> Result<Changes> {
    let (mut length, mut packed) = ([0; 8], Vec::new());
    backup.read_exact(&mut length)?;
    backup.take(u64::from_be_bytes(length)).read_to_end(&mut packed)?;
    rmp_serde::from_slice(&message::unpack(&packed)?.raw).map_err(Error::failed)
}
