//! One blocking connection to the server, with a limit on every wait, at both ends.
//!
//! The driver is asynchronous. Each connection drives it on the caller's thread, with a small runtime of its own, so
//! a round trip costs no switch of threads. After any failure the connection is not used again.

use std::error::Error as _;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::task::block_in_place;
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::error::SqlState;

use super::tls;
use crate::config::Database;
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Sound,
    /// The server hung up, as it does when it restarts.
    Closed,
    Failed,
}

pub struct Connection {
    // The fields drop in this order, and `Socket` says goodbye once the client has gone.
    client: Client,
    socket: Socket,
    name: String,
    health: Health,
}

struct Socket {
    traffic: Option<Pin<Box<dyn Future<Output = Answer<()>> + Send>>>,
    runtime: OwnRuntime,
}

/// A runtime that can be dropped on any thread, and never waits for a hung DNS lookup.
struct OwnRuntime(Option<Runtime>);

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

        let runtime = OwnRuntime(Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?));
        let limit = connect_timeout.saturating_mul(config.get_hosts().len() as u32).saturating_add(LOG_IN);
        let connected = runtime.wait(limit, config.connect(tls)).ok_or_else(|| no_answer(&name, limit))?;
        let (client, traffic) = connected.map_err(|error| explain(&name, &error))?;
        let socket = Socket { traffic: Some(Box::pin(traffic)), runtime };
        let mut connection = Self { client, socket, name, health: Health::Sound };
        connection.run(LOOKUP, async |client| client.batch_execute(SETTINGS).await)?;
        Ok(connection)
    }

    pub fn health(&self) -> Health {
        self.health
    }

    /// Requests that `work` joins are sent together, and cost one round trip.
    pub fn run<T>(&mut self, limit: Duration, work: impl AsyncFnOnce(&Client) -> Answer<T>) -> Result<T> {
        let (Health::Sound, Some(traffic)) = (self.health, &mut self.socket.traffic) else {
            return Err(failure(&self.name, "the connection was lost"));
        };
        // It stays so after a time-out or a panic.
        self.health = Health::Failed;
        let outcome = self.socket.runtime.wait(limit, async {
            tokio::select! {
                biased;
                answer = work(&self.client) => Ok(answer),
                ended = traffic => Err(ended),
            }
        });
        match outcome.ok_or_else(|| no_answer(&self.name, limit))? {
            Ok(Ok(answer)) => {
                self.health = Health::Sound;
                Ok(answer)
            }
            Ok(Err(error)) => {
                if error.as_db_error().is_none_or(|error| error.code() == &SqlState::ADMIN_SHUTDOWN) {
                    self.health = Health::Closed;
                }
                Err(explain(&self.name, &error))
            }
            Err(ended) => {
                (self.health, self.socket.traffic) = (Health::Closed, None);
                Err(ended.map_or_else(|error| explain(&self.name, &error), |()| failure(&self.name, "it hung up")))
            }
        }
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

impl Drop for Socket {
    /// One poll sends the goodbye, without which the server would log a lost connection.
    fn drop(&mut self) {
        if let Some(traffic) = &mut self.traffic {
            let _ = traffic.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}

impl OwnRuntime {
    /// `None` once `limit` has passed.
    fn wait<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let runtime = self.0.as_ref()?;
        block_in_place(|| runtime.block_on(async { timeout(limit, work).await.ok() }))
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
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
