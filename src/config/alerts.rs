//! `[alerts]`: what counts as trouble, and how often a person is told.

use std::num::NonZeroU64;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use crate::model::{HOUR, MINUTE};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// The least time between two digests.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// The most time between reminders of a trouble that goes on.
    #[serde(with = "humantime_serde")]
    pub reminder: Duration,
    /// The time within which the next four are counted.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    /// From one provider.
    pub blocks: NonZeroU64,
    /// From one provider.
    pub deferrals: NonZeroU64,
    /// From one provider. They start an incident.
    pub hard_bounces: NonZeroU64,
    /// They start an incident.
    pub unreachable_domains: NonZeroU64,
    /// The last three must also be this many times what is usual.
    pub surge_factor: u32,
    /// The share of the mail sent, in percent.
    pub hard_bounce_percent: f64,
    pub complaint_percent: f64,
    /// A webhook is far behind if an event has waited this long, and the relay if a retry has.
    #[serde(with = "humantime_serde")]
    pub longest_wait: Duration,
    /// The disk is low with less than this free above `store.reserve`.
    pub disk_margin: ByteSize,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(45),
            reminder: HOUR,
            window: MINUTE * 10,
            blocks: const { NonZeroU64::new(5).unwrap() },
            deferrals: const { NonZeroU64::new(10).unwrap() },
            hard_bounces: const { NonZeroU64::new(50).unwrap() },
            unreachable_domains: const { NonZeroU64::new(15).unwrap() },
            surge_factor: 3,
            hard_bounce_percent: 5.0,
            complaint_percent: 0.1,
            longest_wait: MINUTE * 15,
            disk_margin: ByteSize::mib(128),
        }
    }
}
