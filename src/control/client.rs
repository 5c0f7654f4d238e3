//! A command's way to the store. It waits its turn while another command runs, or `serve` starts or stops.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::local::Local;
use super::{BACKUP, name_of, receive, send};
use crate::admin::{Operation, Paged};
use crate::data_folder::{DataFolder, Lock};
use crate::service::Service;
use crate::settings::Settings;
use crate::store::{self, backup};
use crate::time::Clock;

/// What to do where there is no store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Refuse: an empty answer from the wrong folder would call every address good.
    Existing,
    Create,
}

pub struct Client {
    settings: Settings,
    access: Access,
    local: Option<Local>,
}

enum Way<'a> {
    Socket(UnixStream),
    Local(&'a Local),
}

impl Client {
    pub fn new(settings: Settings, access: Access) -> Self {
        Self { settings, access, local: None }
    }

    pub fn call<O: Operation>(&mut self, operation: O) -> anyhow::Result<O::Output> {
        match self.way()? {
            Way::Local(local) => Ok(local.run(|service| operation.run(service))??),
            Way::Socket(mut stream) => {
                send(&mut stream, &name_of::<O>()).and_then(|()| send(&mut stream, &operation)).map_err(cut_off)?;
                answer(&mut stream)
            }
        }
    }

    /// Calls `visit` with each page, until there are no more or it returns false.
    pub fn each_page<O: Paged>(
        &mut self,
        mut operation: O,
        mut visit: impl FnMut(Vec<O::Item>) -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        loop {
            let page = self.call(operation.clone())?;
            if !visit(page.items)? || page.next.is_none() {
                return Ok(());
            }
            operation.paging().after = page.next;
        }
    }

    /// Runs `work` if this command has the store open, and so no service is there to do it.
    pub fn without_service(&mut self, work: fn(&Service) -> store::Result<()>) -> anyhow::Result<()> {
        match self.way()? {
            Way::Local(local) => Ok(local.run(work)??),
            Way::Socket(_) => Ok(()),
        }
    }

    pub fn backup(&mut self, mut file: File) -> anyhow::Result<()> {
        match self.way()? {
            Way::Local(local) => Ok(local.run(|service| backup::write(&service.store, &mut BufWriter::new(file)))??),
            Way::Socket(mut stream) => {
                send(&mut stream, &BACKUP).map_err(cut_off)?;
                loop {
                    let bytes: ByteBuf = receive(&mut stream).map_err(cut_off)?;
                    if bytes.is_empty() {
                        return answer(&mut stream);
                    }
                    file.write_all(&bytes)?;
                }
            }
        }
    }

    fn way(&mut self) -> anyhow::Result<Way<'_>> {
        let local = match self.local.take().filter(Local::keep_open) {
            Some(local) => local,
            None => {
                let (folder, location) = (&self.settings.folder, self.settings.location());
                if !folder.was_used() && !location.has_store()? {
                    match self.access {
                        Access::Existing => bail!(store::Error::Missing(location.to_string())),
                        Access::Create => folder.create()?,
                    }
                }
                match wait_for_turn(folder)? {
                    Turn::Ours(lock) => Local::open(self.settings.clone(), self.access, lock)?,
                    Turn::Served(stream) if self.settings.clock == Clock::System => return Ok(Way::Socket(stream)),
                    Turn::Served(_) => bail!("--now cannot set the clock while `serve` is running on this folder"),
                }
            }
        };
        Ok(Way::Local(self.local.insert(local)))
    }
}

fn answer<T: DeserializeOwned>(stream: &mut UnixStream) -> anyhow::Result<T> {
    receive::<Result<T, String>>(stream).map_err(cut_off)?.map_err(|error| anyhow!(error))
}

/// Not an I/O error any more, or it would pass for a closed standard output and end the command quietly.
fn cut_off(error: std::io::Error) -> anyhow::Error {
    anyhow!("the service did not answer ({error}); what was asked may or may not have been done")
}

/// Locks the folder for work that a running `serve` cannot do for us.
pub fn take_folder(folder: &DataFolder) -> anyhow::Result<Lock> {
    if !folder.was_used() {
        folder.create()?;
    }
    match wait_for_turn(folder)? {
        Turn::Ours(lock) => Ok(lock),
        Turn::Served(_) => bail!("`bouncebox serve` is already running on {}", folder.path().display()),
    }
}

enum Turn {
    Served(UnixStream),
    Ours(Lock),
}

fn wait_for_turn(folder: &DataFolder) -> anyhow::Result<Turn> {
    use ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
    let path = folder.path().display();
    let mut speak_at = Some(Instant::now() + Duration::from_secs(5));
    loop {
        match folder.with_socket(|path| UnixStream::connect(path)) {
            Ok(mut stream) => {
                if receive::<String>(&mut stream).is_ok() {
                    return Ok(Turn::Served(stream));
                }
            }
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot use the data folder {path}")),
        }
        if let Some(lock) = folder.try_lock()? {
            return Ok(Turn::Ours(lock));
        }
        if speak_at.take_if(|time| *time <= Instant::now()).is_some() {
            eprintln!("bouncebox: waiting for another bouncebox to finish with {path}");
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
