//! Lifting suppressions: by address, by filter or by incident. The mail that they cost can be revived in the same commit.

use serde::{Deserialize, Serialize};

use super::incidents::{record_of, reports_of, resolve};
use super::retries::revive_all_of;
use super::{Changed, Error, Filter, List, Operation, Page, Paging, Result, Standing, entry_by};
use crate::app::App;
use crate::model::{Address, History, Operator, Resolution, Source, Time};
use crate::policy::{self, incidents};
use crate::store::{HISTORIES, Read, Transaction};

/// Reviving reads each address's log, so a page is shorter than others.
const MOST_AT_ONCE: usize = 250;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReleaseOptions {
    /// Also release those who complained.
    pub complaints: bool,
    /// Also revive their dead letters.
    pub resend: bool,
    pub operator: Operator,
}

impl ReleaseOptions {
    /// Releases the address if `is_due`. Only dead letters from `lost_since` on are revived.
    fn release(
        &self,
        transaction: &mut Transaction,
        app: &App,
        address: Address,
        lost_since: Time,
        is_due: impl FnOnce(&History, Time) -> bool,
    ) -> Result<Changed> {
        let entry = entry_by(&self.operator, app)?;
        let now = entry.at;
        let release =
            |history: &mut History| if is_due(history, now) { policy::release(history, now) } else { Vec::new() };
        let changed = Changed::by(transaction, address, entry.clone(), release)?;
        if !self.resend {
            return Ok(changed);
        }
        let address = changed.standing.address;
        let revived = Some(revive_all_of(transaction, &app.config, &address, lost_since, &entry)?);
        let history = transaction.get(HISTORIES, &address)?.unwrap_or_default();
        Ok(Changed { standing: Standing::new(address, &history, now), revived, ..changed })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Release {
    pub addresses: Vec<Address>,
    pub options: ReleaseOptions,
}

impl Operation for Release {
    type Output = Vec<Changed>;

    fn run(self, app: &App) -> Result<Vec<Changed>> {
        let Self { addresses, options } = self;
        app.store.write(|transaction| {
            transaction.prefetch(HISTORIES, &addresses)?;
            for (history, address) in transaction.get_many(HISTORIES, &addresses)?.iter().zip(&addresses) {
                let source = history.as_ref().and_then(|history| Some(history.suppression_at(app.now())?.source));
                if source == Some(Source::Complaint) && !options.complaints {
                    return Err(Error::Invalid(format!(
                        "{address} complained about your mail, so nothing was released. If they have asked for it \
                         again, add --complaints (over HTTP, \"complaints\": true)"
                    )));
                }
            }
            let has_a_case_against_it =
                |history: &History, now| history.suppression_at(now).is_some() || !history.soft_failures.is_empty();
            let release = |address| options.release(transaction, app, address, Time::default(), has_a_case_against_it);
            addresses.into_iter().map(release).collect()
        })
    }
}

/// Releases what a filter chooses, and answers with how those addresses stand now.
///
/// Unless the filter names sources, only bounces are undone: complaints and operators' entries stay.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReleaseMatching {
    pub filter: Filter,
    /// Changes nothing, so the addresses stand as they did.
    pub dry_run: bool,
    pub options: ReleaseOptions,
    pub paging: Paging,
}

impl Operation for ReleaseMatching {
    type Output = Page<Changed>;

    fn run(self, app: &App) -> Result<Page<Changed>> {
        let Self { mut filter, dry_run, options, paging } = self;
        if filter.is_empty() {
            return Err(Error::Invalid("name the addresses to release, or choose them with a filter".into()));
        }
        let paging = Paging { limit: Some(paging.limit().min(MOST_AT_ONCE)), ..paging };
        let incident = filter.incident.map(|id| record_of(&app.store, id)).transpose()?.map(|record| record.incident);
        let is_whole_incident = filter == Filter { incident: filter.incident, ..Filter::default() };
        let Page { items: addresses, next } = match &incident {
            // Its suppressions may have lapsed, or never have been, and its mail is still lost.
            Some(incident) => reports_of(app, incident.id, &paging)?
                .filter_map(|entry| Some(entry).filter(|entry| filter.matches_report(entry))?.address),
            None => {
                if filter.sources.is_empty() {
                    filter.sources = vec![Source::Bounce, Source::SoftHistory];
                    filter.sources.extend(options.complaints.then_some(Source::Complaint));
                }
                List { filter: filter.clone(), paging }.run(app)?.filter_map(|standing| Some(standing.address))
            }
        };
        // Tested again inside the transaction, since a complaint may have come in between.
        let is_due = |history: &History, now| {
            history.suppression_at(now).is_some_and(|suppression| match &incident {
                Some(incident) => incidents::has_caused(incident.id, suppression),
                None => filter.matches(suppression),
            })
        };
        let lost_since = incident.as_ref().map(|incident| incident.since).unwrap_or_default();
        let release_all = |transaction: &mut Transaction| {
            transaction.prefetch(HISTORIES, &addresses)?;
            if let Some(incident) = incident.as_ref().filter(|_| is_whole_incident) {
                resolve(transaction, incident.id, Resolution::Released)?;
            }
            let mut items = Vec::new();
            for address in addresses {
                let before = transaction.get(HISTORIES, &address)?.unwrap_or_default();
                let mut after = options.release(transaction, app, address.clone(), lost_since, is_due)?;
                if after.changed || after.revived > Some(0) {
                    after.standing = if dry_run { Standing::new(address, &before, app.now()) } else { after.standing };
                    items.push(after);
                }
            }
            Ok(Page { items, next })
        };
        if dry_run { app.store.dry_run(release_all) } else { app.store.write(release_all) }
    }
}
