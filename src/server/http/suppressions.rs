//! The suppression list as a whole: listing it, and releasing in bulk.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::shapes::{PageSize, comma_separated, operator};
use super::{Answer, State};
use crate::admin::{Changed, Filter, FullPage, List, Page, ReleaseMatching, ReleaseOptions, Standing};
use crate::model::{Domain, Scope, Source, Time};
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
    /// Only those from these sources.
    #[serde(deserialize_with = "comma_separated")]
    #[param(explode = false)]
    source: Vec<Source>,
    /// Only those from this time on.
    since: Option<Time>,
    /// Only those from before this time.
    until: Option<Time>,
    /// Only those of this incident.
    #[param(format = "uint64")]
    incident: Option<u64>,
    /// For a list, what stops mail of this scope. Otherwise, only what belongs to it.
    scope: Option<Scope>,
    after: Option<Cursor>,
    limit: PageSize,
}

impl From<Selection> for List {
    fn from(selection: Selection) -> Self {
        let Selection { domain, remote_server, reason, rule, source: sources, since, until, incident, .. } = selection;
        Self {
            filter: Filter {
                domain,
                remote_server,
                reason,
                rule,
                sources,
                since,
                until,
                incident,
                scope: selection.scope,
            },
            paging: selection.limit.after(selection.after),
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
    /// Also release those who complained.
    #[serde(default)]
    complaints: bool,
    /// Also revive their dead letters.
    #[serde(default)]
    resend: bool,
    by: Option<String>,
    note: Option<String>,
}

/// Release one page of the suppressions that a filter chooses
///
/// The answer is how they stand now. Unless `source` says otherwise, only bounces are undone.
#[utoipa::path(
    post,
    path = "/v1/suppressions/release",
    params(Selection),
    responses((status = OK, body = Page<Changed>)),
)]
pub async fn release_matching(
    api: State,
    Query(selection): Query<Selection>,
    Json(request): Json<BulkRelease>,
) -> Answer<Page<Changed>> {
    let (List { filter, paging }, BulkRelease { dry_run, complaints, resend, by, note }) = (selection.into(), request);
    let options = ReleaseOptions { complaints, resend, operator: operator(by, note) };
    api.answer(FullPage(ReleaseMatching { filter, dry_run, options, paging })).await
}
