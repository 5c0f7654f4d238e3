//! The schedule and the dead letters.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::shapes::{ByOperator, Items, PageSize, operator};
use super::suppressions::Selection;
use super::{Answer, State};
use crate::admin::{FullPage, Intervene, List, Page, Retries, Retry, Revive, ReviveMatching};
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
    let paging = query.limit.after(query.after);
    api.answer(Retries { address: query.address, paging, ..Retries::default() }).await
}

/// The messages that were given up, oldest first
#[utoipa::path(get, path = "/v1/dead-letters", params(Selection), responses((status = OK, body = Page<Retry>)))]
pub async fn list_dead_letters(api: State, Query(selection): Query<Selection>) -> Answer<Page<Retry>> {
    let List { filter, paging } = selection.into();
    api.answer(FullPage(Retries { dead: true, address: None, filter, paging })).await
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

/// Revive one page of the dead letters that a filter chooses
///
/// Those of suppressed addresses, and those older than `retry.max_age`, stay dead.
#[utoipa::path(
    post,
    path = "/v1/dead-letters/revive-matching",
    params(Selection),
    responses((status = OK, body = Page<Event>)),
)]
pub async fn revive_matching(
    api: State,
    Query(selection): Query<Selection>,
    Json(ByOperator { by, note }): Json<ByOperator>,
) -> Answer<Page<Event>> {
    let List { filter, paging } = selection.into();
    api.answer(FullPage(ReviveMatching { filter, operator: operator(by, note), paging })).await
}
