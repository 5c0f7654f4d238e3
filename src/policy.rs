//! What a trusted report does to an address. A pure function of the report, the history, the settings and the time.

mod backoff;
pub mod correction;
pub mod retries;
mod soft_history;
#[cfg(test)]
mod tests;

pub use self::soft_history::is_the_recipients;
use crate::address::Address;
use crate::config::Config;
use crate::entry::{Effect, Finding, Why};
use crate::history::{History, Source, Suppression};
use crate::report::Class;
use crate::time::{DAY, HOUR, Time};

/// One report on one address, and the circumstances in which it is judged.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub address: &'a Address,
    pub finding: &'a Finding,
    pub config: &'a Config,
    /// When the report counts as having arrived.
    pub at: Time,
    pub now: Time,
    /// A random number from 0 to 1, for jitter.
    pub chance: f64,
}

/// Brings `history` up to date with the report, and says what that made happen.
pub fn apply(case: Case, history: &mut History) -> Vec<Effect> {
    let mut effects = vec![Effect::Reported];
    retries::forget_old(history, case.at);
    match case.finding.verdict.class {
        Class::Hard => {
            let dead_letter = retries::give_up(case, history);
            effects.extend(condemn(case, history, Source::Bounce, None));
            effects.push(dead_letter);
        }
        Class::Complaint => effects.extend(condemn(case, history, Source::Complaint, None)),
        Class::Block | Class::Unknown => effects.push(retries::give_up(case, history)),
        Class::Soft => {
            let failed = retries::take_failed(case, history);
            if let Some(until) = soft_history::note_failure(case, history, failed.first_id) {
                effects.extend(condemn(case, history, Source::SoftHistory, Some(until)));
            }
            effects.extend(retries::follow_up(case, history, failed));
        }
        Class::Delivered => {
            history.soft_failures.clear();
            effects.extend(retries::end(case, history));
        }
        Class::Delayed => {}
    }
    effects
}

/// Suppresses on a report's word, unless an operator has spoken for the address.
fn condemn(case: Case, history: &mut History, source: Source, until: Option<Time>) -> Vec<Effect> {
    if case.config.allows(case.address) {
        return vec![Effect::Spared(Why::OnAllowList)];
    }
    if predates_release(case.finding.written_at, history, case.now) {
        return vec![Effect::Spared(Why::OlderThanRelease)];
    }
    let Finding { verdict, evidence, .. } = case.finding;
    let suppression = Suppression {
        until,
        verdict: Some(verdict.clone()),
        evidence: Some(*evidence),
        ..Suppression::stated(source, verdict.reason.to_string(), case.at, None)
    };
    suppress(history, suppression, case.now)
}

/// In whole seconds, which is all that a `Date` header has.
///
/// A release that is dated in the future was made under a wrong clock. It is taken to be a day old.
pub fn predates_release(time: Time, history: &History, now: Time) -> bool {
    let released_at = history.released_at.map(|at| if at > now + HOUR { now - DAY } else { at });
    released_at.is_some_and(|released_at| time.unix() < released_at.unix())
}

/// Does nothing where a suppression at least as strong stands. Otherwise it also cancels the address's retries.
///
/// A lasting suppression is stronger than any that ends. Between two of a kind, the source decides.
pub fn suppress(history: &mut History, suppression: Suppression, now: Time) -> Vec<Effect> {
    let strength = |suppression: &Suppression| (suppression.until.is_none(), suppression.source);
    if history.suppression_at(now).is_some_and(|standing| strength(standing) >= strength(&suppression)) {
        return Vec::new();
    }
    let mut effects = vec![Effect::Suppressed { reason: suppression.reason.clone(), until: suppression.until }];
    effects.extend(retries::cancelled(history.waiting().count()));
    history.suppression = Some(suppression);
    history.soft_failures.clear();
    history.messages.clear();
    effects
}

/// An operator's word that the address is good. Reports from before `now` no longer count against it.
pub fn release(history: &mut History, now: Time) -> Vec<Effect> {
    history.suppression = None;
    history.released_at = Some(now);
    history.soft_failures.clear();
    vec![Effect::Released(None)]
}

/// Ends a suppression that has run out.
pub fn review(history: &mut History, now: Time) -> Vec<Effect> {
    forget_old(history, now);
    let has_run_out = history.suppression.take_if(|suppression| suppression.until.is_some_and(|until| until <= now));
    has_run_out.map(|_| Effect::Released(Some(Why::Expired))).into_iter().collect()
}

/// Drops the soft failures and past retries that no longer matter. If some remain, says by when they will not.
pub fn forget_old(history: &mut History, now: Time) -> Option<Time> {
    retries::forget_old(history, now);
    soft_history::forget_old(history, now);
    history.allowance.take_if(|allowance| !allowance.is_of_today(now));
    let remain = !history.soft_failures.is_empty() || !history.messages.is_empty();
    remain.then(|| now + soft_history::WINDOW + DAY)
}
