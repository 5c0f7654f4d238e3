//! The schedule and the dead letters: listing them, and stepping in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Operation, Page, Paging, Result, entry_by};
use crate::app::App;
use crate::model::{Address, Details, Effect, Entry, Event, Operator, Time};
use crate::policy::retries;
use crate::store::{self, DEAD_LETTERS, HISTORIES, LOG, Read, SCHEDULE, Scheduled, schedule_key};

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
    pub paging: Paging,
}

impl Operation for Retries {
    type Output = Page<Retry>;

    fn run(self, app: &App) -> Result<Page<Retry>> {
        let (store, after, limit) = (&app.store, self.paging.after.as_ref(), self.paging.limit());
        match (self.dead, self.address) {
            (true, Some(_)) => Err(Error::Invalid("dead letters are not listed by address: `show` has them".into())),
            (true, None) => Page::of(store.scan(DEAD_LETTERS.all().after(after), limit)?, limit, |keys| {
                let ids: Vec<u64> = keys.iter().map(|(key, ())| key.id()).collect();
                Ok(store.get_many(LOG, &ids)?.iter().flatten().filter_map(Retry::dead).collect())
            }),
            (false, Some(address)) => {
                Ok(Page { items: waiting_for(store, &address)?.into_iter().map(Retry::waiting).collect(), next: None })
            }
            (false, None) => Page::of(store.scan(SCHEDULE.all().after(after), limit)?, limit, |schedule| {
                Ok(schedule.into_iter().map(|(_, retry)| Retry::waiting(retry)).collect())
            }),
        }
    }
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
                let logged = transaction.end_retry(retry, entry.clone(), |message| {
                    if self.cancel {
                        retries::cancel(message, entry.at)
                    } else {
                        retries::fire(message, entry.at, None)
                    }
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
        let (id, entry) = (self.id, entry_by(&self.operator, app)?);
        app.store.write(|transaction| {
            let dead = transaction.get(LOG, &id)?.unwrap_or_default();
            let (true, Some(address), Some(finding), Some(&Effect::DeadLetter { attempt, .. })) =
                (transaction.unlist(DEAD_LETTERS, id)?, &dead.address, &dead.finding, dead.effects.last())
            else {
                return Err(Error::Invalid(format!("event {id} is not a dead letter: `retries --dead` lists them")));
            };
            let entry = Entry { finding: Some(finding.clone()), ..entry };
            let logged = transaction.decide(address, entry, |history, entry| {
                retries::revive(history, finding, attempt, entry.at).into_iter().collect()
            })?;
            if logged.effects.is_empty() {
                return Err(Error::Invalid(format!("{address} is suppressed, or has too many retries waiting")));
            }
            Ok(logged.events().collect())
        })
    }
}
