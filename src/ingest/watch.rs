//! Keeps the counts and the incidents up to date with each applied failure, in its own commit. `policy` decides.

use std::ops::RangeInclusive;

use crate::model::{Effect, Entry, PartOf, Time};
use crate::policy::Case;
use crate::policy::incidents::{self, BASELINE, Candidate, Counter, DayCounts, IncidentRecord, Sign, counts};
use crate::store::{
    CANDIDATES, COUNTS, Cursor, HISTORIES, INCIDENT_REPORTS, INCIDENTS, LOG, OPEN_INCIDENTS, Read, Result, Transaction,
};

const BATCH: usize = 1000;

/// A failure that an outage could have caused, until it has its log entry.
pub struct Watched {
    counter: Counter,
    candidate: Candidate,
    pub incident: Option<PartOf>,
}

impl Watched {
    /// Counts the failure, and starts or extends an incident if that is due. To be called before it is applied.
    pub fn count(transaction: &mut Transaction, case: Case) -> Result<Option<Self>> {
        let Some(counter) = incidents::watched_by(case) else { return Ok(None) };
        let sign = incidents::sign(case, &transaction.get(HISTORIES, case.address)?.unwrap_or_default());
        let candidate = Candidate::new(transaction.next_event(), case, &counter, sign.is_some());
        let incident = Watch { transaction, case, counter: &counter }.take_in(candidate, sign)?;
        Ok(Some(Self { counter, candidate, incident }))
    }

    /// Lists its entry under its incident, or for one that may yet start.
    pub fn list(self, transaction: &mut Transaction, entry: u64) -> Result<()> {
        let candidate = Candidate { entry, ..self.candidate };
        match self.incident {
            Some(incident) => transaction.put(INCIDENT_REPORTS, &(incident.id, entry), &candidate),
            None => transaction.put(CANDIDATES, &(self.counter, (candidate.at, entry)), &candidate),
        }
    }
}

/// Reads ahead what [`Watched::count`] will need for all these reports, in two round trips.
pub fn prefetch<'a>(transaction: &mut Transaction, cases: impl Iterator<Item = Case<'a>>) -> Result<()> {
    let mut keys = Vec::new();
    for case in cases {
        let other = match incidents::sign(case, &Default::default()) {
            Some(Sign::SurgeOfDomains { per_domain: counter, .. } | Sign::Repeated { counter, .. }) => Some(counter),
            _ => None,
        };
        let counters = incidents::watched_by(case).into_iter().chain(other);
        keys.extend(counters.flat_map(|counter| day_keys(&counter, window_around(case))));
    }
    transaction.prefetch(COUNTS, &keys)?;
    let days = transaction.get_many(COUNTS, &keys)?;
    transaction.prefetch(INCIDENTS, days.iter().flatten().flat_map(|day| &day.incidents))
}

/// What an incident counted was an outage, so it must not pass for what is usual.
pub fn erase_counts(transaction: &mut Transaction, record: &IncidentRecord) -> Result<()> {
    let period = record.incident.since..=record.incident.last_at;
    change_days(transaction, &record.counter(), period.clone(), |day| day.erase(period.clone()))
}

fn day_keys(counter: &Counter, period: RangeInclusive<Time>) -> Vec<(Counter, u64)> {
    (period.start().day()..=period.end().day()).map(|day| (counter.clone(), day.into())).collect()
}

fn window_around(case: Case) -> RangeInclusive<Time> {
    let window = counts::window(&case.config.alerts);
    case.at - window..=case.at + window
}

fn change_days(
    transaction: &mut Transaction,
    counter: &Counter,
    period: RangeInclusive<Time>,
    mut change: impl FnMut(&mut DayCounts),
) -> Result<()> {
    let keys = day_keys(counter, period);
    for (day, key) in transaction.get_many(COUNTS, &keys)?.into_iter().zip(&keys) {
        let mut day = day.unwrap_or_default();
        change(&mut day);
        transaction.put(COUNTS, key, &day)?;
    }
    Ok(())
}

struct Watch<'a, 'b> {
    transaction: &'a mut Transaction<'b>,
    case: Case<'a>,
    counter: &'a Counter,
}

impl Watch<'_, '_> {
    /// Returns the incident that the failure is part of.
    fn take_in(&mut self, candidate: Candidate, sign: Option<Sign>) -> Result<Option<PartOf>> {
        let (Case { at, now, .. }, settings) = (self.case, &self.case.config.alerts);
        let today = self.transaction.get(COUNTS, &(self.counter.clone(), at.day().into()))?.unwrap_or_default();
        let mut records = self.transaction.get_many(INCIDENTS, &today.incidents)?.into_iter().flatten();
        let record = records.rfind(|record| record.period(settings).contains(&at));

        let has_peaked = record.as_ref().is_some_and(|record| record.has_peaked_near(at, settings));
        let peaks = sign.map_or(Ok(false), |sign| self.count(sign, today.threshold, has_peaked))?;
        let new = || IncidentRecord::new(self.transaction.next_event(), self.counter, self.case);
        let Some(mut record) = record.or_else(|| peaks.then(new)) else { return Ok(None) };
        let starts = peaks && record.peak(self.case);
        let may_widen = peaks || candidate.is_counted && !record.covers(&candidate);
        let has_widened = may_widen && self.widen(&mut record, candidate)?;

        let mut taken = if peaks || has_widened { self.candidates_in(record.period(settings))? } else { Vec::new() };
        taken.retain(|(_, other)| record.covers(other));
        let own = Some(candidate).filter(|candidate| record.covers(candidate));
        taken.iter().map(|&(_, other)| other).chain(own).for_each(|one| record.add(one, settings, now));
        self.save(&record, peaks, starts)?;
        taken.chunks(BATCH).try_for_each(|some| self.reconsider(some, record.part()))?;
        Ok(own.map(|_| record.part()))
    }

