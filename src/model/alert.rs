//! What a person is told. An alert names no address, so it outlives `forget`; it points to events instead.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::address::Domain;
use super::report::Reason;

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Topic {
    DiskFull,
    DiskLow,
    Blocks,
    /// Messages whose retries were given up.
    DeadLetters,
    HeldReports,
    HardBounces,
    /// Dead letters that were never retried. Every sender has some, so they are counted apart.
    Undeliverable,
}

/// One line of a digest: what has happened on one topic since the last digest that had it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub topic: Topic,
    pub provider: Option<Domain>,
    pub count: u64,
    pub reasons: BTreeMap<Reason, u64>,
    /// The ids of the first few events.
    pub examples: Vec<u64>,
}

impl Alert {
    const EXAMPLES: usize = 3;

    pub fn new(topic: Topic, provider: Option<Domain>) -> Self {
        Self { topic, provider, count: 0, reasons: BTreeMap::new(), examples: Vec::new() }
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        other.reasons.into_iter().for_each(|(reason, count)| *self.reasons.entry(reason).or_default() += count);
        self.examples.extend(other.examples);
        self.examples.truncate(Self::EXAMPLES);
    }
}

/// One sentence on what happened, and one on what to do. Backticks mark what is not prose.
impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons: Vec<String> = self.reasons.iter().map(|(reason, count)| format!("{reason} {count}")).collect();
        let (count, reasons, s) = (self.count, reasons.join(", "), if self.count == 1 { "" } else { "s" });
        let provider = self.provider.as_ref().map_or("", Domain::as_str);
        match self.topic {
            Topic::DiskFull => write!(f, "The disk is nearly full, and mail is being deferred. Free some space."),
            Topic::DiskLow => write!(f, "The disk is low, and mail will soon be deferred. Free some space."),
            Topic::Blocks => write!(
                f,
                "{count} message{s} blocked ({reasons}): the sender has a problem. \
                 See `bouncebox events --type report.block`."
            ),
            Topic::DeadLetters => {
                write!(f, "{count} dead letter{s} with retries given up ({reasons}). See `bouncebox retries --dead`.")
            }
            Topic::HeldReports => {
                write!(f, "{count} report{s} held for lack of evidence, not applied. See `bouncebox events --held`.")
            }
            Topic::HardBounces => write!(
                f,
                "A surge of {count} hard bounce{s} from `{provider}` ({reasons}). \
                 If the provider is at fault, `bouncebox release --domain NAME --since TIME` undoes them."
            ),
            Topic::Undeliverable => {
                write!(f, "{count} dead letter{s} that no retry can mend ({reasons}). See `bouncebox retries --dead`.")
            }
        }
    }
}
