//! What is remembered of one address: all that policy needs to decide on its next report.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use utoipa::ToSchema;

use super::entry::{Effect, Evidence};
use super::report::{Class, Reason, Verdict};
use super::time::Time;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Read it through [`History::suppression_at`]: it may have run out.
    pub suppression: Option<Suppression>,
    pub released_at: Option<Time>,
    /// The first failure of each message that was the recipient's fault, oldest first.
    pub soft_failures: Vec<SoftFailure>,
    pub messages: Vec<Tracked>,
    /// The newest log entry on this address. Each entry names the one before it.
    pub last_entry: Option<u64>,
    #[serde(default)]
    pub allowance: Option<Allowance>,
    #[serde(default)]
    pub unconfirmed: Option<Unconfirmed>,
}

impl History {
    pub fn suppression_at(&self, now: Time) -> Option<&Suppression> {
        self.suppression.as_ref().filter(|suppression| suppression.until.is_none_or(|until| now < until))
    }

    /// The messages with a retry on the schedule.
    pub fn waiting(&self) -> impl Iterator<Item = &Tracked> {
        self.messages.iter().filter(|message| message.phase == Phase::Waiting)
    }
}

/// Carries its own evidence, because it outlives the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suppression {
    pub source: Source,
    /// A [`Reason`], or the words of an operator or an imported list.
    pub reason: String,
    pub since: Time,
    pub until: Option<Time>,
    pub verdict: Option<Verdict>,
    pub evidence: Option<Evidence>,
    pub note: Option<String>,
    /// It lapses at `until`, unless a later bounce confirms it.
    #[serde(default)]
    pub provisional: bool,
    /// The id of the incident that caused it.
    #[serde(default)]
    pub incident: Option<u64>,
}

impl Suppression {
    /// One that no report backs.
    pub fn stated(source: Source, reason: String, since: Time, note: Option<String>) -> Self {
        let (until, verdict, evidence, provisional, incident) = Default::default();
        Self { source, reason, since, until, verdict, evidence, note, provisional, incident }
    }

    pub fn as_effect(&self) -> Effect {
        Effect::Suppressed { reason: self.reason.clone(), until: self.until, provisional: self.provisional }
    }
}

/// The first hard bounce that suppressed only provisionally. It outlasts that suppression, for a later one to confirm.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unconfirmed {
    pub at: Time,
    /// The id of its incident. Without one, it was the domain that was not found.
    pub incident: Option<u64>,
}

/// What caused a suppression. The weakest is first, and a stronger cause replaces a weaker one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, Display, EnumString, VariantNames, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    SoftHistory,
    Bounce,
    Import,
    Manual,
    Complaint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SoftFailure {
    pub at: Time,
    pub message: TextHash,
}

/// Stands for a Message-ID or a subject, which keeps a history small whatever their length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TextHash(pub u64);

impl TextHash {
    pub fn of(text: &str) -> Self {
        let mut digest = [0; 8];
        blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut digest);
        Self(u64::from_be_bytes(digest))
    }
}

/// A message to this address that bounced soft.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    /// Its Message-ID when it first failed.
    pub first_id: TextHash,
    /// Its Message-ID when it last failed.
    pub id: TextHash,
    pub subject: TextHash,
    /// The attempt that comes next.
    pub attempt: u32,
    /// How many Message-IDs in a row have each failed after a retry of the one before.
    pub run: u32,
    pub reason: Reason,
    pub due_at: Time,
    pub phase: Phase,
    /// When it was first sent.
    #[serde(default)]
    pub sent_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// On the schedule.
    Waiting,
    /// The application was told to send it again.
    Fired,
    /// Its report was replayed after the retry would have been due.
    Lapsed,
    /// A dead letter, or cancelled: no further failure brings a retry.
    Closed,
}

/// What an address has used of one day's allowance of reports from outside.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    pub day: u32,
    pub reports: u32,
    pub bytes: u64,
    pub classes: Vec<Class>,
}
