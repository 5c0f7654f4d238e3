//! `[dkim]`: where the keys of our own signatures come from, and how long a signature vouches for a report.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;

use crate::model::{DAY, Domain};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dkim {
    /// TXT records by name, such as `mail._domainkey.example.com`. DNS is not asked for these.
    pub keys: BTreeMap<Domain, String>,
    /// When absent, the system's resolvers.
    pub resolver: Option<SocketAddr>,
    /// For one key.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
}

impl Default for Dkim {
    fn default() -> Self {
        // Servers commonly keep trying for five days before they bounce, and the bounce can be queued as long again.
        Self { keys: BTreeMap::new(), resolver: None, timeout: Duration::from_secs(5), max_age: DAY * 10 }
    }
}
