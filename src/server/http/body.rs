//! Receiving a request's body whole, within limits on its size, its time, and the memory of all bodies together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use bytesize::ByteSize;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::problem::Problem;

/// Or one body, if the limit on those is higher.
const MEMORY: u32 = 256 << 20;

pub struct BodyLimits {
    largest: u32,
    timeout: Duration,
    /// A permit for each byte.
    memory: Semaphore,
}

impl BodyLimits {
    pub fn new(largest: u64, timeout: Duration) -> Self {
        let largest = largest.try_into().unwrap_or(u32::MAX);
        Self { largest, timeout, memory: Semaphore::new(largest.max(MEMORY) as usize) }
    }

    /// The request with its body in memory, and the reservation of that memory.
    pub async fn receive(&self, request: Request) -> Result<(Request, Option<SemaphorePermit<'_>>), Problem> {
        if request.body().is_end_stream() {
            return Ok((request, None));
        }
        let (head, body) = request.into_parts();
        let size = body.size_hint().upper().unwrap_or(self.largest.into());
        let size = u32::try_from(size).ok().filter(|&size| size <= self.largest).ok_or_else(|| self.too_large())?;
        let Ok(Ok(room)) = tokio::time::timeout(self.timeout, self.memory.acquire_many(size)).await else {
            return Err(Problem::unavailable("too many large requests are under way"));
        };
        let whole = async { Limited::new(body, size as usize).collect().await.map(|body| body.to_bytes()) };
        match tokio::time::timeout(self.timeout, whole).await {
            // serde would take an array's items for the fields of an object, by position.
            Ok(Ok(body)) if body.trim_ascii_start().starts_with(b"[") => {
                Err(Problem::invalid("the body is a JSON array"))
            }
            Ok(Ok(body)) => Ok((Request::from_parts(head, Body::from(body)), Some(room))),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(self.too_large()),
            Ok(Err(error)) => Err(Problem::new(StatusCode::BAD_REQUEST, error)),
            Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took longer than http.timeout")),
        }
    }

    fn too_large(&self) -> Problem {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {}", ByteSize::b(self.largest.into())))
    }
}
