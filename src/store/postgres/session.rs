//! A connection with the engine's statements prepared. Each takes arrays, so a batch costs one round trip.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::try_join;
use tokio_postgres::{Client, Row, Statement};

use super::connection::{Answer, Connection, LOOKUP, WORK};
use super::url::Database;
use super::{AdvisoryLock, schema};
use crate::model::{DayFile, RawId};
use crate::store::Result;
use crate::store::engine::{Bytes, Changes, Values, take_up_to};

/// The raw messages that one statement writes or deletes, so that it ends well within its time limit.
const STATEMENT_BYTES: usize = 16 << 20;

const FETCH: &str = "
    SELECT (SELECT value FROM bouncebox.records WHERE key = wanted)
    FROM unnest($1::bytea[]) WITH ORDINALITY AS keys (wanted, n) ORDER BY n";
const RANGE: &str = "SELECT key, value FROM bouncebox.records WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3";
const WRITE_RECORDS: &str = "
    WITH deleted AS (DELETE FROM bouncebox.records WHERE key = ANY ($3::bytea[]))
    INSERT INTO bouncebox.records SELECT * FROM unnest($1::bytea[], $2::bytea[])
    ON CONFLICT (key) DO UPDATE SET value = excluded.value";
const WRITE_MESSAGES: &str = "
    INSERT INTO bouncebox.messages SELECT * FROM unnest($1::bigint[], $2::boolean[], $3::bigint[], $4::bytea[])
    ON CONFLICT (day, from_strangers, start) DO UPDATE SET packed = excluded.packed";

// These are rare, and not kept prepared.
const READ_MESSAGES: &str = "
    SELECT (SELECT packed FROM bouncebox.messages WHERE (day, from_strangers, start) = (d, f, s))
    FROM unnest($1::bigint[], $2::boolean[], $3::bigint[]) WITH ORDINALITY AS places (d, f, s, n) ORDER BY n";
const ERASE_MESSAGES: &str = "
    DELETE FROM bouncebox.messages USING unnest($1::bigint[], $2::boolean[], $3::bigint[]) AS places (d, f, s)
    WHERE (day, from_strangers, start) = (d, f, s)";
const DELETE_SOME: &str = "
    DELETE FROM bouncebox.messages WHERE day = $1 AND from_strangers = $2
    AND start < $3 + (SELECT min(start) FROM bouncebox.messages WHERE day = $1 AND from_strangers = $2)";

pub struct Session {
    pub connection: Connection,
    statements: Statements,
}

struct Statements {
    fetch: Statement,
    range: Statement,
    write_records: Statement,
    write_messages: Statement,
}

impl Session {
    pub fn open(database: &Database) -> Result<Self> {
        let mut connection = Connection::open(database)?;
        schema::enter(&mut connection, database)?;
        Self::prepare(connection)
    }

    pub fn prepare(mut connection: Connection) -> Result<Self> {
        let (fetch, range, write_records, write_messages) = connection.run(LOOKUP, async |client| {
            let prepare = |sql| client.prepare(sql);
            try_join!(prepare(FETCH), prepare(RANGE), prepare(WRITE_RECORDS), prepare(WRITE_MESSAGES))
        })?;
        Ok(Self { connection, statements: Statements { fetch, range, write_records, write_messages } })
    }

    pub fn fetch(&mut self, keys: &[Bytes], limit: Duration) -> Result<Values> {
        self.connection.run(limit, async |client| self.statements.fetch(client, keys).await)
    }

    pub fn range(&mut self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        self.connection.run(LOOKUP, async |client| {
            let rows = client.query(&self.statements.range, &[&from, &before, &limit]).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
        })
    }

    pub fn messages(&mut self, raw_ids: &[RawId]) -> Result<Values> {
        let (days, kinds, starts) = columns(raw_ids);
        self.connection.run(WORK, async |client| values(&client.query(READ_MESSAGES, &[&days, &kinds, &starts]).await?))
    }

