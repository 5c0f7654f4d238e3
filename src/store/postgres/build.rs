//! Creates or restores a store in one transaction, under the writer's lock.
//!
//! So of two nodes that start together, one creates the tables and the other finds them.

use std::time::Duration;

use super::AdvisoryLock;
use super::connection::Connection;
use super::schema::{SCHEMA, STEPS, check_no_unfinished_restore, version};
use super::session::Session;
use super::url::Database;
use crate::store::engine::{Contents, Purpose};
use crate::store::{Error, Result};

/// Brings the tables up to date, and fills them unless they hold a store that may not be replaced.
pub fn build(database: &Database, contents: Contents, purpose: Purpose) -> Result<bool> {
    let mut connection = Connection::open(database)?;
    let take_turn = format!("SELECT pg_advisory_xact_lock({}); {SCHEMA}", AdvisoryLock::Turn as i64);
    match (version(&mut connection, database)?, purpose) {
        (0, Purpose::Create) => check_no_unfinished_restore(&mut connection, database)?,
        (0, _) => {
            connection.execute(&format!("{take_turn}; CREATE TABLE IF NOT EXISTS bouncebox.unfinished_restore ()"))?
        }
        (found, Purpose::Create | Purpose::Restore) if found == STEPS.len() => return Ok(false),
        _ => {}
    }
    connection.begin_long("")?;
    if purpose == Purpose::Replace {
        exclude_others(&mut connection, database)?;
    }
    connection.execute(&take_turn)?;
    let found = version(&mut connection, database)?;
    for (version, step) in (1..).zip(STEPS).skip(found) {
        connection.execute(&format!("{step}; UPDATE bouncebox.version SET version = {version}"))?;
    }
    if found > 0 && purpose != Purpose::Replace {
        return connection.execute("COMMIT").map(|()| false);
    }
    connection
        .execute("TRUNCATE bouncebox.records, bouncebox.messages; DROP TABLE IF EXISTS bouncebox.unfinished_restore")?;
    let mut session = Session::prepare(connection)?;
    for changes in contents {
        session.write(&changes?)?;
    }
    session.connection.execute("COMMIT").map(|()| true)
}

/// Asks again for a while, since a node that has just stopped may still have a session. To queue for the lock would
/// keep running nodes from connecting.
fn exclude_others(connection: &mut Connection, database: &Database) -> Result<()> {
    for _ in 0..20 {
        if connection.ask(&format!("SELECT pg_try_advisory_xact_lock({})", AdvisoryLock::InUse as i64))? {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Err(Error::InUse(database.to_string()))
}