    /// Says whether the failure takes its count past the threshold, unless that is known already.
    fn count(&mut self, sign: Sign, last_threshold: u64, is_known: bool) -> Result<bool> {
        let least = match sign {
            Sign::Proof => return Ok(!is_known),
            Sign::Repeated { counter, least } => return Ok(self.add_to(&counter)? >= least && !is_known),
            Sign::SurgeOfDomains { per_domain, .. } if self.add_to(&per_domain)? > 1 => return Ok(false),
            Sign::Surge { least } | Sign::SurgeOfDomains { least, .. } => least,
        };
        let count = self.add_to(self.counter)?;
        Ok(!is_known && count >= least.max(last_threshold) && count >= self.threshold()?)
    }

    /// Returns the count in the window.
    fn add_to(&mut self, counter: &Counter) -> Result<u64> {
        let at = self.case.at;
        change_days(self.transaction, counter, at..=at, |day| day.add(at))?;
        let days = self.transaction.get_many(COUNTS, &day_keys(counter, window_around(self.case)))?;
        Ok(counts::around(at, days.iter().flatten(), &self.case.config.alerts))
    }

    fn threshold(&mut self) -> Result<u64> {
        let (at, key) = (self.case.at, |time: Time, more| (self.counter, u64::from(time.day() + more)));
        let days =
            self.transaction.scan(COUNTS.all().from(&key(at - BASELINE, 0)).before(&key(at + BASELINE, 1)), BATCH)?;
        let threshold = counts::far_above_usual(at, days.iter().map(|(_, day)| day), &self.case.config.alerts);
        change_days(self.transaction, self.counter, at..=at, |day| day.threshold = threshold).map(|()| threshold)
    }

    fn widen(&self, record: &mut IncidentRecord, candidate: Candidate) -> Result<bool> {
        let (at, settings) = (self.case.at, &self.case.config.alerts);
        let nearby = self.candidates_in(at - incidents::reach(settings)..=at + incidents::reach(settings))?;
        Ok(record.widen(nearby.iter().map(|(_, other)| other).chain([&candidate]), settings))
    }

    /// Oldest first.
    fn candidates_in(&self, period: RangeInclusive<Time>) -> Result<Vec<(Cursor, Candidate)>> {
        let (from, before) = ((self.counter, period.start()), (self.counter, (period.end(), u64::MAX)));
        let mut all: Vec<(Cursor, Candidate)> = Vec::new();
        loop {
            let span = CANDIDATES.all().from(&from).before(&before).after(all.last().map(|(cursor, _)| cursor));
            let page = self.transaction.scan(span, BATCH)?;
            let is_last = page.len() < BATCH;
            all.extend(page);
            if is_last {
                return Ok(all);
            }
        }
    }

    fn save(&mut self, record: &IncidentRecord, has_peaked: bool, has_started: bool) -> Result<()> {
        let id = record.incident.id;
        if has_started {
            let effects = vec![Effect::IncidentStarted(record.incident.clone())];
            self.transaction.log(&mut Entry { at: self.case.at, effects, ..Entry::new(self.case.now) })?;
            self.transaction.put(OPEN_INCIDENTS, &(record.ends_at, id), &id)?;
        }
        if has_peaked {
            let index = |day: &mut DayCounts| day.incidents.extend((!day.incidents.contains(&id)).then_some(id));
            change_days(self.transaction, self.counter, record.period(&self.case.config.alerts), index)?;
        }
        self.transaction.put(INCIDENTS, &id, record)
    }

    /// Moves earlier failures into the incident, and corrects what they did.
    fn reconsider(&mut self, candidates: &[(Cursor, Candidate)], incident: PartOf) -> Result<()> {
        let entries = self.transaction.get_many(LOG, candidates.iter().map(|(_, candidate)| &candidate.entry))?;
        self.transaction.prefetch(HISTORIES, entries.iter().flatten().filter_map(|entry| entry.address.as_ref()))?;
        for ((cursor, candidate), entry) in candidates.iter().zip(entries) {
            self.transaction.delete_at(CANDIDATES, cursor);
            let Some(mut entry) = entry.filter(Entry::is_applied) else { continue };
            entry.finding.iter_mut().for_each(|finding| finding.incident = Some(incident));
            self.transaction.put(LOG, &entry.id, &entry)?;
            self.transaction.put(INCIDENT_REPORTS, &(incident.id, entry.id), candidate)?;
            let Some(case) = Case::of(&entry, self.case.config, self.case.now) else { continue };
            let correction = Entry { finding: entry.finding.clone(), ..Entry::new(case.now) };
            self.transaction.decide(case.address, correction, |history, _| incidents::reconsider(case, history))?;
        }
        Ok(())
    }
}
