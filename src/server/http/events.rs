//! The ordered log, the figures on it, and rulings on the reports that it holds.

use axum::Json;
use axum::extract::{Path, Query};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::shapes::{Items, PageSize, batch, comma_separated, operator};
use super::{Answer, State};
use crate::admin::{Approve, EventPage, Events, Figures, FullPage, Groups, Overview, Ruling, Stats, StatsBy};
use crate::model::{EventType, Grouping};
use crate::store::Totals;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct EventsQuery {
    /// The `after` of the page before, or the id of the last event that you have.
    #[param(format = "uint64")]
    after: u64,
    /// Only these types.
    #[serde(deserialize_with = "comma_separated")]
    #[param(explode = false)]
    r#type: Vec<EventType>,
    /// Only the reports that await approval.
    held: bool,
    limit: PageSize,
}

/// The events after a position, in order
#[utoipa::path(get, path = "/v1/events", params(EventsQuery), responses((status = OK, body = EventPage)))]
pub async fn list_events(api: State, Query(query): Query<EventsQuery>) -> Answer<EventPage> {
    let EventsQuery { after, r#type: types, held, limit } = query;
    api.answer(FullPage(Events { after, types, held, limit: Some(limit.0) })).await
}

/// The running totals, with the id of the last event
#[utoipa::path(get, path = "/v1/totals", responses((status = OK, body = Totals)))]
pub async fn totals(api: State) -> Answer<Totals> {
    api.answer(Overview).await
}

/// What happened in a period of whole days, by default the last 30
#[utoipa::path(get, path = "/v1/stats", params(Stats), responses((status = OK, body = Figures)))]
pub async fn stats(api: State, Query(period): Query<Stats>) -> Answer<Figures> {
    api.answer(period).await
}

/// The mail sent in a period, and its rates, by provider, sender, scope or campaign
#[utoipa::path(
    get,
    path = "/v1/stats/{by}",
    params(("by" = Grouping, Path), Stats),
    responses((status = OK, body = Groups)),
)]
pub async fn stats_by(api: State, Path(by): Path<Grouping>, Query(period): Query<Stats>) -> Answer<Groups> {
    api.answer(StatsBy { by, period }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HeldReports {
    /// Of their events. One that is not held fails them all.
    #[serde(deserialize_with = "batch")]
    #[schema(max_items = 1000)]
    ids: Vec<u64>,
    by: Option<String>,
    note: Option<String>,
}

impl HeldReports {
    fn approval(self) -> Approve {
        Approve { ids: self.ids, discard: false, operator: operator(self.by, self.note) }
    }
}

/// Apply held reports
#[utoipa::path(post, path = "/v1/held/approve", responses((status = OK, body = Items<Ruling>)))]
pub async fn approve_held(api: State, Json(request): Json<HeldReports>) -> Answer<Items<Ruling>> {
    api.answer_items(request.approval()).await
}

/// Take reports off the held list without applying them
#[utoipa::path(post, path = "/v1/held/discard", responses((status = OK, body = Items<Ruling>)))]
pub async fn discard_held(api: State, Json(request): Json<HeldReports>) -> Answer<Items<Ruling>> {
    api.answer_items(Approve { discard: true, ..request.approval() }).await
}
