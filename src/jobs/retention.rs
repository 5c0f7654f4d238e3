//! Deletes raw messages, copies, log entries, counts, incidents and duplicate markers once they are old. Suppressions stay.
//!
//! It works in small transactions, so ingest goes on, and it can stop between any two. Ages are counted up to the last
//! time that is not in doubt, so a clock that jumps ahead deletes nothing.

use super::scheduler;
use crate::app::App;
use crate::config::Retention;
use crate::model::{DAY, DayFile, Time};
use crate::policy::clock::ClockRecord;
use crate::policy::incidents::BASELINE;
use crate::store::{
    CANDIDATES, CLOCK, COPIES, COUNTS, Cursor, DAY_FILES, DEAD_LETTERS, HELD, HISTORIES, INCIDENT_REPORTS, INCIDENTS,
    Key, LAST_SWEEP, LOG, MARKERS, RATES, Read, Result, TALLIES, Table, Value,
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
    if app.store.get(LAST_SWEEP, &())?.is_none_or(|last| now.distance(last) >= DAY) {
        drop_unordered(app, now, go_on)?;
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
    let kept_for = |file: DayFile| file.hour.map_or(app.config.retention.messages, |_| app.config.retry.max_age);
    let day_files: Vec<_> = app.store.scan_all(DAY_FILES.all()).collect::<Result<_>>()?;
    for (_, used) in day_files.into_iter().filter(|(_, used)| used.day_file.end() + kept_for(used.day_file) <= now) {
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
            if transaction.amend(address, |history| history.last_entry.take_if(|last| *last == entry.id))?.is_some() {
                transaction.forget_old(&app.config, address, now)?;
            }
        }
        Ok(expired.len())
    })
}

/// These tables are in no order of time, so finding their old records takes a pass over all. One a day is enough.
fn drop_unordered(app: &App, now: Time, go_on: &dyn Fn() -> bool) -> Result<()> {
    let Retention { events, duplicates, .. } = app.config.retention;
    drop_where(app, MARKERS, go_on, |_, seen| now.since(seen.at) > duplicates)?;
    drop_where(app, COPIES, go_on, |_, copy| now.since(copy.kept_at) > app.config.retry.max_age)?;
    drop_where(app, RATES, go_on, |_, day| day.last_seen.day() < (now - events).day())?;
    drop_where(app, CANDIDATES, go_on, |_, candidate| now.since(candidate.logged_at) > DAY)?;
    drop_where(app, COUNTS, go_on, |key, _| key.last_number() < (now - BASELINE).day().into())?;
    drop_where(app, INCIDENT_REPORTS, go_on, |_, report| now.since(report.logged_at) > events)?;
    drop_where(app, INCIDENTS, go_on, |_, record| now.since(record.logged_at) > events)?;
    if go_on() { app.store.write(|transaction| transaction.put(LAST_SWEEP, &(), &now)) } else { Ok(()) }
}

fn drop_where<K: Key, V: Value>(
    app: &App,
    table: Table<K, V>,
    go_on: &dyn Fn() -> bool,
    is_old: impl Fn(&Cursor, &V) -> bool,
) -> Result<()> {
    let mut after = None;
    while go_on() {
        let mut records = app.store.scan(table.all().after(after.as_ref()), BATCH * 4)?;
        let Some((last, _)) = records.last() else { break };
        after = Some(last.clone());
        records.retain(|(key, value)| is_old(key, value));
        if !records.is_empty() {
            app.store.write(|transaction| {
                records.iter().for_each(|(cursor, _)| transaction.delete_at(table, cursor));
                Result::<()>::Ok(())
            })?;
        }
    }
    Ok(())
}
