//! Counting a message's attempts, and deciding between another one and a dead letter.
//!
//! Many applications resend under a new Message-ID, and such a copy looks like any other new message. So each id gets
//! its own attempts. A loop shows as a run of new ids that each fail after a retry of the one before, and is ended.

use std::time::Duration;

use super::{Case, backoff};
use crate::config::Retry;
use crate::model::{DAY, Effect, Finding, HOUR, History, Phase, TextHash, Time, Tracked, Why};

/// A resent message can wait five days in a queue before it bounces.
const RESEND_WINDOW: Duration = DAY.saturating_mul(6);
/// How soon after a retry a message must have been sent, to be taken for its copy. Some applications resend once a day.
const SAME_SUBJECT_WITHIN: Duration = HOUR.saturating_mul(25);
const OTHER_SUBJECT_WITHIN: Duration = HOUR;
const REMEMBERED_FOR: Duration = DAY.saturating_mul(30);
const MOST_TRACKED: usize = 100;

/// The subject stands in for a Message-ID that the report does not return.
pub fn message_id(Finding { original, .. }: &Finding) -> TextHash {
    TextHash::of(original.message_id.as_deref().or(original.subject.as_deref()).unwrap_or_default())
}

/// The message of `finding`, as if nothing was known of it.
fn untracked(finding: &Finding, at: Time) -> Tracked {
    let subject = finding.original.subject.as_deref().unwrap_or_default();
    let (id, subject, reason) = (message_id(finding), TextHash::of(subject), finding.verdict.reason);
    let sent_at = finding.sent_at.or(Some(at));
    Tracked { first_id: id, id, subject, attempt: 1, run: 0, reason, due_at: at, phase: Phase::Fired, sent_at }
}

pub(super) fn forget_old(history: &mut History, now: Time) {
    history.messages.retain(|message| message.is_waiting() || now.since(message.due_at) <= REMEMBERED_FOR);
}

/// Whether `new`, which failed `at`, may be `known` under another id. An application that reads the schedule can resend
/// before it is told to.
fn may_be_copy(new: &Tracked, known: &Tracked, at: Time) -> bool {
    let within = if new.subject == known.subject { SAME_SUBJECT_WITHIN } else { OTHER_SUBJECT_WITHIN };
    matches!(known.phase, Phase::Fired | Phase::Waiting)
        && (known.due_at..=known.due_at + RESEND_WINDOW).contains(&at)
        && new.sent_at <= Some(known.due_at + within)
}

/// Removes and returns what is known of the message of `finding`.
fn take_known(history: &mut History, finding: &Finding) -> Option<Tracked> {
    let messages = Some(&history.messages).filter(|messages| !messages.is_empty())?;
    let id = message_id(finding);
    let position = messages.iter().position(|known| known.id == id || known.first_id == id)?;
    Some(history.messages.remove(position))
}

/// The same, with what `finding` adds to it.
fn take_updated(history: &mut History, finding: &Finding, at: Time) -> Option<Tracked> {
    let (known, new) = (take_known(history, finding)?, untracked(finding, at));
    let sent_at = known.sent_at.into_iter().chain(new.sent_at).min();
    Some(Tracked { id: new.id, reason: new.reason, sent_at, ..known })
}

/// Removes and returns the message that failed, with the number of the attempt that failed.
pub(super) fn take_failed(case: Case, history: &mut History) -> Tracked {
    take_updated(history, case.finding, case.at).unwrap_or_else(|| {
        let new = untracked(case.finding, case.at);
        // Each retry explains one new id.
        let retried = history.messages.iter_mut().filter(|known| known.run > 0 && may_be_copy(&new, known, case.at));
        let before = retried.max_by_key(|known| (known.subject == new.subject, known.run));
        Tracked { run: before.map_or(0, |known| std::mem::take(&mut known.run)) + 1, ..new }
    })
}

