//! The rule that suppresses, for a while, an address that keeps failing through its own fault, but never hard.

use std::time::Duration;

use super::{Case, is_spared_as_forward, predates_release};
use crate::config::Config;
use crate::model::{Address, Class, DAY, Finding, History, Reason, SoftFailure, Suppression, TextHash, Time, Verdict};

const MESSAGES: usize = 3;
const SHORTEST_SPAN: Duration = DAY.saturating_mul(14);
pub const WINDOW: Duration = DAY.saturating_mul(60);
const SUPPRESSED_FOR: Duration = DAY.saturating_mul(30);
const MOST_REMEMBERED: usize = 32;

/// Remembers the failure. If it completes the pattern, returns the end of the suppression that is due.
pub fn note_failure(case: Case, history: &mut History, message: impl FnOnce() -> TextHash) -> Option<Time> {
    if !counts_against_address(case.finding, case.address, case.config)
        || predates_release(case.finding.written_at, history, case.now)
        || history.suppression_at(case.now).is_some()
    {
        return None;
    }
    let (failures, message) = (&mut history.soft_failures, message());
    if failures.iter().all(|failure| failure.message != message || failure.at.distance(case.at) > WINDOW) {
        // An archive can be replayed in any order.
        let position = failures.partition_point(|failure| failure.at <= case.at);
        failures.insert(position, SoftFailure { at: case.at, message });
    }
    // Those that are too old or in the future are passed over and not dropped, since the clock may be wrong.
    let past = &failures[..failures.partition_point(|failure| failure.at <= case.now + DAY)];
    let latest = past.last()?.at;
    let too_old = past.partition_point(|failure| latest.since(failure.at) > WINDOW);
    let is_pattern = past.len() - too_old >= MESSAGES && latest.since(past[too_old].at) >= SHORTEST_SPAN;
    if failures.len() > MOST_REMEMBERED {
        failures.remove(if too_old > 0 { 0 } else { MOST_REMEMBERED / 2 });
    }
    Some(latest + SUPPRESSED_FOR).filter(|&until| is_pattern && until > case.now)
}

/// Whether this failure can have been one of those that completed the pattern.
pub fn can_be_part(case: Case, suppression: &Suppression) -> bool {
    let latest = suppression.until.map_or(suppression.since, |until| until - SUPPRESSED_FOR);
    is_recipients_failure(&case.finding.verdict) && (latest - WINDOW..=latest).contains(&case.at)
}

pub fn forget_old(history: &mut History, now: Time) {
    history.soft_failures.retain(|failure| now.since(failure.at) <= WINDOW);
}

/// Whether the report counts towards the run of failures.
pub fn counts_against_address(finding: &Finding, address: &Address, config: &Config) -> bool {
    is_recipients_failure(&finding.verdict) && !is_spared_as_forward(finding, address, config)
}

/// Greylisting, rate limits and deferred blocks are about the sender.
pub fn is_recipients_failure(verdict: &Verdict) -> bool {
    use Reason::{ConnectionFailed, Expired, MailboxFull, PossiblyDead};
    let is_theirs = matches!(verdict.reason, MailboxFull | ConnectionFailed | Expired | PossiblyDead);
    matches!(verdict.class, Class::Soft | Class::Unknown) && (is_theirs || verdict.reason.class() == Class::Hard)
}
