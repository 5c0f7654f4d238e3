//! What a trusted report does to an address. A pure function of the report, the history, the settings and the time.

pub mod alerts;
mod backoff;
pub mod clock;
pub mod correction;
pub mod incidents;
mod provisional;
pub mod retries;
mod soft_history;
pub mod symptom;
#[cfg(test)]
mod tests;

pub use self::soft_history::counts_against_address;
use self::symptom::is_our_fault;
use crate::config::Config;
use crate::model::{
    Address, Class, DAY, Effect, Entry, Finding, HOUR, History, Scope, Source, Suppression, Time, Tracked, Why,
};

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

impl<'a> Case<'a> {
    pub fn new(address: &'a Address, finding: &'a Finding, config: &'a Config, at: Time, now: Time) -> Self {
        Self { address, finding, config, at, now, chance: 0.0 }
    }

    /// The report of a log entry, if it has one.
    pub fn of(entry: &'a Entry, config: &'a Config, now: Time) -> Option<Self> {
        Some(Self::new(entry.address.as_ref()?, entry.finding.as_ref()?, config, entry.at, now))
    }
}

/// Brings `history` up to date with the report, and says what that made happen.
pub fn apply(case: Case, history: &mut History) -> Vec<Effect> {
    retries::forget_old(history, case.at);
    history.released_at = released_at(history, case.now);
    let class = case.finding.verdict.class;
    // These come first, since a suppression clears what is known of the address's messages.
    let failed = (class == Class::Soft).then(|| retries::take_failed(case, history));
    let dead_letter =
        matches!(class, Class::Hard | Class::Block | Class::Unknown).then(|| retries::give_up(case, history));

    let mut effects = vec![Effect::Reported];
    effects.extend(suppress_if_due(case, history, failed));
    effects.extend(failed.map_or(dead_letter, |failed| retries::follow_up(case, history, failed)));
    if class == Class::Delivered {
        history.soft_failures.clear();
        history.unconfirmed = None;
        effects.extend(retries::end(case, history));
    }
    effects
}

/// Suppresses if the report calls for it, unless the address is spared.
///
/// `failed` is the message, if it bounced soft.
fn suppress_if_due(case: Case, history: &mut History, failed: Option<Tracked>) -> Vec<Effect> {
    let message = || failed.map_or_else(|| retries::message_id(case.finding), |failed| failed.first_id);
    let (class, run_ends_at) = (case.finding.verdict.class, soft_history::note_failure(case, history, message));
    if !class.suppresses() && run_ends_at.is_none() {
        return Vec::new();
    }
    if let Some(why) = why_spared(case, history) {
        return vec![Effect::Spared(why)];
    }
    let suppression = match class {
        Class::Hard => provisional::for_hard_bounce(case, history),
        Class::Complaint => Suppression { scope: case.finding.scope.clone(), ..from_report(case, Source::Complaint) },
        _ => Suppression { until: run_ends_at, ..from_report(case, Source::SoftHistory) },
    };
    suppress(history, suppression, case.now)
}

/// Why a report that calls for a suppression does not bring one.
fn why_spared(Case { address, finding, config, now, .. }: Case, history: &History) -> Option<Why> {
    match () {
        () if is_spared_as_forward(finding, address, config) => Some(Why::Forwarded),
        () if is_our_fault(address, finding) => Some(Why::OurFault),
        () if config.allows(address) && finding.verdict.class != Class::Complaint => Some(Why::OnAllowList),
        () if predates_release(finding.written_at, history, now) => Some(Why::OlderThanRelease),
        () => None,
    }
}

fn from_report(Case { finding: Finding { verdict, evidence, .. }, at, .. }: Case, source: Source) -> Suppression {
    Suppression {
        verdict: Some(verdict.clone()),
        evidence: Some(*evidence),
        ..Suppression::stated(source, verdict.reason.to_string(), at, None)
    }
}

/// Whether it was another mailbox that failed, and that does not count against `address`.
///
/// A report lists only the failed members of an alias, so the others may have got the message. A dead `Bcc` under the
/// same return path looks the same.
pub fn is_spared_as_forward(finding: &Finding, address: &Address, config: &Config) -> bool {
    let is_forward = finding.forwarded_to.as_ref().is_some_and(|target| !address.is_rewritten_as(target));
    is_forward && finding.verdict.class != Class::Complaint && !config.suppression.on_forward
}

/// A release that is dated in the future was made under a wrong clock. It is taken to be a day old.
fn released_at(history: &History, now: Time) -> Option<Time> {
    history.released_at.map(|at| if at > now + HOUR { now - DAY } else { at })
}

/// In whole seconds, which is all that a `Date` header has.
pub fn predates_release(time: Time, history: &History, now: Time) -> bool {
    released_at(history, now).is_some_and(|released_at| time.unix() < released_at.unix())
}

/// Does nothing where a suppression at least as strong stands. One for all mail also cancels the address's retries.
///
/// A lasting suppression is stronger than any that ends, and a provisional one is the weakest. Between two of a kind,
/// the source decides.
pub fn suppress(history: &mut History, suppression: Suppression, now: Time) -> Vec<Effect> {
    let strength = |&Suppression { until, provisional, source, .. }: &Suppression| {
        (until.is_none(), !provisional, source, until.filter(|_| provisional))
    };
    let is_rival = |standing: &Suppression| standing.scope == suppression.scope;
    let wins = |standing: &Suppression| standing.holds_at(now) && strength(standing) >= strength(&suppression);
    if history.suppressions().any(|standing| is_rival(standing) && wins(standing)) {
        return Vec::new();
    }
    if suppression.until.is_some_and(|until| until <= now) {
        return vec![Effect::Spared(Why::Expired)];
    }
    let mut effects = vec![suppression.as_effect()];
    if suppression.scope.is_some() {
        history.lift(is_rival);
        history.scoped.push(suppression);
        return effects;
    }
    effects.extend(retries::cancelled(history.waiting().count()));
    history.suppression = Some(suppression);
    history.soft_failures.clear();
    history.messages.clear();
    effects
}

/// An operator lifts the chosen suppressions. Reports from before `now` no longer count against the address.
pub fn release(history: &mut History, is_chosen: impl Fn(&Suppression) -> bool, now: Time) -> Vec<Effect> {
    history.lift(is_chosen);
    (history.released_at, history.unconfirmed) = (Some(now), None);
    history.soft_failures.clear();
    vec![Effect::Released(None)]
}

/// Ends the suppression of one scope, or the one for all mail, if that has run out.
pub fn review(history: &mut History, scope: Option<&Scope>, now: Time) -> Vec<Effect> {
    let has_run_out = history.lift(|suppression| suppression.scope.as_ref() == scope && !suppression.holds_at(now));
    has_run_out.then_some(Effect::Released(Some(Why::Expired))).into_iter().collect()
}

/// Drops the failures and past retries that no longer matter. If some remain, returns the time to look again.
pub fn forget_old(history: &mut History, config: &Config, now: Time) -> Option<Time> {
    retries::forget_old(history, now);
    soft_history::forget_old(history, &config.suppression, now);
    provisional::forget_old(history, now);
    history.allowance.take_if(|allowance| !allowance.is_of_today(now));
    history.refused.take_if(|refused| now.since(refused.last_at) > config.retention.events);
    let remain = !(history.soft_failures.is_empty() && history.messages.is_empty())
        || history.unconfirmed.is_some()
        || history.refused.is_some();
    remain.then(|| now + incidents::BASELINE.max(config.suppression.run_gap) + DAY)
}
