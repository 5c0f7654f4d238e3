//! Tells somebody's outage from dead addresses, by how many fail together.
//!
//! A failure that an outage could cause is counted. When a count passes its threshold, an incident starts. It takes in
//! the failures of the minutes before, which are reconsidered, and those that follow. These types are stored.

pub mod counts;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::counts::{BASELINE, Counter, DayCounts};
use super::symptom::Symptom;
use super::{Case, correction, provisional, suppress, suppress_if_due, why_spared};
use crate::config::Alerts;
use crate::model::{
    Class, Effect, HOUR, History, Incident, IncidentKind, PartOf, Source, Suppression, TextHash, Time, Why,
    big_provider_of, provider_by_address, provider_of,
};

/// An incident has ended once it has had no report for this long.
const QUIET: Duration = HOUR;
/// How long a provider's hard bounces stay in doubt after a surge. Its outage can outlast the mailing that showed it.
/// And if it comes back the next day, most of the addresses are suppressed, so the rest may be too few for a new surge.
const IN_DOUBT_FOR: Duration = HOUR.saturating_mul(36);
/// One big provider may have trouble of its own.
const UNREACHABLE_BIG_PROVIDERS: u64 = 2;
/// A surge is the provider's, and not that of a few customers, if it has this many domains.
const MANY_DOMAINS: usize = 10;

/// How far an incident reaches back.
pub fn reach(settings: &Alerts) -> Duration {
    counts::window(settings) * 3
}

/// The counter whose incidents would explain the failure. `None` if no outage could cause it.
pub fn watched_by(case: Case) -> Option<Counter> {
    match Symptom::of(case.finding)?.incident_kind() {
        IncidentKind::HardBounces => provider_of(case.address, case.finding).map(Counter::HardBounces),
        IncidentKind::OurFault => Some(Counter::UnreachableDomains),
    }
}

/// What a failure shows of an outage.
pub enum Sign {
    /// It starts an incident by itself.
    Proof,
    /// It starts one if any of these passes its threshold.
    Counted(Vec<Count>),
}

/// One counter that a failure adds to.
pub struct Count {
    pub counter: Counter,
    /// The threshold where little is usual.
    pub least: u64,
    /// Whether the threshold rises with what is usual.
    pub learns: bool,
    /// The failure adds to it only if it was the first in the window of the count before this one.
    pub only_first: bool,
}

impl Count {
    fn new(counter: Counter, least: u64) -> Self {
        Self { counter, least, learns: true, only_first: false }
    }
}

/// `None` for a failure that a subscriber could bring about at will, or that is no news.
pub fn sign(case: Case, history: &History) -> Option<Sign> {
    let (Case { address, finding, .. }, settings) = (case, &case.config.alerts);
    let symptom = Symptom::of(finding)?;
    if symptom == Symptom::Refused {
        let is_known = history.suppression.as_ref().is_some_and(|standing| standing.source == Source::Bounce)
            && history.suppression_at(case.now).is_some()
            || history.unconfirmed.is_some_and(|first| first.at.distance(case.at) <= reach(settings));
        // One subscriber can sign up under any number of tags, and then write reports on them.
        let is_own_tag = !finding.is_first_hand() && address.local_part().contains('+');
        let is_news = !is_known && !is_own_tag && why_spared(case, history).is_none();
        // A big provider's own domains also count apart, so that no customer's dead addresses can hide their outage.
        let own = big_provider_of(address).and_then(|provider| provider.parse().ok()).map(Counter::OwnHardBounces);
        let counts =
            watched_by(case).into_iter().chain(own).map(|counter| Count::new(counter, settings.hard_bounces.get()));
        return is_news.then(|| Sign::Counted(counts.collect()));
    }
    if !finding.is_first_hand() || finding.forwarded_to.is_some() {
        return None;
    }
    // A provider that answers a malformed address with a bare x.1.2 was found.
    let was_answered = finding.verdict.rule.starts_with("status-") && finding.verdict.remote_server.is_some();
    match (symptom, symptom.denies_big_provider(address)) {
        (Symptom::NotFound, true) if !was_answered => Some(Sign::Proof),
        // Anyone can sign up under any number of domains that do not exist.
        (Symptom::NotFound, _) => None,
        (_, is_big) => {
            let (own, least) =
                (Counter::Unreachable(provider_by_address(address).parse().ok()?), settings.unreachable_domains.get());
            let (own, all) = if is_big {
                let all = Count::new(Counter::UnreachableBigProviders, UNREACHABLE_BIG_PROVIDERS);
                (Count::new(own, least), Count { learns: false, ..all })
            } else {
                (Count::new(own, u64::MAX), Count::new(Counter::UnreachableDomains, least))
            };
            Some(Sign::Counted(vec![own, Count { only_first: true, ..all }]))
        }
    }
}

