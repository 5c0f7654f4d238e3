//! The shared engine: any number of processes on one PostgreSQL database, kept in order by its advisory locks.
//!
//! The writer's turn is a transaction that holds one lock, so no update is lost and events commit in the order of
//! their ids. Every wait has a limit. A call that fails closes its connection, and the next call opens a new one.

mod claim;
mod connection;
mod pool;
mod schema;
mod session;
mod tls;

use std::cell::RefCell;

use self::connection::{LOOKUP, WORK};
use self::pool::{Lease, Pool};
pub use self::schema::{build, exists};
use self::session::Session;
pub use self::tls::check_tls_files;
use super::Result;
use super::engine::{Bytes, Changes, Claim, Engine, Records, Turn, Values};
use crate::config::Database;
use crate::entry::{Place, Shelf};

const READERS: usize = 8;
const COPY_BATCH: usize = 1000;

/// The keys of our advisory locks, which start with "bounceb" in ASCII. A claim's key is a hash of its job.
#[derive(Clone, Copy)]
#[repr(i64)]
enum Lock {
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
    pub fn new(database: &Database) -> Self {
        let (readers, writer) = (Pool::new(database, READERS, LOOKUP), Pool::new(database, 1, WORK));
        Self { database: database.clone(), readers, writer }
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

    fn messages(&self, places: &[Place]) -> Result<Values> {
        self.read(|session| session.messages(places))
    }

    fn thin_out(&self, shelf: Shelf) -> Result<bool> {
        self.read(|session| session.thin_out(shelf))
    }

    fn copy(&self, visit: &mut dyn FnMut(Changes) -> Result<()>) -> Result<()> {
        let mut session = Session::open(&self.database)?;
        session.connection.begin_long("ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
        let mut from = Vec::new();
        loop {
            let page = session.range(&from, &[u8::MAX], COPY_BATCH)?;
            let Some((last, _)) = page.last() else { return session.connection.execute("COMMIT") };
            from = [last.as_slice(), &[0]].concat();
            let records = page.into_iter().map(|(key, value)| (key, Some(value))).collect();
            visit(Changes { records, ..Changes::default() })?;
        }
    }

    fn claim(&self, job: &str) -> Result<Option<Box<dyn Claim>>> {
        let (session, is_ours) = self.readers.lease(|session| claim::try_lock(&mut session.connection, job))?;
        is_ours.then(|| claim::hold(session.keep().connection)).transpose()
    }

    fn room(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

struct PostgresTurn<'a> {
    session: RefCell<Lease<'a>>,
    is_committed: bool,
}

impl Records for PostgresTurn<'_> {
    fn fetch(&self, keys: &[Bytes]) -> Result<Values> {
        self.session.borrow_mut().fetch(keys, WORK)
    }

    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.session.borrow_mut().range(from, before, limit)
    }
}

impl Turn for PostgresTurn<'_> {
    /// If the answer is lost this fails, although the commit may stand. A report that is sent again is a duplicate.
    fn commit(mut self: Box<Self>, changes: Changes) -> Result<()> {
        self.session.get_mut().commit(&changes)?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for PostgresTurn<'_> {
    fn drop(&mut self) {
        if !self.is_committed {
            // If this fails the connection closes, which rolls back too.
            let _ = self.session.get_mut().connection.execute("ROLLBACK");
        }
    }
}
