//! Counting a message's attempts, and deciding between another one and a dead letter.
//!
//! Many applications resend under a new Message-ID. A failure with the subject of a retry that has fallen due is
//! therefore that retry's. If even the subject changes, only the run of failures shows a loop, and ends it.

use std::time::Duration;

use super::{Case, backoff};
use crate::model::{DAY, Effect, Finding, HOUR, History, Phase, TextHash, Time, Tracked, Why};

/// A resent message can wait five days in a queue before it bounces.
const RESEND_WINDOW: Duration = DAY.saturating_mul(6);
/// An application that reads the schedule can resend before it is told to.
const UNTOLD_RESEND_WINDOW: Duration = HOUR;
const REMEMBERED_FOR: Duration = DAY.saturating_mul(30);
const MOST_TRACKED: usize = 100;

/// The subject stands in for a Message-ID that the report does not return.
pub(super) fn message_id(Finding { original, .. }: &Finding) -> TextHash {
    TextHash::of(original.message_id.as_deref().or(original.subject.as_deref()).unwrap_or_default())
}

/// The message of `finding`, as if nothing was known of it.
fn untracked(finding: &Finding, at: Time) -> Tracked {
    let subject = finding.original.subject.as_deref().unwrap_or_default();
    let (id, subject, reason) = (message_id(finding), TextHash::of(subject), finding.verdict.reason);
    Tracked { first_id: id, id, subject, attempt: 1, run: 0, reason, due_at: at, phase: Phase::Fired }
}

pub(super) fn forget_old(history: &mut History, now: Time) {
    history.messages.retain(|message| message.phase == Phase::Waiting || now.since(message.due_at) <= REMEMBERED_FOR);
}

fn may_be_resent(message: &Tracked, at: Time) -> bool {
    let window = match message.phase {
        Phase::Fired => RESEND_WINDOW,
        Phase::Waiting => UNTOLD_RESEND_WINDOW,
        Phase::Lapsed | Phase::Closed => return false,
    };
    (message.due_at..=message.due_at + window).contains(&at)
}

/// Removes and returns what is known of the message of `finding`.
fn take_known(history: &mut History, finding: &Finding, at: Time) -> Option<Tracked> {
    let messages = Some(&history.messages).filter(|messages| !messages.is_empty())?;
    let new = untracked(finding, at);
    let by_id = messages.iter().position(|known| known.id == new.id || known.first_id == new.id);
    let by_subject = || messages.iter().position(|known| known.subject == new.subject && may_be_resent(known, at));
    let position = by_id.or_else(by_subject)?;
    Some(history.messages.remove(position))
}

/// Removes and returns the message that failed, with the number of the attempt that failed.
pub(super) fn take_failed(case: Case, history: &mut History) -> Tracked {
    let new = untracked(case.finding, case.at);
    if let Some(known) = take_known(history, case.finding, case.at) {
        return Tracked { id: new.id, reason: new.reason, ..known };
    }
    let fired =
        history.messages.iter_mut().filter(|known| known.phase == Phase::Fired && may_be_resent(known, case.at));
    let run = fired.max_by_key(|known| known.run).map_or(0, |known| std::mem::take(&mut known.run));
    Tracked { run, ..new }
}

/// Schedules the next attempt of a message that failed softly, or gives it up.
pub(super) fn follow_up(case: Case, history: &mut History, failed: Tracked) -> Option<Effect> {
    let backoff = case.config.retry.backoff(failed.reason);
    let dead_letter = |why| Some(Effect::DeadLetter { attempt: failed.attempt, why });
    if history.suppression_at(case.now).is_some() {
        return dead_letter(Why::AddressSuppressed);
    }
    if !make_room(history) {
        return dead_letter(Why::TooManyRetries);
    }
    let closed = Tracked { phase: Phase::Closed, due_at: case.at, ..failed };
    let run = failed.run + 1;
    let (next, effect) = if failed.phase == Phase::Closed {
        (closed, None)
    } else if failed.attempt >= backoff.max_attempts {
        (closed, dead_letter(Why::AttemptsUsedUp))
    } else if run >= backoff.max_attempts.saturating_mul(2) {
        (closed, dead_letter(Why::TooManyRetries))
    } else {
        let (attempt, due_at) = (failed.attempt + 1, case.at + backoff::delay(backoff, failed.attempt, case.chance));
        // Replayed mail without a date has an earlier `written_at`. It may be of any age, so it is not retried.
        let has_lapsed = case.finding.replayed && (due_at <= case.now || case.finding.written_at < case.at);
        let phase = if has_lapsed { Phase::Lapsed } else { Phase::Waiting };
        (
            Tracked { attempt, run, due_at, phase, ..failed },
            (!has_lapsed).then_some(Effect::RetryScheduled { attempt, due_at }),
        )
    };
    history.messages.push(next);
    effect
}

/// False if the address has the most messages already, and all are waiting.
fn make_room(history: &mut History) -> bool {
    if history.messages.len() < MOST_TRACKED {
        return true;
    }
    let oldest_done = history.messages.iter().position(|message| message.phase != Phase::Waiting);
    oldest_done.map(|position| history.messages.remove(position)).is_some()
}

/// The message failed in a way that no retry can mend.
pub(super) fn give_up(case: Case, history: &mut History) -> Effect {
    let known = take_known(history, case.finding, case.at);
    Effect::DeadLetter { attempt: known.map_or(1, |known| known.attempt), why: Why::NotRetryable }
}

/// The message arrived.
pub(super) fn end(case: Case, history: &mut History) -> Option<Effect> {
    let known = take_known(history, case.finding, case.at)?;
    cancelled(usize::from(known.phase == Phase::Waiting))
}

pub(super) fn cancelled(count: usize) -> Option<Effect> {
    (count > 0).then_some(Effect::RetriesCancelled { count: count as u64 })
}

/// Takes a waiting message off the schedule: the application is to send it now, unless that is pointless by now.
pub fn fire(message: &mut Tracked, now: Time, stale_after: Option<Duration>) -> Effect {
    let Tracked { attempt, due_at, .. } = *message;
    message.due_at = now;
    if stale_after.is_some_and(|stale_after| now.since(due_at) > stale_after) {
        message.phase = Phase::Closed;
        return Effect::DeadLetter { attempt: attempt - 1, why: Why::Overdue };
    }
    message.phase = Phase::Fired;
    Effect::RetryDue { attempt, due_at: due_at.min(now) }
}

pub fn cancel(message: &mut Tracked, now: Time) -> Effect {
    *message = Tracked { phase: Phase::Closed, due_at: now, ..*message };
    Effect::RetriesCancelled { count: 1 }
}

/// Schedules one more attempt of a dead letter for `now`. `None` if the address can take none.
pub fn revive(history: &mut History, finding: &Finding, last_attempt: u32, now: Time) -> Option<Effect> {
    let known = take_known(history, finding, now).unwrap_or_else(|| untracked(finding, now));
    (history.suppression_at(now).is_none() && make_room(history)).then(|| {
        let attempt = last_attempt + 1;
        history.messages.push(Tracked { attempt, run: 0, due_at: now, phase: Phase::Waiting, ..known });
        Effect::RetryScheduled { attempt, due_at: now }
    })
}
