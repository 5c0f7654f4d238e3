//! A bounded number of sessions, opened when they are needed and kept while they work.

use std::time::Duration;

use deadpool::managed::{self, Manager, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult};

use super::connection::{failure, wait};
use super::session::Session;
use super::url::Database;
use crate::store::{Error, Result};

pub struct Pool(managed::Pool<Database>);
pub type Lease = Object<Database>;

impl Manager for Database {
    type Type = Session;
    type Error = Error;

    async fn create(&self) -> Result<Session> {
        let database = self.clone();
        tokio::task::spawn_blocking(move || Session::open(&database)).await.map_err(Error::failed)?
    }

    async fn recycle(&self, session: &mut Session, _: &Metrics) -> RecycleResult<Error> {
        if session.connection.has_failed { Err(RecycleError::message("it has failed")) } else { Ok(()) }
    }
}

impl Pool {
    /// `patience` is the longest wait for a session that others are using.
    pub fn new(database: &Database, size: usize, patience: Duration) -> Result<Self> {
        let builder = managed::Pool::builder(database.clone()).max_size(size).queue_mode(QueueMode::Lifo);
        builder.runtime(deadpool::Runtime::Tokio1).wait_timeout(Some(patience)).build().map(Self).map_err(Error::failed)
    }

    /// A session on which `first_step` has run. That must be safe to repeat: the server may have closed an idle
    /// session, and only using it shows that.
    pub fn lease<T>(&self, first_step: impl Fn(&mut Session) -> Result<T>) -> Result<(Lease, T)> {
        let mut session = wait(self.0.get())?.map_err(|error| match error {
            PoolError::Backend(error) => error,
            _ => failure(&self.0.manager().to_string(), "every connection is busy"),
        })?;
        let mut answer = first_step(&mut session);
        if answer.is_err() {
            // The others have most likely met the same fate.
            drop(self.0.retain(|_, _| false));
            if session.connection.was_closed && Object::metrics(&session).recycled.is_some() {
                *session = Session::open(self.0.manager())?;
                answer = first_step(&mut session);
            }
        }
        Ok((session, answer?))
    }
}
