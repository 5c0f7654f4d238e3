//! `[smtp]`: the limits and the certificate of the SMTP and LMTP listeners.

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Smtp {
    pub max_size: ByteSize,
}

impl Default for Smtp {
    fn default() -> Self {
        Self { max_size: ByteSize::mib(50) }
    }
}
