//! How far each webhook endpoint has got.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Operation, Result};
use crate::app::App;
use crate::store::{POSITIONS, Position, Read, WEBHOOKS};

/// Of the endpoints that `serve` last started with. The figures are saved once a second.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lags;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Lag {
    /// Holds no secret, and is fit for a metric's label.
    pub name: String,
    /// The id of the last event that was sent, set aside or filtered out.
    pub position: u64,
    /// The events set aside, and all after `position`, whether or not the endpoint wants them.
    pub behind: u64,
    /// Absent once the endpoint accepts again.
    pub last_error: Option<String>,
    /// The events that were given up, because it refused them while it accepted others.
    pub skipped: u64,
}

impl Operation for Lags {
    type Output = Vec<Lag>;

    fn run(self, app: &App) -> Result<Vec<Lag>> {
        let store = &app.store;
        let endpoints = store.get(WEBHOOKS, &())?.unwrap_or_default();
        let positions = store.get_many(POSITIONS, endpoints.iter().map(|(name, _)| name))?;
        let last_event = store.totals()?.last_event;
        let lags = endpoints.into_iter().zip(positions).filter_map(|((name, _), position)| {
            let Position { after, set_aside, last_error, skipped, .. } = position?;
            let behind = last_event.saturating_sub(after) + set_aside.len() as u64;
            Some(Lag { name, position: after, behind, last_error, skipped })
        });
        Ok(lags.collect())
    }
}
