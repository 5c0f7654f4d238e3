//! What is remembered of one address: all that policy needs to decide on its next report.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};
use utoipa::ToSchema;

use super::entry::{Effect, Evidence};
use super::report::{Class, Reason, Verdict};
use super::scope::Scope;
use super::time::Time;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// The one for all mail. Read it through [`History::suppression_at`]: it may have run out.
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
    /// At most one for each scope.
    #[serde(default)]
    pub scoped: Vec<Suppression>,
    #[serde(default)]
    pub refused: Option<Refused>,
}

impl History {
    /// The suppression for all mail.
    pub fn suppression_at(&self, now: Time) -> Option<&Suppression> {
        self.suppression.as_ref().filter(|suppression| suppression.holds_at(now))
    }

    /// The one for all mail first. Some may have run out.
    pub fn suppressions(&self) -> impl Iterator<Item = &Suppression> {
        self.suppression.iter().chain(&self.scoped)
    }

    /// Those that stop mail of `scope`. Mail without a scope is stopped by all.
    pub fn suppressions_for(&self, scope: Option<&Scope>, now: Time) -> impl Iterator<Item = &Suppression> {
        let applies = move |own: &Scope| scope.is_none_or(|scope| scope == own);
        self.suppressions().filter(move |one| one.holds_at(now) && one.scope.as_ref().is_none_or(applies))
    }

    /// Takes away the suppressions that are chosen, and says whether there were any.
    pub fn lift(&mut self, is_chosen: impl Fn(&Suppression) -> bool) -> bool {
        let before = self.suppressions().count();
        self.suppression.take_if(|suppression| is_chosen(suppression));
        self.scoped.retain(|suppression| !is_chosen(suppression));
        self.suppressions().count() < before
    }

    /// The messages with a retry on the schedule.
    pub fn waiting(&self) -> impl Iterator<Item = &Tracked> {
        self.messages.iter().filter(|message| message.is_waiting())
    }
}

/// How often the milter or the policy service has stopped mail to the address.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Refused {
    pub count: u64,
    pub last_at: Time,
    /// The envelope sender of the last message. Empty for the null sender.
    pub last_sender: String,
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
    /// The only scope that it applies to.
    #[serde(default)]
    pub scope: Option<Scope>,
}

impl Suppression {
    /// One that no report backs.
    pub fn stated(source: Source, reason: String, since: Time, note: Option<String>) -> Self {
        let (until, verdict, evidence, provisional, incident, scope) = Default::default();
        Self { source, reason, since, until, verdict, evidence, note, provisional, incident, scope }
    }

    pub fn holds_at(&self, now: Time) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    pub fn as_effect(&self) -> Effect {
        let (reason, scope) = (self.reason.clone(), self.scope.clone());
        Effect::Suppressed { reason, until: self.until, provisional: self.provisional, scope }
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

impl Tracked {
    /// Whether its retry is on the schedule.
    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Waiting | Phase::Resending)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// On the schedule.
    Waiting,
    /// It is due, and waits for the relay to take our copy.
    Resending,
    /// It was sent again, or the application was told to.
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
