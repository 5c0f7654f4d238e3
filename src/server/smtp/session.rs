//! One conversation, from the greeting to the last reply: the order of commands in RFC 5321 §4.1.4, with SIZE,
//! PIPELINING, 8BITMIME, SMTPUTF8, ENHANCEDSTATUSCODES, CHUNKING and STARTTLS.
//!
//! LMTP differs in its hello, and in answering a message once for each recipient. A message that has reached the
//! intake is seen through, even if the client leaves or the service stops meanwhile.

use std::convert::Infallible;
use std::mem;
use std::net::{IpAddr, Ipv4Addr};

use tokio_util::sync::CancellationToken;

use super::command::Command;
use super::reply::Reply;
use super::spool::Arriving;
use super::stuffing::Unstuffer;
use super::wire::{SessionEnd, Wire};
use super::{Protocol, Server, proxy};
use crate::ingest::Origin;
use crate::model::Envelope;
use crate::server::listener::Connection;
use crate::trust::budget::stranger_at;

pub struct Session<'a> {
    server: &'a Server,
    protocol: Protocol,
    wire: Wire,
    peer: IpAddr,
    is_proxied: bool,
    step: Step<'a>,
    recipients: Vec<String>,
    errors: usize,
}

enum Step<'a> {
    Connected,
    Greeted,
    /// After MAIL.
    Addressing,
    /// After a BDAT that was not the last.
    Chunking(Arriving<'a>),
}

impl<'a> Session<'a> {
    pub fn new(server: &'a Server, protocol: Protocol, connection: Connection, stop: CancellationToken) -> Self {
        let Connection { stream, remote } = connection;
        Self {
            server,
            protocol,
            wire: Wire::new(stream, &server.settings, stop),
            peer: remote.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            is_proxied: remote.is_some_and(|remote| server.settings.proxies.iter().any(|net| net.contains(&remote))),
            step: Step::Connected,
            recipients: Vec::new(),
            errors: 0,
        }
    }

    pub async fn run(&mut self) {
        let Err(ending) = self.converse().await;
        match ending {
            SessionEnd::UnlistedProxy => {
                tracing::warn!(peer = %self.peer, "a PROXY header came from outside smtp.proxies")
            }
            SessionEnd::NoProxyHeader => {
                tracing::warn!(peer = %self.peer, "a peer in smtp.proxies sent no PROXY header")
            }
            _ => tracing::debug!(peer = %self.peer, ?ending, "{} session ended", self.protocol),
        }
        self.wire.close(ending, &self.server.hostname).await;
    }

    async fn converse(&mut self) -> Result<Infallible, SessionEnd> {
        let Server { connections, trust, hostname, settings, .. } = self.server;
        let mut admitted = connections.admit_or_refuse().ok_or(SessionEnd::TooManyConnections)?;
        if self.is_proxied {
            self.peer = proxy::read_header(&mut self.wire).await?;
        }
        let most = settings.max_connections_per_peer.get();
        if !trust.is_inside(self.peer) && !admitted.count_as_stranger(stranger_at(self.peer), most) {
            return Err(SessionEnd::TooManyConnections);
        }
        let dialect = if self.protocol == Protocol::Smtp { "ESMTP" } else { "LMTP" };
        self.wire.say(&format!("220 {hostname} {dialect} bouncebox").into());
        loop {
            if let Some(length) = self.wire.await_line(settings.max_line_length.get()).await? {
                let command = Command::parse(self.wire.consume(length));
                self.obey(command).await?;
            } else {
                self.refuse(&Reply::LINE_TOO_LONG)?;
                self.wire.skip_line().await?;
            }
        }
    }

    async fn obey(&mut self, command: Command) -> Result<(), SessionEnd> {
        let answer = match command {
            Command::Hello { protocol, is_extended } => self.hello(protocol, is_extended),
            Command::Mail { declared_size } => self.mail(declared_size),
            Command::Recipient(address) => self.recipient(address),
            Command::Data => return self.data().await,
            Command::Chunk { size, is_last } => return self.chunk(size, is_last).await,
            Command::StartTls if self.wire.is_encrypted() => Err(Reply::TLS_ALREADY),
            Command::StartTls => return self.start_tls().await,
            Command::Reset => {
                if !matches!(self.step, Step::Connected) {
                    self.restart(Step::Greeted);
                }
                Ok(Reply::OK)
            }
            Command::Answer(reply) => Ok(reply),
            Command::Refuse(reply) => Err(reply),
            Command::End(ending) => return Err(ending),
        };
        match answer {
            Ok(reply) => self.wire.say(&reply),
            Err(reply) => self.refuse(&reply)?,
        }
        Ok(())
    }

    fn refuse(&mut self, reply: &Reply) -> Result<(), SessionEnd> {
        self.wire.say(reply);
        self.errors += 1;
        if self.errors < self.server.settings.max_errors.get() { Ok(()) } else { Err(SessionEnd::TooManyErrors) }
    }

    fn restart(&mut self, step: Step<'a>) {
        self.step = step;
        self.recipients.clear();
    }

