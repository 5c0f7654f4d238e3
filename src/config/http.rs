//! `[http]`: the tokens and the limits of the HTTP API.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use crate::model::MINUTE;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// Allows everything. When absent, one is generated into the data folder.
    pub token: Option<Token>,
    /// Allows only what changes nothing and signs nothing.
    pub read_token: Option<Token>,
    pub max_connections: NonZeroUsize,
    /// For the next request's headers, and again for its body.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            token: None,
            read_token: None,
            max_connections: const { NonZeroUsize::new(2048).unwrap() },
            timeout: MINUTE * 2,
        }
    }
}

/// A bearer token. Only its digest is kept, so it cannot leak, and `==` takes the same time whatever was guessed.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(blake3::Hash);

impl Token {
    pub fn presented(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes))
    }
}

impl TryFrom<String> for Token {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a token is one or more ASCII characters, without spaces: `openssl rand -hex 32` makes one");
        }
        Ok(Self::presented(text.as_bytes()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Token").finish_non_exhaustive()
    }
}
