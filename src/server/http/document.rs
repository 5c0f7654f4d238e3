//! The parts of the OpenAPI document that no single handler supplies.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get};
use utoipa::OpenApi as _;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use super::Api;
use super::access::Permission;
use super::problem::{self, Problem};
use super::shapes::PageSize;
use crate::model::Domain;

const SCHEME: &str = "bearer";

/// Schemas that only parameters refer to are not collected from the handlers.
#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Problem, PageSize, Domain)))]
struct Outline;

pub fn outline() -> OpenApi {
    let mut openapi = Outline::openapi();
    let components = openapi.components.get_or_insert_default();
    components.add_security_scheme(SCHEME, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    openapi
}

/// Adds what the guard asks for, and how a request behind it can fail.
pub fn describe_access(openapi: &mut OpenApi, needed: Permission) {
    let failures = [
        ("400", "The path, the query or the JSON is malformed."),
        ("401", "The token is missing or wrong."),
        ("404", "There is no such path."),
        ("422", "The request is well-formed, but cannot be met."),
        ("503", "The store failed. The request may be repeated."),
    ];
    let with_a_body = [
        ("408", "The body took too long."),
        ("413", "The body is too large."),
        ("415", "The body has the wrong media type."),
    ];
    let when_writing = [("403", "The token may only read.")];
    for operation in operations(openapi) {
        operation.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
        let applying = failures
            .iter()
            .chain(with_a_body.iter().filter(|_| operation.request_body.is_some()))
            .chain(when_writing.iter().filter(|_| needed == Permission::Write));
        for &(status, description) in applying {
            let content = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new().description(description).content(problem::MEDIA_TYPE, content);
            operation.responses.responses.insert(status.into(), response.into());
        }
    }
}

fn operations(openapi: &mut OpenApi) -> impl Iterator<Item = &mut Operation> {
    openapi.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post]).flatten()
}

/// It holds nothing but what the source says, so it needs no token.
pub fn route(openapi: OpenApi) -> anyhow::Result<MethodRouter<Arc<Api>>> {
    let json = Bytes::from(openapi.to_pretty_json()?);
    Ok(get(async move || ([(CONTENT_TYPE, "application/json")], json)))
}
