//! Moves earlier failures into an incident, and corrects what they did.
//!
//! The first thousand are corrected in the commit that starts the incident. Any more follow in commits of their own,
//! since one commit takes memory in proportion to its size.

use std::ops::RangeInclusive;

use crate::app::App;
use crate::config::Config;
use crate::model::{Entry, PartOf, Time};
use crate::policy::Case;
use crate::policy::incidents::{self, Candidate, Counter, IncidentRecord};
use crate::store::{
    CANDIDATES, Cursor, HISTORIES, INCIDENT_REPORTS, INCIDENTS, LOG, REACHING_BACK, Read, Result, Transaction,
};

const BATCH: usize = 1000;

/// Oldest first.
pub(super) fn candidates_in(
    store: &impl Read,
    counter: &Counter,
    period: RangeInclusive<Time>,
) -> impl Iterator<Item = Result<(Cursor, Candidate)>> {
    store.scan_all(CANDIDATES.all().from(&(counter, period.start())).before(&(counter, (period.end(), u64::MAX))))
}

/// Adds to the incident a batch of the failures that it covers, from `from` on, and notes it if more remain.
pub(super) fn take_covered(
    transaction: &mut Transaction,
    record: &mut IncidentRecord,
    from: Time,
    config: &Config,
    now: Time,
) -> Result<Vec<(Cursor, Candidate)>> {
    let (id, counter, period) = (record.incident.id, record.counter(), record.period(&config.alerts));
    let from = transaction.get(REACHING_BACK, &id)?.map_or(from, |unfinished| unfinished.min(from));
    let candidates = candidates_in(transaction, &counter, from.max(*period.start())..=*period.end());
    let covered = candidates.filter(|found| !found.as_ref().is_ok_and(|(_, candidate)| !record.covers(candidate)));
    let taken: Vec<_> = covered.take(BATCH).collect::<Result<_>>()?;
    taken.iter().for_each(|&(_, candidate)| record.add(candidate, &config.alerts, now));
    match taken.get(BATCH - 1) {
        Some((_, last)) => transaction.put(REACHING_BACK, &id, &last.at)?,
        None => transaction.delete(REACHING_BACK, &id),
    }
    Ok(taken)
}

pub(super) fn reconsider(
    transaction: &mut Transaction,
    candidates: &[(Cursor, Candidate)],
    incident: PartOf,
    config: &Config,
    now: Time,
) -> Result<()> {
    if candidates.is_empty() {
        return Ok(());
    }
    let entries = transaction.get_many(LOG, candidates.iter().map(|(_, candidate)| &candidate.entry))?;
    transaction.prefetch(HISTORIES, entries.iter().flatten().filter_map(|entry| entry.address.as_ref()))?;
    for ((cursor, candidate), entry) in candidates.iter().zip(entries) {
        transaction.delete_at(CANDIDATES, cursor);
        let Some(mut entry) = entry.filter(Entry::is_applied) else { continue };
        entry.finding.iter_mut().for_each(|finding| finding.incident = Some(incident));
        transaction.put(LOG, &entry.id, &entry)?;
        transaction.put(INCIDENT_REPORTS, &(incident.id, entry.id), candidate)?;
        let Some(case) = Case::of(&entry, config, now) else { continue };
        let correction = Entry { finding: entry.finding.clone(), ..Entry::new(now) };
        transaction.decide(case.address, correction, |history, _| incidents::reconsider(case, history))?;
    }
    Ok(())
}

/// Corrects the failures that were too many for one commit.
pub fn finish_reaching_back(app: &App) -> Result<()> {
    while let Some((key, _)) = app.store.scan(REACHING_BACK.all(), 1)?.pop() {
        app.store.write(|transaction| {
            let (id, now) = (key.last_number(), app.now());
            let (Some(from), Some(mut record)) =
                (transaction.get(REACHING_BACK, &id)?, transaction.get(INCIDENTS, &id)?)
            else {
                transaction.delete(REACHING_BACK, &id);
                return Ok(());
            };
            let taken = take_covered(transaction, &mut record, from, &app.config, now)?;
            transaction.put(INCIDENTS, &id, &record)?;
            reconsider(transaction, &taken, record.part(), &app.config, now)
        })?;
    }
    Ok(())
}
