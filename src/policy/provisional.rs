//! How long a hard bounce suppresses.
//!
//! In an incident, or if the domain was not found, the bounce may be somebody's outage. It then suppresses only
//! provisionally, until another bounce some days later confirms it.

use super::incidents::BASELINE;
use super::symptom::Symptom;
use super::{Case, from_report};
use crate::model::{History, Source, Suppression, Time, Unconfirmed};

/// The suppression that a hard bounce calls for. It remembers the bounce if that needs to be confirmed.
pub fn for_hard_bounce(case: Case, history: &mut History) -> Suppression {
    let settings = &case.config.suppression;
    let is_not_found = Symptom::of(case.finding) == Some(Symptom::NotFound);
    let incident = case.finding.incident;
    let earlier = history.unconfirmed.filter(|earlier| {
        // A bounce during a new incident proves as little as the first one did.
        let is_new_incident =
            incident.is_some_and(|incident| incident.started_at >= earlier.at + settings.confirm_after);
        earlier.incident.is_none() == is_not_found && earlier.at.distance(case.at) <= BASELINE && !is_new_incident
    });
    let incident = case.finding.incident_id();
    let first = match earlier {
        Some(earlier) if earlier.at.distance(case.at) >= settings.confirm_after => return lasting(case),
        Some(earlier) => Unconfirmed { at: earlier.at.min(case.at), incident: incident.or(earlier.incident) },
        None if is_not_found || incident.is_some() => Unconfirmed { at: case.at, incident },
        None => return lasting(case),
    };
    history.unconfirmed = Some(first);
    let until = if is_not_found { first.at + settings.confirm_after } else { case.at + settings.provisional_for };
    Suppression { until: Some(until), provisional: true, incident: first.incident, ..from_report(case, Source::Bounce) }
}

/// The suppression of a hard bounce that is beyond doubt.
pub fn lasting(case: Case) -> Suppression {
    let until = case.config.suppression.hard_expiry.map(|expiry| case.at + expiry);
    Suppression { until, incident: case.finding.incident_id(), ..from_report(case, Source::Bounce) }
}

pub fn forget_old(history: &mut History, now: Time) {
    history.unconfirmed.take_if(|first| now.since(first.at) > BASELINE);
}
