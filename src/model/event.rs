//! The ordered log, as people and programs read it: each effect of an [`Entry`] is an event with the entry's details.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};
use utoipa::ToSchema;

use super::address::{Address, Domain};
use super::alert::Alert;
use super::doubt::{Doubt, HOW_TO_VERIFY};
use super::entry::{Effect, Entry, Evidence, Finding, Why};
use super::incident::IncidentKind;
use super::report::{Class, FoundIn, Kind};
use super::scope::Scope;
use super::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantNames)]
#[serde(try_from = "String", into = "&str")]
pub enum EventType {
    #[strum(serialize = "report.hard")]
    Hard,
    #[strum(serialize = "report.soft")]
    Soft,
    #[strum(serialize = "report.block")]
    Block,
    #[strum(serialize = "report.unknown")]
    Unknown,
    #[strum(serialize = "report.delayed")]
    Delayed,
    #[strum(serialize = "report.delivered")]
    Delivered,
    #[strum(serialize = "report.complaint")]
    Complaint,
    #[strum(serialize = "report.held")]
    Held,
    #[strum(serialize = "report.discarded")]
    Discarded,
    #[strum(serialize = "report.reclassified")]
    Reclassified,
    #[strum(serialize = "report.withdrawn")]
    Withdrawn,
    #[strum(serialize = "mail.kept")]
    Kept,
    #[strum(serialize = "address.suppressed")]
    Suppressed,
    #[strum(serialize = "address.spared")]
    Spared,
    #[strum(serialize = "address.released")]
    Released,
    #[strum(serialize = "address.forgotten")]
    Forgotten,
    #[strum(serialize = "retry.scheduled")]
    RetryScheduled,
    #[strum(serialize = "retry.due")]
    RetryDue,
    #[strum(serialize = "retry.sent")]
    RetrySent,
    #[strum(serialize = "retry.cancelled")]
    RetryCancelled,
    #[strum(serialize = "retry.dead")]
    DeadLetter,
    #[strum(serialize = "list.imported")]
    Imported,
    #[strum(serialize = "keys.rotated")]
    KeysRotated,
    #[strum(serialize = "incident.started")]
    IncidentStarted,
    #[strum(serialize = "incident.ended")]
    IncidentEnded,
    #[strum(serialize = "alert.raised")]
    Alert,
}

impl TryFrom<String> for EventType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map_err(|_| format!("unknown event type {name:?}, expected one of {}", Self::VARIANTS.join(", ")))
    }
}

impl From<Class> for EventType {
    fn from(class: Class) -> Self {
        match class {
            Class::Hard => Self::Hard,
            Class::Soft => Self::Soft,
            Class::Block => Self::Block,
            Class::Unknown => Self::Unknown,
            Class::Delayed => Self::Delayed,
            Class::Delivered => Self::Delivered,
            Class::Complaint => Self::Complaint,
        }
    }
}

/// One thing that happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Rises with every event, and is never used again.
    pub id: u64,
    pub r#type: EventType,
    pub at: Time,
    pub address: Option<Address>,
    #[serde(flatten)]
    pub details: Details,
}

impl Event {
    /// Whether it is about an unverified report that was not applied.
    pub fn is_hearsay(&self) -> bool {
        use EventType::{Discarded, Held, Reclassified, Withdrawn};
        matches!(self.r#type, Held | Discarded | Reclassified | Withdrawn)
            && self.details.evidence == Some(Evidence::Unverified)
    }
}

/// Fields that do not apply to an event's type are left out.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Details {
    pub kind: Option<Kind>,
    pub class: Option<Class>,
    pub reason: Option<String>,
    pub status: Option<String>,
    pub diagnostic: Option<String>,
    pub rule: Option<String>,
    pub remote_server: Option<String>,
    pub reporting_server: Option<String>,
    pub found_in: Option<FoundIn>,
    pub forwarded_to: Option<Address>,
    pub evidence: Option<Evidence>,
    pub held_because: Option<String>,
    pub to_verify: Option<String>,
    pub replayed: Option<bool>,
    pub message_id: Option<String>,
    pub subject: Option<String>,
    pub sender: Option<String>,
    pub envelope_id: Option<String>,
    pub list_id: Option<String>,
    pub headers: Option<BTreeMap<String, String>>,
    pub campaign: Option<String>,
    pub scope: Option<Scope>,
    pub attempt: Option<u32>,
    pub resent: Option<bool>,
    pub due_at: Option<Time>,
    pub until: Option<Time>,
    pub provisional: Option<bool>,
    pub incident: Option<u64>,
    pub incident_kind: Option<IncidentKind>,
    pub provider: Option<Domain>,
    pub why: Option<Why>,
    pub count: Option<u64>,
    pub by: Option<String>,
    pub note: Option<String>,
    pub alerts: Option<Vec<Alert>>,
    pub text: Option<String>,
}

impl Details {
    pub fn of_digest(alerts: Vec<Alert>) -> Self {
        let text = alerts.iter().map(Alert::to_string).collect::<Vec<_>>().join("\n");
        Self { alerts: Some(alerts), text: Some(text), ..Self::default() }
    }
}

