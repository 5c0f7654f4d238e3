//! Raw messages, in one file for each shelf. Files only grow, until retention deletes them whole.
//!
//! The records say where the next message goes, so bytes from a commit that failed are simply written over.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::sync_folder;
use crate::entry::{Place, Shelf};
use crate::store::engine::Bytes;
use crate::time::Time;

const GROWTH: u64 = 256 << 10;

pub struct Shelves {
    folder: PathBuf,
    /// The files last written to, whose names are known to be durable.
    recent: Mutex<Vec<(Shelf, BufWriter<File>)>>,
}

impl Shelves {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        if !folder.exists() {
            fs::create_dir(&folder)?;
            folder.parent().map_or(Ok(()), sync_folder)?;
        }
        Ok(Self { folder, recent: Mutex::default() })
    }

    fn path(&self, shelf: Shelf) -> PathBuf {
        let day = Time::start_of_day(shelf.day).utc().date_naive();
        self.folder.join(format!("{day}{}", if shelf.from_strangers { "-strangers" } else { "" }))
    }

    /// Durable when it returns.
    pub fn write(&self, messages: &[(Place, Bytes)]) -> io::Result<()> {
        let mut messages: Vec<_> = messages.iter().collect();
        messages.sort_by_key(|(place, _)| place);
        let mut recent = self.recent.lock();
        for on_shelf in messages.chunk_by(|(a, _), (b, _)| a.shelf == b.shelf) {
            let shelf = on_shelf[0].0.shelf;
            let mut file = match recent.iter().position(|(open, _)| *open == shelf) {
                Some(position) => recent.swap_remove(position).1,
                None => self.create(shelf)?,
            };
            for run in on_shelf.chunk_by(|(a, _), (b, _)| a.offset + u64::from(a.length) == b.offset) {
                file.seek(SeekFrom::Start(run[0].0.offset))?;
                run.iter().try_for_each(|(_, bytes)| file.write_all(bytes))?;
            }
            grow_ahead(&mut file)?;
            file.flush()?;
            file.get_ref().sync_data()?;
            recent.retain(|(open, _)| open.day == shelf.day);
            recent.push((shelf, file));
        }
        Ok(())
    }

    fn create(&self, shelf: Shelf) -> io::Result<BufWriter<File>> {
        let file = File::options().write(true).create(true).truncate(false).open(self.path(shelf))?;
        sync_folder(&self.folder)?;
        Ok(BufWriter::with_capacity(1 << 18, file))
    }

    pub fn read(&self, place: Place) -> io::Result<Option<Bytes>> {
        let Some(file) = unless_missing(File::open(self.path(place.shelf)))? else { return Ok(None) };
        let mut bytes = vec![0; place.length as usize];
        match file.read_exact_at(&mut bytes, place.offset) {
            // A restored shelf ends with the last message that was not erased.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(bytes).filter(|bytes| bytes.iter().any(|&byte| byte != 0))),
        }
    }

    /// Writes zeros over `messages`, and deletes `shelves`.
    pub fn remove(&self, messages: &[Place], shelves: &[Shelf]) -> io::Result<()> {
        for place in messages {
            if let Some(file) = unless_missing(File::options().write(true).open(self.path(place.shelf)))? {
                file.write_all_at(&vec![0; place.length as usize], place.offset)?;
                file.sync_data()?;
            }
        }
        for &shelf in shelves {
            self.recent.lock().retain(|(open, _)| *open != shelf);
            unless_missing(fs::remove_file(self.path(shelf)))?;
            sync_folder(&self.folder)?;
        }
        Ok(())
    }
}

/// A sync costs twice as much when the file has grown, so a trickle of small commits makes it grow in larger steps.
fn grow_ahead(file: &mut BufWriter<File>) -> io::Result<()> {
    let (unwritten, written) = (file.buffer().len() as u64, file.get_mut().stream_position()?);
    if (1..GROWTH / 16).contains(&unwritten) && written + unwritten > file.get_ref().metadata()?.len() {
        io::copy(&mut io::repeat(0).take(GROWTH), file)?;
    }
    Ok(())
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
