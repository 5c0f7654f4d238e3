//! The decision that the milter and the Postfix policy service share: is this recipient stopped, and in what words?
//!
//! A store that fails or is slow stops no mail.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::limit::ConnectionLimit;
use super::listener::{Connection, Listener, Stream};
use crate::admin::{Standing, Status, from_async};
use crate::app::App;
use crate::config::Trust;
use crate::model::{Address, LONGEST_FIELD, Scope, text};
use crate::outgoing::Recorder;

/// Postfix opens one for each smtpd process, of which it has 100 by default.
const MOST_CONNECTIONS: usize = 2048;
/// Less than the five seconds that Postfix is told to wait.
const LONGEST_LOOKUP: Duration = Duration::from_secs(3);
/// With the recipient that Postfix adds, the reply stays within the 512 bytes of RFC 5321 §4.5.3.1.5.
const LONGEST_REASON: usize = 100;

#[derive(Clone)]
pub struct Gate {
    pub app: Arc<App>,
    pub recorder: Arc<Recorder>,
    /// Set once a mail server has connected to the milter.
    pub is_milter_in_use: Arc<AtomicBool>,
}

/// Neither protocol has authentication, and their answers reveal the list.
fn may_ask(peer: IpAddr, trust: &Trust) -> bool {
    peer.is_loopback() || trust.is_inside(peer)
}

impl Gate {
    /// Holds a conversation with each client that may ask.
    pub async fn serve<C: Future<Output = ()> + Send + 'static>(
        self,
        protocol: &'static str,
        listener: Listener,
        stop: CancellationToken,
        converse: fn(Self, Box<dyn Stream>) -> C,
    ) {
        let connections = ConnectionLimit::for_lookups(MOST_CONNECTIONS);
        let session = |Connection { stream, remote }, stop: CancellationToken| {
            let stranger = remote.filter(|&peer| !may_ask(peer, &self.app.config.trust));
            let (gate, admitted) = (self.clone(), stranger.map_or_else(|| Ok(connections.admit_closing_oldest()), Err));
            async move {
                match admitted {
                    Ok(admitted) => admitted.run(stop.run_until_cancelled(converse(gate, stream))).await,
                    Err(peer) => {
                        tracing::warn!(%peer, "a {protocol} client is outside trust.networks, and gets no answer")
                    }
                }
            }
        };
        listener.serve(stop, session).await;
    }

    /// How the recipient stands, if it is suppressed for mail of `scope`. An error if that cannot be said.
    pub async fn suppression(&self, recipient: &Address, scope: Option<&Scope>) -> Result<Option<Standing>, String> {
        let looked_up =
            timeout(LONGEST_LOOKUP, from_async::look_up(&self.app, recipient.clone(), scope.cloned())).await;
        let standing = looked_up.map_err(|_| "the store is slow")?.map_err(|error| error.to_string())?;
        Ok(Some(standing).filter(|standing| standing.status == Status::Suppressed))
    }

    /// Records that mail from `sender` was stopped, and returns the words of the refusal.
    ///
    /// They can come back in a bounce. The rule `own-refusal` knows them, so that they are never taken for news about
    /// the address. Numbers are left out of the reason, since they could pass for reply codes.
    pub fn refuse(&self, Standing { address, reason, .. }: Standing, sender: &str) -> String {
        tracing::debug!(%address, "recipient refused");
        self.recorder.note_refusal(address, text::one_line(sender, LONGEST_FIELD), self.app.now());
        let reason = reason.unwrap_or_default();
        let words: Vec<&str> = reason.split_whitespace().filter(|word| !word.contains(char::is_numeric)).collect();
        // In a milter's reply, % has a meaning.
        let printable = |c| if matches!(c, ' '..='~') && c != '%' { c } else { '?' };
        let reason: String = words.join(" ").chars().map(printable).take(LONGEST_REASON).collect();
        format!("5.7.1 Suppressed by bouncebox: {reason}")
    }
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
