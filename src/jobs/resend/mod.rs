//! Sends our copy of each message whose retry is due to the relay. One node does this at a time.
//!
//! A retry stays on the schedule until the relay has taken it and that is committed. So an outage of the relay loses
//! nothing, and a crash between the two sends that one message again.

mod relay;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use self::relay::{Failure, Session};
use super::Tasks;
use super::exclusive::{self, ExclusiveJob, RENEWAL_INTERVAL, Round};
use crate::app::App;
use crate::model::{Address, Effect, Entry, TextHash, Why};
use crate::outgoing::{self, copies};
use crate::policy::retries::Firing;
use crate::store::{AFTER_RESENDING, Cursor, HISTORIES, Read, Result, SCHEDULE, Scheduled};

const TICK: Duration = Duration::from_millis(200);
const PAGE: usize = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub fn start(tasks: &Tasks) {
    let stop = tasks.stop.clone();
    exclusive::start(tasks, "resend", TICK, move |_| Ok(Resender { stop: stop.clone(), ..Resender::default() }));
}

#[derive(Default)]
struct Resender {
    stop: CancellationToken,
    /// How far this pass over the waiting retries has got.
    after: Option<Cursor>,
    relay: Pause,
    deferred: HashMap<(TextHash, Address), Pause>,
    /// It was sent, and the store has failed since. It must not be sent again.
    uncommitted: Option<Scheduled>,
}

/// A second after the first failure, and twice as long after each further one.
#[derive(Default)]
struct Pause {
    length: Duration,
    since: Option<Instant>,
}

impl Pause {
    fn lengthen(&mut self) {
        *self = Self {
            length: (self.length * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE),
            since: Some(Instant::now()),
        };
    }

    fn has_lasted(&self, times: u32) -> bool {
        self.since.is_none_or(|since| since.elapsed() >= self.length * times)
    }
}

impl ExclusiveJob for Resender {
    fn round(&mut self, app: &App) -> Result<Round> {
        self.save(app)?;
        self.deferred.retain(|_, pause| !pause.has_lasted(10));
        let (ends_at, mut session) = (Instant::now() + RENEWAL_INTERVAL, None);
        let waiting =
            app.store.scan(SCHEDULE.all().before(&AFTER_RESENDING).after(self.after.take().as_ref()), PAGE)?;
        for (cursor, retry) in waiting {
            if !self.relay.has_lasted(1) {
                self.after = None;
                break;
            }
            self.after = Some(cursor);
            if self.deferred.get(&(retry.message, retry.address.clone())).is_none_or(|pause| pause.has_lasted(1)) {
                self.settle(app, retry, &mut session)?;
            }
            if self.stop.is_cancelled() || Instant::now() >= ends_at {
                break;
            }
        }
        Ok(if self.after.is_some() { Round::More } else { Round::Done })
    }

    fn save(&mut self, app: &App) -> Result<()> {
        if let Some(retry) = &self.uncommitted {
            commit(app, retry, Firing::Resent)?;
            self.uncommitted = None;
        }
        Ok(())
    }
}

impl Resender {
    /// The address may have been suppressed, or the retry cancelled, while it waited.
    fn settle(&mut self, app: &App, retry: Scheduled, session: &mut Option<Session>) -> Result<()> {
        if !is_waiting(&app.store, &retry)? {
            return Ok(());
        }
        let firing = outgoing::firing_of(&app.store, app, &retry)?;
        let copy =
            if firing == Firing::Resend { copies::read(app, &retry)? } else { return commit(app, &retry, firing) };
        let (Some(copy), Some(relay)) = (copy, &app.config.resend.relay) else {
            return commit(app, &retry, Firing::TellApplication);
        };
        let (address, message_id) = (&retry.address, retry.finding.original.message_id.as_deref());
        let signed = copy.sender.parse().ok().and_then(|sender| outgoing::signed_sender(app, &sender, address));
        let opened = session.take().map_or_else(|| Session::open(&app.config, relay), Ok);
        match opened.and_then(|opened| opened.send(&signed.unwrap_or(copy.sender), &copy.recipient, &copy.raw)) {
            Ok(opened) => {
                tracing::info!(%address, message_id, attempt = retry.attempt, "resent");
                (*session, self.relay, self.uncommitted) = (Some(opened), Pause::default(), Some(retry));
                return self.save(app);
            }
            Err(Failure::RelayDown(error)) => {
                if self.relay.since.is_none() {
                    tracing::warn!(error, "the relay is failing, and retries wait for it");
                }
                self.relay.lengthen();
            }
            Err(Failure::Deferred(error)) => {
                let pause = self.deferred.entry((retry.message, address.clone())).or_default();
                if pause.since.is_none() {
                    tracing::warn!(%address, message_id, error, "the relay has deferred a retry");
                }
                pause.lengthen();
            }
            Err(Failure::Refused(error)) => {
                tracing::error!(%address, message_id, error, "the relay has refused a retry");
                return commit(app, &retry, Firing::GiveUp(Why::RelayRefused));
            }
        }
        Ok(())
    }
}

fn is_waiting(store: &impl Read, retry: &Scheduled) -> Result<bool> {
    let history = store.get(HISTORIES, &retry.address)?.unwrap_or_default();
    Ok(history.waiting().any(|message| (message.first_id, message.attempt) == (retry.message, retry.attempt)))
}

fn commit(app: &App, retry: &Scheduled, firing: Firing) -> Result<()> {
    app.store.write(|transaction| {
        let entry = Entry { finding: Some(retry.finding.clone()), ..Entry::new(app.now()) };
        if is_waiting(transaction, retry)? {
            outgoing::fire(transaction, retry.clone(), firing, entry)?;
        } else if firing == Firing::Resent && transaction.get(HISTORIES, &retry.address)?.is_some() {
            // It was cancelled while it was being sent, and was sent all the same.
            transaction.decide(&retry.address, entry, |_, _| vec![Effect::Resent { attempt: retry.attempt }])?;
        }
        Ok(())
    })
}
