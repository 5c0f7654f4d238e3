//! `[alerts]`: what is worth telling a person, and how often.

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
    /// The time within which `blocks` and `hard_bounces` are counted.
    #[serde(with = "humantime_serde")]
    pub window: Duration,
    pub blocks: NonZeroU64,
    /// From one provider.
    pub hard_bounces: NonZeroU64,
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
            hard_bounces: const { NonZeroU64::new(20).unwrap() },
            disk_margin: ByteSize::mib(128),
        }
    }
}
