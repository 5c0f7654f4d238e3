//! Deletes raw messages, log entries, tallies and duplicate markers once they are old. Suppressions stay.
//!
//! It works in small transactions, so ingest goes on, and it can stop between any two. Ages are counted up to the last
//! time that is not in doubt, so a clock that jumps ahead deletes nothing.

use super::scheduler;
use crate::app::App;
use crate::model::{DAY, Time};
use crate::policy;
use crate::policy::clock::ClockRecord;
use crate::store::{
    CLOCK, DAY_FILES, DEAD_LETTERS, HELD, HISTORIES, LAST_SWEEP, LOG, MARKERS, REVIEWS, Read, Result, TALLIES,
};

const BATCH: usize = 250;

pub fn sweep(app: &App, go_on: &dyn Fn() -> bool) -> Result<()> {
    let clock = app.store.clock_at(app.now())?;
    let now = clock.believed.min(app.now());
    drop_day_files(app, now, go_on)?;
    while go_on() && drop_tallies(app, now)? == BATCH {}
    while go_on()
        && let Some(last) = last_expired_entry(app, now)?
    {
        while go_on() && drop_entries(app, last, now)? == BATCH {}
    }
    // Markers are in no order of time, so finding the old ones takes a pass over all. One a day is enough.
    if app.store.get(LAST_SWEEP, &())?.is_none_or(|last| now.distance(last) >= DAY) {
        drop_markers(app, now, go_on)?;
    }
    if clock.jumped_to.is_none() {
        scheduler::fire_misdated(app)?;
    }
    // Last, since on a full disk this write needs the room that the rest has made.
    save_clock(app, clock)
}

fn save_clock(app: &App, clock: ClockRecord) -> Result<()> {
    if let Some(to) = clock.jumped_to {
        tracing::warn!(from = %clock.believed, %to, "the clock has jumped: nothing is deleted until it has kept to the new time for three days");
    }
    if app.store.get(CLOCK, &())? == Some(clock) {
        return Ok(());
    }
    app.store.write(|transaction| transaction.put(CLOCK, &(), &clock))
}

fn drop_day_files(app: &App, now: Time, go_on: &dyn Fn() -> bool) -> Result<()> {
    let oldest_kept = (now - app.config.retention.messages).day();
    let day_files = app.store.scan(DAY_FILES.all(), BATCH)?;
    for (_, used) in day_files.into_iter().filter(|(_, used)| used.day_file.day < oldest_kept) {
        while app.store.engine().delete_some(used.day_file)? {
            if !go_on() {
                return Ok(());
            }
        }
        app.store.write(|transaction| transaction.drop_day_file(used.day_file))?;
    }
    Ok(())
}

fn drop_tallies(app: &App, now: Time) -> Result<usize> {
    let oldest_kept = u64::from((now - app.config.retention.events).day());
    app.store.write(|transaction| {
        let expired = transaction.scan(TALLIES.all().before(&oldest_kept), BATCH)?;
        expired.iter().for_each(|(cursor, _)| transaction.delete_at(TALLIES, cursor));
        Ok(expired.len())
    })
}

/// The end of the next batch of entries to delete. One that is dated in the future was written under a wrong clock,
/// and goes with the next one that was not.
fn last_expired_entry(app: &App, now: Time) -> Result<Option<u64>> {
    let (oldest_kept, mut after) = (now - app.config.retention.events, None);
    loop {
        let entries = app.store.scan(LOG.all().after(after.as_ref()), BATCH)?;
        let mut dated = entries.iter().map(|(_, entry)| entry).filter(|entry| entry.logged_at <= now + DAY).peekable();
        if dated.peek().is_some() || entries.is_empty() {
            return Ok(dated.take_while(|entry| entry.logged_at < oldest_kept).last().map(|entry| entry.id));
        }
        after = entries.last().map(|(cursor, _)| cursor.clone());
    }
}

fn drop_entries(app: &App, last: u64, now: Time) -> Result<usize> {
    app.store.write(|transaction| {
        let expired = transaction.scan(LOG.all().before(&(last + 1)), BATCH)?;
        let expired: Vec<_> = expired.into_iter().map(|(_, entry)| entry).collect();
        transaction.want(HELD, expired.iter().filter(|entry| entry.is_held()).map(|entry| &entry.id));
        transaction.want(DEAD_LETTERS, expired.iter().filter(|entry| entry.has_dead_letter()).map(|entry| &entry.id));
        transaction.prefetch(HISTORIES, expired.iter().filter_map(|entry| entry.address.as_ref()))?;
        for entry in &expired {
            transaction.delete_entry(entry)?;
            if let Some(mail) = entry.mail.filter(|mail| mail.raw_id.day_file.day > (now + DAY).day()) {
                transaction.erase_message(mail.raw_id);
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

fn drop_markers(app: &App, now: Time, go_on: &dyn Fn() -> bool) -> Result<()> {
    let oldest_kept = now - app.config.retention.duplicates;
    let mut after = None;
    while go_on() {
        let mut markers = app.store.scan(MARKERS.all().after(after.as_ref()), BATCH * 4)?;
        let Some((last, _)) = markers.last() else {
            return app.store.write(|transaction| transaction.put(LAST_SWEEP, &(), &now));
        };
        after = Some(last.clone());
        markers.retain(|(_, seen)| seen.at < oldest_kept);
        if !markers.is_empty() {
            app.store.write(|transaction| {
                markers.iter().for_each(|(cursor, _)| transaction.delete_at(MARKERS, cursor));
                Result::<()>::Ok(())
            })?;
        }
    }
    Ok(())
}
