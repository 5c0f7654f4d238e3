//! What became of a message, for the log and for whoever handed it in.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};
use utoipa::ToSchema;

use crate::app::Counters;
use crate::model::{Address, Class, Doubt, Effect, Evidence, Finding, Kind, Reason, Verdict};

/// Why a message was not stored. Each text is ours and one line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Refusal {
    /// The store or DNS failed; the sender should try again.
    #[error("{0}")]
    Unavailable(Cow<'static, str>),
    /// The disk reserve or the strangers' budget is reached; the sender should try again.
    #[error("{0}")]
    NoRoom(Cow<'static, str>),
    /// The message is past a limit on its structure, and always will be.
    #[error("{0}")]
    PastLimit(String),
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub kind: Kind,
    /// All of it had been counted before.
    pub duplicate: bool,
    pub recipients: Vec<Settled>,
    /// The recipients beyond these, which are held together.
    pub more_held: u64,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Settled {
    pub address: Address,
    pub class: Class,
    pub reason: Reason,
    pub rule: String,
    pub evidence: Evidence,
    pub outcome: Outcome,
    pub held_because: Option<String>,
    pub to_verify: Option<String>,
}

/// The most notable effect of a report on an address, least notable first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, Display, IntoStaticStr, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Duplicate,
    Recorded,
    Held,
    Discarded,
    RetryScheduled,
    RetryCancelled,
    DeadLetter,
    Spared,
    Released,
    Suppressed,
}

impl Outcome {
    pub fn of(effects: &[Effect]) -> Self {
        let outcomes = effects.iter().map(|effect| match effect {
            Effect::Held => Self::Held,
            Effect::Discarded => Self::Discarded,
            Effect::RetryScheduled { .. } => Self::RetryScheduled,
            // Only `reclassify` says this. A new success notice that cancels a retry is `recorded`, like any other.
            Effect::RetriesCancelled { .. } if effects.first() != Some(&Effect::Reported) => Self::RetryCancelled,
            Effect::DeadLetter { .. } => Self::DeadLetter,
            Effect::Spared(_) => Self::Spared,
            Effect::Released(_) => Self::Released,
            Effect::Suppressed { .. } => Self::Suppressed,
            _ => Self::Recorded,
        });
        outcomes.max().unwrap_or(Self::Duplicate)
    }
}

impl Settled {
    pub fn new(address: Address, Finding { verdict, evidence, doubt, .. }: Finding, effects: &[Effect]) -> Self {
        let outcome = Outcome::of(effects);
        let (Verdict { class, reason, rule, .. }, doubt) = (verdict, doubt.filter(|_| outcome == Outcome::Held));
        let (held_because, to_verify) = (doubt.as_ref().map(Doubt::to_string), doubt.as_ref().map(Doubt::remedy));
        Self { address, class, reason, rule, evidence, outcome, held_because, to_verify }
    }
}

impl Receipt {
    /// One for each recipient, or one for mail that reports on nobody.
    pub fn outcomes(&self) -> impl Iterator<Item = &'static str> {
        let of_the_mail = self.recipients.is_empty().then_some(if self.duplicate { "duplicate" } else { "kept" });
        self.recipients.iter().map(|settled| settled.outcome.into()).chain(of_the_mail)
    }

    pub fn count(&self, counters: &Counters) {
        let classes = self.recipients.iter().map(|settled| settled.class.into()).chain(["none"]);
        classes.zip(self.outcomes()).for_each(|(class, outcome)| counters.count_report(class, outcome));
    }

    /// One line for each recipient, or one for mail that reports on nobody.
    pub fn log(&self, peer: IpAddr) {
        if self.recipients.is_empty() {
            tracing::info!(%peer, kind = %self.kind, outcome = self.outcomes().next(), "mail");
        }
        for Settled { address, class, reason, rule, evidence, outcome, held_because, to_verify } in &self.recipients {
            if *outcome == Outcome::Held {
                tracing::warn!(%peer, %address, %class, %reason, %rule, %outcome, held_because, to_verify, "report");
            } else {
                tracing::info!(%peer, %address, %class, %reason, %rule, %evidence, %outcome, "report");
            }
        }
        if self.more_held > 0 {
            tracing::warn!(%peer, count = self.more_held, "more recipients of that report are held");
        }
    }
}
