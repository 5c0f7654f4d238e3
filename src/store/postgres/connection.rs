//! One blocking connection to the server, with a limit on every wait, at both ends.
//!
//! The driver is asynchronous, and one background thread moves the bytes of every connection. After any failure the
//! connection is closed.

use std::error::Error as _;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::{AbortHandle, block_in_place};
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::error::SqlState;

use super::tls;
use super::url::Database;
use crate::store::{Error, Result};

/// How long we wait for an answer that a sender's application is waiting for.
pub const LOOKUP: Duration = Duration::from_secs(5);
/// How long we wait for any other answer. It is above the server's limits, whose errors say more.
pub const WORK: Duration = Duration::from_secs(25);
const CONNECT: Duration = Duration::from_secs(3);
const LOG_IN: Duration = Duration::from_secs(2);

/// What we rely on, whatever the server's defaults are.
const SETTINGS: &str = "
    -- A stronger setting stays, and a later change of the default does not reach this session.
    SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false);
    -- Each statement takes a new snapshot, so a read after the lock sees what its last holder committed.
    SET default_transaction_isolation = 'read committed';
    -- A frozen node loses its turn before the others tire of waiting for it.
    SET idle_in_transaction_session_timeout = '10s';
    SET lock_timeout = '15s';
    SET statement_timeout = '20s';
    SET idle_session_timeout = 0;
    SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = '5s';
    SET tcp_keepalives_interval = '2s';
    -- Every statement goes by a primary key, even if it was planned while the table was empty.
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off;
";

pub type Answer<T> = Result<T, tokio_postgres::Error>;

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

pub struct Connection {
    // The fields drop in this order, and the driver says goodbye once the client has gone.
    client: Client,
    driver: Driver,
    name: String,
    pub has_failed: bool,
    /// The server hung up, as it does when it restarts.
    pub was_closed: bool,
}

/// The task that talks to the server, and a channel that closes when it ends.
struct Driver(AbortHandle, mpsc::Receiver<()>);

impl Drop for Driver {
    /// Without its goodbye the server would log a lost connection.
    fn drop(&mut self) {
        let _ = self.1.recv_timeout(Duration::from_millis(100));
        self.0.abort();
    }
}

/// Blocks this thread until `work` is done.
pub fn wait<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = RUNTIME.as_ref().map_err(Error::failed)?;
    Ok(block_in_place(|| runtime.block_on(work)))
}

impl Connection {
    pub fn open(database: &Database) -> Result<Self> {
        let name = database.to_string();
        let mut config = database.connection.clone();
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT);
        // A standby could call an address good that was suppressed a moment ago.
        config.connect_timeout(connect_timeout).target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("bouncebox");
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let tls = tls::prepare(database, &mut config).map_err(|error| failure(&name, format_args!("{error:#}")))?;

        let limit = connect_timeout.saturating_mul(config.get_hosts().len() as u32).saturating_add(LOG_IN);
        let (running, ended) = mpsc::channel();
        let connect = async {
            let (client, traffic) = config.connect(tls).await?;
            Ok((client, Driver(tokio::spawn(async { (traffic.await, drop(running)) }).abort_handle(), ended)))
        };
        let connected = wait(async { timeout(limit, connect).await })?.map_err(|_| no_answer(&name, limit))?;
        let (client, driver) = connected.map_err(|error| explain(&name, &error))?;
        let mut connection = Self { client, driver, name, has_failed: false, was_closed: false };
        connection.run(LOOKUP, async |client| client.batch_execute(SETTINGS).await)?;
        Ok(connection)
    }

    /// Requests that `work` joins are sent together, and cost one round trip.
    pub fn run<T>(&mut self, limit: Duration, work: impl AsyncFnOnce(&Client) -> Answer<T>) -> Result<T> {
        // The connection counts as failed until the answer has come, so a time-out or a panic leaves it marked.
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(failure(&self.name, "the connection was lost"));
        }
        let error = match wait(async { timeout(limit, work(&self.client)).await })? {
            Ok(Ok(answer)) => {
                self.has_failed = false;
                return Ok(answer);
            }
            Ok(Err(error)) => {
                self.was_closed = error.as_db_error().is_none_or(|error| error.code() == &SqlState::ADMIN_SHUTDOWN);
                explain(&self.name, &error)
            }
            Err(_) => no_answer(&self.name, limit),
        };
        // Closing it now rolls back its transaction and frees its locks.
        self.driver.0.abort();
        Err(error)
    }

    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.run(WORK, async |client| client.batch_execute(sql).await)
    }

    /// The one value that `sql` selects.
    pub fn ask<T: for<'a> tokio_postgres::types::FromSql<'a>>(&mut self, sql: &str) -> Result<T> {
        self.run(LOOKUP, async |client| client.query_typed_one(sql, &[]).await?.try_get(0))
    }

    /// Begins a transaction that waits for a backup file between its statements.
    pub fn begin_long(&mut self, mode: &str) -> Result<()> {
        self.execute(&format!("BEGIN {mode}; SET LOCAL idle_in_transaction_session_timeout = '10min'"))
    }
}

pub fn failure(database: &str, cause: impl std::fmt::Display) -> Error {
    Error::failed(format_args!("{database}: {cause}"))
}

fn no_answer(database: &str, limit: Duration) -> Error {
    failure(database, format_args!("no answer in {}", humantime::format_duration(limit)))
}

/// The server's details are left out, since they can quote the records.
fn explain(database: &str, error: &tokio_postgres::Error) -> Error {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) if refusal.code() == &SqlState::DISK_FULL => Error::DiskFull,
        (Some(refusal), _) => failure(database, refusal.message()),
        (None, Some(cause)) => failure(database, format_args!("{error}: {cause}")),
        (None, None) => failure(database, error),
    }
}