impl From<Finding> for Details {
    fn from(finding: Finding) -> Self {
        let incident = finding.incident_id();
        let Finding { verdict, original, found_in, forwarded_to, reporting_server, evidence, replayed, .. } = finding;
        Self {
            class: Some(verdict.class),
            reason: Some(verdict.reason.to_string()),
            status: verdict.status,
            diagnostic: Some(verdict.diagnostic),
            rule: Some(verdict.rule),
            remote_server: verdict.remote_server,
            reporting_server,
            found_in: Some(found_in),
            forwarded_to,
            evidence: Some(evidence),
            replayed: Some(replayed),
            message_id: original.message_id,
            subject: original.subject,
            sender: original.sender,
            envelope_id: original.envelope_id,
            list_id: original.list_id,
            headers: Some(original.headers),
            campaign: original.campaign,
            scope: finding.scope,
            incident,
            ..Self::default()
        }
    }
}

impl Entry {
    /// Oldest first.
    pub fn events(&self) -> impl DoubleEndedIterator<Item = Event> {
        self.events_where(|_, _| true)
    }

    /// Chooses by id and type first, because an event's details are costly to copy.
    pub fn events_where(&self, wanted: impl Fn(u64, EventType) -> bool) -> impl DoubleEndedIterator<Item = Event> {
        self.numbered_effects().filter_map(move |(id, effect)| {
            let r#type = self.type_of(effect);
            let event =
                || Event { id, r#type, at: self.at, address: self.address.clone(), details: self.details_of(effect) };
            wanted(id, r#type).then(event)
        })
    }

    fn type_of(&self, effect: &Effect) -> EventType {
        match effect {
            Effect::Reported => self.finding.as_ref().map_or(Class::Unknown, |finding| finding.verdict.class).into(),
            Effect::Held | Effect::RestHeld { .. } => EventType::Held,
            Effect::Discarded => EventType::Discarded,
            Effect::Reclassified => EventType::Reclassified,
            Effect::Withdrawn => EventType::Withdrawn,
            Effect::Kept => EventType::Kept,
            Effect::Suppressed { .. } => EventType::Suppressed,
            Effect::Spared(_) => EventType::Spared,
            Effect::Released(_) => EventType::Released,
            Effect::Forgotten => EventType::Forgotten,
            Effect::RetryScheduled { .. } => EventType::RetryScheduled,
            Effect::RetryDue { .. } => EventType::RetryDue,
            Effect::Resent { .. } => EventType::RetrySent,
            Effect::RetriesCancelled { .. } => EventType::RetryCancelled,
            Effect::DeadLetter { .. } => EventType::DeadLetter,
            Effect::Imported { .. } => EventType::Imported,
            Effect::KeysRotated => EventType::KeysRotated,
            Effect::IncidentStarted(_) => EventType::IncidentStarted,
            Effect::IncidentEnded(_) => EventType::IncidentEnded,
            Effect::Alerted(_) => EventType::Alert,
        }
    }

    fn details_of(&self, effect: &Effect) -> Details {
        let shared = Details {
            kind: self.mail.map(|mail| mail.kind),
            by: self.operator.as_ref().map(|operator| operator.by.clone()),
            note: self.operator.as_ref().and_then(|operator| operator.note.clone()),
            ..self.finding.clone().map(Details::from).unwrap_or_default()
        };
        match *effect {
            Effect::Suppressed { ref reason, until, provisional, ref scope } => {
                let (reason, provisional) = (Some(reason.clone()), provisional.then_some(true));
                Details { reason, until, provisional, scope: scope.clone(), ..shared }
            }
            Effect::IncidentStarted(ref incident) | Effect::IncidentEnded(ref incident) => Details {
                incident: Some(incident.id),
                incident_kind: Some(incident.kind),
                provider: incident.provider.clone(),
                count: incident.ended.then_some(incident.count),
                replayed: Some(incident.replayed),
                ..shared
            },
            Effect::Held => {
                let doubt = self.finding.as_ref().and_then(|finding| finding.doubt.as_ref());
                let to_verify = doubt.map_or(HOW_TO_VERIFY.into(), Doubt::remedy);
                Details { held_because: doubt.map(Doubt::to_string), to_verify: Some(to_verify), ..shared }
            }
            Effect::RestHeld { count } => Details {
                count: Some(count),
                evidence: Some(Evidence::Unverified),
                held_because: Some(format!(
                    "the message of the events before this one names {count} more recipients without evidence"
                )),
                to_verify: Some("see those events; approving this one applies all the rest".into()),
                ..shared
            },
            Effect::Spared(why) => Details { why: Some(why), ..shared },
            Effect::Released(why) => Details { why, scope: self.scope.clone(), ..shared },
            Effect::RetryScheduled { attempt, due_at } | Effect::RetryDue { attempt, due_at } => {
                let resent = matches!(effect, Effect::RetryDue { .. }).then_some(false);
                Details { attempt: Some(attempt), due_at: Some(due_at), resent, ..shared }
            }
            Effect::Resent { attempt } => Details { attempt: Some(attempt), resent: Some(true), ..shared },
            Effect::RetriesCancelled { count } | Effect::Imported { count } => Details { count: Some(count), ..shared },
            Effect::DeadLetter { attempt, why } => Details { attempt: Some(attempt), why: Some(why), ..shared },
            Effect::Alerted(ref alerts) => Details::of_digest(alerts.clone()),
            _ => shared,
        }
    }
}
