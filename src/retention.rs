//! Deletes raw messages, log entries, tallies and duplicate markers that have had their time. Suppressions stay.
//!
//! It works in small transactions, so ingest goes on, and it can stop between any two. Ages are counted up to the last
//! time that is not in doubt, so a clock that jumps ahead deletes nothing.

use crate::clock_jump::ClockRecord;
use crate::service::Service;
use crate::store::tables::{CLOCK, DEAD_LETTERS, HELD, HISTORIES, LAST_SWEEP, LOG, REVIEWS, SEEN, SHELVES, TALLIES};
use crate::store::{Read, Result};
use crate::time::{DAY, Time};
use crate::{policy, scheduler};

const BATCH: usize = 250;

pub fn sweep(service: &Service, go_on: &dyn Fn() -> bool) -> Result<()> {
    let clock = service.store.clock_at(service.now())?;
    let now = clock.believed.min(service.now());
    drop_shelves(service, now, go_on)?;
    while go_on() && drop_tallies(service, now)? == BATCH {}
    while go_on()
        && let Some(last) = last_expired_entry(service, now)?
    {
        while go_on() && drop_entries(service, last, now)? == BATCH {}
    }
    // Markers are in no order of time, so finding the old ones takes a pass over all. One a day is enough.
    if service.store.get(LAST_SWEEP, &())?.is_none_or(|last| now.distance(last) >= DAY) {
        drop_markers(service, now, go_on)?;
    }
    if clock.jumped_to.is_none() {
        scheduler::fire_misdated(service)?;
    }
    // Last, since on a full disk this write needs the room that the rest has made.
    save_clock(service, clock)
}

fn save_clock(service: &Service, clock: ClockRecord) -> Result<()> {
    if let Some(to) = clock.jumped_to {
        tracing::warn!(from = %clock.believed, %to, "the clock has jumped: nothing is deleted until it has kept to the new time for three days");
    }
    if service.store.get(CLOCK, &())? == Some(clock) {
        return Ok(());
    }
    service.store.write(|transaction| transaction.put(CLOCK, &(), &clock))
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

/// The end of the next batch of entries to delete. One that is dated in the future was written under a wrong clock,
/// and goes with the next one that was not.
fn last_expired_entry(service: &Service, now: Time) -> Result<Option<u64>> {
    let (oldest_kept, mut after) = (now - service.config.retention.events, None);
    loop {
        let entries = service.store.scan(LOG.all().after(after.as_ref()), BATCH)?;
        let mut dated = entries.iter().map(|(_, entry)| entry).filter(|entry| entry.logged_at <= now + DAY).peekable();
        if dated.peek().is_some() || entries.is_empty() {
            return Ok(dated.take_while(|entry| entry.logged_at < oldest_kept).last().map(|entry| entry.id));
        }
        after = entries.last().map(|(cursor, _)| cursor.clone());
    }
}

fn drop_entries(service: &Service, last: u64, now: Time) -> Result<usize> {
    service.store.write(|transaction| {
        let expired = transaction.scan(LOG.all().before(&(last + 1)), BATCH)?;
        let expired: Vec<_> = expired.into_iter().map(|(_, entry)| entry).collect();
        transaction.want(HELD, expired.iter().filter(|entry| entry.is_held()).map(|entry| &entry.id));
        transaction.want(DEAD_LETTERS, expired.iter().filter(|entry| entry.has_dead_letter()).map(|entry| &entry.id));
        transaction.prefetch(HISTORIES, expired.iter().filter_map(|entry| entry.address.as_ref()))?;
        for entry in &expired {
            transaction.delete_entry(entry)?;
            if let Some(mail) = entry.mail.filter(|mail| mail.place.shelf.day > (now + DAY).day()) {
                transaction.erase_message(mail.place);
            }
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
