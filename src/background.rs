//! The tasks of a running service, and the signal that stops them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::service::Service;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub struct Tasks {
    pub service: Arc<Service>,
    pub running: TaskTracker,
    pub stop: CancellationToken,
}

impl Tasks {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, running: TaskTracker::new(), stop: CancellationToken::new() }
    }

    /// Runs `work` on a thread of its own, at once and then with a pause between rounds. A round that fails or panics
    /// is tried again. Until one succeeds, the job is among the service's failing ones.
    pub fn repeat(
        &self,
        name: &str,
        pause: Duration,
        mut work: impl FnMut(&Service) -> anyhow::Result<()> + Send + 'static,
    ) {
        let (task, service, stop) = (name.to_owned(), self.service.clone(), self.stop.clone());
        let runtime = tokio::runtime::Handle::current();
        self.running.spawn_blocking(move || {
            loop {
                let round =
                    catch_unwind(AssertUnwindSafe(|| work(&service))).unwrap_or_else(|_| Err(anyhow!("it panicked")));
                match &round {
                    Err(error) if service.failing_jobs.lock().insert(task.clone()) => {
                        tracing::error!(%task, error = format!("{error:#}"), "background work is failing")
                    }
                    Ok(()) if service.failing_jobs.lock().remove(&task) => {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;
    use crate::time::Clock;

    #[tokio::test]
    async fn a_job_that_panics_is_failing_until_a_later_round_succeeds() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings::load(None, Some(folder.path().into()), Clock::System).unwrap();
        settings.create_store().unwrap();
        let tasks = Tasks::new(settings.open().unwrap().into());
        let ((report, mut reports), mut rounds) = (tokio::sync::mpsc::unbounded_channel(), 0);
        tasks.repeat("job", Duration::ZERO, move |service| {
            let _ = report.send(service.failing_jobs.lock().len());
            rounds += 1;
            assert!(rounds > 1, "the first round panics");
            Ok(())
        });
        assert_eq!([reports.recv().await, reports.recv().await, reports.recv().await], [0, 1, 0].map(Some));
        tasks.finish().await;
    }
}
