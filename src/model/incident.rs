//! An incident: so many failures together that the fault is probably not the addresses'.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use super::address::Domain;
use super::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum IncidentKind {
    /// One provider calls far more addresses dead than it usually does.
    HardBounces,
    /// Our own server cannot find or reach domains that are there.
    OurFault,
}

/// What an operator has decided about an incident.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Resolution {
    Released,
    MadeFinal,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    /// The id of the event that started it.
    pub id: u64,
    pub kind: IncidentKind,
    /// Null if the fault is ours.
    pub provider: Option<Domain>,
    /// The time of its first report.
    pub since: Time,
    /// The time of its last report.
    pub last_at: Time,
    /// Its reports.
    pub count: u64,
    pub ended: bool,
    /// It was found in an archive, and raises no alert.
    pub replayed: bool,
    pub resolution: Option<Resolution>,
}

impl Incident {
    /// What has happened, as the start of a sentence. Backticks mark what is not prose.
    pub fn in_words(&self) -> String {
        match &self.provider {
            Some(provider) => format!("`{provider}` called far more addresses dead than it usually does"),
            None => "our server could not find or reach other domains, so the fault is ours".into(),
        }
    }

    /// The commands that settle it.
    pub fn advice(&self) -> String {
        let id = self.id;
        let release = format!("`bouncebox release --incident {id} --resend`");
        match self.kind {
            IncidentKind::HardBounces => format!(
                "Its suppressions lapse by themselves. If the addresses are good, {release} lifts them and resends \
                 the lost mail. If the list is stale, `bouncebox suppress --incident {id}` makes them final."
            ),
            IncidentKind::OurFault => format!(
                "Nobody is suppressed for it. Once the resolver and the network work, {release} resends the lost mail."
            ),
        }
    }
}

/// The incident that a report belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartOf {
    pub id: u64,
    pub kind: IncidentKind,
    /// When the incident first passed its threshold.
    pub started_at: Time,
}
