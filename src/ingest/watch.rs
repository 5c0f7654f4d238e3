//! Keeps the counts and the incidents up to date with each applied failure, in its own commit. `policy` decides.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::reach_back::{candidates_in, reconsider, take_covered};
use crate::model::{Address, DAY, Effect, Entry, HOUR, PartOf, Time, provider_by_address};
use crate::policy::Case;
use crate::policy::incidents::counts::Usual;
use crate::policy::incidents::{self, BASELINE, Candidate, Count, Counter, DayCounts, IncidentRecord, Sign, counts};
use crate::store::{
    CANDIDATES, COUNTS, HISTORIES, INCIDENT_REPORTS, INCIDENTS, OPEN_INCIDENTS, Read, Result, Transaction,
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
        let counts = match incidents::sign(case, &Default::default()) {
            Some(Sign::Counted(counts)) => counts,
            _ => Vec::new(),
        };
        let counters = incidents::watched_by(case).into_iter().chain(counts.into_iter().map(|count| count.counter));
        keys.extend(counters.flat_map(|counter| day_keys(&counter, window_around(case))));
    }
    transaction.prefetch(COUNTS, &keys)?;
    let days = transaction.get_many(COUNTS, &keys)?;
    transaction.prefetch(INCIDENTS, days.iter().flatten().flat_map(|day| &day.incidents))
}

/// What an incident counted was an outage, so it must not pass for what is usual.
pub fn erase_counts(transaction: &mut Transaction, record: &IncidentRecord) -> Result<()> {
    let period = record.incident.since..=record.incident.last_at;
    record
        .counters()
        .try_for_each(|counter| change_days(transaction, &counter, period.clone(), |day| day.erase(period.clone())))
}

/// Counts the recipients that mail went out to, by their provider.
pub fn count_sent<'a>(transaction: &mut Transaction, sent: impl Iterator<Item = (&'a Address, Time)>) -> Result<()> {
    let mut by_day = BTreeMap::<_, Vec<Time>>::new();
    sent.for_each(|(recipient, at)| by_day.entry((provider_by_address(recipient), at.day())).or_default().push(at));
    let keyed =
        |((provider, day), times): ((&str, u32), _)| Some(((Counter::Sent(provider.parse().ok()?), day.into()), times));
    let (keys, times): (Vec<_>, Vec<Vec<Time>>) = by_day.into_iter().filter_map(keyed).unzip();
    for ((day, key), times) in transaction.get_many(COUNTS, &keys)?.into_iter().zip(&keys).zip(times) {
        let mut day = day.unwrap_or_default();
        times.into_iter().for_each(|at| day.add(at));
        transaction.put(COUNTS, key, &day)?;
    }
    Ok(())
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
        let peaks = sign.map_or(Ok(false), |sign| self.count(sign, has_peaked))?;
        let new = || IncidentRecord::new(self.transaction.next_event(), self.counter, self.case);
        let Some(mut record) = record.or_else(|| peaks.then(new)) else { return Ok(None) };
        let starts = peaks && record.peak(self.case);
        let may_widen = peaks || candidate.is_counted && !record.covers(&candidate);
        let has_widened = may_widen && self.widen(&mut record, candidate)?;

        // It never reaches further back than listmonk's hard bounces wait.
        let from = at - incidents::reach(settings);
        let taken = if peaks || has_widened {
            take_covered(self.transaction, &mut record, from, self.case.config, now)?
        } else {
            Vec::new()
        };
        let own = Some(candidate).filter(|candidate| record.covers(candidate));
        own.into_iter().for_each(|own| record.add(own, settings, now));
        self.save(&record, peaks, starts)?;
        reconsider(self.transaction, &taken, record.part(), self.case.config, now)?;
        Ok(own.map(|_| record.part()))
    }

    /// Says whether the failure takes a count past its threshold, unless that is known already.
    fn count(&mut self, sign: Sign, is_known: bool) -> Result<bool> {
        let Sign::Counted(counts) = sign else { return Ok(!is_known) };
        let (mut peaks, mut in_window) = (false, 1);
        for count in counts {
            if count.only_first && in_window > 1 {
                break;
            }
            in_window = self.add_to(&count.counter)?;
            peaks = peaks || !is_known && self.is_past(&count, in_window)?;
        }
        Ok(peaks)
    }

    fn is_past(&mut self, &Count { ref counter, least, learns, .. }: &Count, in_window: u64) -> Result<bool> {
        if !learns || in_window < counts::fewest(least) {
            return Ok(in_window >= least);
        }
        // With more bounces than mail, much of the mail went out unseen.
        let sent = Some(self.sent_lately(counter)?).filter(|&sent| sent >= in_window);
        let (at, settings) = (self.case.at, &self.case.config.alerts);
        let is_past = |usual: Usual| in_window >= usual.threshold(least, sent, settings);
        let known = self.transaction.get(COUNTS, &(counter.clone(), at.day().into()))?.and_then(|today| today.usual);
        Ok(known.is_none_or(is_past) && is_past(self.usual(counter)?))
    }

    /// Returns the count in the window.
    fn add_to(&mut self, counter: &Counter) -> Result<u64> {
        let at = self.case.at;
        change_days(self.transaction, counter, at..=at, |day| day.add(at))?;
        let days = self.transaction.get_many(COUNTS, &day_keys(counter, window_around(self.case)))?;
        Ok(counts::around(at, days.iter().flatten(), &self.case.config.alerts))
    }

    fn sent_lately(&mut self, counter: &Counter) -> Result<u64> {
        let (Some(counter), at) = (counter.of_mail_sent(), self.case.at) else { return Ok(0) };
        let keys = day_keys(&counter, at - HOUR..=at);
        self.transaction.prefetch(COUNTS, &keys)?;
        Ok(counts::lately(at, self.transaction.get_many(COUNTS, &keys)?.iter().flatten(), &self.case.config.alerts))
    }

    fn usual(&mut self, counter: &Counter) -> Result<Usual> {
        let at = self.case.at;
        let on_other_days = |counter: &Counter| {
            let key = |time: Time| (counter, u64::from(time.day()));
            let span = COUNTS.all().from(&key(at - BASELINE)).before(&key(at + BASELINE + DAY));
            let days = self.transaction.scan(span, BATCH)?;
            Result::<_>::Ok(counts::on_other_days(at, days.iter().map(|(_, day)| day), &self.case.config.alerts))
        };
        let sent = counter.of_mail_sent().as_ref().map_or(Ok(0), on_other_days)?;
        let usual = Usual { failures: on_other_days(counter)?, sent };
        change_days(self.transaction, counter, at..=at, |day| day.usual = Some(usual)).map(|()| usual)
    }

    fn widen(&self, record: &mut IncidentRecord, candidate: Candidate) -> Result<bool> {
        let (at, settings) = (self.case.at, &self.case.config.alerts);
        let reach = incidents::reach(settings);
        let nearby = candidates_in(self.transaction, self.counter, at - reach..=at + reach).take(BATCH * 10);
        let nearby: Vec<_> = nearby.collect::<Result<_>>()?;
        Ok(record.widen(nearby.iter().map(|(_, other)| other).chain([&candidate]), settings))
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
}
