//! The ordered log, as it is stored. One decision is one entry, however many things it made happen.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::address::Address;
use super::alert::Alert;
use super::doubt::Doubt;
use super::incident::{Incident, PartOf};
use super::report::{FoundIn, Kind, Original, Verdict};
use super::scope::Scope;
use super::time::{HOUR, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The id of its last event.
    pub id: u64,
    pub logged_at: Time,
    /// Earlier than `logged_at` for mail that was replayed or approved.
    pub at: Time,
    pub address: Option<Address>,
    /// The entry before this one on the same address.
    pub previous: Option<u64>,
    pub effects: Vec<Effect>,
    pub finding: Option<Finding>,
    pub mail: Option<Mail>,
    pub operator: Option<Operator>,
    /// A later entry has another reading of the same report.
    pub superseded: bool,
    /// The scope that a change by hand was limited to.
    #[serde(default)]
    pub scope: Option<Scope>,
}

impl Entry {
    /// An entry that is yet to get its effects.
    pub fn new(now: Time) -> Self {
        Self { logged_at: now, at: now, ..Self::default() }
    }

    /// Whether its finding counts for the address.
    pub fn is_applied(&self) -> bool {
        !self.superseded && self.effects.contains(&Effect::Reported)
    }

    /// Each with the id of its event.
    pub fn numbered_effects(&self) -> impl DoubleEndedIterator<Item = (u64, &Effect)> {
        let first_id = (self.id + 1).saturating_sub(self.effects.len() as u64);
        self.effects.iter().enumerate().map(move |(n, effect)| (first_id + n as u64, effect))
    }

    pub fn is_held(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Held | Effect::RestHeld { .. }))
    }

    /// A dead letter is always the last effect, so its event has the entry's id.
    pub fn has_dead_letter(&self) -> bool {
        matches!(self.effects.last(), Some(Effect::DeadLetter { .. }))
    }
}

/// What one report says of one address, and why it is believed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub found_in: FoundIn,
    pub forwarded_to: Option<Address>,
    pub original: Original,
    pub reporting_server: Option<String>,
    pub evidence: Evidence,
    /// When the report was written, as far as its date can be believed.
    pub written_at: Time,
    /// Applied at its own date, from an archive. It raises no alert.
    pub replayed: bool,
    /// Why it was held.
    #[serde(default)]
    pub doubt: Option<Doubt>,
    #[serde(default)]
    pub outside: Option<Outside>,
    /// When the returned message was sent, if the report says.
    #[serde(default)]
    pub sent_at: Option<Time>,
    #[serde(default)]
    pub incident: Option<PartOf>,
    /// That of the returned message.
    #[serde(default)]
    pub scope: Option<Scope>,
}

impl Finding {
    /// Whether our own server or an operator vouches for it, so that its recipient cannot have written it.
    pub fn is_first_hand(&self) -> bool {
        self.outside.is_none() && !matches!(self.evidence, Evidence::Unverified | Evidence::Dkim)
    }

    pub fn incident_id(&self) -> Option<u64> {
        self.incident.map(|incident| incident.id)
    }
}

/// Marks a report that only a signature vouches for. Its recipient could have written all of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outside {
    First,
    /// The address had one of this class earlier that day. It counts for the address, and adds to no list or alert.
    Repeated,
}

/// What vouches for a report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Evidence {
    SignedReturnPath,
    Dkim,
    TrustedNetwork,
    Operator,
    Unverified,
}

/// The message that an entry came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mail {
    pub kind: Kind,
    pub raw_id: RawId,
    pub marker: Marker,
}

/// Where a raw message is kept. It is the same in every engine, so it survives a move between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RawId {
    pub day_file: DayFile,
    pub offset: u64,
    pub length: u32,
}

/// One day's raw messages, which retention deletes together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DayFile {
    pub day: u32,
    /// Mail that nothing vouches for, which has a disk budget.
    pub from_strangers: bool,
    /// Only for copies of sent mail. They have a file for each hour, so that none outlasts its time by much.
    #[serde(default)]
    pub hour: Option<u8>,
}

impl DayFile {
    pub fn of_reports(day: u32, from_strangers: bool) -> Self {
        Self { day, from_strangers, hour: None }
    }

    pub fn of_copies(at: Time) -> Self {
        Self { day: at.day(), from_strangers: false, hour: Some((at.unix() / 3600 % 24) as u8) }
    }

    /// All in it arrived before this.
    pub fn end(self) -> Time {
        Time::start_of_day(self.day) + HOUR * self.hour.map_or(24, |hour| u32::from(hour) + 1)
    }
}

/// Identifies one report on one address. Every copy of that report has the same marker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker(#[serde(with = "serde_bytes")] pub [u8; 20]);

/// Who made a change by hand.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operator {
    pub by: String,
    pub note: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// The finding was applied.
    Reported,
    Held,
    Discarded,
    /// Mail that reports on nobody.
    Kept,
    Suppressed {
        reason: String,
        until: Option<Time>,
        #[serde(default)]
        provisional: bool,
        #[serde(default)]
        scope: Option<Scope>,
    },
    Spared(Why),
    Released(Option<Why>),
    Forgotten,
    RetryScheduled {
        attempt: u32,
        due_at: Time,
    },
    RetryDue {
        attempt: u32,
        due_at: Time,
    },
    RetriesCancelled {
        count: u64,
    },
    DeadLetter {
        attempt: u32,
        why: Why,
    },
    Imported {
        count: u64,
    },
    KeysRotated,
    /// The finding replaces an earlier reading of the same message.
    Reclassified,
    /// The message no longer reads as a report on this address.
    Withdrawn,
    Alerted(Vec<Alert>),
    /// Holds the recipients of a message that are beyond those with entries of their own.
    RestHeld {
        count: u64,
    },
    IncidentStarted(Incident),
    IncidentEnded(Incident),
    /// The relay has taken our copy of the message.
    Resent {
        attempt: u32,
    },
}

/// Why an address was spared or released, or a message given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Why {
    OnAllowList,
    OlderThanRelease,
    Expired,
    NotRetryable,
    AttemptsUsedUp,
    AddressSuppressed,
    TooManyRetries,
    Overdue,
    Reclassified,
    Forwarded,
    OurFault,
    TooOld,
    RelayRefused,
}
