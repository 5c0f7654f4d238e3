//! Background work that one node does at a time, and that another takes over when that one stops.
//!
//! Its progress is saved once a second and on a clean stop, so a crash repeats about a second of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Tasks;
use crate::app::App;
use crate::store::Result;
use crate::store::engine::JobLock;

/// How often the lock is sought or checked, and progress saved. A round should take no longer.
pub const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq)]
pub enum Round {
    Done,
    /// The next round follows without a pause.
    More,
}

pub trait ExclusiveJob: Send + 'static {
    fn round(&mut self, app: &App) -> Result<Round>;

    /// Writes nothing if nothing has changed.
    fn save(&mut self, app: &App) -> Result<()>;
}

/// `load` reads the saved progress, each time that the job comes to this node.
pub fn start<D: ExclusiveJob>(
    tasks: &Tasks,
    name: &str,
    pause: Duration,
    load: impl Fn(&App) -> Result<D> + Send + 'static,
) {
    let mut holder = Holder { name: name.to_owned(), app: tasks.app.clone(), held: None, checked_at: None };
    let (stop, mut saved) = (tasks.stop.clone(), Ok(()));
    tasks.repeat(name, pause, move |app| {
        while !stop.is_cancelled() {
            if holder.checked_at.is_none_or(|at| at.elapsed() >= RENEWAL_INTERVAL) {
                saved = holder.renew(&load).map_err(|error| error.to_string());
            }
            // A full disk fails the saving, and must not stop the job that raises the alert.
            let Some((job_lock, mut job)) = holder.held.take() else { break };
            // After a panic neither comes back, so the next round starts from the saved progress.
            let checked_at = holder.checked_at.take();
            let round = job.round(app);
            (holder.held, holder.checked_at) = (Some((job_lock, job)), checked_at);
            if round? == Round::Done {
                break;
            }
        }
        saved.clone().map_err(anyhow::Error::msg)
    });
}

struct Holder<D: ExclusiveJob> {
    name: String,
    app: Arc<App>,
    held: Option<(JobLock, D)>,
    checked_at: Option<Instant>,
}

impl<D: ExclusiveJob> Holder<D> {
    fn renew(&mut self, load: impl Fn(&App) -> Result<D>) -> Result<()> {
        self.checked_at = Some(Instant::now());
        self.save()?;
        if self.held.is_none()
            && let Some(job_lock) = self.app.store.engine().lock_job(&self.name)?
        {
            self.held = Some((job_lock, load(&self.app)?));
        }
        Ok(())
    }

    /// Progress is dropped with a lost lock, since another node may be further by now.
    fn save(&mut self) -> Result<()> {
        self.held.take_if(|(job_lock, _)| !job_lock());
        self.held.as_mut().map_or(Ok(()), |(_, job)| job.save(&self.app))
    }
}

impl<D: ExclusiveJob> Drop for Holder<D> {
    fn drop(&mut self) {
        if let Err(error) = self.save() {
            tracing::warn!(task = %self.name, %error, "progress was not saved, so some work will be repeated");
        }
    }
}
