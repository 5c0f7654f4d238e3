//! The store's format: which tables there are, and what they hold.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Table;
use crate::config::Format;
use crate::model::{
    Address, DayFile, Domain, Entry, Finding, Group, GroupDay, Grouping, History, Marker, Phase, RawId, Scope, Sheet,
    TextHash, Time, Tracked,
};
use crate::policy::alerts::AlertState;
use crate::policy::clock::ClockRecord;
use crate::policy::incidents::{Candidate, Counter, DayCounts, IncidentRecord};
use crate::trust::SigningKey;
use crate::trust::budget::Ration;

/// Of stores and backups alike.
pub const FORMAT_VERSION: u32 = 2;

pub const FORMAT: Table<(), u32> = Table::new(b'#');
pub const TOTALS: Table<(), Totals> = Table::new(b't');
/// The key that signs is the last.
pub const SIGNING_KEYS: Table<(), Vec<SigningKey>> = Table::new(b'k');
/// The first domain that `serve` last had, for commands that are given none.
pub const BOUNCE_DOMAIN: Table<(), Domain> = Table::new(b'b');
pub const CLOCK: Table<(), ClockRecord> = Table::new(b'c');
/// What strangers have taken of their budget today.
pub const RATION: Table<(), Ration> = Table::new(b'j');
/// When the tables that are in no order of time were last searched for old records.
pub const LAST_SWEEP: Table<(), Time> = Table::new(b'w');
/// When the health check last committed.
pub const LAST_PROBE: Table<(), Time> = Table::new(b'?');
pub const HISTORIES: Table<Address, History> = Table::new(b'a');
pub const LOG: Table<u64, Entry> = Table::new(b'l');
/// The log entries that await approval.
pub const HELD: Table<u64, ()> = Table::new(b'h');
/// The log entries with a dead letter that was not revived.
pub const DEAD_LETTERS: Table<u64, ()> = Table::new(b'd');
pub const SCHEDULE: Table<ScheduleKey, Scheduled> = Table::new(b's');
/// Histories in which something runs out, by time.
pub const REVIEWS: Table<(Time, Address), Address> = Table::new(b'r');
/// By day, sheet and scope.
pub const TALLIES: Table<TallyKey, Sheet> = Table::new(b'n');
/// By grouping and day.
pub const RATES: Table<RateKey, GroupDay> = Table::new(b'R');
/// By recipient and Message-ID.
pub const COPIES: Table<(TextHash, TextHash), KeptCopy> = Table::new(b'K');
pub const MARKERS: Table<Marker, Seen> = Table::new(b'm');
pub const DAY_FILES: Table<DayFile, DayFileSize> = Table::new(b'f');
/// The names of the endpoints that `serve` last started with.
pub const WEBHOOKS: Table<(), Vec<(String, Format)>> = Table::new(b'E');
/// By endpoint name. One stays when its endpoint leaves the configuration, which may be by mistake.
pub const POSITIONS: Table<String, Position> = Table::new(b'P');
pub const ALERT_STATE: Table<(), AlertState> = Table::new(b'W');
pub const INCIDENTS: Table<u64, IncidentRecord> = Table::new(b'i');
/// The incidents whose end is yet to be logged, by when to look at them again.
pub const OPEN_INCIDENTS: Table<(Time, u64), u64> = Table::new(b'o');
/// The incidents that have earlier failures yet to take in, and from when.
pub const REACHING_BACK: Table<u64, Time> = Table::new(b'B');
/// By incident and log entry.
pub const INCIDENT_REPORTS: Table<(u64, u64), Candidate> = Table::new(b'I');
/// By the counter whose incident could take them in, their time and their log entry.
pub const CANDIDATES: Table<(Counter, (Time, u64)), Candidate> = Table::new(b'C');
/// By counter and day.
pub const COUNTS: Table<(Counter, u64), DayCounts> = Table::new(b'N');

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    pub last_event: u64,
    pub suppressed: u64,
    pub held: u64,
    pub retries: u64,
    pub dead_letters: u64,
    /// What the strangers' day files are charged.
    pub stranger_bytes: u64,
    /// What the copies of sent mail take.
    #[serde(default)]
    pub copy_bytes: u64,
}

pub type ScheduleKey = (Time, (TextHash, Address));

pub type TallyKey = ((u64, u8), Option<Scope>);
pub type RateKey = ((Grouping, u64), Group);

/// The retries that wait for the relay come first on the schedule, before this time.
pub const AFTER_RESENDING: Time = Time::from_millis(1);

pub fn schedule_key(address: &Address, message: &Tracked) -> ScheduleKey {
    let time = if message.phase == Phase::Resending { Time::default() } else { message.due_at };
    (time, (message.first_id, address.clone()))
}

/// Where the copy of a message to one recipient is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeptCopy {
    pub raw_id: RawId,
    pub kept_at: Time,
    /// The envelope sender, as the application gave it.
    pub sender: String,
    /// Tells the same message from another that reuses its Message-ID.
    pub identity: TextHash,
}

/// A retry with all that its event needs, so that it does not depend on how long the log is kept.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scheduled {
    pub address: Address,
    pub message: TextHash,
    pub attempt: u32,
    pub due_at: Time,
    pub finding: Finding,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    pub at: Time,
    /// The entry, while the report is held or after it was discarded.
    pub held_as: Option<u64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct DayFileSize {
    pub day_file: DayFile,
    pub length: u64,
    /// Against the strangers' budget.
    pub charged: u64,
}

/// How far a webhook endpoint has got.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Every event up to this one is done with, or in `set_aside`.
    pub after: u64,
    pub set_aside: BTreeSet<u64>,
    pub skipped: u64,
    pub last_error: Option<String>,
    /// Makes its `webhook-id`s differ from those of any other installation.
    pub salt: u64,
    /// Where the events start that wait until no incident can reach back to them, if that is before `after`.
    #[serde(default)]
    pub delayed_after: Option<u64>,
    /// It has failed several times in a row.
    #[serde(default)]
    pub is_failing: bool,
}