/// A failure that is part of no incident so far. It names no address, so `forget` need not find it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Candidate {
    /// Its log entry.
    pub entry: u64,
    pub at: Time,
    pub logged_at: Time,
    /// The recipient's registered domain. Absent for the provider's own, which no subscriber can have.
    pub domain: Option<TextHash>,
    /// Whether it was a [`Sign`].
    pub is_counted: bool,
}

impl Candidate {
    pub fn new(entry: u64, Case { address, at, now, .. }: Case, counter: &Counter, is_counted: bool) -> Self {
        let is_providers = big_provider_of(address).is_some()
            || matches!(counter, Counter::HardBounces(provider) if provider.as_str() == address.domain());
        let domain = (!is_providers).then(|| TextHash::of(address.registered_domain()));
        Self { entry, at, logged_at: now, domain, is_counted }
    }
}

/// An incident, with what decides which failures are part of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IncidentRecord {
    pub incident: Incident,
    /// The first and the last time that its count was past the threshold.
    started_at: Time,
    peaked_at: Time,
    pub ends_at: Time,
    /// The only domains that it covers. A few of a provider's customers cannot cast doubt on the others' bounces.
    only: Option<Vec<TextHash>>,
    /// The newest log entry that it has taken in, and when.
    pub last_entry: u64,
    pub logged_at: Time,
}

impl IncidentRecord {
    /// It has no reports yet.
    pub fn new(id: u64, counter: &Counter, Case { finding, at, now, .. }: Case) -> Self {
        let (kind, provider, only) = match counter {
            Counter::HardBounces(provider) => (IncidentKind::HardBounces, Some(provider.clone()), Some(Vec::new())),
            _ => (IncidentKind::OurFault, None, None),
        };
        let (ended, replayed, resolution) = (true, finding.replayed, None);
        let incident = Incident { id, kind, provider, since: at, last_at: at, count: 0, ended, replayed, resolution };
        Self { incident, started_at: at, peaked_at: at, ends_at: at, only, last_entry: id, logged_at: now }
    }

    pub fn counter(&self) -> Counter {
        self.incident.provider.clone().map_or(Counter::UnreachableDomains, Counter::HardBounces)
    }

    /// Those that its reports were counted in.
    pub fn counters(&self) -> impl Iterator<Item = Counter> {
        self.incident.provider.clone().map(Counter::OwnHardBounces).into_iter().chain([self.counter()])
    }

    pub fn part(&self) -> PartOf {
        PartOf { id: self.incident.id, kind: self.incident.kind, started_at: self.started_at }
    }

    /// When its failures may be.
    pub fn period(&self, settings: &Alerts) -> RangeInclusive<Time> {
        let afterwards = if self.incident.kind == IncidentKind::HardBounces { IN_DOUBT_FOR } else { QUIET };
        self.started_at - reach(settings)..=self.peaked_at + afterwards - Duration::from_millis(1)
    }

    /// Whether its count was past the threshold around then too, so that there is nothing to add.
    pub fn has_peaked_near(&self, at: Time, settings: &Alerts) -> bool {
        (self.started_at..self.peaked_at + counts::window(settings)).contains(&at)
    }

