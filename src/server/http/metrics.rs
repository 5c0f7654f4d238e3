//! `/metrics`, in the OpenMetrics text format: this process's counters, and the store's totals.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::State;
use super::problem::Problem;
use crate::admin::{Lag, Lags, Overview};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Metrics for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    responses((status = OK, body = String, content_type = "application/openmetrics-text")),
)]
pub async fn metrics(api: State) -> Result<impl IntoResponse, Problem> {
    let totals = api.run(Overview).await?;
    let mut registry = Registry::with_prefix("bouncebox");
    api.app.counters.register_in(&mut registry);
    for (name, help, value) in [
        ("suppressed_addresses", "Addresses on the suppression list", totals.suppressed),
        ("held_reports", "Reports that await approval", totals.held),
        ("scheduled_retries", "Retries on the schedule", totals.retries),
        ("dead_letters", "Messages that were given up", totals.dead_letters),
        ("last_event", "The id of the newest event", totals.last_event),
        ("stranger_bytes", "Disk that counts against store.stranger_budget", totals.stranger_bytes),
        ("copy_bytes", "Disk that counts against resend.max_disk", totals.copy_bytes),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    register_lags(&api.run(Lags).await?, &mut registry);
    let mut page = String::new();
    text::encode(&mut page, &registry).map_err(Problem::unavailable)?;
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], page))
}

fn register_lags(lags: &[Lag], registry: &mut Registry) {
    let mut register = |name, help, value: fn(&Lag) -> u64| {
        let gauges = Family::<[(&str, String); 1], Gauge>::default();
        for lag in lags {
            gauges.get_or_create(&[("webhook", lag.name.clone())]).set(value(lag).cast_signed());
        }
        registry.register(name, help, gauges);
    };
    register("webhook_behind", "Events that an endpoint has yet to get", |lag| lag.behind);
    register("webhook_skipped", "Events that were given up, because it kept refusing them", |lag| lag.skipped);
    register("webhook_failing", "1 if its last answer was a failure", |lag| lag.last_error.is_some().into());
}
