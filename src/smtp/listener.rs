//! Where the server listens: a TCP port or a Unix socket.
//!
//! Binding beyond loopback needs `domains`, as the server would otherwise take mail for anyone from anyone.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, str::FromStr};

use anyhow::{Context, ensure};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};

use super::wire::Stream;
use crate::config::Config;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Protocol {
    Smtp,
    Lmtp,
}

/// `host:port`, or the path of a Unix socket: anything with a `/` in it, or after `unix:`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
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
    protocol: Protocol,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

pub(super) struct Connection {
    pub stream: Box<dyn Stream>,
    /// Absent on a Unix socket.
    pub remote: Option<IpAddr>,
}

impl Listener {
    pub async fn bind(endpoint: &Endpoint, protocol: Protocol, config: &Config) -> anyhow::Result<Self> {
        let bound = match endpoint {
            Endpoint::Tcp(address) => bind_tcp(*address, config),
            Endpoint::Unix(path) => bind_unix(path).await,
        };
        let (socket, endpoint) = bound.with_context(|| format!("cannot listen for {protocol} on {endpoint}"))?;
        Ok(Self { socket, endpoint, protocol })
    }

    /// With the real port, when port 0 was asked for.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(super) async fn accept(&self) -> io::Result<Connection> {
        Ok(match &self.socket {
            Socket::Tcp(socket) => {
                let (stream, remote) = socket.accept().await?;
                Connection { stream: Box::new(stream), remote: Some(remote.ip().to_canonical()) }
            }
            Socket::Unix(socket) => Connection { stream: Box::new(socket.accept().await?.0), remote: None },
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Endpoint::Unix(path) = &self.endpoint {
            // One that stays behind is replaced at the next start.
            let _ = fs::remove_file(path);
        }
    }
}

fn bind_tcp(address: SocketAddr, config: &Config) -> anyhow::Result<(Socket, Endpoint)> {
    ensure!(
        address.ip().to_canonical().is_loopback() || !config.domains.is_empty(),
        "beyond loopback, name the domains to take mail for, with --domain or `domains` in the configuration"
    );
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit this.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    let socket = socket.listen(BACKLOG)?;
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
