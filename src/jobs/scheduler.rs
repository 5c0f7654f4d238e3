//! Fires retries and ends temporary suppressions and incidents when their time comes.
//!
//! The schedule is in the store, and an item leaves it in the commit that logs its event. So it fires exactly once,
//! whatever restarts and however many nodes run this.

use std::time::Duration;

use crate::app::App;
use crate::ingest;
use crate::model::{DAY, Effect, Entry, Time, Why};
use crate::outgoing;
use crate::policy;
use crate::policy::clock::LONGEST_STEP;
use crate::policy::retries::Firing;
use crate::store::{
    AFTER_RESENDING, HISTORIES, INCIDENTS, OPEN_INCIDENTS, REVIEWS, Read, Result, SCHEDULE, ScheduleKey, Scheduled,
    Span,
};

const TICKS_A_SECOND: u32 = 5;
pub const TICK: Duration = Duration::from_millis(1000 / TICKS_A_SECOND as u64);
/// A retry that is later than this was missed during downtime, and is paced.
const ON_TIME: Duration = Duration::from_secs(10);
/// A clock that is in doubt by more than this ends no suppression. Less is taken for downtime, since an end that comes
/// early costs only another bounce.
const LONGEST_DOWNTIME: Duration = DAY.saturating_mul(60);
const BATCH: usize = 500;

pub struct Scheduler {
    /// The overdue retries that may still be fired, in fractions of [`TICKS_A_SECOND`].
    allowance: u32,
    started_at: Time,
}

impl Scheduler {
    pub fn new(app: &App) -> Self {
        Self { allowance: 0, started_at: app.now() }
    }

    /// To be called once a [`TICK`].
    pub fn tick(&mut self, app: &App) -> Result<()> {
        let (now, settings) = (app.now(), &app.config.retry);
        let next = now + Duration::from_millis(1);
        let (stale, missed) = (now - settings.stale_after, self.started_at.clamp(now - ON_TIME, now));
        self.allowance = (self.allowance % TICKS_A_SECOND).saturating_add(settings.pace.get());

        let clock = app.store.clock_at(now)?;
        // Under a wrong clock every retry looks stale. They wait, and are still there when it is put right.
        while clock.jumped_to.is_none()
            && fire_some(app, || SCHEDULE.all().from(&AFTER_RESENDING).before(&stale), BATCH)? == BATCH
        {}
        let overdue = || SCHEDULE.all().from(&stale.max(AFTER_RESENDING)).before(&missed);
        fire_some(app, overdue, (self.allowance / TICKS_A_SECOND) as usize)?;
        while fire_some(app, || SCHEDULE.all().from(&missed).before(&next), BATCH)? == BATCH {}
        while now.since(clock.believed) <= LONGEST_DOWNTIME && review_some(app, next)? == BATCH {}
        ingest::finish_reaching_back(app)?;
        end_incidents(app, next)
    }
}

/// Fires the retries that were scheduled while the clock was far ahead, and that would otherwise wait until that time.
pub fn fire_misdated(app: &App) -> Result<()> {
    let (now, mut after) = (app.now(), None);
    loop {
        let mut distant = app.store.scan(SCHEDULE.all().from(&(now + LONGEST_STEP)).after(after.as_ref()), BATCH)?;
        let Some((last, _)) = distant.last() else { return Ok(()) };
        after = Some(last.clone());
        distant.retain(|(_, retry)| retry.finding.written_at > now + DAY);
        app.store.write(|transaction| {
            for (_, retry) in distant {
                let firing = outgoing::firing_of(transaction, app, &retry)?;
                outgoing::fire(transaction, retry, firing, Entry::new(now))?;
            }
            Result::<()>::Ok(())
        })?;
    }
}

fn fire_some(app: &App, due: impl Fn() -> Span<ScheduleKey, Scheduled>, limit: usize) -> Result<usize> {
    // Most ticks find nothing, and should not wait for the writer's turn to learn that.
    if app.store.scan(due(), limit.min(1))?.is_empty() {
        return Ok(0);
    }
    app.store.write(|transaction| {
        let due = transaction.scan(due(), limit)?;
        outgoing::prefetch(transaction, due.iter().map(|(_, retry)| &retry.address))?;
        let (count, now) = (due.len(), app.now());
        for (_, retry) in due {
            let is_stale = now.since(retry.due_at) > app.config.retry.stale_after;
            let firing =
                if is_stale { Firing::GiveUp(Why::Overdue) } else { outgoing::firing_of(transaction, app, &retry)? };
            outgoing::fire(transaction, retry, firing, Entry::new(now))?;
        }
        Ok(count)
    })
}

fn review_some(app: &App, before: Time) -> Result<usize> {
    if app.store.scan(REVIEWS.all().before(&before), 1)?.is_empty() {
        return Ok(0);
    }
    app.store.write(|transaction| {
        let now = app.now();
        let due = transaction.scan(REVIEWS.all().before(&before), BATCH)?;
        transaction.prefetch(HISTORIES, due.iter().map(|(_, address)| address))?;
        for (cursor, address) in &due {
            transaction.delete_at(REVIEWS, cursor);
            let history = transaction.get(HISTORIES, address)?.unwrap_or_default();
            for scope in history.suppressions().map(|suppression| suppression.scope.as_ref()) {
                let entry = Entry { scope: scope.cloned(), ..Entry::new(now) };
                transaction.decide(address, entry, |history, _| policy::review(history, scope, now))?;
            }
            transaction.forget_old(&app.config, address, now)?;
        }
        Ok(due.len())
    })
}

fn end_incidents(app: &App, before: Time) -> Result<()> {
    if app.store.scan(OPEN_INCIDENTS.all().before(&before), 1)?.is_empty() {
        return Ok(());
    }
    app.store.write(|transaction| {
        for (cursor, id) in transaction.scan(OPEN_INCIDENTS.all().before(&before), BATCH)? {
            transaction.delete_at(OPEN_INCIDENTS, &cursor);
            let Some(mut record) = transaction.get(INCIDENTS, &id)? else { continue };
            if record.ends_at >= before {
                transaction.put(OPEN_INCIDENTS, &(record.ends_at, id), &id)?;
                continue;
            }
            record.incident.ended = true;
            let effects = vec![Effect::IncidentEnded(record.incident.clone())];
            transaction.log(&mut Entry { at: record.ends_at, effects, ..Entry::new(app.now()) })?;
            transaction.put(INCIDENTS, &id, &record)?;
        }
        Ok(())
    })
}
