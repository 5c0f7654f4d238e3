//! Return paths for mail that goes out, and raw reports that come in by HTTP.

use axum::body::Body;
use axum::extract::Query;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::problem::Problem;
use super::shapes::{Items, batch};
use super::{Answer, State};
use crate::admin::{Sign, Signed};
use crate::ingest::{Origin, Receipt};
use crate::model::{Address, Domain, Envelope};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignRequest {
    #[serde(deserialize_with = "batch")]
    #[schema(max_items = 1000)]
    addresses: Vec<Address>,
    /// Instead of the first of `domains`.
    domain: Option<Domain>,
}

/// Sign an envelope sender for each recipient
///
/// Whoever has a return path can forge a bounce for its address, so the read-only token may not ask for one.
#[utoipa::path(post, path = "/v1/return-paths", responses((status = OK, body = Items<Signed>)))]
pub async fn sign_return_paths(api: State, Json(request): Json<SignRequest>) -> Answer<Items<Signed>> {
    api.answer_items(Sign { addresses: request.addresses, domain: request.domain }).await
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct MessageQuery {
    /// Do not vouch for it: weigh it as if you had sent it by SMTP, and hold it if it lacks evidence.
    verify: bool,
    /// With `verify`, the envelope recipient that it was sent to, which may be a signed return path.
    recipient: Option<String>,
}

/// Hand in one raw message, as arriving now
///
/// You vouch for it, unless you ask to `verify` it. The answer comes once it is on disk; a repeat counts as a duplicate.
#[utoipa::path(
    post,
    path = "/v1/messages",
    params(MessageQuery),
    request_body(content((String = "message/rfc822"), (String = "text/plain"))),
    responses((status = OK, body = Receipt)),
)]
pub async fn post_message(
    api: State,
    Extension(Caller { peer, .. }): Extension<Caller>,
    Query(query): Query<MessageQuery>,
    headers: HeaderMap,
    body: Body,
) -> Answer<Receipt> {
    // A report inside a form or JSON would be kept as other mail, and its news lost.
    let media_type = headers.get(CONTENT_TYPE).map_or(Vec::new(), |value| value.as_bytes().to_ascii_lowercase());
    if media_type.starts_with(b"multipart/form-data") || media_type.starts_with(b"application/json") {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the message itself, as message/rfc822"));
    }
    let origin = match (query.verify, query.recipient) {
        (true, recipient) => Origin::Network(Envelope { peer, recipients: recipient.into_iter().collect() }),
        (false, None) => Origin::OperatorAsNew,
        (false, Some(_)) => return Err(Problem::invalid("`recipient` needs verify=true")),
    };
    // The guard has bounded it.
    let raw = axum::body::to_bytes(body, usize::MAX).await.map_err(Problem::invalid)?;
    if !raw.trim_ascii().iter().any(|byte| b"\r\n".contains(byte)) {
        return Err(Problem::invalid(
            "the body is not a raw message, as it has no lines: with curl, use --data-binary",
        ));
    }
    Ok(Json(api.intake.take(origin, peer, raw.into()).await?))
}
