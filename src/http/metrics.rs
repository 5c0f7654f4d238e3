//! `/metrics`, in the OpenMetrics text format: this process's counters, and the store's totals.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::text;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::State;
use super::problem::Problem;
use crate::admin::events::Overview;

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
    api.service.counters.register_in(&mut registry);
    for (name, help, value) in [
        ("suppressed_addresses", "Addresses on the suppression list", totals.suppressed),
        ("held_reports", "Reports that await approval", totals.held),
        ("scheduled_retries", "Retries on the schedule", totals.retries),
        ("dead_letters", "Messages that were given up", totals.dead_letters),
        ("last_event", "The id of the newest event", totals.last_event),
        ("stranger_bytes", "Disk that counts against store.stranger_budget", totals.stranger_bytes),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let mut page = String::new();
    text::encode(&mut page, &registry).map_err(Problem::unavailable)?;
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], page))
}
