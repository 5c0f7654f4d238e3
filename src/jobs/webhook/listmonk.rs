//! The `listmonk` format: its `POST /webhooks/bounce`.
//!
//! listmonk blocklists on one hard bounce or complaint, and can on a count of soft ones. So it is told only what
//! counts against the address here too. It cannot undo that, so a hard bounce waits until it is final.

use serde_json::json;

use super::post::Request;
use crate::app::App;
use crate::config::CAMPAIGN_HEADER;
use crate::model::{Class, Effect, Entry, Event, EventType, FoundIn, Source, Suppression, Time};
use crate::policy::{self, incidents};
use crate::store::{HISTORIES, Read, Result};

/// Whether an incident can no longer reach back to what happened then. The clock may have been wrong, either way.
pub fn is_out_of_reach(app: &App, then: Time) -> bool {
    app.now().distance(then) >= incidents::reach(&app.config.alerts)
}

/// Whether an operator has made the bounce of this entry final, with `suppress --incident`.
pub fn is_made_final(entry: &Entry) -> bool {
    entry.operator.is_some() && entry.finding.is_some() && entry.mail.is_none()
}

/// `event` is that of an applied report, or of one that was made final.
pub fn request(app: &App, entry: &Entry, event: &Event) -> Result<Option<Request>> {
    let (Some(address), Some(finding)) = (&entry.address, &entry.finding) else { return Ok(None) };
    let verdict = &finding.verdict;
    // As the history stands now: the address may have been released while listmonk was away.
    let history = app.store.get(HISTORIES, address)?.unwrap_or_default();
    let is_final = |suppression: &Suppression| {
        !suppression.provisional && (suppression.until.is_none() || suppression.source == Source::Bounce)
    };
    let standing = history.suppression_at(app.now()).filter(|suppression| is_final(suppression));
    let counts = match verdict.class {
        Class::Hard if event.r#type == EventType::Suppressed => standing.is_some(),
        // If a newer bounce has made it final, that one is told in its turn.
        Class::Hard => standing.is_some_and(|standing| match standing.source {
            Source::Bounce => standing.since <= entry.at,
            _ => finding.incident.is_none(),
        }),
        // Its first reading may have been counted already.
        Class::Soft => {
            policy::counts_against_address(finding, address, &app.config)
                && !entry.effects.contains(&Effect::Reclassified)
        }
        class => class == Class::Complaint,
    };
    let is_spared = app.config.allows(address) && verdict.class != Class::Complaint
        || entry.effects.iter().any(|one| matches!(one, Effect::Spared(_)))
        || policy::predates_release(finding.written_at, &history, app.now());
    if !counts || entry.superseded || is_spared || finding.found_in == FoundIn::Guess {
        return Ok(None);
    }
    let mut body = json!({
        "email": address,
        "type": verdict.class,
        "source": "bouncebox",
        "meta": {
            "event": event.id,
            "reason": verdict.reason,
            "status": verdict.status,
            "diagnostic": verdict.diagnostic,
            "rule": verdict.rule,
        },
    });
    if let Some(campaign) = finding.original.headers.get(CAMPAIGN_HEADER).filter(|campaign| is_uuid(campaign)) {
        body["campaign_uuid"] = json!(campaign);
    }
    Ok(Some(body.into()))
}

/// Anything else from a mail's header could cost the bounce its place in listmonk's database.
fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
