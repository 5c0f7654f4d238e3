//! The one form that every failure takes: a problem document (RFC 9457).

use axum::Json;
use axum::http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use crate::admin;
use crate::ingest::Refusal;

pub const MEDIA_TYPE: &str = "application/problem+json";
/// A detail can quote the request.
const LONGEST_DETAIL: usize = 1000;

/// Why a request failed.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(serialize_with = "as_number")]
    #[schema(value_type = u16)]
    status: StatusCode,
    /// The name of the status.
    title: &'static str,
    /// The cause, for people.
    detail: String,
}

fn as_number<S: Serializer>(status: &StatusCode, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u16(status.as_u16())
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let detail = detail.to_string().chars().take(LONGEST_DETAIL).collect();
        Self { status, title: status.canonical_reason().unwrap_or_default(), detail }
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer realm=\"bouncebox\"")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(RETRY_AFTER, "5")]),
            _ => None,
        };
        (self.status, [(CONTENT_TYPE, MEDIA_TYPE)], advice, Json(self)).into_response()
    }
}

impl From<admin::Error> for Problem {
    fn from(error: admin::Error) -> Self {
        match error {
            admin::Error::Invalid(cause) => Self::invalid(cause),
            admin::Error::Store(error) => {
                tracing::error!(%error, "an HTTP request failed");
                Self::unavailable(error)
            }
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unavailable(_) | Refusal::NoRoom(_) => Self::unavailable(refusal),
            Refusal::PastLimit(_) => Self::invalid(refusal),
        }
    }
}

/// Turns the failures that axum writes itself, as plain text or with no body, into problems.
pub async fn in_one_format(response: Response) -> Response {
    if response.status().is_success()
        || response.headers().get(CONTENT_TYPE) == Some(&HeaderValue::from_static(MEDIA_TYPE))
    {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let detail = match head.status {
        StatusCode::NOT_FOUND => "there is no such path: /openapi.json lists them".into(),
        StatusCode::METHOD_NOT_ALLOWED => "this path takes only the methods in the Allow header".into(),
        _ => String::from_utf8_lossy(&text),
    };
    (head.headers.remove(ALLOW).map(|methods| [(ALLOW, methods)]), Problem::new(head.status, detail)).into_response()
}
