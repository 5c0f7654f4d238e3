//! `[retry]` and `[retry.REASON]`: when a message is tried again.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use humantime_serde::Serde;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess};

use crate::report::Reason;
use crate::time::{DAY, HOUR, MINUTE};

/// The values in force for one reason.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Backoff {
    pub base: Duration,
    pub factor: f64,
    pub cap: Duration,
    pub jitter: f64,
    pub max_attempts: u32,
}

#[derive(Debug, Clone)]
pub struct Retry {
    /// A retry that is overdue by more than this becomes a dead letter.
    pub stale_after: Duration,
    /// The most overdue retries that are fired in a second.
    pub pace: NonZeroU32,
    general: Written,
    by_reason: BTreeMap<Reason, Written>,
}

impl Retry {
    /// The reason's own table wins, then the reason's defaults, then `[retry]`.
    pub fn backoff(&self, reason: Reason) -> Backoff {
        let defaults = Backoff { base: MINUTE, factor: 3.0, cap: DAY, jitter: 0.2, max_attempts: 5 };
        let mut backoff = self.general.over(defaults);
        if matches!(reason, Reason::MailboxFull | Reason::Expired) {
            backoff = Backoff { base: HOUR * 4, max_attempts: 3, ..backoff };
        }
        self.by_reason.get(&reason).map_or(backoff, |written| written.over(backoff))
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            stale_after: DAY,
            pace: const { NonZeroU32::new(100).unwrap() },
            general: Written::default(),
            by_reason: BTreeMap::new(),
        }
    }
}

/// The values that one table sets.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    base: Option<Serde<Duration>>,
    factor: Option<Within<1, 1000>>,
    cap: Option<Serde<Duration>>,
    jitter: Option<Within<0, 1>>,
    max_attempts: Option<NonZeroU32>,
}

impl Written {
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

#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(try_from = "f64")]
struct Within<const LEAST: u32, const MOST: u32>(f64);

impl<const LEAST: u32, const MOST: u32> TryFrom<f64> for Within<LEAST, MOST> {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let fits = (f64::from(LEAST)..=f64::from(MOST)).contains(&number);
        fits.then_some(Self(number)).ok_or_else(|| format!("expected a number from {LEAST} to {MOST}"))
    }
}

/// By hand, because `#[serde(flatten)]` would lose the line of a wrong key.
impl<'de> Deserialize<'de> for Retry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Retry {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut table: M) -> Result<Self, M::Error> {
        while let Some(key) = table.next_key::<String>()? {
            match key.as_str() {
                "base" => self.general.base = Some(table.next_value()?),
                "factor" => self.general.factor = Some(table.next_value()?),
                "cap" => self.general.cap = Some(table.next_value()?),
                "jitter" => self.general.jitter = Some(table.next_value()?),
                "max_attempts" => self.general.max_attempts = Some(table.next_value()?),
                "stale_after" => self.stale_after = table.next_value::<Serde<Duration>>()?.into_inner(),
                "pace" => self.pace = table.next_value()?,
                name => self.by_reason.extend([table.next_value_seed(ReasonTable(name))?]),
            }
        }
        Ok(self)
    }
}

/// Checks the name while its value is read, which is when TOML adds the line to an error.
struct ReasonTable<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for ReasonTable<'_> {
    type Value = (Reason, Written);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        let reason = self.0.parse().map_err(|_| {
            de::Error::custom(format_args!(
                "unknown field `{}`, expected one of `base`, `factor`, `cap`, `jitter`, `max_attempts`, \
                 `stale_after`, `pace`, or a reason such as `mailbox-full`",
                self.0
            ))
        })?;
        Ok((reason, Written::deserialize(deserializer)?))
    }
}
