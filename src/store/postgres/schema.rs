//! The tables, all in the schema `bouncebox`, and their version. A newer schema is refused.

use super::AdvisoryLock;
use super::connection::{Connection, failure};
use super::url::Database;
use crate::store::{Error, Result};

/// An administrator may have made the schema, for a role that could not.
pub const SCHEMA: &str =
    "DO $$ BEGIN IF to_regnamespace('bouncebox') IS NULL THEN CREATE SCHEMA bouncebox; END IF; END $$";

/// Step *n* leads to version *n*. A step that has been released never changes.
pub const STEPS: &[&str] = &["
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
    if !connection.ask(&format!("SELECT pg_try_advisory_lock_shared({})", AdvisoryLock::InUse as i64))? {
        return Err(failure(&database.to_string(), "a backup is being restored to it"));
    }
    match version(connection, database)? {
        0 => check_no_unfinished_restore(connection, database).and(Err(Error::Missing(database.to_string()))),
        _ => Ok(()),
    }
}

pub fn check_no_unfinished_restore(connection: &mut Connection, database: &Database) -> Result<()> {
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
pub fn version(connection: &mut Connection, database: &Database) -> Result<usize> {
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
