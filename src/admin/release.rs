//! Lifting suppressions: by address, by filter or by incident. The mail that they cost can be revived in the same commit.

use serde::{Deserialize, Serialize};

use super::incidents::{record_of, reports_of, resolve};
use super::retries::revive_all_of;
use super::{Changed, Error, Filter, List, Operation, Page, Paging, Result, Standing, Status, entry_by, known_scope};
use crate::app::App;
use crate::model::{Address, Effect, Entry, History, Operator, Resolution, Scope, Source, Suppression, Time};
use crate::outgoing::{self, Known};
use crate::policy::{self, incidents};
use crate::store::Transaction;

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
    /// Releases the address with `release`. Only dead letters from `lost_since` on are revived.
    fn release(
        &self,
        transaction: &mut Transaction,
        app: &App,
        entry: &Entry,
        (address, lost_since): (Address, Time),
        release: impl FnOnce(&mut History) -> Vec<Effect>,
    ) -> Result<Changed> {
        let changed = Changed::by(transaction, address, entry.clone(), release)?;
        if !self.resend {
            return Ok(changed);
        }
        let address = changed.standing.address;
        let revived = Some(revive_all_of(transaction, &app.config, &address, lost_since, entry)?);
        let known = Known::of(transaction, &address)?;
        Ok(Changed { standing: Standing::new(address, &known, entry.scope.as_ref(), entry.at), revived, ..changed })
    }

    fn entry(&self, app: &App, scope: &Option<Scope>) -> Result<Entry> {
        Ok(Entry { scope: known_scope(app, scope)?.cloned(), ..entry_by(&self.operator, app)? })
    }
}

/// With a scope, only what was suppressed for that scope is lifted.
fn is_in(scope: &Option<Scope>, suppression: &Suppression) -> bool {
    scope.is_none() || *scope == suppression.scope
}

/// Lifts the chosen suppressions, if any of them holds.
fn lift(history: &mut History, is_chosen: impl Fn(&Suppression) -> bool, now: Time) -> Vec<Effect> {
    let holds = history.suppressions_for(None, now).any(&is_chosen);
    if holds { policy::release(history, is_chosen, now) } else { Vec::new() }
}

/// Fails as a whole if an address has nothing to lift and would stay suppressed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Release {
    pub addresses: Vec<Address>,
    pub scope: Option<Scope>,
    pub dry_run: bool,
    pub options: ReleaseOptions,
}

impl Operation for Release {
    type Output = Vec<Changed>;

    fn run(self, app: &App) -> Result<Vec<Changed>> {
        let Self { addresses, scope, dry_run, options } = self;
        let entry = options.entry(app, &scope)?;
        let is_chosen =
            |one: &Suppression| is_in(&scope, one) && (options.complaints || one.source != Source::Complaint);
        let release = |history: &mut History| match lift(history, is_chosen, entry.at) {
            none if none.is_empty()
                && scope.is_none()
                && (history.unconfirmed.is_some() || !history.soft_failures.is_empty()) =>
            {
                policy::release(history, |_| false, entry.at)
            }
            effects => effects,
        };
        let release_all = |transaction: &mut Transaction| {
            outgoing::prefetch(transaction, &addresses)?;
            let release_one = |address: Address| {
                let before =
                    Standing::new(address.clone(), &Known::of(transaction, &address)?, scope.as_ref(), entry.at);
                let after = options.release(transaction, app, &entry, (address, Time::default()), release)?;
                if after.standing == before && before.status == Status::Suppressed && !after.changed {
                    return Err(Error::Invalid(why_it_stays(&before, &scope)));
                }
                Ok(Changed { standing: if dry_run { before } else { after.standing }, ..after })
            };
            addresses.into_iter().map(release_one).collect()
        };
        if dry_run { app.store.dry_run(release_all) } else { app.store.write(release_all) }
    }
}

fn why_it_stays(Standing { address, details, .. }: &Standing, scope: &Option<Scope>) -> String {
    let why = match () {
        () if details.whole_domain.is_some() => format!("is in a suppressed domain: release '{}'", address.whole_domain()),
        () if scope.is_some() && details.scope.is_none() => "is suppressed for all mail: release it without a scope".into(),
        () => "complained about your mail. If they have asked for it again, add --complaints (over HTTP, \"complaints\": true)".into(),
    };
    format!("nothing was released: {address} {why}")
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
        let entry = options.entry(app, &filter.scope)?;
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
                let listed = List { filter: Filter { scope: None, ..filter.clone() }, paging }.run(app)?;
                listed.filter_map(|standing| Some(standing.address))
            }
        };
        // Tested again inside the transaction, since a complaint may have come in between.
        let is_chosen = |suppression: &Suppression| match &incident {
            Some(incident) => incidents::has_caused(incident.id, suppression),
            None => filter.matches(suppression) && is_in(&filter.scope, suppression),
        };
        let lost_since = incident.as_ref().map(|incident| incident.since).unwrap_or_default();
        let release_all = |transaction: &mut Transaction| {
            outgoing::prefetch(transaction, &addresses)?;
            if let Some(incident) = incident.as_ref().filter(|_| is_whole_incident) {
                resolve(transaction, incident.id, Resolution::Released)?;
            }
            let mut items = Vec::new();
            for address in addresses {
                let before = Known::of(transaction, &address)?;
                if incident.is_none() && !before.own.suppressions_for(None, entry.at).any(is_chosen) {
                    continue;
                }
                let release = |history: &mut History| {
                    // Even if its suppression has lapsed, no later bounce may take the outage for a first time.
                    history.unconfirmed.take_if(|first| incident.is_some() && first.incident.is_some());
                    lift(history, is_chosen, entry.at)
                };
                let mut after = options.release(transaction, app, &entry, (address.clone(), lost_since), release)?;
                if after.changed || after.revived > Some(0) {
                    after.standing = if dry_run {
                        Standing::new(address, &before, entry.scope.as_ref(), entry.at)
                    } else {
                        after.standing
                    };
                    items.push(after);
                }
            }
            Ok(Page { items, next })
        };
        if dry_run { app.store.dry_run(release_all) } else { app.store.write(release_all) }
    }
}
