//! Where a server listens, a TCP port or a Unix socket, and the loop that accepts its connections.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, str::FromStr};

use anyhow::ensure;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 8192;
/// Running out of descriptors or memory does not pass by asking again at once.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// `host:port`, or the path of a Unix socket: anything with a `/` in it, or after `unix:`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Endpoint {
    /// Whether only this host can reach it.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }

    /// Whether listening on one rules out the other. On Linux `[::]` takes IPv4 too.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (Self::Tcp(a), Self::Tcp(b)) = (self, other) else { return self == other };
        let covers = |a: IpAddr, b: IpAddr| a == b || a.is_unspecified() && (a.is_ipv6() || b.is_ipv4());
        a.port() != 0 && a.port() == b.port() && (covers(a.ip(), b.ip()) || covers(b.ip(), a.ip()))
    }

    /// Whether it could be listened on. No client can connect meanwhile.
    pub fn probe(&self) -> io::Result<()> {
        match self {
            Self::Tcp(address) => bound_tcp(*address).map(drop),
            Self::Unix(path) => fs::metadata(std::path::absolute(path)?.parent().unwrap_or(path)).map(drop),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a place to listen ({cause}): write 127.0.0.1:2525, [::]:25, or a socket path with a / in it")]
pub struct MalformedEndpoint {
    text: String,
    cause: io::Error,
}

impl FromStr for Endpoint {
    type Err = MalformedEndpoint;

    fn from_str(text: &str) -> Result<Self, MalformedEndpoint> {
        if let Some(path) = text.strip_prefix("unix:").or(text.contains('/').then_some(text)) {
            return Ok(Self::Unix(path.into()));
        }
        text.to_socket_addrs()
            .and_then(|found| found.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::NotFound.into()))
            .map(Self::Tcp)
            .map_err(|cause| MalformedEndpoint { text: text.to_owned(), cause })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

/// A bound socket. Dropping it removes a Unix socket's file.
pub struct Listener {
    socket: Socket,
    endpoint: Endpoint,
    acknowledges_at_once: bool,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

pub struct Connection {
    pub stream: Box<dyn Stream>,
    /// Absent on a Unix socket.
    pub remote: Option<IpAddr>,
}

impl Listener {
    pub async fn bind(endpoint: &Endpoint) -> anyhow::Result<Self> {
        let (socket, endpoint) = match endpoint {
            Endpoint::Tcp(address) => bind_tcp(*address)?,
            Endpoint::Unix(path) => bind_unix(path).await?,
        };
        Ok(Self { socket, endpoint, acknowledges_at_once: false })
    }

    /// For clients that send things which get no reply. TCP would hold back their next write for 40 ms (RFC 1122 §4.2.3).
    pub fn acknowledging_at_once(mut self) -> Self {
        self.acknowledges_at_once = true;
        self
    }

    /// With the real port, when port 0 was asked for.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Runs each connection's session as a task. After `stop` it closes the socket, and waits for the sessions.
    pub async fn serve<S>(self, stop: CancellationToken, session: impl Fn(Connection, CancellationToken) -> S + Sync)
    where
        S: Future<Output = ()> + Send + 'static,
    {
        // A token of its own keeps sessions from contending for one lock on every read.
        let sessions =
            accept_until(&stop, || self.accept(), |connection| session(connection, stop.child_token())).await;
        drop(self);
        sessions.wait().await;
    }

    async fn accept(&self) -> io::Result<Connection> {
        Ok(match &self.socket {
            Socket::Tcp(socket) => {
                let (stream, remote) = socket.accept().await?;
                let stream: Box<dyn Stream> = if self.acknowledges_at_once {
                    let (reading, writing) = stream.into_split();
                    Box::new(tokio::io::join(Acknowledging(reading), writing))
                } else {
                    Box::new(stream)
                };
                Connection { stream, remote: Some(remote.ip().to_canonical()) }
            }
            Socket::Unix(socket) => Connection { stream: Box::new(socket.accept().await?.0), remote: None },
        })
    }
}

/// Acknowledges what it has read whenever it has to wait for more.
struct Acknowledging(OwnedReadHalf);

impl AsyncRead for Acknowledging {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.0).poll_read(context, buffer);
        if read.is_pending() {
            self.0.as_ref().set_quickack(true)?;
        }
        read
    }
}

/// Starts a session for each connection until `stop`, and returns those that are still running.
pub async fn accept_until<C, A: Future<Output = io::Result<C>>, S: Future<Output = ()> + Send + 'static>(
    stop: &CancellationToken,
    accept: impl Fn() -> A,
    session: impl Fn(C) -> S,
) -> TaskTracker {
    let sessions = TaskTracker::new();
    while let Some(accepted) = stop.run_until_cancelled(accept()).await {
        match accepted.map(|connection| sessions.spawn(session(connection))) {
            Err(error) if error.kind() != ErrorKind::ConnectionAborted => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
            _ => {}
        }
    }
    sessions.close();
    sessions
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Endpoint::Unix(path) = &self.endpoint {
            // One that stays behind is replaced at the next start.
            let _ = fs::remove_file(path);
        }
    }
}

fn bound_tcp(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit this.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    Ok(socket)
}

fn bind_tcp(address: SocketAddr) -> io::Result<(Socket, Endpoint)> {
    let socket = bound_tcp(address)?.listen(BACKLOG)?;
    let endpoint = Endpoint::Tcp(socket.local_addr()?);
    Ok((Socket::Tcp(socket), endpoint))
}

async fn bind_unix(path: &Path) -> anyhow::Result<(Socket, Endpoint)> {
    if let Ok(existing) = fs::symlink_metadata(path) {
        ensure!(existing.file_type().is_socket(), "a file that is not a socket is in the way");
        let is_stale = UnixStream::connect(path).await.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused);
        ensure!(is_stale, "another program listens there");
        fs::remove_file(path)?;
    }
    let socket = UnixListener::bind(path)?;
    // The mail server runs as another user. As with Postfix's own sockets, the folder decides who may connect.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok((Socket::Unix(socket), Endpoint::Unix(path.to_owned())))
}