    /// Its count is past the threshold. Says whether that starts it, for the first time or again.
    pub fn peak(&mut self, Case { finding, at, .. }: Case) -> bool {
        let starts = self.incident.ended && at >= self.ends_at;
        (self.started_at, self.peaked_at) = (self.started_at.min(at), self.peaked_at.max(at));
        self.ends_at = self.ends_at.max(at + QUIET);
        if starts {
            self.incident =
                Incident { ended: false, replayed: finding.replayed, resolution: None, ..self.incident.clone() };
        }
        starts
    }

    pub fn covers(&self, candidate: &Candidate) -> bool {
        self.only.as_ref().is_none_or(|only| candidate.domain.is_some_and(|domain| only.contains(&domain)))
    }

    /// Covers each domain that has its share of `nearby`, or all if they are many or the provider's own. Says whether it has grown.
    pub fn widen<'a>(&mut self, nearby: impl Iterator<Item = &'a Candidate>, settings: &Alerts) -> bool {
        let Some(only) = &mut self.only else { return false };
        let mut counts = HashMap::<_, u64>::new();
        nearby.filter(|one| one.is_counted).for_each(|one| *counts.entry(one.domain).or_default() += 1);
        counts.retain(|domain, _| !domain.is_some_and(|domain| only.contains(&domain)));
        let share = settings.hard_bounces.get().div_ceil(MANY_DOMAINS as u64);
        if only.len() + counts.len() >= MANY_DOMAINS
            || counts.get(&None) >= Some(&counts::fewest(settings.hard_bounces.get()))
        {
            self.only = None;
            return true;
        }
        let before = only.len();
        only.extend(counts.into_iter().filter(|&(_, count)| count >= share).filter_map(|(domain, _)| domain));
        only.len() > before
    }

    /// Takes in one report. A late one does not start it again.
    pub fn add(&mut self, Candidate { entry, at, .. }: Candidate, settings: &Alerts, now: Time) {
        if at < self.ends_at {
            self.ends_at = (at + QUIET).min(*self.period(settings).end()).max(self.ends_at);
        }
        let incident = &mut self.incident;
        (incident.since, incident.last_at) = (incident.since.min(at), incident.last_at.max(at));
        incident.count += 1;
        (self.last_entry, self.logged_at) = (self.last_entry.max(entry), now);
    }
}

/// Corrects what a report did before it turned out to be part of an incident. Its finding now says so.
pub fn reconsider(case: Case, history: &mut History) -> Vec<Effect> {
    let has_suppressed = correction::rests_on(case, history);
    if !has_suppressed && case.finding.incident.is_some_and(|incident| incident.kind == IncidentKind::HardBounces) {
        return Vec::new();
    }
    correction::stop_counting(case, history);
    if !has_suppressed {
        return Vec::new();
    }
    history.suppression = None;
    let effects = suppress_if_due(case, history, None);
    let lifted = |effect| if let Effect::Spared(why) = effect { Effect::Released(Some(why)) } else { effect };
    if effects.is_empty() {
        vec![Effect::Released(Some(Why::OurFault))]
    } else {
        effects.into_iter().map(lifted).collect()
    }
}

/// Whether releasing the incident lifts this suppression. It may have been renewed in the next one.
pub fn has_caused(incident: u64, suppression: &Suppression) -> bool {
    suppression.incident.is_some_and(|cause| cause == incident || suppression.provisional)
}

/// An operator says that a bounce in an incident was true. That does not undo a later release or delivery.
pub fn make_final(case: Case, history: &mut History) -> Vec<Effect> {
    let was_cleared = history.unconfirmed.is_none() && case.now.since(case.at) <= BASELINE;
    if case.finding.verdict.class != Class::Hard || was_cleared || why_spared(case, history).is_some() {
        return Vec::new();
    }
    let mut effects = suppress(history, provisional::lasting(case), case.now);
    effects.retain(|effect| !matches!(effect, Effect::Spared(_)));
    effects
}
