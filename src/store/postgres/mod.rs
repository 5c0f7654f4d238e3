//! The shared engine: any number of processes on one PostgreSQL database, kept in order by its advisory locks.
//!
//! The writer's turn is a transaction that holds one lock, so no update is lost and events commit in the order of
//! their ids. Every wait has a limit. A call that fails closes its connection, and the next call opens a new one.

mod build;
mod connection;
mod job_lock;
mod pool;
mod schema;
mod session;
mod tls;
mod url;

use std::cell::RefCell;

pub use self::build::build;
use self::connection::{LOOKUP, WORK};
use self::pool::{Lease, Pool};
pub use self::schema::exists;
use self::session::Session;
pub use self::tls::check_tls_files;
pub use self::url::Database;
use super::Result;
use super::engine::{Bytes, Changes, Engine, JobLock, Records, Turn, Values, copy_all};
use crate::model::{DayFile, RawId};

const READERS: usize = 8;

/// The keys of our advisory locks, which start with "bounceb" in ASCII. A job's key is a hash of its name.
#[derive(Clone, Copy)]
#[repr(i64)]
enum AdvisoryLock {
    Turn = 0x626f_756e_6365_6201,
    /// Shared by every session, so that a restore can tell whether it is alone.
    InUse = 0x626f_756e_6365_6202,
}

pub struct Postgres {
    database: Database,
    readers: Pool,
    /// Apart from the readers, so that no lookup waits behind a writer, nor a writer behind lookups.
    writer: Pool,
}

impl Postgres {
    /// Connects on first use.
    pub fn new(database: &Database) -> Result<Self> {
        let (readers, writer) = (Pool::new(database, READERS, LOOKUP)?, Pool::new(database, 1, WORK)?);
        Ok(Self { database: database.clone(), readers, writer })
    }

    fn read<T>(&self, query: impl Fn(&mut Session) -> Result<T>) -> Result<T> {
        Ok(self.readers.lease(query)?.1)
    }
}

impl Records for Postgres {
    fn fetch(&self, keys: &[Bytes]) -> Result<Values> {
        self.read(|session| session.fetch(keys, LOOKUP))
    }

    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.read(|session| session.range(from, before, limit))
    }
}

impl Engine for Postgres {
    fn take_turn(&self, keys: &[Bytes]) -> Result<(Box<dyn Turn + '_>, Values)> {
        let (session, values) = self.writer.lease(|session| session.take_turn(keys))?;
        Ok((Box::new(PostgresTurn { session: RefCell::new(session), is_committed: false }), values))
    }

    fn messages(&self, raw_ids: &[RawId]) -> Result<Values> {
        self.read(|session| session.messages(raw_ids))
    }

    fn delete_some(&self, day_file: DayFile) -> Result<bool> {
        self.read(|session| session.delete_some(day_file))
    }

    fn copy(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()> {
        let mut session = Session::open(&self.database)?;
        session.connection.begin_long("ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
        copy_all(|from, before, limit| session.range(from, before, limit), visit)?;
        session.connection.execute("COMMIT")
    }

    fn lock_job(&self, job: &str) -> Result<Option<JobLock>> {
        let (session, is_ours) = self.readers.lease(|session| job_lock::try_lock(&mut session.connection, job))?;
        is_ours.then(|| job_lock::hold(Lease::take(session).connection)).transpose()
    }

    fn room(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

struct PostgresTurn {
    session: RefCell<Lease>,
    is_committed: bool,
}

impl Records for PostgresTurn {
    fn fetch(&self, keys: &[Bytes]) -> Result<Values> {
        self.session.borrow_mut().fetch(keys, WORK)
    }

    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.session.borrow_mut().range(from, before, limit)
    }
}

impl Turn for PostgresTurn {
    /// If the answer is lost this fails, although the commit may stand. A report that is sent again is a duplicate.
    fn commit(mut self: Box<Self>, changes: Changes) -> Result<()> {
        self.session.get_mut().commit(&changes)?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for PostgresTurn {
    fn drop(&mut self) {
        if !self.is_committed {
            // If this fails the connection closes, which rolls back too.
            let _ = self.session.get_mut().connection.execute("ROLLBACK");
        }
    }
}
