//! Sends the log's events to one endpoint, in order while the endpoint accepts.
//!
//! An HTTP status does not show whether the endpoint or the event is at fault: a wrong secret gets 400 for everything,
//! and a bug gets 500 for one. So an event that keeps failing is set aside, still stored, and the next is tried.
//! The event is blamed only when the endpoint shows that it works: it has accepted a later event, and is refusing no
//! new one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::post::{Blame, Failure, Poster};
use super::{listmonk, slack, standard};
use crate::app::App;
use crate::config::{Format, Webhook};
use crate::jobs::alerts::Unlogged;
use crate::jobs::exclusive::{ExclusiveJob, RENEWAL_INTERVAL, Round};
use crate::model::{Details, Entry, Event, EventType, Time};
use crate::store::{Error, LOG, POSITIONS, Position, Read, Result};

const PAGE: usize = 100;
const FAILURES_BEFORE_MOVING_ON: u32 = 3;
/// About 15 seconds, so that a restart of the endpoint raises no alert.
const FAILURES_BEFORE_ALERT: u32 = 5;
const MOST_SET_ASIDE: usize = 1000;

pub struct Sender {
    webhook: Webhook,
    client: Poster,
    stop: CancellationToken,
    position: Position,
    stored: Position,
    /// Of the endpoint as a whole.
    backoff: Pause,
    newest_accepted: u64,
    /// The events that are refused although later ones are accepted.
    suspects: BTreeMap<u64, Pause>,
    /// When the first event of the delayed lane was logged.
    waits_for: Option<Time>,
    unlogged: Unlogged,
    last_unlogged: Option<Time>,
}

/// The events that are sent in one order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Prompt,
    /// listmonk's hard bounces, which wait without holding up the others.
    Delayed,
}

/// How a pass over the events that are set aside has ended.
enum Pass {
    Finished,
    OutOfTime,
    Failed(Blame),
}

#[derive(Default)]
struct Pause {
    failures: u32,
    until: Option<Instant>,
}

impl Pause {
    const LONGEST: Duration = Duration::from_secs(30);

    /// A second, then twice as long each time, less up to a fifth at random.
    fn fail(&mut self, failure: &Failure) {
        let pause = Duration::from_secs(2_u64.saturating_pow(self.failures)).min(Self::LONGEST);
        self.wait(pause.mul_f64(1.0 - fastrand::f64() / 5.0).max(failure.retry_after));
        self.failures = self.failures.saturating_add(1);
    }

    fn wait(&mut self, pause: Duration) {
        self.until = Some(Instant::now() + pause);
    }

