//! `[suppression]`: what suppresses an address, and for how long.

use std::num::NonZeroU8;
use std::time::Duration;

use serde::Deserialize;

use crate::model::DAY;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SuppressionSettings {
    /// The failure of a mailbox counts against an address that forwards to it.
    pub on_forward: bool,
    /// How long a hard bounce suppresses. Absent for good.
    #[serde(with = "humantime_serde")]
    pub hard_expiry: Option<Duration>,
    /// How long a hard bounce suppresses during an incident.
    #[serde(with = "humantime_serde")]
    pub provisional_for: Duration,
    /// A bounce this long after the first confirms a provisional suppression.
    #[serde(with = "humantime_serde")]
    pub confirm_after: Duration,
    /// A run of failures has at least this many messages.
    pub run_messages: NonZeroU8,
    /// The least time from a run's first failure to its last.
    #[serde(with = "humantime_serde")]
    pub run_span: Duration,
    /// The most time from one of its failures to the next.
    #[serde(with = "humantime_serde")]
    pub run_gap: Duration,
    /// The least time for which a run suppresses.
    #[serde(with = "humantime_serde")]
    pub run_suppresses_for: Duration,
}

impl Default for SuppressionSettings {
    fn default() -> Self {
        Self {
            on_forward: false,
            hard_expiry: None,
            provisional_for: DAY,
            confirm_after: DAY * 3,
            run_messages: const { NonZeroU8::new(3).unwrap() },
            run_span: DAY * 14,
            run_gap: DAY * 45,
            run_suppresses_for: DAY * 30,
        }
    }
}
