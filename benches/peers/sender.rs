//! The SMTP client of every scenario, for us and for Postfix alike. One thread drives all sessions.
//!
//! It pipelines as a mail server does (RFC 2920): MAIL, RCPT and DATA in one write, then the message.
//! Any reply but the expected one ends the run with an error.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::mail::{self, Bounce, Expected, RETURN_PATH};
use crate::site::PATIENCE;
use crate::table::Figure;

/// A bounce as it follows DATA.
pub struct Prepared {
    pub expected: Expected,
    envelope: String,
    wire: Box<[u8]>,
}

impl From<Bounce> for Prepared {
    fn from(Bounce { expected, text }: Bounce) -> Self {
        let wire = text.replace("\n.", "\n..").replace('\n', "\r\n") + ".\r\n";
        Self { expected, envelope: envelope("", RETURN_PATH), wire: wire.as_bytes().into() }
    }
}

impl Prepared {
    /// The same text, as mail from our return path to the address that it reports on.
    pub fn into_outgoing(self) -> Self {
        Self { envelope: envelope(RETURN_PATH, &self.expected.address), ..self }
    }
}

fn envelope(sender: &str, recipient: &str) -> String {
    format!("MAIL FROM:<{sender}>\r\nRCPT TO:<{recipient}>\r\nDATA\r\n")
}

pub fn prepare(serials: std::ops::Range<u64>) -> Vec<Prepared> {
    serials.map(|serial| mail::bounce(serial).into()).collect()
}

#[derive(Clone, Copy)]
pub struct Load {
    pub sessions: usize,
    pub reconnects: bool,
}

pub const BURST: Load = Load { sessions: 100, reconnects: false };
pub const ONE_SESSION: Load = Load { sessions: 1, reconnects: false };

pub struct Sent<'a> {
    /// Each got its 250.
    pub accepted: Vec<&'a Expected>,
    pub time: Duration,
}

impl Sent<'_> {
    pub fn rate(&self) -> Figure {
        Figure::per_second(self.accepted.len(), self.time)
    }
}

impl Load {
    /// Sends `messages` in order, until they run out or `goes_on` says no.
    pub fn send<'a>(
        self,
        server: SocketAddr,
        messages: &'a [Prepared],
        goes_on: impl Fn() -> bool,
    ) -> anyhow::Result<Sent<'a>> {
        let taken = Cell::new(0);
        let next = || messages.get(taken.get()).filter(|_| goes_on()).inspect(|_| taken.set(taken.get() + 1));
        let start = Instant::now();
        drive(try_join_all((0..self.sessions).map(|_| async {
            let mut open = None;
            while let Some(message) = next() {
                let session = match &mut open {
                    Some(session) => session,
                    None => open.insert(Session::open(server).await?),
                };
                session.send(message).await?;
                if let Some(session) = open.take_if(|_| self.reconnects) {
                    session.quit().await?;
                }
            }
            Ok(())
        })))?;
        let time = start.elapsed();
        Ok(Sent { accepted: messages[..taken.get()].iter().map(|message| &message.expected).collect(), time })
    }
}

/// Runs clients on this thread, and gives up on a server that hangs.
pub fn drive<T>(clients: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { tokio::time::timeout(PATIENCE, clients).await.context("the server does not answer")? })
}

pub async fn connect(server: SocketAddr) -> anyhow::Result<BufReader<TcpStream>> {
    let stream = TcpStream::connect(server).await.with_context(|| format!("cannot connect to {server}"))?;
    stream.set_nodelay(true)?;
    Ok(BufReader::new(stream))
}

pub struct Session {
    stream: BufReader<TcpStream>,
    line: String,
}

impl Session {
    pub async fn open(server: SocketAddr) -> anyhow::Result<Self> {
        let mut session = Self { stream: connect(server).await?, line: String::new() };
        session.expect(&["220"]).await?;
        session.stream.write_all(b"EHLO out.example.com\r\n").await?;
        session.expect(&["250"]).await?;
        Ok(session)
    }

    pub async fn send(&mut self, message: &Prepared) -> anyhow::Result<()> {
        self.stream.write_all(message.envelope.as_bytes()).await?;
        self.expect(&["250", "250", "354"]).await?;
        self.stream.write_all(&message.wire).await?;
        self.expect(&["250"]).await
    }

    async fn quit(mut self) -> anyhow::Result<()> {
        self.stream.write_all(b"QUIT\r\n").await?;
        self.expect(&["221"]).await
    }

    async fn expect(&mut self, codes: &[&str]) -> anyhow::Result<()> {
        for code in codes {
            loop {
                self.line.clear();
                self.stream.read_line(&mut self.line).await?;
                let rest = self.line.strip_prefix(code);
                ensure!(rest.is_some(), "expected {code}, and got {:?}", self.line);
                if !rest.is_some_and(|rest| rest.starts_with('-')) {
                    break;
                }
            }
        }
        Ok(())
    }
}
