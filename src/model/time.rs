//! Points in time, and the clock that every decision takes them from.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(60 * 60);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A time from 1970 to 9999, to the millisecond: RFC 3339 in JSON, a number in the store. Arithmetic saturates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    const LAST_MILLISECOND: u64 = 253_402_300_799_999;

    pub const fn from_millis(millis: u64) -> Self {
        Self(if millis < Self::LAST_MILLISECOND { millis } else { Self::LAST_MILLISECOND })
    }

    pub fn from_unix(seconds: i64) -> Self {
        Self::from_millis(u64::try_from(seconds).unwrap_or(0).saturating_mul(1000))
    }

    pub fn start_of_day(day: u32) -> Self {
        Self(0) + DAY * day
    }

    pub fn millis(self) -> u64 {
        self.0
    }

    pub fn unix(self) -> u64 {
        self.0 / 1000
    }

    /// Days since 1970-01-01, in UTC.
    pub fn day(self) -> u32 {
        (self.unix() / DAY.as_secs()) as u32
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// Whichever is the earlier.
    pub fn distance(self, other: Self) -> Duration {
        Duration::from_millis(self.0.abs_diff(other.0))
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0 as i64).unwrap_or_default()
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self::from_millis(u64::try_from(time.timestamp_millis()).unwrap_or(0))
    }
}

fn whole_millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(whole_millis(span)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(whole_millis(span)))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time: write 2026-01-15T08:00:00Z, or 2026-01-15 for midnight UTC")]
pub struct MalformedTime(String);

impl FromStr for Time {
    type Err = MalformedTime;

    fn from_str(text: &str) -> Result<Self, MalformedTime> {
        text.parse::<DateTime<Utc>>()
            .or_else(|_| text.parse::<NaiveDate>().map(|date| date.and_time(NaiveTime::MIN).and_utc()))
            .map(Self::from)
            .map_err(|_| MalformedTime(text.to_owned()))
    }
}

/// For people, so in whole seconds.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.utc().to_rfc3339_opts(SecondsFormat::Secs, true))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&self.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true))
        } else {
            serializer.serialize_u64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Inside a flattened struct serde calls every format readable, so a number can come there too.
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected an RFC 3339 time")]
        enum WrittenTime {
            Millis(u64),
            Text(String),
        }

        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self::from_millis);
        }
        match WrittenTime::deserialize(deserializer)? {
            WrittenTime::Millis(millis) => Ok(Self::from_millis(millis)),
            WrittenTime::Text(text) => text.parse().map_err(de::Error::custom),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    System,
    Frozen(Time),
}

impl Clock {
    pub fn now(self) -> Time {
        match self {
            Self::System => Utc::now().into(),
            Self::Frozen(time) => time,
        }
    }
}
