//! `[smtp]`: the limits and the certificate of the SMTP and LMTP listeners.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::Deserialize;

use crate::model::{Domain, MINUTE};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Smtp {
    /// The name in the greeting and the generated certificate. When absent, the first of `domains`.
    pub hostname: Option<Domain>,
    /// A PEM certificate chain. When absent, a self-signed one is generated.
    pub certificate: Option<PathBuf>,
    /// Its PEM private key, unless that is in the same file.
    pub key: Option<PathBuf>,
    /// Peers that open every connection with a PROXY header.
    pub proxies: Vec<IpNet>,
    pub max_size: ByteSize,
    /// Of a command, with its line end. Lines of a message are bound only by `max_size`.
    pub max_line_length: NonZeroUsize,
    /// `RCPT TO` addresses of one message.
    pub max_recipients: NonZeroUsize,
    /// Refused commands since the session's last accepted message.
    pub max_errors: NonZeroUsize,
    pub max_connections: NonZeroUsize,
    /// From one IPv4 address or IPv6 /64 outside `trust.networks`.
    pub max_connections_per_peer: NonZeroUsize,
    /// Memory for arriving messages, across all sessions. What does not fit is spooled.
    pub max_memory: ByteSize,
    /// Disk for arriving messages, across all sessions.
    pub max_spool: ByteSize,
    /// For a whole command, the next piece of a message, a TLS handshake, or the client to take a reply.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// From the connection, or its last accepted message, to the end of the next message.
    #[serde(with = "humantime_serde")]
    pub message_timeout: Duration,
}

impl Default for Smtp {
    fn default() -> Self {
        Self {
            hostname: None,
            certificate: None,
            key: None,
            proxies: Vec::new(),
            max_size: ByteSize::mib(50),
            max_line_length: const { NonZeroUsize::new(2048).unwrap() },
            // RFC 5321 §4.5.3.1.8 and §4.5.3.2.7 ask for at least 100 recipients and five minutes.
            max_recipients: const { NonZeroUsize::new(100).unwrap() },
            idle_timeout: MINUTE * 5,
            max_errors: const { NonZeroUsize::new(20).unwrap() },
            max_connections: const { NonZeroUsize::new(3000).unwrap() },
            max_connections_per_peer: const { NonZeroUsize::new(50).unwrap() },
            max_memory: ByteSize::mib(32),
            max_spool: ByteSize::gib(4),
            message_timeout: MINUTE * 15,
        }
    }
}
