//! Raw messages, in one file a day, and another for strangers' mail. Copies of sent mail have one an hour.
//!
//! Files only grow, until retention deletes them whole. The records say where the next message goes, so bytes from a commit that failed are simply written over.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use parking_lot::Mutex;

use crate::config::sync_folder;
use crate::model::{DayFile, RawId, Time};
use crate::store::engine::Bytes;

const GROWTH: u64 = 256 << 10;

pub struct DayFiles {
    folder: PathBuf,
    /// The files last written to, whose names are known to be durable.
    recent: Mutex<Vec<(DayFile, BufWriter<File>)>>,
}

impl DayFiles {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        if !folder.exists() {
            fs::create_dir(&folder)?;
            folder.parent().map_or(Ok(()), sync_folder)?;
        }
        Ok(Self { folder, recent: Mutex::default() })
    }

    fn path(&self, day_file: DayFile) -> PathBuf {
        let day = Time::start_of_day(day_file.day).utc().date_naive();
        self.folder.join(match day_file.hour {
            Some(hour) => format!("{day}-copies-{hour:02}"),
            None => format!("{day}{}", if day_file.from_strangers { "-strangers" } else { "" }),
        })
    }

    /// Durable when it returns.
    pub fn write(&self, messages: &[(RawId, Bytes)]) -> io::Result<()> {
        let mut messages: Vec<_> = messages.iter().collect();
        messages.sort_by_key(|(raw_id, _)| raw_id);
        let mut recent = self.recent.lock();
        for in_file in messages.chunk_by(|(a, _), (b, _)| a.day_file == b.day_file) {
            let day_file = in_file[0].0.day_file;
            let mut file = match recent.iter().position(|(open, _)| *open == day_file) {
                Some(position) => recent.swap_remove(position).1,
                None => self.create(day_file)?,
            };
            for run in in_file.chunk_by(|(a, _), (b, _)| a.offset + u64::from(a.length) == b.offset) {
                file.seek(SeekFrom::Start(run[0].0.offset))?;
                run.iter().try_for_each(|(_, bytes)| file.write_all(bytes))?;
            }
            grow_ahead(&mut file)?;
            file.flush()?;
            file.get_ref().sync_data()?;
            recent.retain(|(open, _)| open.day == day_file.day && (open.hour.is_none() || day_file.hour.is_none()));
            recent.push((day_file, file));
        }
        Ok(())
    }

    fn create(&self, day_file: DayFile) -> io::Result<BufWriter<File>> {
        let file = File::options().write(true).create(true).truncate(false).open(self.path(day_file))?;
        sync_folder(&self.folder)?;
        Ok(BufWriter::with_capacity(1 << 18, file))
    }

    pub fn read(&self, raw_id: RawId) -> io::Result<Option<Bytes>> {
        let Some(file) = unless_missing(File::open(self.path(raw_id.day_file)))? else { return Ok(None) };
        let mut bytes = vec![0; raw_id.length as usize];
        match file.read_exact_at(&mut bytes, raw_id.offset) {
            // A restored file ends with the last message that was not erased.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(bytes).filter(|bytes| bytes.iter().any(|&byte| byte != 0))),
        }
    }

    /// Writes zeros over `messages`, and deletes `day_files`.
    pub fn remove(&self, messages: &[RawId], day_files: &[DayFile]) -> io::Result<()> {
        for raw_id in messages {
            if let Some(file) = unless_missing(File::options().write(true).open(self.path(raw_id.day_file)))? {
                file.write_all_at(&vec![0; raw_id.length as usize], raw_id.offset)?;
                file.sync_data()?;
            }
        }
        for &day_file in day_files {
            self.recent.lock().retain(|(open, _)| *open != day_file);
            unless_missing(fs::remove_file(self.path(day_file)))?;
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
