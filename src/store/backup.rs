//! The backup file, which is the same for every engine.
//!
//! A line with the format version, then batches of changes, then an empty batch. Each batch is its length and its
//! MessagePack, packed as a raw message is. A file that is cut short or altered is refused, and nothing is replaced.

use std::io::{BufRead, Read, Write};

use super::engine::{Changes, take_up_to};
use super::tables::{FORMAT_VERSION, LOG};
use super::{Error, Location, Packed, Result, Store, message};

const FIRST_WORDS: &str = "bouncebox backup, format ";
/// A batch is closed once its messages reach this size.
const BATCH_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("this is not a bouncebox backup")]
    NotABackup,
    #[error("the backup is cut short or damaged; nothing was changed")]
    Damaged,
    #[error("there is a store in {0} already: add --force to replace it")]
    Occupied(String),
    #[error(transparent)]
    Store(#[from] Error),
}

pub fn write(store: &Store, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{FIRST_WORDS}{FORMAT_VERSION}")?;
    let mut last_place = None;
    store.engine.copy(&mut |mut batch| {
        let mut places = Vec::new();
        for (_, value) in batch.records.iter().filter(|(key, _)| LOG.owns(key)) {
            let mail = value.as_ref().map(|value| LOG.decode(value)).transpose()?.and_then(|entry| entry.mail);
            // The entries of one report follow each other, and share its message.
            places.extend(mail.map(|mail| mail.place).filter(|&place| last_place.replace(place) != Some(place)));
        }
        let mut places = places.as_slice();
        loop {
            let some = take_up_to(BATCH_BYTES, &mut places, |place| place.length as usize);
            let messages = some.iter().zip(store.engine.messages(some)?);
            batch.messages.extend(messages.filter_map(|(&place, message)| Some((place, message?))));
            if !batch.is_empty() {
                write_batch(out, &std::mem::take(&mut batch))?;
            }
            if places.is_empty() {
                return Ok(());
            }
        }
    })?;
    write_batch(out, &Changes::default())?;
    Ok(out.flush()?)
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
    match location.build(&mut batches, replace) {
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
