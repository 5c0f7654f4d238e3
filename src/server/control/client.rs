//! Connects a command to the store. It waits its turn while another command runs, or `serve` starts or stops.

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::connection::ServiceSocket;
use super::local::{Access, Local};
use super::operations::Named;
use super::{BACKUP, Greeting, receive, send};
use crate::admin::Paged;
use crate::app::{App, Settings};
use crate::config::{DataFolder, Lock};
use crate::model::Clock;
use crate::store::{self, Location, backup};

pub struct Client {
    settings: Settings,
    access: Access,
    local: Option<Local>,
}

enum Way<'a> {
    Socket(ServiceSocket),
    Local(&'a mut Local),
}

impl Client {
    pub fn new(settings: Settings, access: Access) -> Self {
        Self { settings, access, local: None }
    }

    pub fn call<O: Named>(&mut self, operation: O) -> anyhow::Result<O::Output> {
        match self.way()? {
            Way::Local(local) => Ok(local.run(|app| operation.run(app))??),
            Way::Socket(mut stream) => {
                send(&mut stream, &O::NAME).and_then(|()| send(&mut stream, &operation)).map_err(cut_off)?;
                answer(&mut stream)
            }
        }
    }

    /// Calls `visit` with each page, until there are no more or it returns false.
    pub fn each_page<O: Paged + Named>(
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

    /// Runs `work` if this command has the store to itself, and so no service is there to do it.
    pub fn without_service(&mut self, work: fn(&App) -> store::Result<()>) -> anyhow::Result<()> {
        let is_shared = self.settings.location.database().is_some();
        match self.way()? {
            Way::Local(local) if !is_shared => Ok(local.run(work)??),
            _ => Ok(()),
        }
    }

    /// Returns the events whose raw messages are damaged.
    pub fn backup(&mut self, mut file: File) -> anyhow::Result<Vec<u64>> {
        match self.way()? {
            Way::Local(local) => Ok(local.run(|app| backup::write(&app.store, &mut BufWriter::new(file)))??),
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
        let local = match self.local.take().and_then(|mut local| local.keep_open().then_some(local)) {
            Some(local) => local,
            None => match self.turn()? {
                StoreAccess::Ours(lock) => Local::open(self.settings.clone(), self.access, Some(lock))?,
                StoreAccess::Shared => Local::open(self.settings.clone(), self.access, None)?,
                StoreAccess::Served(stream, greeting) => {
                    return self.check_service(greeting).map(|()| Way::Socket(stream));
                }
            },
        };
        Ok(Way::Local(self.local.insert(local)))
    }

    fn turn(&self) -> anyhow::Result<StoreAccess> {
        let (folder, location) = (&self.settings.folder, &self.settings.location);
        if let Location::Postgres(_) = location {
            return Ok(greet(folder).ok().flatten().unwrap_or(StoreAccess::Shared));
        }
        if !folder.was_used() && !location.has_store()? {
            match self.access {
                Access::Existing => bail!(store::Error::Missing(location.to_string())),
                Access::Create => folder.create()?,
            }
        }
        wait_for_turn(folder)
    }

    /// A command with no configuration names no store, and means whichever the service has.
    fn check_service(&self, Greeting { database }: Greeting) -> anyhow::Result<()> {
        let Settings { has_config_file, folder, location, clock, .. } = &self.settings;
        ensure!(
            !has_config_file || database == location.database(),
            "the configuration names the store in {}, but `serve` on {} uses {}: restart it, or give its --config, or \
             another --data",
            self.settings.location,
            folder.path().display(),
            database.as_deref().unwrap_or("the one in that folder"),
        );
        ensure!(*clock == Clock::System, "--now cannot set the clock while `serve` is running on this folder");
        Ok(())
    }
}

fn answer<T: DeserializeOwned>(stream: &mut ServiceSocket) -> anyhow::Result<T> {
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
        StoreAccess::Ours(lock) => Ok(lock),
        _ => bail!("`bouncebox serve` is already running on {}", folder.path().display()),
    }
}

enum StoreAccess {
    Served(ServiceSocket, Greeting),
    Ours(Lock),
    /// A database needs neither the folder nor its lock.
    Shared,
}

/// `None` unless a service answers on the folder's socket.
fn greet(folder: &DataFolder) -> std::io::Result<Option<StoreAccess>> {
    use ErrorKind::{ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    match folder.with_socket(ServiceSocket::open) {
        Ok((connection, greeting)) => Ok(Some(StoreAccess::Served(connection, greeting))),
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | UnexpectedEof) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

fn wait_for_turn(folder: &DataFolder) -> anyhow::Result<StoreAccess> {
    let path = folder.path().display();
    let mut speak_at = Some(Instant::now() + Duration::from_secs(5));
    loop {
        if let Some(served) = greet(folder).with_context(|| format!("cannot use the data folder {path}"))? {
            return Ok(served);
        }
        if let Some(lock) = folder.try_lock()? {
            return Ok(StoreAccess::Ours(lock));
        }
        if speak_at.take_if(|time| *time <= Instant::now()).is_some() {
            eprintln!("bouncebox: waiting for another bouncebox to finish with {path}");
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
