//! A job for one node at a time: an advisory lock that lasts as long as the connection that took it.
//!
//! A frozen process keeps its connections open. So the server is told to close this one when it falls silent, and a
//! thread speaks on it for as long as the lock is held.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::connection::{Connection, LOOKUP};
use crate::model::TextHash;
use crate::store::Result;
use crate::store::engine::JobLock;

const HEARTBEAT: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: &str = "15s";

pub fn try_lock(connection: &mut Connection, job: &str) -> Result<bool> {
    connection.ask(&format!("SELECT pg_try_advisory_lock({})", TextHash::of(job).0.cast_signed()))
}

/// `connection` has the lock.
pub fn hold(mut connection: Connection) -> Result<JobLock> {
    connection.execute(&format!("SET idle_session_timeout = '{LONGEST_SILENCE}'"))?;
    let held = Arc::new(Mutex::new(connection));
    let while_held = Arc::downgrade(&held);
    std::thread::Builder::new().name("job lock".into()).spawn(move || {
        while while_held.upgrade().is_some_and(|connection| is_alive(&connection)) {
            std::thread::sleep(HEARTBEAT);
        }
    })?;
    Ok(Box::new(move || is_alive(&held)))
}

fn is_alive(connection: &Mutex<Connection>) -> bool {
    connection.lock().run(LOOKUP, async |client| client.batch_execute("").await).is_ok()
}
