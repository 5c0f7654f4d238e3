//! The schedule and the dead letters: listing them, and stepping in.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Filter, Operation, PAGE, Page, Paging, Result, entry_by};
use crate::app::App;
use crate::config::Config;
use crate::model::{Address, Details, Effect, Entry, Event, Operator, Time, Why};
use crate::outgoing;
use crate::policy::{Case, retries};
use crate::store::{self, DEAD_LETTERS, HISTORIES, LOG, Read, SCHEDULE, Scheduled, Transaction, schedule_key};

/// A message that awaits a retry, or a dead letter.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Retry {
    pub address: Address,
    pub message_id: Option<String>,
    /// The attempt that is due, or the last one of a dead letter.
    pub attempt: u32,
    /// Null for a dead letter.
    pub due_at: Option<Time>,
    /// A dead letter's event, by which it can be revived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// When it became a dead letter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    #[serde(flatten)]
    pub details: Details,
}

impl Retry {
    fn new(address: Address, mut details: Details) -> Self {
        let (message_id, attempt) = (details.message_id.take(), details.attempt.take().unwrap_or(1));
        Self { address, message_id, attempt, due_at: None, id: None, at: None, details }
    }

    fn waiting(Scheduled { address, attempt, due_at, finding, .. }: Scheduled) -> Self {
        Self { attempt, due_at: Some(due_at), ..Self::new(address, finding.into()) }
    }

    fn dead(entry: &Entry) -> Option<Self> {
        let Event { id, at, address, details, .. } = entry.events().next_back()?;
        Some(Self { id: Some(id), at: Some(at), ..Self::new(address?, details) })
    }
}

/// The schedule by due time, or the dead letters by age.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Retries {
    pub dead: bool,
    /// Only this address's waiting retries.
    pub address: Option<Address>,
    /// Chooses among the dead letters.
    pub filter: Filter,
    pub paging: Paging,
}

impl Operation for Retries {
    type Output = Page<Retry>;

    fn run(self, app: &App) -> Result<Page<Retry>> {
        let (store, after, limit) = (&app.store, self.paging.after.as_ref(), self.paging.limit());
        match (self.dead, self.address) {
            (true, Some(_)) => Err(Error::Invalid("dead letters are not listed by address: `show` has them".into())),
            (true, None) => Ok(dead_letters(app, &self.filter, &self.paging)?.filter_map(|entry| Retry::dead(&entry))),
            (false, Some(address)) => {
                Ok(Page { items: waiting_for(store, &address)?.into_iter().map(Retry::waiting).collect(), next: None })
            }
            (false, None) => Page::of(store.scan(SCHEDULE.all().after(after), limit)?, limit, |schedule| {
                Ok(schedule.into_iter().map(|(_, retry)| Retry::waiting(retry)).collect())
            }),
        }
    }
}

fn dead_letters(app: &App, filter: &Filter, paging: &Paging) -> Result<Page<Entry>> {
    Page::of(app.store.scan(DEAD_LETTERS.all().after(paging.after.as_ref()), paging.limit())?, paging.limit(), |keys| {
        let ids: Vec<u64> = keys.iter().map(|(key, ())| key.last_number()).collect();
        Ok(app.store.get_many(LOG, &ids)?.into_iter().flatten().filter(|entry| filter.matches_report(entry)).collect())
    })
}

fn waiting_for(store: &impl Read, address: &Address) -> store::Result<Vec<Scheduled>> {
    let history = store.get(HISTORIES, address)?.unwrap_or_default();
    let keys: Vec<_> = history.waiting().map(|message| schedule_key(address, message)).collect();
    let mut waiting: Vec<Scheduled> = store.get_many(SCHEDULE, &keys)?.into_iter().flatten().collect();
    waiting.sort_by_key(|retry| retry.due_at);
    Ok(waiting)
}

/// Fires an address's waiting retries now, or cancels them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Intervene {
    pub address: Address,
    /// Only this message's.
    pub message_id: Option<String>,
    pub cancel: bool,
    pub operator: Operator,
}

impl Operation for Intervene {
    type Output = Vec<Event>;

    fn run(self, app: &App) -> Result<Vec<Event>> {
        let entry = entry_by(&self.operator, app)?;
        let wanted = self.message_id.as_deref().map(|id| id.trim_matches(['<', '>']));
        app.store.write(|transaction| {
            let mut waiting = waiting_for(transaction, &self.address)?;
            waiting.retain(|retry| wanted.is_none() || retry.finding.original.message_id.as_deref() == wanted);
            if waiting.is_empty() {
                return Err(Error::Invalid(format!("no such retry is waiting for {}", self.address)));
            }
            let mut events = Vec::new();
            for retry in waiting {
                let firing = outgoing::firing_of(transaction, app, &retry)?;
                let logged = transaction.end_retry(retry, entry.clone(), |message| {
                    // One that goes to the relay has no event of its own until it is sent.
                    let due_now = Effect::RetryScheduled { attempt: message.attempt, due_at: entry.at };
                    Some(if self.cancel {
                        retries::cancel(message, entry.at)
                    } else {
                        retries::fire(message, firing, entry.at).unwrap_or(due_now)
                    })
                })?;
                events.extend(logged.events());
            }
            Ok(events)
        })
    }
}

/// Gives a dead letter one more attempt, due now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revive {
    pub id: u64,
    pub operator: Operator,
}

impl Operation for Revive {
    type Output = Vec<Event>;