    fn hello(&mut self, protocol: Protocol, is_extended: bool) -> Result<Reply, Reply> {
        if protocol != self.protocol {
            return Err(Reply::WRONG_HELLO);
        }
        self.restart(Step::Greeted);
        let hostname = &self.server.hostname;
        if !is_extended {
            return Ok(format!("250 {hostname}").into());
        }
        let size = self.server.settings.max_size.as_u64();
        let start_tls = if self.wire.is_encrypted() { "" } else { "250-STARTTLS\r\n" };
        Ok(format!(
            "250-{hostname}\r\n250-SIZE {size}\r\n250-PIPELINING\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250-CHUNKING\r\n\
             {start_tls}250 ENHANCEDSTATUSCODES"
        )
        .into())
    }

    async fn start_tls(&mut self) -> Result<(), SessionEnd> {
        self.wire.say(&Reply::START_TLS);
        self.restart(Step::Connected);
        // Boxed, so that the handshake's state is no part of every session.
        Box::pin(self.wire.start_tls(self.server.certificate.acceptor())).await
    }

    fn mail(&mut self, declared_size: u64) -> Result<Reply, Reply> {
        match self.step {
            Step::Connected => Err(Reply::HELLO_FIRST),
            Step::Addressing | Step::Chunking(_) => Err(Reply::MESSAGE_UNDER_WAY),
            Step::Greeted if declared_size > self.server.settings.max_size.as_u64() => Err(Reply::TOO_LARGE),
            Step::Greeted => {
                self.step = Step::Addressing;
                Ok(Reply::SENDER_OK)
            }
        }
    }

    fn recipient(&mut self, address: String) -> Result<Reply, Reply> {
        match self.step {
            Step::Connected | Step::Greeted => return Err(Reply::MAIL_FIRST),
            Step::Chunking(_) => return Err(Reply::MESSAGE_UNDER_WAY),
            Step::Addressing => {}
        }
        // Only `postmaster` comes without a domain (§4.5.1).
        if address.rsplit_once('@').is_some_and(|(_, domain)| !self.server.takes_mail_for(domain)) {
            return Err(Reply::NOT_OUR_DOMAIN);
        }
        // Not an error: the client sends the rest in another transaction (§4.5.3.1.10).
        if self.recipients.len() >= self.server.settings.max_recipients.get() {
            return Ok(Reply::TOO_MANY_RECIPIENTS);
        }
        self.recipients.push(address);
        Ok(Reply::RECIPIENT_OK)
    }

    async fn data(&mut self) -> Result<(), SessionEnd> {
        if self.recipients.is_empty() {
            return self.refuse(&Reply::NO_RECIPIENTS);
        }
        if matches!(self.step, Step::Chunking(_)) {
            return self.refuse(&Reply::MESSAGE_UNDER_WAY);
        }
        self.wire.say(&Reply::START_DATA);
        let (mut message, mut unstuffer) = (self.server.spool.start(), Unstuffer::default());
        loop {
            let done = unstuffer.unstuff(self.wire.unread());
            message.append(&self.wire.consume(done.used)[..done.kept]).await;
            if done.is_last {
                return self.deliver(message).await;
            }
            self.wire.note_progress();
            self.wire.fill().await?;
        }
    }

    /// RFC 3030 §2: even a chunk that is refused is read to its end.
    async fn chunk(&mut self, size: usize, is_last: bool) -> Result<(), SessionEnd> {
        if self.recipients.is_empty() {
            self.read_chunk(size, None).await?;
            return self.refuse(&Reply::NO_RECIPIENTS);
        }
        let mut message = match mem::replace(&mut self.step, Step::Addressing) {
            Step::Chunking(message) => message,
            _ => self.server.spool.start(),
        };
        self.read_chunk(size, Some(&mut message)).await?;
        if is_last {
            return self.deliver(message).await;
        }
        self.wire.say(&message.refusal().unwrap_or(Reply::OK));
        self.step = Step::Chunking(message);
        Ok(())
    }

    async fn read_chunk(&mut self, mut left: usize, mut message: Option<&mut Arriving<'a>>) -> Result<(), SessionEnd> {
        loop {
            let length = self.wire.unread().len().min(left);
            let bytes = self.wire.consume(length);
            if let Some(message) = &mut message {
                message.append(bytes).await;
            }
            left -= length;
            if left == 0 {
                return Ok(());
            }
            self.wire.note_progress();
            self.wire.fill().await?;
        }
    }

    async fn deliver(&mut self, message: Arriving<'a>) -> Result<(), SessionEnd> {
        self.step = Step::Greeted;
        let envelope = Envelope { peer: self.peer, recipients: mem::take(&mut self.recipients) };
        let replies = if self.protocol == Protocol::Lmtp { envelope.recipients.len() } else { 1 };
        let stored = match self.wire.unless_stopping(message.finish()).await? {
            Ok((raw, _reservation)) => {
                self.server.intake.take(Origin::Network(envelope), self.peer, raw).await.map_err(Reply::from)
            }
            Err(reply) => Err(reply),
        };
        if stored.is_ok() {
            self.errors = 0;
            self.wire.note_message();
        }
        let reply = stored.err().unwrap_or(Reply::STORED);
        (0..replies).for_each(|_| self.wire.say(&reply));
        Ok(())
    }
}
