//! `[retry]` and `[retry.REASON]`: when a message is tried again.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use humantime_serde::Serde;
use serde::Deserialize;

use crate::model::{DAY, HOUR, MINUTE, Reason};

/// The values in force for one reason.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Backoff {
    pub base: Duration,
    pub factor: f64,
    pub cap: Duration,
    pub jitter: f64,
    pub max_attempts: u32,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    #[serde(with = "humantime_serde")]
    base: Duration,
    factor: Within<1, 1000>,
    #[serde(with = "humantime_serde")]
    cap: Duration,
    jitter: Within<0, 1>,
    max_attempts: NonZeroU32,
    /// A message that was first sent longer ago is neither retried nor revived.
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    /// A retry that is overdue by more than this becomes a dead letter.
    #[serde(with = "humantime_serde")]
    pub stale_after: Duration,
    /// The most overdue retries that are fired in a second.
    pub pace: NonZeroU32,
    #[serde(skip)]
    pub(super) by_reason: BTreeMap<Reason, ReasonTable>,
}

impl Retry {
    /// The reason's own table wins, then the reason's defaults, then `[retry]`. No default allows more attempts than that.
    pub fn backoff(&self, reason: Reason) -> Backoff {
        let Self { base, factor: Within(factor), cap, jitter: Within(jitter), max_attempts, .. } = *self;
        let mut backoff = Backoff { base, factor, cap, jitter, max_attempts: max_attempts.get() };
        if matches!(reason, Reason::MailboxFull | Reason::Expired) {
            backoff = Backoff { base: HOUR * 4, max_attempts: backoff.max_attempts.min(3), ..backoff };
        }
        self.by_reason.get(&reason).map_or(backoff, |written| written.over(backoff))
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            base: MINUTE,
            factor: Within(3.0),
            cap: DAY,
            jitter: Within(0.2),
            max_attempts: const { NonZeroU32::new(5).unwrap() },
            max_age: DAY * 7,
            stale_after: DAY,
            pace: const { NonZeroU32::new(100).unwrap() },
            by_reason: BTreeMap::new(),
        }
    }
}

/// The values that `[retry.REASON]` sets.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ReasonTable {
    base: Option<Serde<Duration>>,
    factor: Option<Within<1, 1000>>,
    cap: Option<Serde<Duration>>,
    jitter: Option<Within<0, 1>>,
    max_attempts: Option<NonZeroU32>,
}

impl ReasonTable {
    fn over(&self, other: Backoff) -> Backoff {
        Backoff {
            base: self.base.map_or(other.base, Serde::into_inner),
            factor: self.factor.map_or(other.factor, |factor| factor.0),
            cap: self.cap.map_or(other.cap, Serde::into_inner),
            jitter: self.jitter.map_or(other.jitter, |jitter| jitter.0),
            max_attempts: self.max_attempts.map_or(other.max_attempts, NonZeroU32::get),
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Within<const LEAST: u32, const MOST: u32>(f64);

impl<const LEAST: u32, const MOST: u32> TryFrom<f64> for Within<LEAST, MOST> {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let fits = (f64::from(LEAST)..=f64::from(MOST)).contains(&number);
        fits.then_some(Self(number)).ok_or_else(|| format!("expected a number from {LEAST} to {MOST}"))
    }
}
