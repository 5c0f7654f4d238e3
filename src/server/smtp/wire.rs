//! One connection's bytes: a fixed read buffer, batched replies, deadlines and the switch to TLS.
//!
//! Replies are written only when the server would otherwise wait for input (RFC 2920 §3.2). Every wait, for reading
//! or for writing, ends at the session's deadline or when the service stops.

use std::io;
use std::mem;
use std::pin::Pin;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::reply::Reply;
use crate::config;
use crate::server::listener::Stream;

/// Bytes read at a time. Most bounces fit.
pub const BUFFER: usize = 16 * 1024;
const MOST_UNSENT: usize = 2048;

/// Why a session is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionEnd {
    Quit,
    Disconnected,
    Stopping,
    TimedOut,
    TooManyConnections,
    TooManyErrors,
    NotMail,
    NoProxyHeader,
    UnlistedProxy,
}

impl SessionEnd {
    fn farewell(self, hostname: &str) -> Option<Reply> {
        let (codes, text) = match self {
            Self::Disconnected => return None,
            Self::Quit => ("221 2.0.0", "Bye"),
            Self::Stopping => ("421 4.3.2", "Shutting down, try again later"),
            Self::TimedOut => ("421 4.4.2", "Timed out"),
            Self::TooManyConnections => ("421 4.7.0", "Too many connections, try again later"),
            Self::TooManyErrors => ("421 4.7.0", "Too many errors"),
            Self::NotMail => ("421 4.7.0", "That is not a mail command"),
            Self::NoProxyHeader => ("421 4.7.0", "A PROXY header must come first"),
            Self::UnlistedProxy => ("421 4.7.0", "PROXY is not allowed from this address"),
        };
        Some(format!("{codes} {hostname} {text}").into())
    }
}

pub struct Wire {
    stream: Box<dyn Stream>,
    is_encrypted: bool,
    input: Vec<u8>,
    consumed: usize,
    output: Vec<u8>,
    sent: usize,
    deadlines: Deadlines,
}

/// What cuts a wait short. The timer is moved, not made anew, which costs no lock.
struct Deadlines {
    timer: Pin<Box<Sleep>>,
    stop: Pin<Box<WaitForCancellationFutureOwned>>,
    idle_timeout: Duration,
    message_timeout: Duration,
    message_deadline: Instant,
}

impl Deadlines {
    /// Looks at the clock first, or a client that never pauses would never be cut off.
    async fn limit<T>(&mut self, work: impl Future<Output = io::Result<T>>) -> Result<T, SessionEnd> {
        tokio::select! {
            biased;
            () = &mut self.stop => Err(SessionEnd::Stopping),
            () = &mut self.timer => Err(SessionEnd::TimedOut),
            done = work => done.map_err(|_| SessionEnd::Disconnected),
        }
    }
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, settings: &config::Smtp, stop: CancellationToken) -> Self {
        let config::Smtp { idle_timeout, message_timeout, .. } = *settings;
        let deadlines = Deadlines {
            timer: Box::pin(sleep(idle_timeout.min(message_timeout))),
            stop: Box::pin(stop.cancelled_owned()),
            idle_timeout,
            message_timeout,
            message_deadline: Instant::now() + message_timeout,
        };
        let (input, output) = (Vec::with_capacity(BUFFER), Vec::with_capacity(256));
        Self { stream, is_encrypted: false, input, consumed: 0, output, sent: 0, deadlines }
    }

    pub fn is_encrypted(&self) -> bool {
        self.is_encrypted
    }

    /// The client did something: its idle time starts again.
    pub fn note_progress(&mut self) {
        let deadline = (Instant::now() + self.deadlines.idle_timeout).min(self.deadlines.message_deadline);
        self.deadlines.timer.as_mut().reset(deadline);
    }

    /// The client delivered a message: the time for the next one starts.
    pub fn note_message(&mut self) {
        self.deadlines.message_deadline = Instant::now() + self.deadlines.message_timeout;
    }

    pub fn unread(&mut self) -> &mut [u8] {
        &mut self.input[self.consumed..]
    }

    /// Returns the bytes that it passes over.
    pub fn consume(&mut self, length: usize) -> &[u8] {
        self.consumed += length;
        &self.input[self.consumed - length..self.consumed]
    }

    /// Sends the waiting replies, then reads more.
    pub async fn fill(&mut self) -> Result<(), SessionEnd> {
        self.flush().await?;
        self.input.drain(..mem::take(&mut self.consumed));
        match self.deadlines.limit(self.stream.read_buf(&mut self.input)).await? {
            0 => Err(SessionEnd::Disconnected),
            _ => Ok(()),
        }
    }

    /// Waits for a whole line and returns its length, or nothing as soon as it is known to be longer than `longest`.
    pub async fn await_line(&mut self, longest: usize) -> Result<Option<usize>, SessionEnd> {
        // Once, not for each piece of the line, which would let a client trickle.
        self.note_progress();
        if self.output.len() > MOST_UNSENT {
            self.flush().await?;
        }
        loop {
            let unread = self.unread();
            match memchr::memchr(b'\n', unread) {
                Some(end) if end < longest => return Ok(Some(end + 1)),
                None if unread.len() < longest => {}
                _ => return Ok(None),
            }
            self.fill().await?;
        }
    }

    pub async fn skip_line(&mut self) -> Result<(), SessionEnd> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', self.unread()) {
                self.consumed += end + 1;
                return Ok(());
            }
            self.consumed = self.input.len();
            self.fill().await?;
        }
    }

    pub fn say(&mut self, reply: &Reply) {
        self.output.extend_from_slice(reply.as_bytes());
        self.output.extend_from_slice(b"\r\n");
    }

    /// Runs `work` unless the service stops first.
    pub async fn unless_stopping<T>(&mut self, work: impl Future<Output = T>) -> Result<T, SessionEnd> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = &mut self.deadlines.stop => Err(SessionEnd::Stopping),
        }
    }

    /// Whatever was sent in the clear after STARTTLS is dropped: it could be an attacker's (RFC 3207 §4.2).
    pub async fn start_tls(&mut self, acceptor: TlsAcceptor) -> Result<(), SessionEnd> {
        self.flush().await?;
        self.consumed = self.input.len();
        let plain = mem::replace(&mut self.stream, Box::new(tokio::io::empty()));
        self.stream = Box::new(self.deadlines.limit(acceptor.accept(plain)).await?);
        self.is_encrypted = true;
        Ok(())
    }

    /// Sends the last replies. A client that does not read them is waited for only a moment.
    pub async fn close(&mut self, ending: SessionEnd, hostname: &str) {
        let Some(farewell) = ending.farewell(hostname) else { return };
        self.say(&farewell);
        let goodbye = async {
            send(&mut self.stream, &self.output, &mut self.sent).await?;
            if self.is_encrypted { self.stream.shutdown().await } else { Ok(()) }
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), goodbye).await;
    }

    async fn flush(&mut self) -> Result<(), SessionEnd> {
        if !self.output.is_empty() {
            self.deadlines.limit(send(&mut self.stream, &self.output, &mut self.sent)).await?;
            self.output.clear();
            self.sent = 0;
        }
        Ok(())
    }
}

/// Counts in `sent`, so that nothing is repeated after an interruption.
async fn send(stream: &mut Box<dyn Stream>, output: &[u8], sent: &mut usize) -> io::Result<()> {
    while *sent < output.len() {
        match stream.write(&output[*sent..]).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => *sent += written,
        }
    }
    stream.flush().await
}
