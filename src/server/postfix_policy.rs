//! The Postfix policy service (SMTPD_POLICY_README): it refuses a suppressed recipient, and has no opinion otherwise.
//!
//! A failing store gets DUNNO too, so that it never stops mail. A client that breaks the protocol is hung up on. What
//! it lets through is counted as sent.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::gate::Gate;
use super::listener::{Listener, Stream};
use crate::model::{Address, Original};
use crate::outgoing::{self, SentMessage};

/// A real request has about 30 attributes, and Postfix's `line_length_limit` keeps each under 2 KiB.
const LONGEST_REQUEST: u64 = 64 << 10;
/// For the next request and its reply. Postfix hangs up first, after `smtpd_policy_service_max_idle`.
const PATIENCE: Duration = Duration::from_mins(10);
const NO_OPINION: &str = "action=DUNNO\n\n";

type Client = BufReader<Box<dyn Stream>>;

/// What is used of one request.
#[derive(Default)]
struct Request {
    recipient: Option<Address>,
    sender: String,
    client_address: Option<String>,
    has_logged_in: bool,
    /// Postfix also asks at `DATA`, and about `VRFY`.
    is_other_than_rcpt: bool,
    instance: Option<String>,
}

pub async fn serve(gate: Gate, listener: Listener, stop: CancellationToken) {
    gate.serve("policy", listener, stop, |gate, stream| converse(gate, BufReader::new(stream))).await;
}

async fn converse(gate: Gate, mut client: Client) {
    while let Ok(answered) = timeout(PATIENCE, answer_one(&gate, &mut client)).await {
        match answered {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::InvalidData => return tracing::warn!(%error, "bad policy request"),
            Err(_) => return,
        }
    }
}

async fn answer_one(gate: &Gate, client: &mut Client) -> io::Result<()> {
    let refusal = judge(gate, read_request(client).await?).await;
    client.write_all(refusal.as_deref().unwrap_or(NO_OPINION).as_bytes()).await
}

async fn read_request(client: &mut Client) -> io::Result<Request> {
    let invalid = |cause| Err(io::Error::new(ErrorKind::InvalidData, cause));
    let mut text = client.take(LONGEST_REQUEST);
    let (mut line, mut request, mut is_access_policy) = (Vec::with_capacity(128), Request::default(), false);
    loop {
        line.clear();
        text.read_until(b'\n', &mut line).await?;
        if !line.ends_with(b"\n") {
            return if text.limit() == 0 { invalid("it is over 64 KiB") } else { Err(ErrorKind::UnexpectedEof.into()) };
        }
        match line.trim_ascii_end() {
            b"" if is_access_policy => return Ok(request),
            b"" => return invalid("it lacks request=smtpd_access_policy"),
            b"request=smtpd_access_policy" => is_access_policy = true,
            attribute => {
                let Some(at) = memchr::memchr(b'=', attribute) else { return invalid("a line is not name=value") };
                request.set(&attribute[..at], &attribute[at + 1..]);
            }
        }
    }
}

impl Request {
    fn set(&mut self, name: &[u8], value: &[u8]) {
        let text = || String::from_utf8_lossy(value).into_owned();
        match name {
            b"recipient" => self.recipient = address_from_unquoted(value),
            b"sender" => self.sender = text(),
            b"client_address" => self.client_address = Some(text()),
            b"sasl_username" => self.has_logged_in = !value.is_empty(),
            b"protocol_state" => self.is_other_than_rcpt = value != b"RCPT",
            b"instance" if !value.is_empty() => self.instance = Some(text()),
            _ => {}
        }
    }
}

/// Postfix sends its internal form, in which the local part has lost its quotes and backslashes.
fn address_from_unquoted(value: &[u8]) -> Option<Address> {
    let (local_part, domain) = str::from_utf8(value).ok()?.rsplit_once('@')?;
    format!("\"{}\"@{domain}", local_part.replace('\\', r"\\").replace('"', "\\\"")).parse().ok()
}

/// The reply that refuses the recipient, if it is suppressed.
async fn judge(gate: &Gate, mut request: Request) -> Option<String> {
    let (recipient, sender) = (request.recipient.take()?, address_from_unquoted(request.sender.as_bytes()));
    let (app, config) = (&gate.app, &gate.app.config);
    let scope = sender.as_ref().and_then(|sender| config.scopes.of_sender(sender));
    match gate.suppression(&recipient, scope).await {
        // The milter also sees the headers, which may put the message in another scope.
        Ok(Some(standing)) if standing.details.scope.is_none() || !gate.is_milter_in_use.load(Ordering::Relaxed) => {
            app.counters.count_policy_answer("reject");
            return Some(format!("action=REJECT {}\n\n", gate.refuse(standing, &request.sender)));
        }
        Ok(_) => app.counters.count_policy_answer("dunno"),
        Err(error) => {
            tracing::error!(error, "a policy query was let through");
            app.counters.count_policy_answer("store-failed");
        }
    }
    let client = request.client_address.map_or(Some(Ipv4Addr::LOCALHOST.into()), |address| address.parse().ok());
    let is_sent = !request.is_other_than_rcpt && outgoing::is_outgoing(config, client, request.has_logged_in);
    let sender = sender.filter(|_| is_sent && !config.receives_for(&recipient))?;
    let message = SentMessage {
        at: app.now(),
        original: Original { sender: Some(outgoing::sender_name(&sender)), ..Original::default() },
        sender: sender.to_string(),
        recipients: vec![(recipient, String::new())],
        scope: scope.cloned(),
        copy: None,
    };
    gate.recorder.note_asked(message, request.instance.as_deref());
    None
}
