//! What becomes of an address when a report that was already counted turns out to say something else.
//!
//! A correction comes too late to schedule a retry or to make a dead letter. It only lifts, moves or adds a suppression,
//! and cancels a retry that should not have been scheduled.

use super::{Case, retries, soft_history, suppress_if_due};
use crate::model::{Class, Effect, History, Source, Suppression, Why};

/// Whether this report caused the address's suppression, or is one of the soft failures that did.
pub fn rests_on(case: Case, history: &History) -> bool {
    let verdict = &case.finding.verdict;
    history.suppression_at(case.now).is_some_and(|suppression| match suppression.source {
        Source::Bounce => suppression.since == case.at && suppression.verdict.as_ref() == Some(verdict),
        Source::SoftHistory => soft_history::can_be_part(case, suppression),
        Source::Import | Source::Manual | Source::Complaint => false,
    })
}

/// The suppression that these reports would bring about by themselves, if any.
pub fn justified_by<'a>(cases: impl IntoIterator<Item = Case<'a>>, history: &History) -> Option<Suppression> {
    let mut afresh = History { released_at: history.released_at, ..History::default() };
    let mut cases: Vec<Case> = cases.into_iter().collect();
    cases.sort_by_key(|case| case.at);
    for case in cases {
        super::apply(case, &mut afresh);
    }
    afresh.suppression
}

/// Takes back what the old reading did. `justified` replaces a suppression that rested on it.
pub fn take_back(old: Case, new: Option<Class>, justified: Option<Suppression>, history: &mut History) -> Vec<Effect> {
    let mut effects = Vec::new();
    if rests_on(old, history) {
        let effect = justified.as_ref().map_or(Effect::Released(Some(Why::Reclassified)), Suppression::as_effect);
        let standing = history.suppression.as_ref().map(Suppression::as_effect);
        effects.extend(Some(effect).filter(|effect| standing.as_ref() != Some(effect)));
        history.suppression = justified;
    }
    stop_counting(old, history);
    if old.finding.verdict.class == Class::Soft && new != Some(Class::Soft) {
        effects.extend(retries::end(old, history));
    }
    effects
}

/// The report is no longer one of a run of failures, or a bounce for a later one to confirm.
pub(super) fn stop_counting(case: Case, history: &mut History) {
    if soft_history::is_recipients_failure(&case.finding.verdict) {
        history.soft_failures.retain(|failure| failure.at != case.at);
    }
    history.unconfirmed.take_if(|first| first.at == case.at && case.finding.verdict.class == Class::Hard);
}

/// Applies the new reading.
pub fn apply(case: Case, history: &mut History) -> Vec<Effect> {
    let failed = (case.finding.verdict.class == Class::Soft).then(|| retries::take_failed(case, &mut history.clone()));
    std::iter::once(Effect::Reported).chain(suppress_if_due(case, history, failed)).collect()
}
