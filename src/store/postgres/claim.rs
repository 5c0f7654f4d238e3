//! A job for one node at a time: an advisory lock that lasts as long as the connection that took it.
//!
//! A frozen process keeps its connections open. So the server is told to close this one when it falls silent, and a
//! thread speaks on it for as long as the claim is held.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::connection::{Connection, LOOKUP};
use crate::store::Result;
use crate::store::engine::Claim;

const HEARTBEAT: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: &str = "15s";

struct Held(Arc<Mutex<Connection>>);

pub fn try_lock(connection: &mut Connection, job: &str) -> Result<bool> {
    let mut key = [0; 8];
    blake3::Hasher::new().update(job.as_bytes()).finalize_xof().fill(&mut key);
    connection.ask(&format!("SELECT pg_try_advisory_lock({})", i64::from_be_bytes(key)))
}

/// `connection` has the lock.
pub fn hold(mut connection: Connection) -> Result<Box<dyn Claim>> {
    connection.execute(&format!("SET idle_session_timeout = '{LONGEST_SILENCE}'"))?;
    let held = Arc::new(Mutex::new(connection));
    let while_held = Arc::downgrade(&held);
    std::thread::Builder::new().name("claim".into()).spawn(move || {
        while while_held.upgrade().is_some_and(|connection| is_alive(&connection)) {
            std::thread::sleep(HEARTBEAT);
        }
    })?;
    Ok(Box::new(Held(held)))
}

fn is_alive(connection: &Mutex<Connection>) -> bool {
    connection.lock().run(LOOKUP, async |client| client.batch_execute("").await).is_ok()
}

impl Claim for Held {
    fn still_holds(&mut self) -> bool {
        is_alive(&self.0)
    }
}
