//! The rule that suppresses, for a while, an address that keeps failing through its own fault, but never hard.

use super::symptom::is_our_fault;
use super::{Case, is_spared_as_forward, predates_release};
use crate::config::{Config, SuppressionSettings};
use crate::model::{Address, Class, DAY, Finding, History, Reason, SoftFailure, Suppression, TextHash, Time, Verdict};

/// Besides those that a run needs.
const MOST_REMEMBERED: usize = 32;

/// Remembers the failure. If it completes the pattern, returns the end of the suppression that is due.
pub fn note_failure(case: Case, history: &mut History, message: impl FnOnce() -> TextHash) -> Option<Time> {
    if !counts_against_address(case.finding, case.address, case.config)
        || predates_release(case.finding.written_at, history, case.now)
        || history.suppression_at(case.now).is_some()
    {
        return None;
    }
    let (failures, message, settings) = (&mut history.soft_failures, message(), &case.config.suppression);
    if failures.iter().all(|failure| failure.message != message || failure.at.distance(case.at) > settings.run_gap) {
        // An archive can be replayed in any order.
        let position = failures.partition_point(|failure| failure.at <= case.at);
        failures.insert(position, SoftFailure { at: case.at, message });
    }
    // Those that are too old or in the future are passed over and not dropped, since the clock may be wrong.
    let past = &failures[..failures.partition_point(|failure| failure.at <= case.now + DAY)];
    let run = past.chunk_by(|one, next| next.at.since(one.at) <= settings.run_gap).next_back()?;
    let (latest, least) = (run.last()?.at, usize::from(settings.run_messages.get()));
    let span = latest.since(run.first()?.at);
    let (is_complete, has_older) = (run.len() >= least && span >= settings.run_span, run.len() < past.len());
    if failures.len() > MOST_REMEMBERED + least {
        failures.remove(if has_older { 0 } else { MOST_REMEMBERED / 2 });
    }
    // A suppression that is shorter than the run could end before the next mailing.
    Some(latest + span.max(settings.run_suppresses_for)).filter(|&until| is_complete && until > case.now)
}

/// Whether this failure can have been one of the run. No run is longer than the suppression that it brings.
pub fn can_be_part(case: Case, &Suppression { since, until, .. }: &Suppression) -> bool {
    let until = until.unwrap_or(since);
    let latest = since.max(until - case.config.suppression.run_suppresses_for);
    is_recipients_failure(&case.finding.verdict) && (since - until.since(since)..=latest).contains(&case.at)
}

pub fn forget_old(history: &mut History, settings: &SuppressionSettings, now: Time) {
    if history.soft_failures.last().is_some_and(|latest| now.since(latest.at) > settings.run_gap) {
        history.soft_failures.clear();
    }
}

/// Whether the report counts towards the run of failures.
pub fn counts_against_address(finding: &Finding, address: &Address, config: &Config) -> bool {
    is_recipients_failure(&finding.verdict)
        && !is_spared_as_forward(finding, address, config)
        && !is_our_fault(address, finding)
}

/// Greylisting, rate limits and deferred blocks are about the sender.
pub fn is_recipients_failure(verdict: &Verdict) -> bool {
    use Reason::{ConnectionFailed, Expired, MailboxFull, PossiblyDead};
    let is_theirs = matches!(verdict.reason, MailboxFull | ConnectionFailed | Expired | PossiblyDead);
    matches!(verdict.class, Class::Soft | Class::Unknown) && (is_theirs || verdict.reason.class() == Class::Hard)
}
