//! The Postfix policy service (SMTPD_POLICY_README): it refuses a suppressed recipient, and has no opinion otherwise.
//!
//! A failing store gets DUNNO too, so that it never stops mail. A client that breaks the protocol is hung up on. The
//! protocol has no authentication and its answers reveal the list, so only this host and `trust.networks` may ask.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::limit::ConnectionLimit;
use super::listener::{Connection, Listener, Stream};
use crate::admin::{Standing, Status, from_async};
use crate::app::App;
use crate::config::Trust;
use crate::model::Address;

/// Postfix opens one for each smtpd process, of which it has 100 by default.
const MOST_CONNECTIONS: usize = 2048;
/// A real request has about 30 attributes, and Postfix's `line_length_limit` keeps each under 2 KiB.
const LONGEST_REQUEST: u64 = 64 << 10;
/// For the next request and its reply. Postfix hangs up first, after `smtpd_policy_service_max_idle`.
const PATIENCE: Duration = Duration::from_mins(10);
/// With the recipient that Postfix adds, the reply stays within the 512 bytes of RFC 5321 §4.5.3.1.5.
const LONGEST_REASON: usize = 100;
const NO_OPINION: &str = "action=DUNNO\n\n";

type Client = BufReader<Box<dyn Stream>>;

pub async fn serve(app: Arc<App>, listener: Listener, stop: CancellationToken) {
    let connections = ConnectionLimit::for_lookups(MOST_CONNECTIONS);
    let session = |Connection { stream, remote }, stop: CancellationToken| {
        let stranger = remote.filter(|&peer| !may_ask(peer, &app.config.trust));
        let (app, admitted) = (app.clone(), stranger.map_or_else(|| Ok(connections.admit_closing_oldest()), Err));
        async move {
            match admitted {
                Ok(admitted) => admitted.run(stop.run_until_cancelled(converse(&app, BufReader::new(stream)))).await,
                Err(peer) => tracing::warn!(%peer, "a policy client is outside trust.networks, and gets no answer"),
            }
        }
    };
    listener.serve(stop, session).await;
}

fn may_ask(peer: IpAddr, trust: &Trust) -> bool {
    peer.is_loopback() || trust.is_inside(peer)
}

async fn converse(app: &Arc<App>, mut client: Client) {
    while let Ok(answered) = timeout(PATIENCE, answer_one(app, &mut client)).await {
        match answered {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::InvalidData => return tracing::warn!(%error, "bad policy request"),
            Err(_) => return,
        }
    }
}

async fn answer_one(app: &Arc<App>, client: &mut Client) -> io::Result<()> {
    let refusal = match read_recipient(client).await? {
        Some(recipient) => judge(app, recipient).await,
        None => None,
    };
    client.write_all(refusal.as_deref().unwrap_or(NO_OPINION).as_bytes()).await
}

/// Reads one request. `None` if it names no recipient that could be on the list.
async fn read_recipient(client: &mut Client) -> io::Result<Option<Address>> {
    let invalid = |cause| Err(io::Error::new(ErrorKind::InvalidData, cause));
    let mut request = client.take(LONGEST_REQUEST);
    let (mut line, mut recipient, mut is_access_policy) = (Vec::with_capacity(128), None, false);
    loop {
        line.clear();
        request.read_until(b'\n', &mut line).await?;
        if !line.ends_with(b"\n") {
            return if request.limit() == 0 {
                invalid("it is over 64 KiB")
            } else {
                Err(ErrorKind::UnexpectedEof.into())
            };
        }
        match line.trim_ascii_end() {
            b"" if is_access_policy => return Ok(recipient),
            b"" => return invalid("it lacks request=smtpd_access_policy"),
            b"request=smtpd_access_policy" => is_access_policy = true,
            attribute if !attribute.contains(&b'=') => return invalid("a line is not name=value"),
            attribute => {
                if let Some(value) = attribute.strip_prefix(b"recipient=") {
                    recipient = address_from_unquoted(value);
                }
            }
        }
    }
}

/// Postfix sends its internal form, in which the local part has lost its quotes and backslashes.
fn address_from_unquoted(value: &[u8]) -> Option<Address> {
    let (local_part, domain) = str::from_utf8(value).ok()?.rsplit_once('@')?;
    format!("\"{}\"@{domain}", local_part.replace('\\', r"\\").replace('"', "\\\"")).parse().ok()
}

/// The reply that refuses `recipient`, if it is suppressed.
async fn judge(app: &Arc<App>, recipient: Address) -> Option<String> {
    let (answer, reply) = match from_async::look_up(app, recipient).await {
        Ok(Standing { address, status: Status::Suppressed, reason, .. }) => {
            tracing::debug!(%address, "recipient refused");
            ("reject", Some(refusal(&reason.unwrap_or_default())))
        }
        Ok(_) => ("dunno", None),
        Err(error) => {
            tracing::error!(%error, "a policy query was let through");
            ("store-failed", None)
        }
    };
    app.counters.count_policy_answer(answer);
    reply
}

/// This can come back in a bounce. The rule `own-refusal` knows its words, so that it is never taken for news about
/// the address. Numbers are left out of the reason, since they could pass for reply codes.
fn refusal(reason: &str) -> String {
    let words: Vec<&str> = reason.split_whitespace().filter(|word| !word.contains(char::is_numeric)).collect();
    let printable = |c| if matches!(c, ' '..='~') { c } else { '?' };
    let reason: String = words.join(" ").chars().map(printable).take(LONGEST_REASON).collect();
    format!("action=REJECT 5.7.1 Suppressed by bouncebox: {reason}\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_host_and_the_trusted_networks_may_ask() {
        let trust = Trust { networks: vec!["192.0.2.0/24".parse().unwrap()], ..Trust::default() };
        for (peer, may) in [("::1", true), ("192.0.2.7", true), ("198.51.100.7", false), ("2001:db8::1", false)] {
            assert_eq!(may_ask(peer.parse().unwrap(), &trust), may, "{peer}");
        }
    }
}
