//! The HTTP API. Its handlers only translate to and from `admin` operations, and describe themselves in OpenAPI.
//!
//! Every failure is a problem document (RFC 9457). A store that fails is 503, never an answer.

mod access;
mod addresses;
mod body;
mod connection;
mod document;
mod events;
mod health;
mod incidents;
mod mail;
mod metrics;
mod problem;
mod retries;
mod shapes;
mod suppressions;

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use axum::{Json, Router, extract, middleware};
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::access::{Permission, Tokens};
use self::body::BodyLimits;
use self::health::Health;
use self::problem::Problem;
use self::shapes::Items;
use super::limit::ConnectionLimit;
use super::listener::Listener;
use crate::admin::{Operation, from_async};
use crate::app::App;
use crate::config;
use crate::ingest::Intake;
use crate::model::DAY;

/// Holds a full batch of the longest addresses.
const LARGEST_JSON: u64 = 1 << 20;

type Routes = OpenApiRouter<Arc<Api>>;
type State = extract::State<Arc<Api>>;
type Answer<T> = Result<Json<T>, Problem>;

/// What the handlers work with.
struct Api {
    app: Arc<App>,
    intake: Arc<Intake>,
    health: Health,
}

impl Api {
    async fn run<O: Operation>(&self, operation: O) -> Result<O::Output, Problem> {
        Ok(from_async::run(&self.app, operation).await?)
    }

    async fn answer<O: Operation>(&self, operation: O) -> Answer<O::Output> {
        self.run(operation).await.map(Json)
    }

    async fn answer_items<T, O: Operation<Output = Vec<T>>>(&self, operation: O) -> Answer<Items<T>> {
        self.run(operation).await.map(|items| Json(Items { items }))
    }
}

/// What all HTTP listeners share.
pub struct Server {
    app: Arc<App>,
    router: Router,
    tokens: Tokens,
    connections: Arc<ConnectionLimit>,
}

impl Server {
    /// Generates a token into `data_folder` unless one is configured.
    pub fn new(app: Arc<App>, intake: Arc<Intake>, data_folder: &Path) -> anyhow::Result<Arc<Self>> {
        let settings = &app.config.http;
        check(settings)?;
        Ok(Arc::new(Self {
            tokens: Tokens::load(settings, data_folder)?,
            connections: ConnectionLimit::for_lookups(settings.max_connections.get()),
            router: router(Api { app: app.clone(), intake, health: Health::default() })?,
            app,
        }))
    }

    /// Returns after `stop`, once the requests that have begun are answered or have had their grace.
    pub async fn serve(self: Arc<Self>, listener: Listener, stop: CancellationToken) {
        if !listener.endpoint().is_local() {
            tracing::warn!(on = %listener.endpoint(), "HTTP is not encrypted: use a private network or a TLS proxy");
        }
        listener
            .serve(stop, |client, stop| {
                connection::serve(self.clone(), self.connections.admit_closing_oldest(), client, stop)
            })
            .await;
    }
}

/// Finds what is wrong with the settings, and creates nothing.
pub fn check(settings: &config::Http) -> anyhow::Result<()> {
    ensure!(
        !settings.timeout.is_zero() && settings.timeout <= DAY,
        "http.timeout must be more than zero and at most 24h"
    );
    settings.token.map_or(Ok(()), |token| Tokens::new(token, settings.read_token).map(drop))
}

fn router(api: Api) -> anyhow::Result<Router> {
    let reading = Routes::new()
        .routes(routes!(addresses::check))
        .routes(routes!(addresses::check_many))
        .routes(routes!(addresses::history))
        .routes(routes!(suppressions::list_suppressions))
        .routes(routes!(retries::list_retries))
        .routes(routes!(retries::list_dead_letters))
        .routes(routes!(incidents::list_incidents))
        .routes(routes!(incidents::list_incident_addresses))
        .routes(routes!(events::list_events))
        .routes(routes!(events::totals))
        .routes(routes!(events::stats))
        .routes(routes!(events::stats_by))
        .routes(routes!(metrics::metrics));
    let writing = Routes::new()
        .routes(routes!(addresses::suppress))
        .routes(routes!(addresses::release))
        .routes(routes!(addresses::forget))
        .routes(routes!(suppressions::release_matching))
        .routes(routes!(retries::fire_retries))
        .routes(routes!(retries::cancel_retries))
        .routes(routes!(retries::revive_dead_letter))
        .routes(routes!(retries::revive_matching))
        .routes(routes!(incidents::suppress_incident))
        .routes(routes!(events::approve_held))
        .routes(routes!(events::discard_held))
        .routes(routes!(mail::sign_return_paths));
    let posting_mail = Routes::new().routes(routes!(mail::post_message));

    let config = &api.app.config;
    let guarded = |mut routes: Routes, needed: Permission, largest_body: u64| {
        document::describe_access(routes.get_openapi_mut(), needed);
        let limits = Arc::new(BodyLimits::new(largest_body, config.http.timeout));
        routes.route_layer(middleware::from_fn_with_state((needed, limits), guard))
    };
    let (router, openapi) = Routes::with_openapi(document::outline())
        .routes(routes!(health::health))
        .merge(guarded(reading, Permission::Read, LARGEST_JSON))
        .merge(guarded(writing, Permission::Write, LARGEST_JSON))
        .merge(guarded(posting_mail, Permission::Write, config.smtp.max_size.as_u64()))
        .split_for_parts();
    Ok(router.route("/openapi.json", document::route(openapi)?).with_state(Arc::new(api)))
}

/// No body is read before the token is known to be good.
async fn guard(
    extract::State((needed, limits)): extract::State<(Permission, Arc<BodyLimits>)>,
    request: extract::Request,
    next: middleware::Next,
) -> Result<axum::response::Response, Problem> {
    access::require(needed, &request)?;
    let (request, _room) = limits.receive(request).await?;
    Ok(next.run(request).await)
}
