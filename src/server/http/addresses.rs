//! Asking after addresses, and changing them by hand.

use axum::Json;
use axum::extract::{Path, Query};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::problem::Problem;
use super::shapes::{Items, PageSize, batch, operator};
use super::{Answer, State};
use crate::admin::{
    Changed, CheckInScope, Forget, Forgotten, Release, ReleaseOptions, Show, Standing, Story, Suppress, from_async,
};
use crate::model::{Address, Scope};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct CheckQuery {
    /// The scope of the mail. Without one, every suppression applies.
    scope: Option<Scope>,
}

/// May I mail this address?
///
/// Yes, unless its `status` is `suppressed`. An address that was never seen is `ok`.
#[utoipa::path(
    get,
    path = "/v1/addresses/{address}",
    params(("address" = Address, Path), CheckQuery),
    responses((status = OK, body = Standing)),
)]
pub async fn check(api: State, Path(address): Path<Address>, Query(query): Query<CheckQuery>) -> Answer<Standing> {
    Ok(Json(from_async::look_up(&api.app, address, query.scope).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckRequest {
    #[serde(deserialize_with = "batch")]
    #[schema(max_items = 1000)]
    addresses: Vec<Address>,
    /// The scope of the mail. Without one, every suppression applies.
    scope: Option<Scope>,
}

/// Check many addresses
///
/// The answers are in the same order. One malformed address fails the request, and the problem gives its position.
#[utoipa::path(post, path = "/v1/check", responses((status = OK, body = Items<Standing>)))]
pub async fn check_many(api: State, Json(request): Json<CheckRequest>) -> Answer<Items<Standing>> {
    api.answer_items(CheckInScope { addresses: request.addresses, scope: request.scope }).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    /// How many decisions to go back.
    #[serde(default)]
    limit: PageSize,
}

/// An address's history, with the evidence and rule behind each decision
#[utoipa::path(
    get,
    path = "/v1/addresses/{address}/history",
    params(("address" = Address, Path), HistoryQuery),
    responses((status = OK, body = Story)),
)]
pub async fn history(api: State, Path(address): Path<Address>, Query(query): Query<HistoryQuery>) -> Answer<Story> {
    api.run(Show { address, limit: query.limit.0 }).await.map(|(story, _)| Json(story))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SuppressRequest {
    #[serde(deserialize_with = "batch")]
    #[schema(max_items = 1000)]
    addresses: Vec<Address>,
    /// What a check gives as the reason; `manual` by default.
    reason: Option<String>,
    /// Without it, `*@example.org` fails the request.
    #[serde(default)]
    whole_domains: bool,
    /// Only for mail of this scope.
    scope: Option<Scope>,
    by: Option<String>,
    note: Option<String>,
}

/// Suppress addresses
///
/// With `whole_domains`, `*@example.org` stands for every address there.
#[utoipa::path(post, path = "/v1/suppress", responses((status = OK, body = Items<Changed>)))]
pub async fn suppress(api: State, Json(request): Json<SuppressRequest>) -> Answer<Items<Changed>> {
    let SuppressRequest { addresses, reason, whole_domains, scope, by, note } = request;
    // An application may pass on whatever somebody has typed into a form.
    if let Some(domain) = addresses.iter().find(|address| !whole_domains && **address == address.whole_domain()) {
        return Err(Problem::invalid(format!(
            "{domain} is a whole domain: if that is meant, add \"whole_domains\": true"
        )));
    }
    api.answer_items(Suppress { addresses, reason, scope, operator: operator(by, note) }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseRequest {
    #[serde(deserialize_with = "batch")]
    #[schema(max_items = 1000)]
    addresses: Vec<Address>,
    /// Only what was suppressed for this scope.
    scope: Option<Scope>,
    /// Without it, an address that complained fails the request.
    #[serde(default)]
    complaints: bool,
    /// Also revive their dead letters.
    #[serde(default)]
    resend: bool,
    by: Option<String>,
    note: Option<String>,
}

/// Lift suppressions
///
/// A report that is older than the release does not suppress the address again.
#[utoipa::path(post, path = "/v1/release", responses((status = OK, body = Items<Changed>)))]
pub async fn release(api: State, Json(request): Json<ReleaseRequest>) -> Answer<Items<Changed>> {
    let ReleaseRequest { addresses, scope, complaints, resend, by, note } = request;
    let options = ReleaseOptions { complaints, resend, operator: operator(by, note) };
    api.answer_items(Release { addresses, scope, dry_run: false, options }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ForgetRequest {
    address: Address,
    by: Option<String>,
    note: Option<String>,
}

/// Erase an address with its history and raw reports
///
/// This also lifts its suppression, and cannot be undone.
#[utoipa::path(post, path = "/v1/forget", responses((status = OK, body = Forgotten)))]
pub async fn forget(api: State, Json(request): Json<ForgetRequest>) -> Answer<Forgotten> {
    api.answer(Forget { address: request.address, operator: operator(request.by, request.note) }).await
}
