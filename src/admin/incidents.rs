//! Listing incidents and the addresses that they touched, and making an incident's suppressions final.

use serde::{Deserialize, Serialize};

use super::{Changed, Check, Error, Operation, Page, Paging, Result, Standing, entry_by};
use crate::app::App;
use crate::ingest;
use crate::model::{Entry, Incident, IncidentKind, Operator, Resolution};
use crate::outgoing;
use crate::policy::Case;
use crate::policy::incidents::{self, IncidentRecord};
use crate::store::{INCIDENT_REPORTS, INCIDENTS, LOG, Read, Transaction};

/// In the order in which they were found.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Incidents {
    /// Only those that have had a report since the event with this id.
    pub active_after: u64,
    pub paging: Paging,
}

impl Operation for Incidents {
    type Output = Page<Incident>;

    fn run(self, app: &App) -> Result<Page<Incident>> {
        let (limit, now) = (self.paging.limit(), app.now());
        Page::of(app.store.scan(INCIDENTS.all().after(self.paging.after.as_ref()), limit)?, limit, |records| {
            let active = records.into_iter().filter(|(_, record)| record.last_entry > self.active_after);
            // Only `serve` logs the end.
            Ok(active.map(|(_, record)| Incident { ended: now >= record.ends_at, ..record.incident }).collect())
        })
    }
}

/// How the address of each of an incident's reports stands now.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IncidentAddresses {
    pub id: u64,
    pub paging: Paging,
}

impl Operation for IncidentAddresses {
    type Output = Page<Standing>;

    fn run(self, app: &App) -> Result<Page<Standing>> {
        record_of(&app.store, self.id)?;
        let Page { items, next } = reports_of(app, self.id, &self.paging)?.filter_map(|entry| entry.address);
        Ok(Page { items: Check(items).run(app)?, next })
    }
}

/// Suppresses an incident's addresses for good, even those whose suppression has lapsed. Answers with those it changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SuppressIncident {
    pub id: u64,
    pub operator: Operator,
    pub paging: Paging,
}

impl Operation for SuppressIncident {
    type Output = Page<Changed>;

    fn run(self, app: &App) -> Result<Page<Changed>> {
        let (id, by_operator) = (self.id, entry_by(&self.operator, app)?);
        if record_of(&app.store, id)?.incident.kind == IncidentKind::OurFault {
            return Err(Error::Invalid(format!("incident {id} was our own fault, so it has nothing to make final")));
        }
        let Page { items: entries, next } = reports_of(app, id, &self.paging)?;
        app.store.write(|transaction| {
            resolve(transaction, id, Resolution::MadeFinal)?;
            outgoing::prefetch(transaction, entries.iter().filter_map(|entry| entry.address.as_ref()))?;
            let mut items = Vec::new();
            for case in entries.iter().filter_map(|entry| Case::of(entry, &app.config, by_operator.at)) {
                let entry = Entry { finding: Some(case.finding.clone()), ..by_operator.clone() };
                let make_final = |history: &mut _| incidents::make_final(case, history);
                items.push(Changed::by(transaction, case.address.clone(), entry, make_final)?);
            }
            items.retain(|item| item.changed);
            Ok(Page { items, next })
        })
    }
}

pub(super) fn record_of(store: &impl Read, id: u64) -> Result<IncidentRecord> {
    let unknown = || Error::Invalid(format!("there is no incident {id}: `bouncebox incidents` lists them"));
    store.get(INCIDENTS, &id)?.ok_or_else(unknown)
}

/// Without those that were forgotten, or read differently since.
pub(super) fn reports_of(app: &App, id: u64, paging: &Paging) -> Result<Page<Entry>> {
    ingest::finish_reaching_back(app)?;
    let span = INCIDENT_REPORTS.all().within(&id).after(paging.after.as_ref());
    Page::of(app.store.scan(span, paging.limit())?, paging.limit(), |reports| {
        let entries = app.store.get_many(LOG, reports.iter().map(|(_, report)| &report.entry))?;
        Ok(entries.into_iter().flatten().filter(Entry::is_applied).collect())
    })
}

pub(super) fn resolve(transaction: &mut Transaction, id: u64, resolution: Resolution) -> Result<()> {
    let mut record = record_of(transaction, id)?;
    if resolution == Resolution::Released {
        ingest::erase_counts(transaction, &record)?;
    }
    record.incident.resolution = Some(resolution);
    Ok(transaction.put(INCIDENTS, &id, &record)?)
}
