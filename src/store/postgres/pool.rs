//! A bounded number of sessions, opened when they are needed and kept while they work.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::connection::{Health, failure};
use super::session::Session;
use crate::config::Database;
use crate::store::Result;

pub struct Pool {
    database: Database,
    /// The longest wait for a session that others are using.
    patience: Duration,
    state: Mutex<State>,
    freed: Condvar,
}

struct State {
    idle: Vec<Session>,
    free_seats: usize,
}

impl Pool {
    pub fn new(database: &Database, size: usize, patience: Duration) -> Self {
        let state = Mutex::new(State { idle: Vec::new(), free_seats: size });
        Self { database: database.clone(), patience, state, freed: Condvar::new() }
    }

    /// A session on which `first_step` has run. That must be safe to repeat: the server may have closed an idle
    /// session, and only using it shows that.
    pub fn lease<T>(&self, first_step: impl Fn(&mut Session) -> Result<T>) -> Result<(Lease<'_>, T)> {
        let (seat, idle) = self.wait_for_seat()?;
        let was_idle = idle.is_some();
        let mut session = idle.map_or_else(|| Session::open(&self.database), Ok)?;
        let mut answer = first_step(&mut session);
        if answer.is_err() {
            // The others have most likely met the same fate.
            self.state.lock().idle.clear();
            if was_idle && session.connection.health() == Health::Closed {
                session = Session::open(&self.database)?;
                answer = first_step(&mut session);
            }
        }
        Ok((Lease { session: Some(session), seat }, answer?))
    }

    fn wait_for_seat(&self) -> Result<(Seat<'_>, Option<Session>)> {
        let (mut state, deadline) = (self.state.lock(), Instant::now() + self.patience);
        self.freed.wait_while_until(&mut state, |state| state.free_seats == 0, deadline);
        let left = state.free_seats.checked_sub(1);
        state.free_seats = left.ok_or_else(|| failure(&self.database.to_string(), "every connection is busy"))?;
        Ok((Seat(self), state.idle.pop()))
    }
}

/// The right to have one session open.
struct Seat<'a>(&'a Pool);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.state.lock().free_seats += 1;
        self.0.freed.notify_one();
    }
}

/// A session that goes back to its pool, unless it has failed.
pub struct Lease<'a> {
    session: Option<Session>,
    seat: Seat<'a>,
}

const PRESENT: &str = "a lease has its session until it ends";

impl Lease<'_> {
    /// Takes the session out of the pool for good.
    pub fn keep(mut self) -> Session {
        self.session.take().expect(PRESENT)
    }
}

impl Deref for Lease<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.session.as_ref().expect(PRESENT)
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Session {
        self.session.as_mut().expect(PRESENT)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let sound = self.session.take().filter(|session| session.connection.health() == Health::Sound);
        self.seat.0.state.lock().idle.extend(sound);
    }
}
