//! The envelope of a message. It is stored with the raw message.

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
