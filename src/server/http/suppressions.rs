//! The suppression list as a whole: listing it, and releasing in bulk.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::shapes::{PageSize, comma_separated, operator};
use super::{Answer, State};
use crate::admin::{Filter, FullPage, List, Page, ReleaseMatching, Standing};
use crate::model::{Domain, Source, Time};
use crate::store::Cursor;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// Only addresses of this domain.
    domain: Option<Domain>,
    /// Only those that this server refused, or any server under this domain.
    remote_server: Option<Domain>,
    /// Only this reason, such as `no-such-user`.
    reason: Option<String>,
    /// Only those that this rule decided.
    rule: Option<String>,
    /// Only suppressions from these sources.
    #[serde(deserialize_with = "comma_separated")]
    #[param(explode = false)]
    source: Vec<Source>,
    /// Only those suppressed at or after this time.
    since: Option<Time>,
    /// Only those suppressed before this time.
    until: Option<Time>,
    after: Option<Cursor>,
    limit: PageSize,
}

impl From<Selection> for List {
    fn from(selection: Selection) -> Self {
        let Selection { domain, remote_server, reason, rule, source: sources, since, until, after, limit } = selection;
        Self {
            filter: Filter { domain, remote_server, reason, rule, sources, since, until },
            paging: limit.after(after),
        }
    }
}

/// The suppressed addresses, by domain and then by name
#[utoipa::path(get, path = "/v1/suppressions", params(Selection), responses((status = OK, body = Page<Standing>)))]
pub async fn list_suppressions(api: State, Query(selection): Query<Selection>) -> Answer<Page<Standing>> {
    api.answer(FullPage(List::from(selection))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BulkRelease {
    /// Only show what would be released.
    dry_run: bool,
    by: Option<String>,
    note: Option<String>,
}

/// Release one page of the suppressions that a filter chooses
///
/// The answer is how they stood before. Unless `source` says otherwise, only bounces are undone.
#[utoipa::path(
    post,
    path = "/v1/suppressions/release",
    params(Selection),
    responses((status = OK, body = Page<Standing>)),
)]
pub async fn release_matching(
    api: State,
    Query(selection): Query<Selection>,
    Json(request): Json<BulkRelease>,
) -> Answer<Page<Standing>> {
    let (List { filter, paging }, BulkRelease { dry_run, by, note }) = (selection.into(), request);
    api.answer(FullPage(ReleaseMatching { filter, dry_run, operator: operator(by, note), paging })).await
}
