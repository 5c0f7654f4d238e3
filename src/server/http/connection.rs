//! One HTTP/1.1 connection. A client that is slow loses it: at a time-out, to a newcomer, or when the service stops.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Request;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio_util::sync::CancellationToken;

use super::access::Caller;
use super::{Server, problem};
use crate::server::limit::Admitted;
use crate::server::listener::Connection;

const LARGEST_HEAD: usize = 16 << 10;
/// For a request that is under way when the service stops.
const GRACE: Duration = Duration::from_secs(3);

pub async fn serve(
    server: Arc<Server>,
    admitted: Admitted,
    Connection { stream, remote }: Connection,
    stop: CancellationToken,
) {
    let peer = remote.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(server.app.config.http.timeout)
        .max_header_size(LARGEST_HEAD)
        .half_close(true)
        // Answers are small, and one buffer is cheaper than a vectored write.
        .writev(false)
        .serve_connection(TokioIo::new(stream), service_fn(|request| respond(&server, &admitted, peer, request)));
    let mut connection = pin!(connection);
    admitted
        .run(async {
            if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = tokio::time::timeout(GRACE, connection).await;
            }
        })
        .await;
}

async fn respond(
    server: &Server,
    admitted: &Admitted,
    peer: IpAddr,
    mut request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let access = server.tokens.access(request.headers());
    if access.is_some() {
        admitted.close_last();
    }
    request.extensions_mut().insert(Caller { peer, access });
    let response = TowerToHyperService::new(server.router.clone()).call(request).await?;
    server.app.counters.count_http_response(response.status().as_u16());
    Ok(problem::in_one_format(response).await)
}
