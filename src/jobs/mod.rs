//! The work that `serve` does by itself: retries, resending, retention, alerts and webhooks. Each job has its own thread.

mod alerts;
mod exclusive;
mod resend;
pub mod retention;
mod scheduler;
pub mod webhook;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::app::App;
use crate::model::MINUTE;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub struct Tasks {
    pub app: Arc<App>,
    pub running: TaskTracker,
    pub stop: CancellationToken,
}

impl Tasks {
    pub fn new(app: Arc<App>) -> Self {
        Self { app, running: TaskTracker::new(), stop: CancellationToken::new() }
    }

    /// Runs `work` on a thread of its own, at once and then with a pause between rounds. A round that fails or panics
    /// is tried again. Until one succeeds, the job is among the service's failing ones.
    pub fn repeat(
        &self,
        name: &str,
        pause: Duration,
        mut work: impl FnMut(&App) -> anyhow::Result<()> + Send + 'static,
    ) {
        let (task, app, stop) = (name.to_owned(), self.app.clone(), self.stop.clone());
        let runtime = tokio::runtime::Handle::current();
        self.running.spawn_blocking(move || {
            loop {
                let round =
                    catch_unwind(AssertUnwindSafe(|| work(&app))).unwrap_or_else(|_| Err(anyhow!("it panicked")));
                match &round {
                    Err(error) if app.failing_jobs.lock().insert(task.clone()) => {
                        tracing::error!(%task, error = format!("{error:#}"), "background work is failing")
                    }
                    Ok(()) if app.failing_jobs.lock().remove(&task) => {
                        tracing::info!(%task, "background work has recovered")
                    }
                    _ => {}
                }
                let pause = if round.is_ok() { pause } else { PAUSE_AFTER_FAILURE };
                if runtime.block_on(async { tokio::time::timeout(pause, stop.cancelled()).await.is_ok() }) {
                    return;
                }
            }
        });
    }

    pub async fn finish(&self) {
        self.stop.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

pub fn start_all(tasks: &Tasks) {
    let mut scheduler = scheduler::Scheduler::new(&tasks.app);
    tasks.repeat("scheduler", scheduler::TICK, move |app| {
        // Another node may have rotated them.
        app.refresh_signing_keys()?;
        Ok(scheduler.tick(app)?)
    });
    resend::start(tasks);
    let unlogged = alerts::Unlogged::default();
    webhook::start(tasks, &unlogged);
    alerts::start(tasks, unlogged);
    let stop = tasks.stop.clone();
    tasks.repeat("retention", MINUTE * 10, move |app| Ok(retention::sweep(app, &|| !stop.is_cancelled())?));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_job_that_panics_is_failing_until_a_later_round_succeeds() {
        let (_folder, app) = App::temporary();
        let tasks = Tasks::new(app.into());
        let ((report, mut reports), mut rounds) = (tokio::sync::mpsc::unbounded_channel(), 0);
        tasks.repeat("job", Duration::ZERO, move |app| {
            let _ = report.send(app.failing_jobs.lock().len());
            rounds += 1;
            assert!(rounds > 1, "the first round panics");
            Ok(())
        });
        assert_eq!([reports.recv().await, reports.recv().await, reports.recv().await], [0, 1, 0].map(Some));
        tasks.finish().await;
    }
}
