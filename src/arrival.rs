//! A message on its way in, and the answer that it gets: what the listeners and ingest say to each other.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// How a message came over the network.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    /// The client, as a listed proxy named it. A Unix socket counts as loopback.
    pub peer: IpAddr,
    /// The accepted `RCPT TO` addresses, as written.
    pub recipients: Vec<String>,
}

/// Why a message was not stored. Each text is ours and one line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Refusal {
    /// The store or DNS failed; the sender should try again.
    #[error("{0}")]
    Unavailable(&'static str),
    /// The disk reserve or the strangers' budget is reached; the sender should try again.
    #[error("{0}")]
    NoRoom(&'static str),
    /// The message is past a limit on its structure, and always will be.
    #[error("{0}")]
    PastLimit(String),
}

impl Refusal {
    pub fn is_temporary(&self) -> bool {
        !matches!(self, Self::PastLimit(_))
    }
}

/// Takes messages from a listener.
pub trait Inbox: Send + Sync + 'static {
    /// Resolves with `Ok` only once the message is on disk.
    fn receive(&self, envelope: Envelope, raw: Vec<u8>) -> impl Future<Output = Result<(), Refusal>> + Send;
}
