//! `[trust]`: what counts as evidence that a report is real.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

use crate::model::{DAY, Domain};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trust {
    pub networks: Vec<IpNet>,
    /// When absent, the domains aligned with `domains`.
    pub dkim_domains: Option<Vec<Domain>>,
    pub unverified: Unverified,
    /// How long a signed return path stays valid.
    #[serde(with = "humantime_serde")]
    pub return_path_lifetime: Duration,
}

impl Trust {
    pub fn is_inside(&self, host: IpAddr) -> bool {
        let host = host.to_canonical();
        self.networks.iter().any(|network| network.contains(&host))
    }
}

impl Default for Trust {
    fn default() -> Self {
        let loopback =
            [IpNet::new_assert(Ipv4Addr::new(127, 0, 0, 0).into(), 8), IpAddr::V6(Ipv6Addr::LOCALHOST).into()];
        Self {
            networks: loopback.into(),
            dkim_domains: None,
            unverified: Unverified::Hold,
            return_path_lifetime: DAY * 30,
        }
    }
}

/// What happens to a report that nothing vouches for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unverified {
    Hold,
    Apply,
}
