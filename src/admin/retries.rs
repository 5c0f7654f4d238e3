//! The schedule and the dead letters: listing them, and stepping in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Operation, Page, Paged, Paging, Result, entry_by};
use crate::address::Address;
use crate::entry::{Effect, Entry, Operator};
use crate::event::{Details, Event};
use crate::policy::retries;
use crate::scheduler;
use crate::service::Service;
use crate::store::tables::{DEAD_LETTERS, HISTORIES, LOG, SCHEDULE, Scheduled, slot};
use crate::store::{self, Read};
use crate::time::Time;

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

    fn run(self, service: &Service) -> Result<Page<Retry>> {
        let (store, after, limit) = (&service.store, self.paging.after.as_ref(), self.paging.limit());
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

impl Paged for Retries {
    type Item = Retry;

    fn paging(&mut self) -> &mut Paging {
        &mut self.paging
    }
}

fn waiting_for(store: &impl Read, address: &Address) -> store::Result<Vec<Scheduled>> {
    let history = store.get(HISTORIES, address)?.unwrap_or_default();
    let slots: Vec<_> = history.waiting().map(|message| slot(address, message)).collect();
    let mut waiting: Vec<Scheduled> = store.get_many(SCHEDULE, &slots)?.into_iter().flatten().collect();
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

    fn run(self, service: &Service) -> Result<Vec<Event>> {
        let entry = entry_by(&self.operator, service)?;
        let wanted = self.message_id.as_deref().map(|id| id.trim_matches(['<', '>']));
        service.store.write(|transaction| {
            let mut waiting = waiting_for(transaction, &self.address)?;
            waiting.retain(|retry| wanted.is_none() || retry.finding.original.message_id.as_deref() == wanted);
            if waiting.is_empty() {
                return Err(Error::Invalid(format!("no such retry is waiting for {}", self.address)));
            }
            let mut events = Vec::new();
            for retry in waiting {
                let logged = scheduler::settle(transaction, retry, entry.clone(), |message| {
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

    fn run(self, service: &Service) -> Result<Vec<Event>> {
        let (id, entry) = (self.id, entry_by(&self.operator, service)?);
        service.store.write(|transaction| {
            let dead = transaction.get(LOG, &id)?.unwrap_or_default();
            let (true, Some(address), Some(finding), Some(&Effect::DeadLetter { attempt, .. })) =
                (transaction.unbury(id)?, &dead.address, &dead.finding, dead.effects.last())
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
