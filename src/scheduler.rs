//! Fires retries and ends temporary suppressions when their time comes.
//!
//! The schedule is in the store, and an item leaves it in the commit that logs its event. So it fires exactly once,
//! whatever restarts and however many nodes run this.

use std::time::Duration;

use crate::clock_jump::LONGEST_STEP;
use crate::entry::{Effect, Entry};
use crate::history::{Phase, Tracked};
use crate::policy::{self, retries};
use crate::service::Service;
use crate::store::tables::{HISTORIES, REVIEWS, SCHEDULE, Scheduled, Slot};
use crate::store::{Read, Result, Span, Transaction};
use crate::time::{DAY, Time};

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
    pub fn new(service: &Service) -> Self {
        Self { allowance: 0, started_at: service.now() }
    }

    /// To be called once a [`TICK`].
    pub fn tick(&mut self, service: &Service) -> Result<()> {
        let (now, settings) = (service.now(), &service.config.retry);
        let next = now + Duration::from_millis(1);
        let (stale, missed) = (now - settings.stale_after, self.started_at.clamp(now - ON_TIME, now));
        self.allowance = (self.allowance % TICKS_A_SECOND).saturating_add(settings.pace.get());

        let clock = service.store.clock_at(now)?;
        // Under a wrong clock every retry looks stale. They wait, and are still there when it is put right.
        while clock.jumped_to.is_none() && fire_some(service, || SCHEDULE.all().before(&stale), BATCH)? == BATCH {}
        let overdue = || SCHEDULE.all().from(&stale).before(&missed);
        fire_some(service, overdue, (self.allowance / TICKS_A_SECOND) as usize)?;
        while fire_some(service, || SCHEDULE.all().from(&missed).before(&next), BATCH)? == BATCH {}
        while now.since(clock.believed) <= LONGEST_DOWNTIME && review_some(service, next)? == BATCH {}
        Ok(())
    }
}

/// Fires the retries that were scheduled while the clock was far ahead, and that would otherwise wait until that time.
pub fn fire_misdated(service: &Service) -> Result<()> {
    let (now, mut after) = (service.now(), None);
    loop {
        let mut distant =
            service.store.scan(SCHEDULE.all().from(&(now + LONGEST_STEP)).after(after.as_ref()), BATCH)?;
        let Some((last, _)) = distant.last() else { return Ok(()) };
        after = Some(last.clone());
        distant.retain(|(_, retry)| retry.finding.written_at > now + DAY);
        service.store.write(|transaction| {
            let fire = |(_, retry)| {
                settle(transaction, retry, Entry::new(now), |message| retries::fire(message, now, None)).map(drop)
            };
            distant.into_iter().try_for_each(fire)
        })?;
    }
}

fn fire_some(service: &Service, due: impl Fn() -> Span<Slot, Scheduled>, limit: usize) -> Result<usize> {
    // Most ticks find nothing, and should not wait for the writer's turn to learn that.
    if service.store.scan(due(), limit.min(1))?.is_empty() {
        return Ok(0);
    }
    service.store.write(|transaction| {
        let due = transaction.scan(due(), limit)?;
        transaction.prefetch(HISTORIES, due.iter().map(|(_, retry)| &retry.address))?;
        let (count, now, stale_after) = (due.len(), service.now(), Some(service.config.retry.stale_after));
        for (_, retry) in due {
            settle(transaction, retry, Entry::new(now), |message| retries::fire(message, now, stale_after))?;
        }
        Ok(count)
    })
}

/// Takes a retry off the schedule in the way that `end` decides, and logs that as `entry`.
pub fn settle(
    transaction: &mut Transaction,
    Scheduled { address, message, finding, .. }: Scheduled,
    entry: Entry,
    end: impl FnOnce(&mut Tracked) -> Effect,
) -> Result<Entry> {
    transaction.decide(&address, Entry { finding: Some(finding), ..entry }, |history, _| {
        let waiting =
            history.messages.iter_mut().find(|known| known.first_id == message && known.phase == Phase::Waiting);
        waiting.map(end).into_iter().collect()
    })
}

fn review_some(service: &Service, before: Time) -> Result<usize> {
    if service.store.scan(REVIEWS.all().before(&before), 1)?.is_empty() {
        return Ok(0);
    }
    service.store.write(|transaction| {
        let now = service.now();
        let due = transaction.scan(REVIEWS.all().before(&before), BATCH)?;
        transaction.prefetch(HISTORIES, due.iter().map(|(_, address)| address))?;
        for (cursor, address) in &due {
            transaction.delete_at(REVIEWS, cursor);
            transaction.decide(address, Entry::new(now), |history, _| policy::review(history, now))?;
        }
        Ok(due.len())
    })
}
