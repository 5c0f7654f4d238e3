//! `/healthz`. Anyone may ask, so asking more often costs the store no more, and the cause goes only to the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use super::problem::Problem;
use super::{Answer, State};
use crate::app::App;
use crate::ingest::check_room;
use crate::model::MINUTE;
use crate::store::{LAST_PROBE, Transaction};

const PROBE_EVERY: Duration = Duration::from_secs(1);
const COMMIT_EVERY: Duration = MINUTE;
/// A store that takes longer counts as down.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Health(Arc<Mutex<ProbeTimes>>);

#[derive(Default)]
struct ProbeTimes {
    probed_at: Option<Instant>,
    /// Absent while probes fail, so that only a commit ends the failure.
    committed_at: Option<Instant>,
}

impl Health {
    async fn can_commit(&self, app: &Arc<App>) -> bool {
        // The probe keeps the lock even if its client gives up, so a store that hangs ties up one thread.
        let (mut times, app) = (self.0.clone().lock_owned().await, app.clone());
        if is_within(times.probed_at, PROBE_EVERY) {
            return times.committed_at.is_some();
        }
        tokio::task::spawn_blocking(move || times.probe(&app)).await.unwrap_or(false)
    }
}

impl ProbeTimes {
    fn probe(&mut self, app: &App) -> bool {
        let commit = !is_within(self.committed_at, COMMIT_EVERY);
        // Only a real commit finds a disk or a database that has become read-only.
        let write =
            |transaction: &mut Transaction| if commit { transaction.put(LAST_PROBE, &(), &app.now()) } else { Ok(()) };
        match check_room(app, 0).and_then(|()| app.store.write(write)) {
            Ok(()) if commit => self.committed_at = Some(Instant::now()),
            Ok(()) => {}
            Err(error) => {
                if self.committed_at.take().is_some() || self.probed_at.is_none() {
                    tracing::error!(%error, "the health check is failing");
                }
            }
        }
        self.probed_at = Some(Instant::now());
        self.committed_at.is_some()
    }
}

fn is_within(moment: Option<Instant>, span: Duration) -> bool {
    moment.is_some_and(|moment| moment.elapsed() < span)
}

#[derive(Serialize, ToSchema)]
pub struct Healthy {
    /// Always `ok`.
    status: &'static str,
}

/// Whether the store can commit, and the background work runs
#[utoipa::path(
    get,
    path = "/healthz",
    responses(
        (status = OK, body = Healthy),
        (status = SERVICE_UNAVAILABLE, body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn health(api: State) -> Answer<Healthy> {
    match tokio::time::timeout(PATIENCE, api.health.can_commit(&api.app)).await {
        Ok(true) if !api.app.failing_jobs.lock().is_empty() => {
            Err(Problem::unavailable("background work is failing: the log says why"))
        }
        Ok(true) => Ok(Json(Healthy { status: "ok" })),
        Ok(false) => Err(Problem::unavailable("the store cannot commit: the log says why")),
        Err(_) => Err(Problem::unavailable("the store does not answer")),
    }
}