    /// Deletes the first messages of a day file. False if it had none.
    pub fn delete_some(&mut self, day_file: DayFile) -> Result<bool> {
        let (day, from_strangers, bytes) = (day_column(day_file), day_file.from_strangers, STATEMENT_BYTES as i64);
        self.connection
            .run(WORK, async |client| Ok(client.execute(DELETE_SOME, &[&day, &from_strangers, &bytes]).await? > 0))
    }

    /// Begins a transaction, waits for the writer's lock, and then reads `keys`.
    pub fn take_turn(&mut self, keys: &[Bytes]) -> Result<Values> {
        let begin = format!("BEGIN; SELECT pg_advisory_xact_lock({})", AdvisoryLock::Turn as i64);
        self.connection.run(WORK, async |client| {
            Ok(try_join!(biased; client.batch_execute(&begin), self.statements.fetch(client, keys))?.1)
        })
    }

    pub fn write(&mut self, changes: &Changes) -> Result<()> {
        self.write_then(changes, "")
    }

    pub fn commit(&mut self, changes: &Changes) -> Result<()> {
        self.write_then(changes, "COMMIT")
    }

    /// Sends `last_word` along with the last writes. If one of those fails, the server takes a COMMIT for a ROLLBACK.
    fn write_then(&mut self, changes: &Changes, last_word: &str) -> Result<()> {
        if !changes.erased_messages.is_empty() {
            let (days, kinds, starts) = columns(&changes.erased_messages);
            self.connection
                .run(WORK, async |client| client.execute(ERASE_MESSAGES, &[&days, &kinds, &starts]).await)?;
        }
        for &day_file in &changes.dropped_day_files {
            while self.delete_some(day_file)? {}
        }
        let Self { connection, statements } = self;
        let mut rest = changes.messages.as_slice();
        let messages = loop {
            let some = take_up_to(STATEMENT_BYTES, &mut rest, |(_, packed)| packed.len());
            if rest.is_empty() {
                break some;
            }
            connection.run(WORK, async |client| statements.write_messages(client, some).await)?;
        };
        connection.run(WORK, async |client| {
            let writes = (statements.write_messages(client, messages), statements.write_records(client, changes));
            try_join!(biased; writes.0, writes.1, client.batch_execute(last_word)).map(drop)
        })
    }
}

/// Each sends its request on its first poll, so `try_join!(biased; ..)` keeps them in order.
impl Statements {
    async fn fetch(&self, client: &Client, keys: &[Bytes]) -> Answer<Values> {
        values(&client.query(&self.fetch, &[&keys]).await?)
    }

    async fn write_records(&self, client: &Client, changes: &Changes) -> Answer<()> {
        let (mut keys, mut values, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in &changes.records {
            if value.is_some() { &mut keys } else { &mut deleted }.push(key);
            values.extend(value);
        }
        client.execute(&self.write_records, &[&keys, &values, &deleted]).await.map(drop)
    }

    async fn write_messages(&self, client: &Client, messages: &[(RawId, Bytes)]) -> Answer<()> {
        if messages.is_empty() {
            return Ok(());
        }
        // A backup repeats a message that was approved or reclassified, and one statement may write a row only once.
        let once_each: BTreeMap<RawId, &Bytes> = messages.iter().map(|(raw_id, bytes)| (*raw_id, bytes)).collect();
        let (raw_ids, packed): (Vec<RawId>, Vec<&Bytes>) = once_each.into_iter().unzip();
        let (days, kinds, starts) = columns(&raw_ids);
        client.execute(&self.write_messages, &[&days, &kinds, &starts, &packed]).await.map(drop)
    }
}

/// Copies of sent mail have their hour since 1970 there, as a negative number.
fn day_column(DayFile { day, hour, .. }: DayFile) -> i64 {
    hour.map_or(day.into(), |hour| -1 - i64::from(day) * 24 - i64::from(hour))
}

fn columns(raw_ids: &[RawId]) -> (Vec<i64>, Vec<bool>, Vec<i64>) {
    let row =
        |RawId { day_file, offset, .. }: &RawId| (day_column(*day_file), day_file.from_strangers, offset.cast_signed());
    raw_ids.iter().map(row).collect()
}

fn values(rows: &[Row]) -> Answer<Values> {
    rows.iter().map(|row| row.try_get(0)).collect()
}
