//! What became of a message, for the log and for whoever handed it in.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};
use utoipa::ToSchema;

use crate::address::Address;
use crate::entry::{Effect, Evidence, Finding};
use crate::metrics::Counters;
use crate::report::{Class, Kind, Reason};

pub const HOW_TO_VERIFY: &str = "list your own mail servers in trust.networks, name your signing domain in \
    trust.dkim_domains, or send with `bouncebox return-path`";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub kind: Kind,
    /// All of it had been counted before.
    pub duplicate: bool,
    pub recipients: Vec<Settled>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Settled {
    pub address: Address,
    pub class: Class,
    pub reason: Reason,
    pub rule: String,
    pub evidence: Evidence,
    pub outcome: Outcome,
}

/// The most notable effect of a report on an address, least notable first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Duplicate,
    Recorded,
    Held,
    Discarded,
    RetryScheduled,
    DeadLetter,
    Spared,
    Suppressed,
}

impl Settled {
    pub fn new(address: Address, Finding { verdict, evidence, .. }: Finding, effects: &[Effect]) -> Self {
        let outcomes = effects.iter().map(|effect| match effect {
            Effect::Held => Outcome::Held,
            Effect::Discarded => Outcome::Discarded,
            Effect::RetryScheduled { .. } => Outcome::RetryScheduled,
            Effect::DeadLetter { .. } => Outcome::DeadLetter,
            Effect::Spared(_) => Outcome::Spared,
            Effect::Suppressed { .. } => Outcome::Suppressed,
            _ => Outcome::Recorded,
        });
        let outcome = outcomes.max().unwrap_or(Outcome::Duplicate);
        Self { address, class: verdict.class, reason: verdict.reason, rule: verdict.rule, evidence, outcome }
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
        for Settled { address, class, reason, rule, evidence, outcome } in &self.recipients {
            if *outcome == Outcome::Held {
                tracing::warn!(%peer, %address, %class, %reason, %rule, %outcome, to_verify = HOW_TO_VERIFY, "report");
            } else {
                tracing::info!(%peer, %address, %class, %reason, %rule, %evidence, %outcome, "report");
            }
        }
    }
}
