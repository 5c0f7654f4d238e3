//! One HTTP POST, on a kept-alive connection. Only a 2xx is success; a redirect is not followed.
//!
//! A failure's cause holds nothing of the URL or of the response's body, since either may hold a secret.

use std::io::{self, ErrorKind, Read};
use std::sync::mpsc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use ureq::http::{Response, StatusCode, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Error, Proxy, Timeout};
use url::Host;

use crate::config::{Webhook, tls};
use crate::model::MINUTE;

/// A longer body is left unread, which costs the connection.
const LONGEST_BODY: u64 = 64 << 10;
const LONGEST_RETRY_AFTER: Duration = MINUTE.saturating_mul(10);
/// How long a stopping service waits for an answer.
const GRACE: Duration = Duration::from_secs(2);

pub struct Request {
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl From<serde_json::Value> for Request {
    fn from(body: serde_json::Value) -> Self {
        Self { headers: Vec::new(), body: body.to_string() }
    }
}

pub struct Failure {
    pub cause: String,
    pub blame: Blame,
    pub retry_after: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    /// It cannot be reached, or has asked for a pause.
    Endpoint,
    /// It says that it is unavailable. Other events may be tried, but none is ever skipped over this.
    Gateway,
    /// Either the endpoint or this event.
    Unclear,
}

pub struct Poster {
    agent: Agent,
    url: String,
    authorization: Option<String>,
    stop: CancellationToken,
}

impl Poster {
    pub fn new(webhook: &Webhook, stop: CancellationToken) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(tls::provider());
        let is_local = match webhook.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let config = Agent::config_builder()
            .tls_config(tls.build())
            // A proxy could read plain HTTP, and its loopback is not ours.
            .proxy(Proxy::try_from_env().filter(|_| webhook.url.scheme() == "https" && !is_local))
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(webhook.timeout))
            .timeout_connect(Some(webhook.timeout / 2))
            .user_agent(concat!("bouncebox/", env!("CARGO_PKG_VERSION")));
        let (url, authorization) = (webhook.url.to_string(), webhook.authorization.clone());
        Self { agent: config.build().into(), url, authorization, stop }
    }

    pub fn post(&self, Request { headers, body }: Request) -> Result<(), Failure> {
        let mut request = self.agent.post(&self.url).content_type("application/json");
        for (name, value) in headers.into_iter().chain(self.authorization.clone().map(|value| ("authorization", value)))
        {
            request = request.header(name, value);
        }
        // On a thread that can be left behind, so that a silent endpoint does not keep the service from stopping.
        let (answer, answered) = mpsc::channel();
        let exchange = move || answer.send(request.send(body).map_err(Failure::from).and_then(judge)).is_ok();
        std::thread::Builder::new().spawn(exchange).map_err(|error| Failure::new(error, Blame::Endpoint))?;
        loop {
            match answered.recv_timeout(GRACE) {
                Ok(outcome) => return outcome,
                Err(mpsc::RecvTimeoutError::Timeout) if !self.stop.is_cancelled() => {}
                Err(_) => return Err(Failure::new("no answer before the service stopped", Blame::Endpoint)),
            }
        }
    }
}

fn judge(mut response: Response<Body>) -> Result<(), Failure> {
    // The status stands whatever becomes of the body, which is read only to keep the connection.
    let _ = io::copy(&mut response.body_mut().as_reader().take(LONGEST_BODY), &mut io::sink());
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let retry_after = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let blame = match status {
        _ if retry_after.is_some() => Blame::Endpoint,
        StatusCode::TOO_MANY_REQUESTS => Blame::Endpoint,
        StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT => Blame::Gateway,
        _ => Blame::Unclear,
    };
    let hint = if status.is_redirection() { " (redirects are not followed)" } else { "" };
    let retry_after = Duration::from_secs(retry_after.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
    Err(Failure { retry_after, ..Failure::new(format_args!("HTTP {status}{hint}"), blame) })
}

impl Failure {
    fn new(cause: impl ToString, blame: Blame) -> Self {
        Self { cause: cause.to_string(), blame, retry_after: Duration::ZERO }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        match error {
            Error::BadUri(_) | Error::Http(_) => Self::new("the URL cannot be used", Blame::Endpoint),
            Error::Timeout(Timeout::Resolve | Timeout::Connect) => Self::new("timed out connecting", Blame::Endpoint),
            Error::Timeout(_) => Self::new("timed out", Blame::Unclear),
            Error::Io(error)
                if [BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof].contains(&error.kind()) =>
            {
                Self::new(error, Blame::Unclear)
            }
            Error::Io(error) => Self::new(error, Blame::Endpoint),
            Error::Protocol(_) | Error::LargeResponseHeader(..) => Self::new("the answer is not HTTP", Blame::Unclear),
            error => Self::new(error, Blame::Endpoint),
        }
    }
}
