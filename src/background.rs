//! The tasks of a running service, and the signal that stops them.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::service::Service;

pub struct Tasks {
    pub service: Arc<Service>,
    pub running: TaskTracker,
    pub stop: CancellationToken,
}

impl Tasks {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, running: TaskTracker::new(), stop: CancellationToken::new() }
    }

    /// Runs `work` on a thread of its own, at once and then with a pause between rounds. A failure is logged when it
    /// begins and when it ends.
    pub fn repeat(
        &self,
        name: &str,
        pause: Duration,
        mut work: impl FnMut(&Service) -> anyhow::Result<()> + Send + 'static,
    ) {
        let (task, service, stop) = (name.to_owned(), self.service.clone(), self.stop.clone());
        let runtime = tokio::runtime::Handle::current();
        self.running.spawn_blocking(move || {
            let mut was_failing = false;
            loop {
                let round = work(&service);
                match (&round, was_failing) {
                    (Err(error), false) => {
                        tracing::error!(%task, error = format!("{error:#}"), "background work is failing")
                    }
                    (Ok(()), true) => tracing::info!(%task, "background work has recovered"),
                    _ => {}
                }
                was_failing = round.is_err();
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