    fn run(self, app: &App) -> Result<Vec<Event>> {
        let (id, by_operator) = (self.id, entry_by(&self.operator, app)?);
        app.store.write(|transaction| {
            let dead = transaction.get(LOG, &id)?.unwrap_or_default();
            let address = dead.address.as_ref().map_or("", Address::as_str);
            Err(Error::Invalid(match revive(transaction, &app.config, &dead, &by_operator)? {
                Some(Ok(logged)) => return Ok(logged.events().collect()),
                Some(Err(Why::AddressSuppressed)) => format!("{address} is suppressed: release it first"),
                Some(Err(Why::TooOld)) => format!("the message of event {id} was sent longer ago than retry.max_age"),
                Some(Err(_)) => format!("{address} has too many retries waiting"),
                None => format!("event {id} is not a dead letter: `retries --dead` lists them"),
            }))
        })
    }
}

/// Revives the dead letters that a filter chooses, as far as they can be revived.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReviveMatching {
    pub filter: Filter,
    pub operator: Operator,
    pub paging: Paging,
}

impl Operation for ReviveMatching {
    type Output = Page<Event>;

    fn run(self, app: &App) -> Result<Page<Event>> {
        if self.filter.is_empty() {
            return Err(Error::Invalid("name the dead letter to revive, or choose some with a filter".into()));
        }
        let by_operator = entry_by(&self.operator, app)?;
        let Page { items: dead, next } = dead_letters(app, &self.filter, &self.paging)?;
        app.store.write(|transaction| {
            transaction.prefetch(HISTORIES, dead.iter().filter_map(|entry| entry.address.as_ref()))?;
            let revived = revive_each(transaction, &app.config, &dead, &by_operator)?;
            Ok(Page { items: revived.iter().flat_map(Entry::events).collect(), next })
        })
    }
}

/// Revives what an address has lost from `since` on, and says how much could be revived.
///
/// That is its dead letters, and the retries that its suppression cancelled.
pub(super) fn revive_all_of(
    transaction: &mut Transaction,
    config: &Config,
    address: &Address,
    since: Time,
    by_operator: &Entry,
) -> store::Result<u64> {
    let newest = transaction.get(HISTORIES, address)?.and_then(|history| history.last_entry);
    let (mut dead, mut cancelled, mut cancelled_count, mut later_messages) =
        (Vec::new(), Vec::new(), 0, HashSet::new());
    for entry in transaction.entries_back_from(newest).take(PAGE) {
        let entry = entry?;
        if entry.logged_at < by_operator.at - config.retry.max_age {
            break;
        }
        let is_fate =
            |effect: &Effect| !matches!(effect, Effect::Reported | Effect::Suppressed { .. } | Effect::Released(_));
        let message = entry.finding.as_ref().filter(|_| entry.effects.iter().any(is_fate)).map(retries::message_id);
        let is_latest = message.is_some_and(|message| later_messages.insert(message));
        for pair in entry.effects.windows(2).filter(|_| entry.at >= since) {
            if let [Effect::Suppressed { .. }, Effect::RetriesCancelled { count }] = pair {
                cancelled_count += count;
            }
        }
        match entry.effects.last() {
            Some(Effect::DeadLetter { .. }) if entry.at >= since => dead.push(entry),
            Some(&Effect::RetryScheduled { attempt, .. }) if is_latest && cancelled_count > 0 => {
                cancelled_count -= 1;
                cancelled.push((entry, attempt - 1));
            }
            _ => {}
        }
    }
    dead.reverse();
    let mut revived = revive_each(transaction, config, &dead, by_operator)?.len() as u64;
    for (entry, last_attempt) in cancelled {
        revived += u64::from(
            schedule_again(transaction, config, &entry, last_attempt, by_operator)?.is_some_and(|it| it.is_ok()),
        );
    }
    Ok(revived)
}

/// Returns the log entries of those that could be revived.
fn revive_each(
    transaction: &mut Transaction,
    config: &Config,
    dead: &[Entry],
    by_operator: &Entry,
) -> store::Result<Vec<Entry>> {
    transaction.prefetch(DEAD_LETTERS, dead.iter().map(|entry| &entry.id))?;
    let revived = |dead| revive(transaction, config, dead, by_operator).map(|revived| revived?.ok()).transpose();
    dead.iter().filter_map(revived).collect()
}

/// The log entry of the revival, or why there is none. `None` if `dead` is not on the list of dead letters.
fn revive(
    transaction: &mut Transaction,
    config: &Config,
    dead: &Entry,
    by_operator: &Entry,
) -> store::Result<Option<Result<Entry, Why>>> {
    let (Some(()), Some(&Effect::DeadLetter { attempt, .. })) =
        (transaction.get(DEAD_LETTERS, &dead.id)?, dead.effects.last())
    else {
        return Ok(None);
    };
    let revived = schedule_again(transaction, config, dead, attempt, by_operator)?;
    if let Some(Ok(_)) = revived {
        transaction.unlist(DEAD_LETTERS, dead.id)?;
    }
    Ok(revived)
}

/// Schedules one more attempt of the message of `failed`. `None` if that entry has no report.
fn schedule_again(
    transaction: &mut Transaction,
    config: &Config,
    failed: &Entry,
    last_attempt: u32,
    by_operator: &Entry,
) -> store::Result<Option<Result<Entry, Why>>> {
    let Some(case) = Case::of(failed, config, by_operator.at) else { return Ok(None) };
    let (entry, mut refusal) = (Entry { finding: failed.finding.clone(), ..by_operator.clone() }, None);
    let logged = transaction.decide(case.address, entry, |history, _| {
        retries::revive(case, history, last_attempt).map_err(|why| refusal = Some(why)).into_iter().collect()
    })?;
    Ok(Some(refusal.map_or(Ok(logged), Err)))
}
