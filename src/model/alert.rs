//! What a person is told. An alert names no address, so it outlives `forget`; it points to events instead.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::address::Domain;
use super::incident::Incident;
use super::report::Reason;

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Topic {
    DiskFull,
    DiskLow,
    Incidents,
    WebhookFailing,
    WebhookBehind,
    ResendStalled,
    ComplaintRate,
    BounceRate,
    Blocks,
    Deferrals,
    /// Messages whose retries were given up.
    DeadLetters,
    HeldReports,
    /// Only in events of format version 1.
    HardBounces,
    /// Only in events of format version 1.
    Undeliverable,
}

impl Topic {
    /// Whether it is about how things stand, and not about things that happened.
    pub fn is_a_state(self) -> bool {
        use Topic::{DiskFull, DiskLow, ResendStalled, WebhookBehind, WebhookFailing};
        matches!(self, DiskFull | DiskLow | WebhookFailing | WebhookBehind | ResendStalled) || self.is_a_rate()
    }

    pub fn is_a_rate(self) -> bool {
        matches!(self, Self::ComplaintRate | Self::BounceRate)
    }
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
    /// The incident that has started or ended.
    #[serde(default)]
    pub incident: Option<Incident>,
    /// The name of the webhook that is in trouble.
    #[serde(default)]
    pub webhook: Option<String>,
    /// For a rate, the recipients that `count` is a share of.
    #[serde(default)]
    pub sent: Option<u64>,
}

impl Alert {
    const EXAMPLES: usize = 3;

    /// One occurrence.
    pub fn new(topic: Topic) -> Self {
        let (provider, reasons, examples, incident, webhook, sent) = Default::default();
        Self { topic, provider, count: 1, reasons, examples, incident, webhook, sent }
    }

    /// About the same trouble, with nothing to tell yet.
    pub fn emptied(&self) -> Self {
        Self { count: 0, reasons: BTreeMap::new(), examples: Vec::new(), ..self.clone() }
    }

    pub fn is_about_the_same(&self, other: &Self) -> bool {
        let stage = |alert: &Self| alert.incident.as_ref().map(|incident| (incident.id, incident.ended));
        (self.topic, &self.provider, &self.webhook, stage(self))
            == (other.topic, &other.provider, &other.webhook, stage(other))
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        other.reasons.into_iter().for_each(|(reason, count)| *self.reasons.entry(reason).or_default() += count);
        self.examples.extend(other.examples);
        self.examples.truncate(Self::EXAMPLES);
        self.incident = other.incident;
    }
}

/// What happened, and what to do. Backticks mark what is not prose.
impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons: Vec<String> = self.reasons.iter().map(|(reason, count)| format!("{reason} {count}")).collect();
        let (count, reasons, s) = (self.count, reasons.join(", "), if self.count == 1 { "" } else { "s" });
        let provider = self.provider.as_ref().map(|provider| format!("`{provider}`")).unwrap_or_default();
        let by = if provider.is_empty() { "" } else { " by " };
        let webhook = self.webhook.as_deref().unwrap_or_default();
        let sent = self.sent.unwrap_or(1);
        let rate = format!("{:.2}% ({count} of {sent} sent)", count as f64 * 100.0 / sent as f64);
        match self.topic {
            Topic::ResendStalled => {
                write!(f, "Retries are waiting because the relay does not take them. The service's log says why.")
            }
            Topic::ComplaintRate => {
                write!(
                    f,
                    "The complaint rate of the last 7 days is {rate}. See `bouncebox stats --by sender --since 7d`."
                )
            }
            Topic::BounceRate => {
                write!(
                    f,
                    "The hard-bounce rate of the last day is {rate}. See `bouncebox stats --by sender --since 1d`."
                )
            }
            Topic::DiskFull => write!(f, "The disk is nearly full, and mail is being deferred. Free some space."),
            Topic::DiskLow => write!(f, "The disk is low, and mail will soon be deferred. Free some space."),
            Topic::Incidents => self.incident.iter().try_for_each(|incident @ Incident { id, count, ended, .. }| {
                let stage = if *ended { format!("has ended (reports: {count})") } else { "has started".into() };
                write!(f, "Incident {id} {stage}: {}. {}", incident.in_words(), incident.advice())
            }),
            Topic::WebhookFailing => {
                write!(f, "The webhook `{webhook}` is failing, and its events are waiting. `bouncebox stats` says why.")
            }
            Topic::WebhookBehind => write!(f, "The webhook `{webhook}` is far behind. See `bouncebox stats`."),
            Topic::Blocks => write!(
                f,
                "{count} message{s} blocked{by}{provider} ({reasons}): the sender has a problem. \
                 See `bouncebox events --type report.block`."
            ),
            Topic::Deferrals => write!(
                f,
                "{count} message{s} deferred by {provider} ({reasons}): send to it more slowly. \
                 See `bouncebox events --type report.soft,report.delayed`."
            ),
            Topic::DeadLetters => {
                write!(f, "{count} dead letter{s} with retries given up ({reasons}). See `bouncebox retries --dead`.")
            }
            Topic::HeldReports => {
                write!(f, "{count} report{s} held for lack of evidence, not applied. See `bouncebox events --held`.")
            }
            Topic::HardBounces => write!(
                f,
                "A surge of {count} hard bounce{s} from {provider} ({reasons}). \
                 If the provider is at fault, `bouncebox release --domain NAME --since TIME` undoes them."
            ),
            Topic::Undeliverable => {
                write!(f, "{count} dead letter{s} that no retry can mend ({reasons}). See `bouncebox retries --dead`.")
            }
        }
    }
}
