//! The schedule and the dead letters.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::shapes::{Items, PageSize, operator};
use super::{Answer, State};
use crate::admin::{Intervene, Page, Retries, Retry, Revive};
use crate::model::{Address, Event};
use crate::store::Cursor;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct RetriesQuery {
    /// Only this address's, all in one page.
    address: Option<Address>,
    after: Option<Cursor>,
    limit: PageSize,
}

/// The scheduled retries, soonest first
#[utoipa::path(get, path = "/v1/retries", params(RetriesQuery), responses((status = OK, body = Page<Retry>)))]
pub async fn list_retries(api: State, Query(query): Query<RetriesQuery>) -> Answer<Page<Retry>> {
    api.answer(Retries { dead: false, address: query.address, paging: query.limit.after(query.after) }).await
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLettersQuery {
    after: Option<Cursor>,
    limit: PageSize,
}

/// The messages that were given up, oldest first
#[utoipa::path(get, path = "/v1/dead-letters", params(DeadLettersQuery), responses((status = OK, body = Page<Retry>)))]
pub async fn list_dead_letters(api: State, Query(query): Query<DeadLettersQuery>) -> Answer<Page<Retry>> {
    api.answer(Retries { dead: true, address: None, paging: query.limit.after(query.after) }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Intervention {
    address: Address,
    /// Only this message's retry.
    message_id: Option<String>,
    by: Option<String>,
    note: Option<String>,
}

impl Intervention {
    fn firing(self) -> Intervene {
        let Self { address, message_id, by, note } = self;
        Intervene { address, message_id, cancel: false, operator: operator(by, note) }
    }
}

/// Make an address's retries due now
#[utoipa::path(post, path = "/v1/retries/fire", responses((status = OK, body = Items<Event>)))]
pub async fn fire_retries(api: State, Json(request): Json<Intervention>) -> Answer<Items<Event>> {
    api.answer_items(request.firing()).await
}

/// Cancel an address's retries
#[utoipa::path(post, path = "/v1/retries/cancel", responses((status = OK, body = Items<Event>)))]
pub async fn cancel_retries(api: State, Json(request): Json<Intervention>) -> Answer<Items<Event>> {
    api.answer_items(Intervene { cancel: true, ..request.firing() }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Revival {
    /// Of the dead letter.
    id: u64,
    by: Option<String>,
    note: Option<String>,
}

/// Give a dead letter one more attempt, due now
#[utoipa::path(post, path = "/v1/dead-letters/revive", responses((status = OK, body = Items<Event>)))]
pub async fn revive_dead_letter(api: State, Json(request): Json<Revival>) -> Answer<Items<Event>> {
    api.answer_items(Revive { id: request.id, operator: operator(request.by, request.note) }).await
}
