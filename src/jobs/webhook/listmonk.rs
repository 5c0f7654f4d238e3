//! The `listmonk` format: its `POST /webhooks/bounce`.
//!
//! listmonk blocklists on one hard bounce or complaint, and can on a count of soft ones. So it is told only what
//! counts against the address here too.

use serde_json::json;

use super::post::Request;
use crate::app::App;
use crate::config::CAMPAIGN_HEADER;
use crate::model::{Class, Effect, Entry, Event, FoundIn};
use crate::policy;
use crate::store::{HISTORIES, Read, Result};

/// `event` is that of an applied report.
pub fn request(app: &App, entry: &Entry, event: &Event) -> Result<Option<Request>> {
    let (Some(address), Some(finding)) = (&entry.address, &entry.finding) else { return Ok(None) };
    let verdict = &finding.verdict;
    let counts = match verdict.class {
        // Its first reading may have been counted already.
        Class::Soft => {
            policy::counts_against_address(finding, address, &app.config)
                && !entry.effects.contains(&Effect::Reclassified)
        }
        class => class.suppresses(),
    };
    let is_spared = app.config.allows(address) || entry.effects.iter().any(|one| matches!(one, Effect::Spared(_)));
    if !counts || !entry.is_applied() || is_spared || finding.found_in == FoundIn::Guess {
        return Ok(None);
    }
    // As the history stands now: the address may have been released while listmonk was away.
    let history = app.store.get(HISTORIES, address)?.unwrap_or_default();
    if policy::predates_release(finding.written_at, &history, app.now()) {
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
