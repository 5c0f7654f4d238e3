//! The milter (Postfix's MILTER_README). It acts on outgoing mail only, and lets all else pass untouched.
//!
//! It never defers a message. A client that breaks the protocol is hung up on, and Postfix then goes on without it.

mod message;
mod wire;

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::message::Message;
use self::wire::{Command, Reply, Terms};
use super::gate::Gate;
use super::listener::{Listener, Stream};
use crate::model::HOUR;
use crate::outgoing;

/// For the next packet. Postfix sends none while it receives a message, or while its own client is idle.
const PATIENCE: Duration = HOUR;

pub async fn serve(gate: Gate, listener: Listener, stop: CancellationToken) {
    gate.serve("milter", listener.acknowledging_at_once(), stop, |gate, stream| async move {
        let mut session =
            Session { gate, terms: Terms::default(), client: None, macros: Macros::default(), message: None };
        match session.converse(BufReader::new(stream)).await {
            Err(error) if error.kind() == ErrorKind::InvalidData => tracing::warn!(%error, "bad milter request"),
            _ => {}
        }
    })
    .await;
}

struct Session {
    gate: Gate,
    terms: Terms,
    /// The mail server's client.
    client: Option<IpAddr>,
    macros: Macros,
    /// Absent unless an outgoing message is passing.
    message: Option<Message>,
}

/// What the mail server has said of the step that comes next.
#[derive(Default)]
struct Macros {
    has_logged_in: bool,
    /// Only Postfix's SMTP server names the recipient's transport. Refusing a recipient anywhere else, as in mail from
    /// the `sendmail` command, would leave the whole message stuck in the queue.
    can_refuse: bool,
}

impl Session {
    async fn converse(&mut self, mut stream: BufReader<Box<dyn Stream>>) -> io::Result<()> {
        let (mut packet, mut out) = (Vec::new(), Vec::new());
        loop {
            let (letter, command) = timeout(PATIENCE, wire::read(&mut stream, &mut packet)).await??;
            let Some(replies) = self.answer(command).await else { return Ok(()) };
            if self.terms.expects_reply_to(letter) {
                let replies = if replies.is_empty() { vec![Reply::Continue] } else { replies };
                replies.into_iter().for_each(|reply| reply.write(self.terms, &mut out));
                timeout(PATIENCE, stream.write_all(&std::mem::take(&mut out))).await??;
            }
        }
    }

    /// No reply means "continue". `None` ends the session.
    async fn answer(&mut self, command: Command<'_>) -> Option<Vec<Reply>> {
        let (gate, config) = (&self.gate, &self.gate.app.config);
        match (command, &mut self.message) {
            (Command::Negotiate(offered), _) => {
                gate.is_milter_in_use.store(true, Ordering::Relaxed);
                self.terms = Terms::agree(offered, config.resend.relay.is_some());
                return Some(vec![Reply::Terms(self.terms)]);
            }
            (Command::Macros(b'M', macros), _) => {
                self.macros.has_logged_in = wire::has_macro(macros, wire::LOGIN_MACRO)
            }
            (Command::Macros(b'R', macros), _) => {
                self.macros.can_refuse = wire::has_macro(macros, wire::TRANSPORT_MACRO)
            }
            (Command::Connect(client), _) => self.client = client,
            (Command::Mail(sender), message) => {
                let is_outgoing =
                    outgoing::is_outgoing(config, self.client, std::mem::take(&mut self.macros).has_logged_in);
                *message = is_outgoing.then(|| Message::new(gate, sender)).flatten();
            }
            (Command::Recipient(_), None) => return Some(vec![Reply::Accept]),
            (Command::Recipient(recipient), Some(message)) => {
                return Some(
                    message.add_recipient(gate, recipient, self.macros.can_refuse).await.into_iter().collect(),
                );
            }
            (Command::Header(name, value), Some(message)) => message.add_header(name, self.terms.header_space(), value),
            (Command::Body(piece), Some(message)) => message.add_body(gate, piece),
            (Command::End(piece), message) => {
                let Some(mut message) = message.take() else { return Some(Vec::new()) };
                message.add_body(gate, piece);
                return Some(message.finish(gate, self.terms, self.macros.can_refuse).await);
            }
            (Command::Abort, message) => *message = None,
            (Command::Quit, _) => return None,
            (Command::Macros(..) | Command::Header(..) | Command::Body(_) | Command::Other, _) => {}
        }
        Some(Vec::new())
    }
}
