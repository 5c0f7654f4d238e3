//! Watches the log, the disk, the webhooks, the relay and the rates, and reports problems: in the service's log, and as an event that webhooks carry.
//!
//! A digest is committed together with the alert state, so no restart or other node sends it again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Tasks;
use super::exclusive::{self, ExclusiveJob, Round};
use crate::admin;
use crate::app::App;
use crate::ingest::check_room;
use crate::model::{Alert, DAY, Effect, Entry, Topic};
use crate::policy::alerts::{AlertState, high_rates};
use crate::store::{AFTER_RESENDING, ALERT_STATE, Error, LOG, POSITIONS, Read, Result, SCHEDULE};

const TICK: Duration = Duration::from_secs(1);
const PAGE: usize = 250;
/// A webhook is far behind with this many events to go, however new they are.
const MOST_BEHIND: u64 = 10_000;
/// After a restart or a replay, a sound webhook needs a moment.
const TICKS_TO_CATCH_UP: u32 = 10;

/// The last digest for which the disk had no room. Webhooks take it from here.
pub type Unlogged = Arc<Mutex<Option<Entry>>>;

pub fn start(tasks: &Tasks, unlogged: Unlogged) {
    exclusive::start(tasks, "alerts", TICK, move |app| Alerter::load(app, unlogged.clone()));
}

/// Where a new reader of the log starts: after what `serve` has seen, and no more than a day back.
pub fn first_unseen_event(app: &App) -> Result<u64> {
    let (store, oldest) = (&app.store, app.now() - DAY);
    let (mut seen, mut last) =
        (store.get(ALERT_STATE, &())?.map_or(0, |state| state.after), store.totals()?.last_event);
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
    state: AlertState,
    stored: AlertState,
    /// A digest waits one tick, so that a burst makes one digest.
    was_due: bool,
    /// By webhook, the ticks in a row for which it has been far behind.
    behind_for: HashMap<String, u32>,
    unlogged: Unlogged,
}

impl Alerter {
    fn load(app: &App, unlogged: Unlogged) -> Result<Self> {
        let stored = app.store.get(ALERT_STATE, &())?;
        let state = stored.clone().map_or_else(|| first_unseen_event(app).map(AlertState::starting_after), Ok)?;
        Ok(Self { state, stored: stored.unwrap_or_default(), was_due: false, behind_for: HashMap::new(), unlogged })
    }

    /// False if another node has sent a digest meanwhile. This node then takes over that one's state.
    fn commit(&mut self, app: &App, state: AlertState, digest: Option<&mut Entry>) -> Result<bool> {
        let theirs = app.store.write(|transaction| {
            let stored = transaction.get(ALERT_STATE, &())?;
            let theirs = stored.filter(|stored| stored.last_digest_at != self.stored.last_digest_at);
            if theirs.is_none() {
                digest.map(|digest| transaction.log(digest)).transpose()?;
                transaction.put(ALERT_STATE, &(), &state)?;
            }
            Result::<_>::Ok(theirs)
        })?;
        let is_ours = theirs.is_none();
        self.stored = theirs.unwrap_or(state);
        self.state = self.stored.clone();
        Ok(is_ours)
    }

    fn webhook_troubles(&mut self, app: &App) -> Result<Vec<Alert>> {
        let (store, mut troubles) = (&app.store, Vec::new());
        for name in app.config.webhooks.iter().map(|webhook| &webhook.name) {
            let Some(position) = store.get(POSITIONS, name)? else { continue };
            let oldest = store.scan(LOG.all().from(&(position.after + 1)), 1)?.pop();
            let is_behind = oldest
                .is_some_and(|(_, entry)| app.now().since(entry.logged_at) >= app.config.alerts.longest_wait)
                || store.totals()?.last_event.saturating_sub(position.after) >= MOST_BEHIND;
            let ticks = self.behind_for.entry(name.clone()).or_default();
            *ticks = if is_behind { ticks.saturating_add(1) } else { 0 };
            let topic = match () {
                () if position.is_failing => Topic::WebhookFailing,
                () if *ticks >= TICKS_TO_CATCH_UP => Topic::WebhookBehind,
                () => continue,
            };
            troubles.push(Alert { webhook: Some(name.clone()), ..Alert::new(topic) });
        }
        Ok(troubles)
    }

    fn raise(&mut self, app: &App) -> Result<()> {
        let (mut state, now) = (self.state.clone(), app.now());
        let alerts = state.take_digest(&app.config.alerts, now);
        let mut digest = Entry { effects: vec![Effect::Alerted(alerts.clone())], ..Entry::new(now) };
        match self.commit(app, state.clone(), Some(&mut digest)) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(Error::DiskFull) => {
                self.state = state;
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

impl ExclusiveJob for Alerter {
    fn round(&mut self, app: &App) -> Result<Round> {
        let settings = &app.config.alerts;
        let entries = app.store.scan(LOG.all().from(&(self.state.after + 1)), PAGE)?;
        entries.iter().for_each(|(_, entry)| self.state.see(entry, settings));
        if entries.len() == PAGE {
            return Ok(Round::More);
        }
        let troubles = disk_topic(app)?.map(Alert::new).into_iter().chain(self.webhook_troubles(app)?);
        let (day, week) = (admin::total_since(app, app.now() - DAY)?, admin::total_since(app, app.now() - DAY * 7)?);
        let troubles = troubles.chain(stalled_relay(app)?).chain(high_rates(day, week, settings));
        self.state.see_states(troubles, app.now(), settings);
        let is_due = self.state.is_due(settings, app.now());
        if std::mem::replace(&mut self.was_due, is_due) && is_due {
            self.raise(app)?;
            self.was_due = false;
        }
        Ok(Round::Done)
    }

    fn save(&mut self, app: &App) -> Result<()> {
        if self.state != self.stored {
            self.commit(app, self.state.clone(), None)?;
        }
        Ok(())
    }
}

fn stalled_relay(app: &App) -> Result<Option<Alert>> {
    let waiting = app.store.scan(SCHEDULE.all().before(&AFTER_RESENDING), PAGE)?;
    let is_stalled = waiting.iter().any(|(_, retry)| app.now().since(retry.due_at) >= app.config.alerts.longest_wait);
    Ok(is_stalled.then(|| Alert::new(Topic::ResendStalled)))
}

fn disk_topic(app: &App) -> Result<Option<Topic>> {
    for (margin, topic) in [(0, Topic::DiskFull), (app.config.alerts.disk_margin.as_u64(), Topic::DiskLow)] {
        match check_room(app, margin) {
            Err(Error::DiskFull) => return Ok(Some(topic)),
            other => other?,
        }
    }
    Ok(None)
}
