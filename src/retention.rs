//! Deletes raw messages, log entries, tallies and duplicate markers that have had their time. Suppressions stay.
//!
//! It works in small transactions, so ingest goes on, and it can stop between any two.

use crate::policy;
use crate::service::Service;
use crate::store::tables::{DEAD_LETTERS, HELD, HISTORIES, LAST_SWEEP, LOG, REVIEWS, SEEN, SHELVES, TALLIES};
use crate::store::{Read, Result};
use crate::time::{DAY, Time};

const BATCH: usize = 250;

pub fn sweep(service: &Service, go_on: &dyn Fn() -> bool) -> Result<()> {
    let now = service.now();
    drop_shelves(service, now, go_on)?;
    while go_on() && drop_tallies(service, now)? == BATCH {}
    while go_on() && drop_entries(service, now)? == BATCH {}
    // Markers are in no order of time, so finding the old ones takes a pass over all. One a day is enough.
    if service.store.get(LAST_SWEEP, &())?.is_none_or(|last| now.since(last) >= DAY) {
        drop_markers(service, now, go_on)?;
    }
    Ok(())
}

fn drop_shelves(service: &Service, now: Time, go_on: &dyn Fn() -> bool) -> Result<()> {
    let oldest_kept = (now - service.config.retention.messages).day();
    let shelves = service.store.scan(SHELVES.all(), BATCH)?;
    for (_, used) in shelves.into_iter().filter(|(_, used)| used.shelf.day < oldest_kept) {
        while service.store.engine().thin_out(used.shelf)? {
            if !go_on() {
                return Ok(());
            }
        }
        service.store.write(|transaction| transaction.drop_shelf(used.shelf))?;
    }
    Ok(())
}

fn drop_tallies(service: &Service, now: Time) -> Result<usize> {
    let oldest_kept = u64::from((now - service.config.retention.events).day());
    service.store.write(|transaction| {
        let expired = transaction.scan(TALLIES.all().before(&oldest_kept), BATCH)?;
        expired.iter().for_each(|(cursor, _)| transaction.delete_at(TALLIES, cursor));
        Ok(expired.len())
    })
}

fn drop_entries(service: &Service, now: Time) -> Result<usize> {
    let oldest_kept = now - service.config.retention.events;
    service.store.write(|transaction| {
        let oldest = transaction.scan(LOG.all(), BATCH)?.into_iter().map(|(_, entry)| entry);
        let expired: Vec<_> = oldest.take_while(|entry| entry.logged_at < oldest_kept).collect();
        transaction.want(HELD, expired.iter().filter(|entry| entry.is_held()).map(|entry| &entry.id));
        transaction.want(DEAD_LETTERS, expired.iter().filter(|entry| entry.has_dead_letter()).map(|entry| &entry.id));
        transaction.prefetch(HISTORIES, expired.iter().filter_map(|entry| entry.address.as_ref()))?;
        for entry in &expired {
            transaction.delete_entry(entry)?;
            let Some(address) = &entry.address else { continue };
            let review_at = transaction.amend(address, |history| {
                history.last_entry.take_if(|last| *last == entry.id)?;
                policy::forget_old(history, now)
            })?;
            if let Some(review_at) = review_at {
                transaction.put(REVIEWS, &(review_at, address.clone()), address)?;
            }
        }
        Ok(expired.len())
    })
}

fn drop_markers(service: &Service, now: Time, go_on: &dyn Fn() -> bool) -> Result<()> {
    let oldest_kept = now - service.config.retention.duplicates;
    let mut after = None;
    while go_on() {
        let mut markers = service.store.scan(SEEN.all().after(after.as_ref()), BATCH * 4)?;
        let Some((last, _)) = markers.last() else {
            return service.store.write(|transaction| transaction.put(LAST_SWEEP, &(), &now));
        };
        after = Some(last.clone());
        markers.retain(|(_, seen)| seen.at < oldest_kept);
        if !markers.is_empty() {
            service.store.write(|transaction| {
                markers.iter().for_each(|(cursor, _)| transaction.delete_at(SEEN, cursor));
                Result::<()>::Ok(())
            })?;
        }
    }
    Ok(())
}
