//! Incidents, the addresses that they touched, and making their suppressions final.

use axum::Json;
use axum::extract::{Path, Query};
use serde::Deserialize;
use utoipa::IntoParams;

use super::shapes::{ByOperator, PageSize, operator};
use super::{Answer, State};
use crate::admin::{Changed, FullPage, IncidentAddresses, Incidents, Page, Standing, SuppressIncident};
use crate::model::Incident;
use crate::store::Cursor;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct PageQuery {
    after: Option<Cursor>,
    limit: PageSize,
}

/// The incidents, oldest first
#[utoipa::path(get, path = "/v1/incidents", params(PageQuery), responses((status = OK, body = Page<Incident>)))]
pub async fn list_incidents(api: State, Query(query): Query<PageQuery>) -> Answer<Page<Incident>> {
    api.answer(Incidents { active_after: 0, paging: query.limit.after(query.after) }).await
}

/// How the address of each of an incident's reports stands now
#[utoipa::path(
    get,
    path = "/v1/incidents/{id}/addresses",
    params(("id" = u64, Path), PageQuery),
    responses((status = OK, body = Page<Standing>)),
)]
pub async fn list_incident_addresses(
    api: State,
    Path(id): Path<u64>,
    Query(query): Query<PageQuery>,
) -> Answer<Page<Standing>> {
    api.answer(IncidentAddresses { id, paging: query.limit.after(query.after) }).await
}

/// Make one page of an incident's suppressions final
#[utoipa::path(
    post,
    path = "/v1/incidents/{id}/suppress",
    params(("id" = u64, Path), PageQuery),
    responses((status = OK, body = Page<Changed>)),
)]
pub async fn suppress_incident(
    api: State,
    Path(id): Path<u64>,
    Query(query): Query<PageQuery>,
    Json(ByOperator { by, note }): Json<ByOperator>,
) -> Answer<Page<Changed>> {
    let paging = query.limit.after(query.after);
    api.answer(FullPage(SuppressIncident { id, operator: operator(by, note), paging })).await
}
