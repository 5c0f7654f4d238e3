//! Watches the log and the disk, and tells of trouble: in the service's log, and as an event that webhooks carry.
//!
//! A digest is committed together with the watch that it came from, so no restart or other node tells it again.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::alert::Topic;
use crate::alert::watch::Watch;
use crate::background::Tasks;
use crate::duty::{self, Duty, Round};
use crate::entry::{Effect, Entry};
use crate::ingest::check_room;
use crate::service::Service;
use crate::store::tables::{LOG, WATCH};
use crate::store::{Error, Read, Result};
use crate::time::DAY;

const TICK: Duration = Duration::from_secs(1);
const PAGE: usize = 250;

/// The last digest for which the disk had no room. Webhooks take it from here.
pub type Unlogged = Arc<Mutex<Option<Entry>>>;

pub fn start(tasks: &Tasks, unlogged: Unlogged) {
    duty::start(tasks, "alerts", TICK, move |service| Alerter::load(service, unlogged.clone()));
}

/// Where a new reader of the log starts: after what `serve` has seen, and no more than a day back.
pub fn start_of_news(service: &Service) -> Result<u64> {
    let (store, oldest) = (&service.store, service.now() - DAY);
    let (mut seen, mut last) = (store.get(WATCH, &())?.map_or(0, |watch| watch.after), store.totals()?.last_event);
    while seen < last {
        let middle = seen + (last - seen).div_ceil(2);
        match store.scan(LOG.all().from(&middle), 1)?.pop() {
            Some((_, entry)) if entry.logged_at < oldest => seen = entry.id,
            _ => last = middle - 1,
        }
    }
    Ok(seen)
}

struct Alerter {
    watch: Watch,
    stored: Watch,
    /// A digest waits one tick, so that a burst is told as one.
    was_due: bool,
    unlogged: Unlogged,
}

impl Alerter {
    fn load(service: &Service, unlogged: Unlogged) -> Result<Self> {
        let stored = service.store.get(WATCH, &())?;
        let watch = stored.clone().map_or_else(|| start_of_news(service).map(Watch::starting_after), Ok)?;
        Ok(Self { watch, stored: stored.unwrap_or_default(), was_due: false, unlogged })
    }

    /// False if another node has told something meanwhile, and then goes on from where that one stood.
    fn commit(&mut self, service: &Service, watch: Watch, digest: Option<&mut Entry>) -> Result<bool> {
        let theirs = service.store.write(|transaction| {
            let stored = transaction.get(WATCH, &())?;
            let theirs = stored.filter(|stored| stored.last_digest_at != self.stored.last_digest_at);
            if theirs.is_none() {
                digest.map(|digest| transaction.log(digest)).transpose()?;
                transaction.put(WATCH, &(), &watch)?;
            }
            Result::<_>::Ok(theirs)
        })?;
        let is_ours = theirs.is_none();
        self.stored = theirs.unwrap_or(watch);
        self.watch = self.stored.clone();
        Ok(is_ours)
    }

    fn tell(&mut self, service: &Service) -> Result<()> {
        let (mut watch, now) = (self.watch.clone(), service.now());
        let alerts = watch.take_digest(&service.config.alerts, now);
        let mut digest = Entry { effects: vec![Effect::Alerted(alerts.clone())], ..Entry::new(now) };
        match self.commit(service, watch.clone(), Some(&mut digest)) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(Error::DiskFull) => {
                self.watch = watch;
                *self.unlogged.lock() = Some(Entry { id: 0, ..digest });
            }
            Err(error) => return Err(error),
        }
        for alert in alerts {
            tracing::warn!(topic = %alert.topic, count = alert.count, text = alert.to_string(), "alert");
        }
        Ok(())
    }
}

impl Duty for Alerter {
    fn round(&mut self, service: &Service) -> Result<Round> {
        let settings = &service.config.alerts;
        let entries = service.store.scan(LOG.all().from(&(self.watch.after + 1)), PAGE)?;
        entries.iter().for_each(|(_, entry)| self.watch.see(entry, settings));
        if entries.len() == PAGE {
            return Ok(Round::More);
        }
        self.watch.see_disk(disk_trouble(service)?, service.now(), settings);
        let is_due = self.watch.is_due(settings, service.now());
        if std::mem::replace(&mut self.was_due, is_due) && is_due {
            self.tell(service)?;
            self.was_due = false;
        }
        Ok(Round::Done)
    }

    fn save(&mut self, service: &Service) -> Result<()> {
        if self.watch != self.stored {
            self.commit(service, self.watch.clone(), None)?;
        }
        Ok(())
    }
}

fn disk_trouble(service: &Service) -> Result<Option<Topic>> {
    for (margin, topic) in [(0, Topic::DiskFull), (service.config.alerts.disk_margin.as_u64(), Topic::DiskLow)] {
        match check_room(service, margin) {
            Err(Error::DiskFull) => return Ok(Some(topic)),
            other => other?,
        }
    }
    Ok(None)
}