    fn is_waiting(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

impl ExclusiveJob for Sender {
    fn round(&mut self, app: &App) -> Result<Round> {
        if self.backoff.is_waiting() {
            return Ok(Round::Done);
        }
        let ends_at = Instant::now() + RENEWAL_INTERVAL;
        self.send_unlogged(app)?;
        match self.send_set_aside(app, ends_at)? {
            Pass::Finished => self.send_new(app, ends_at),
            Pass::OutOfTime => Ok(Round::More),
            Pass::Failed(Blame::Endpoint) => Ok(Round::Done),
            Pass::Failed(_) => self.try_another(app),
        }
    }

    fn save(&mut self, app: &App) -> Result<()> {
        if self.position != self.stored {
            app.store.write(|transaction| transaction.put(POSITIONS, &self.webhook.name, &self.position))?;
            self.stored = self.position.clone();
        }
        Ok(())
    }
}

impl Sender {
    pub fn load(app: &App, webhook: &Webhook, stop: &CancellationToken, unlogged: &Unlogged) -> Result<Self> {
        let missing = || Error::Failed("a webhook has no position: restart the service".into());
        let position = app.store.get(POSITIONS, &webhook.name)?.ok_or_else(missing)?;
        Ok(Self {
            webhook: webhook.clone(),
            client: Poster::new(webhook, stop.clone()),
            stop: stop.clone(),
            stored: position.clone(),
            position,
            backoff: Pause::default(),
            newest_accepted: 0,
            suspects: BTreeMap::new(),
            waits_for: None,
            unlogged: unlogged.clone(),
            last_unlogged: None,
        })
    }

    fn must_pause(&self, ends_at: Instant) -> bool {
        self.stop.is_cancelled() || Instant::now() >= ends_at
    }

    /// `None` if the endpoint does not want the event.
    fn lane_of(&self, entry: &Entry, r#type: EventType) -> Option<Lane> {
        let (is_wanted, lane) = match (self.webhook.format, r#type) {
            (Format::Listmonk, EventType::Hard) => (self.webhook.wants(r#type), Lane::Delayed),
            (Format::Listmonk, EventType::Suppressed) => {
                (self.webhook.wants(EventType::Hard) && listmonk::is_made_final(entry), Lane::Prompt)
            }
            _ => (self.webhook.wants(r#type), Lane::Prompt),
        };
        is_wanted.then_some(lane)
    }

    /// Every event of the lane up to this one is done with, or set aside.
    fn after(&mut self, lane: Lane) -> &mut u64 {
        match lane {
            Lane::Prompt => &mut self.position.after,
            Lane::Delayed => self.position.delayed_after.get_or_insert(self.position.after),
        }
    }

    fn send_new(&mut self, app: &App, ends_at: Instant) -> Result<Round> {
        let (failures, mut round) = (self.backoff.failures, Round::Done);
        let delayed = (self.webhook.format == Format::Listmonk).then_some(Lane::Delayed);
        for lane in delayed.into_iter().chain([Lane::Prompt]) {
            if self.send_lane(app, lane, ends_at)? == Round::More {
                round = Round::More;
            } else if self.backoff.is_waiting() && self.backoff.failures != failures {
                return Ok(Round::Done);
            }
        }
        Ok(round)
    }

    fn send_lane(&mut self, app: &App, lane: Lane, ends_at: Instant) -> Result<Round> {
        let after = *self.after(lane);
        if lane == Lane::Delayed && self.waits_for.is_some_and(|then| !listmonk::is_out_of_reach(app, then)) {
            return Ok(Round::Done);
        }
        let entries = app.store.scan(LOG.all().from(&(after + 1)), PAGE)?;
        for (_, entry) in &entries {
            let events: Vec<Event> =
                entry.events_where(|id, r#type| id > after && self.lane_of(entry, r#type) == Some(lane)).collect();
            for event in events {
                *self.after(lane) = event.id - 1;
                if lane == Lane::Delayed && !listmonk::is_out_of_reach(app, entry.logged_at) {
                    self.waits_for = Some(entry.logged_at);
                    return Ok(Round::Done);
                }
                if let Err(failure) = self.send(app, entry, &event)? {
                    self.back_off(event.id, &failure);
                    if failure.blame != Blame::Endpoint
                        && self.backoff.failures >= FAILURES_BEFORE_MOVING_ON
                        && self.position.set_aside.len() < MOST_SET_ASIDE
                    {
                        self.position.set_aside.insert(event.id);
                        *self.after(lane) = event.id;
                    }
                    return Ok(Round::Done);
                }
                *self.after(lane) = event.id;
                if self.must_pause(ends_at) {
                    return Ok(Round::More);
                }
            }
            *self.after(lane) = entry.id;
        }
        Ok(if entries.len() == PAGE { Round::More } else { Round::Done })
    }

    /// Oldest first, until one fails that is not a suspect.
    fn send_set_aside(&mut self, app: &App, ends_at: Instant) -> Result<Pass> {
        for id in self.position.set_aside.clone() {
            let is_suspect = self.backoff.failures == 0 && id < self.newest_accepted;
            if is_suspect && (self.must_pause(ends_at) || self.suspects.get(&id).is_some_and(Pause::is_waiting)) {
                continue;
            }
            match self.send_again(app, id)? {
                Ok(()) if self.must_pause(ends_at) => return Ok(Pass::OutOfTime),
                Ok(()) => {}
                Err(failure) if is_suspect && failure.blame != Blame::Endpoint => self.count_against(id, &failure),
                Err(failure) => {
                    self.back_off(id, &failure);
                    return Ok(Pass::Failed(failure.blame));
                }
            }
        }
        Ok(Pass::Finished)
    }

    /// Tries a new event, or else another that is set aside. If that is accepted, the oldest one is at fault.
    fn try_another(&mut self, app: &App) -> Result<Round> {
        let failures = self.backoff.failures;
        let round = self.send_new(app, Instant::now() + RENEWAL_INTERVAL)?;
        if self.backoff.failures == failures
            && let Some(id) = fastrand::choice(self.position.set_aside.iter().skip(1).copied())
            && let Err(failure) = self.send_again(app, id)?
        {
            self.back_off(id, &failure);
        }
        Ok(round)
    }

    fn send_again(&mut self, app: &App, id: u64) -> Result<Result<(), Failure>> {
        // It is read anew, since retention or `forget` may have taken it.
        for (_, entry) in app.store.scan(LOG.all().from(&id), 1)? {
            let event =
                entry.events_where(|other, r#type| other == id && self.lane_of(&entry, r#type).is_some()).next();
            if let Some(Err(failure)) = event.map(|event| self.send(app, &entry, &event)).transpose()? {
                return Ok(Err(failure));
            }
        }
        self.position.set_aside.remove(&id);
        self.suspects.remove(&id);
        Ok(Ok(()))
    }

    fn send_unlogged(&mut self, app: &App) -> Result<()> {
        let digest = self.unlogged.lock().clone().filter(|digest| Some(digest.at) != self.last_unlogged);
        let Some(digest) = digest else { return Ok(()) };
        let event = digest.events_where(|_, r#type| self.webhook.wants(r#type)).next();
        match event.map(|event| self.send(app, &digest, &event)).transpose()? {
            Some(Err(failure)) => self.back_off(digest.id, &failure),
            _ => self.last_unlogged = Some(digest.at),
        }
        Ok(())
    }

    /// Also succeeds if the format has nothing to say of the event.
    fn send(&mut self, app: &App, entry: &Entry, event: &Event) -> Result<Result<(), Failure>> {
        let Some(event) = &self.with_wanted_alerts(event) else { return Ok(Ok(())) };
        let request = match self.webhook.format {
            Format::Standard => Some(standard::request(&self.webhook, self.position.salt, entry, event)),
            Format::Slack => Some(slack::request(&app.store, event)?),
            Format::Listmonk => listmonk::request(app, entry, event)?,
        };
        let Some(request) = request else { return Ok(Ok(())) };
        Ok(self.client.post(request).inspect(|()| {
            if self.position.last_error.take().is_some() && self.backoff.failures > 0 {
                tracing::info!(webhook = %self.webhook.name, "webhook has recovered");
            }
            (self.backoff, self.position.is_failing) = (Pause::default(), false);
            self.newest_accepted = self.newest_accepted.max(event.id);
        }))
    }

    /// `None` for a digest that has nothing left.
    fn with_wanted_alerts(&self, event: &Event) -> Option<Event> {
        let Some(alerts) = &event.details.alerts else { return Some(event.clone()) };
        let wanted: Vec<_> = alerts.iter().filter(|alert| self.webhook.wants_alert(alert)).cloned().collect();
        (!wanted.is_empty()).then(|| Event { details: Details::of_digest(wanted), ..event.clone() })
    }

    fn back_off(&mut self, event: u64, failure: &Failure) {
        if self.backoff.failures == 0 {
            tracing::warn!(webhook = %self.webhook.name, event, error = failure.cause, "webhook is failing");
        }
        self.position.last_error = Some(failure.cause.clone());
        self.backoff.fail(failure);
        self.position.is_failing |= self.backoff.failures >= FAILURES_BEFORE_ALERT;
    }

    fn count_against(&mut self, event: u64, failure: &Failure) {
        self.position.last_error = Some(format!("event {event}: {}", failure.cause));
        let suspect = self.suspects.entry(event).or_default();
        if failure.blame == Blame::Gateway {
            return suspect.wait(Pause::LONGEST);
        }
        suspect.fail(failure);
        if suspect.failures >= self.webhook.max_refusals {
            tracing::error!(webhook = %self.webhook.name, event, error = failure.cause, "event skipped");
            self.suspects.remove(&event);
            self.position.set_aside.remove(&event);
            self.position.skipped += 1;
        }
    }
}
