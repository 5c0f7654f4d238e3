//! The tables, all in the schema `bouncebox`, and how they come to be: in one transaction, under the writer's lock.
//!
//! So of two nodes that start together one creates them and the other finds them. A newer schema is refused.

use std::time::Duration;

use super::Lock;
use super::connection::{Connection, failure};
use super::session::Session;
use crate::config::Database;
use crate::store::location::{Contents, Purpose};
use crate::store::{Error, Result};

/// An administrator may have made the schema, for a role that could not.
const SCHEMA: &str = "DO $$ BEGIN IF to_regnamespace('bouncebox') IS NULL THEN CREATE SCHEMA bouncebox; END IF; END $$";

/// Step *n* leads to version *n*. A step that has been released never changes.
const STEPS: &[&str] = &["
    CREATE TABLE bouncebox.version (version integer NOT NULL);
    INSERT INTO bouncebox.version VALUES (0);

    -- Vacuum comes early, so that new rows take the room of those that retention deletes.
    CREATE TABLE bouncebox.records (key bytea PRIMARY KEY, value bytea NOT NULL)
        WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.02);

    CREATE TABLE bouncebox.messages (
        day bigint, from_strangers boolean, start bigint, packed bytea NOT NULL,
        PRIMARY KEY (day, from_strangers, start)
    ) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02);
    -- They are compressed already.
    ALTER TABLE bouncebox.messages ALTER packed SET STORAGE EXTERNAL;
"];

pub fn exists(database: &Database) -> Result<bool> {
    Ok(version(&mut Connection::open(database)?, database)? > 0)
}

/// Makes sure that the tables are there, and that no restore replaces them while `connection` lasts.
pub(super) fn enter(connection: &mut Connection, database: &Database) -> Result<()> {
    if !connection.ask(&format!("SELECT pg_try_advisory_lock_shared({})", Lock::InUse as i64))? {
        return Err(failure(&database.to_string(), "a backup is being restored to it"));
    }
    match version(connection, database)? {
        0 => check_no_unfinished_restore(connection, database).and(Err(Error::Missing(database.to_string()))),
        _ => Ok(()),
    }
}

/// Brings the tables up to date, and fills them unless they hold a store that may not be replaced.
pub fn build(database: &Database, contents: Contents, purpose: Purpose) -> Result<bool> {
    let mut connection = Connection::open(database)?;
    let take_turn = format!("SELECT pg_advisory_xact_lock({}); {SCHEMA}", Lock::Turn as i64);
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
        if connection.ask(&format!("SELECT pg_try_advisory_xact_lock({})", Lock::InUse as i64))? {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Err(Error::InUse(database.to_string()))
}

fn check_no_unfinished_restore(connection: &mut Connection, database: &Database) -> Result<()> {
    if has_table(connection, "unfinished_restore")? {
        let remedy = "run `DROP TABLE bouncebox.unfinished_restore` in it".into();
        return Err(Error::UnfinishedRestore { location: database.to_string(), remedy });
    }
    Ok(())
}

/// A query, as `to_regclass` answers from a cache that may not know yet what another node has just created.
fn has_table(connection: &mut Connection, name: &str) -> Result<bool> {
    connection
        .ask(&format!("SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'bouncebox' AND tablename = '{name}')"))
}

/// Zero where there are no tables.
fn version(connection: &mut Connection, database: &Database) -> Result<usize> {
    if !has_table(connection, "version")? {
        return Ok(0);
    }
    let found: i32 = connection.ask("SELECT version FROM bouncebox.version")?;
    usize::try_from(found).ok().filter(|&found| found <= STEPS.len()).ok_or_else(|| {
        let known = STEPS.len();
        let cause =
            format!("its schema has version {found}, and this bouncebox knows up to {known}: upgrade bouncebox");
        failure(&database.to_string(), cause)
    })
}