fn is_too_old(message: &Tracked, settings: &Retry, at: Time) -> bool {
    message.sent_at.is_some_and(|sent_at| at.since(sent_at) > settings.max_age)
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
    let (next, effect) = if failed.phase == Phase::Closed {
        (closed, None)
    } else if failed.attempt >= backoff.max_attempts {
        (closed, dead_letter(Why::AttemptsUsedUp))
    } else if is_too_old(&failed, &case.config.retry, case.at) {
        (closed, dead_letter(Why::TooOld))
    } else if failed.run >= backoff.max_attempts.saturating_mul(2) {
        (closed, dead_letter(Why::TooManyRetries))
    } else {
        // A loop under new ids slows down too.
        let delay = backoff::delay(backoff, failed.attempt.max(failed.run / 2), case.chance);
        let (attempt, due_at) = (failed.attempt + 1, case.at + delay);
        // Replayed mail without a date has an earlier `written_at`. It may be of any age, so it is not retried.
        let has_lapsed = case.finding.replayed && (due_at <= case.now || case.finding.written_at < case.at);
        let phase = if has_lapsed { Phase::Lapsed } else { Phase::Waiting };
        (
            Tracked { attempt, run: failed.run.max(1), due_at, phase, ..failed },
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
    let oldest_done = history.messages.iter().position(|message| !message.is_waiting());
    oldest_done.map(|position| history.messages.remove(position)).is_some()
}

/// The message failed in a way that no retry can mend.
pub(super) fn give_up(case: Case, history: &mut History) -> Effect {
    let known = take_known(history, case.finding);
    Effect::DeadLetter { attempt: known.map_or(1, |known| known.attempt), why: Why::NotRetryable }
}

/// The message arrived.
pub(super) fn end(case: Case, history: &mut History) -> Option<Effect> {
    let known = take_known(history, case.finding)?;
    cancelled(usize::from(known.is_waiting()))
}

pub(super) fn cancelled(count: usize) -> Option<Effect> {
    (count > 0).then_some(Effect::RetriesCancelled { count: count as u64 })
}

/// What becomes of a retry that has fallen due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Firing {
    TellApplication,
    /// It stays on the schedule until the relay has taken our copy.
    Resend,
    Resent,
    GiveUp(Why),
}

pub fn fire(message: &mut Tracked, firing: Firing, now: Time) -> Option<Effect> {
    let (attempt, due_at) = (message.attempt, message.due_at.min(now));
    let (phase, effect) = match firing {
        Firing::TellApplication => (Phase::Fired, Some(Effect::RetryDue { attempt, due_at })),
        Firing::Resend => (Phase::Resending, None),
        Firing::Resent => (Phase::Fired, Some(Effect::Resent { attempt })),
        Firing::GiveUp(why) => (Phase::Closed, Some(Effect::DeadLetter { attempt: attempt - 1, why })),
    };
    *message = Tracked { phase, due_at: now, ..*message };
    effect
}

pub fn cancel(message: &mut Tracked, now: Time) -> Effect {
    *message = Tracked { phase: Phase::Closed, due_at: now, ..*message };
    Effect::RetriesCancelled { count: 1 }
}

/// Schedules one more attempt of a dead letter for now, or says why not. `case` is the report that made it one.
pub fn revive(case: Case, history: &mut History, last_attempt: u32) -> Result<Effect, Why> {
    let mut changed = history.clone();
    let known = take_updated(&mut changed, case.finding, case.at).unwrap_or_else(|| untracked(case.finding, case.at));
    if history.suppression_at(case.now).is_some() {
        return Err(Why::AddressSuppressed);
    } else if is_too_old(&known, &case.config.retry, case.now) {
        return Err(Why::TooOld);
    } else if !make_room(&mut changed) {
        return Err(Why::TooManyRetries);
    }
    let (attempt, due_at) = (last_attempt + 1, case.now);
    changed.messages.push(Tracked { attempt, run: 1, due_at, phase: Phase::Waiting, ..known });
    *history = changed;
    Ok(Effect::RetryScheduled { attempt, due_at })
}
