//! Erasing an address: its suppression, retries, events, raw reports and copies. The event that records this names nobody.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Operation, PAGE, Result, entry_by};
use crate::app::App;
use crate::model::{Address, Effect, Entry, Operator};
use crate::outgoing::copies;
use crate::store::{self, HISTORIES, LOG, Read, Transaction};

#[derive(Debug, Serialize, Deserialize)]
pub struct Forget {
    pub address: Address,
    pub operator: Operator,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    pub address: Address,
    /// False if nothing was known of it.
    pub changed: bool,
}

impl Operation for Forget {
    type Output = Forgotten;

    fn run(self, app: &App) -> Result<Forgotten> {
        let record = Entry { effects: vec![Effect::Forgotten], ..entry_by(&self.operator, app)? };
        let mut had_copies = false;
        while app.store.write(|transaction| copies::erase(transaction, &self.address, PAGE))? > 0 {
            had_copies = true;
        }
        loop {
            if let Some(changed) = app.store.write(|transaction| forget_some(transaction, &self.address, &record))? {
                return Ok(Forgotten { address: self.address, changed: changed || had_copies });
            }
        }
    }
}

/// `None` while entries remain; then whether there was anything to forget.
fn forget_some(transaction: &mut Transaction, address: &Address, record: &Entry) -> store::Result<Option<bool>> {
    let Some(history) = transaction.get(HISTORIES, address)? else { return Ok(Some(false)) };
    let mut next = history.last_entry;
    for _ in 0..PAGE {
        let Some(entry) = next.map(|id| transaction.get(LOG, &id)).transpose()?.flatten() else {
            transaction.amend(address, std::mem::take)?;
            transaction.log(&mut record.clone())?;
            return Ok(Some(true));
        };
        if let Some(mail) = entry.mail {
            transaction.erase_message(mail.raw_id);
        }
        transaction.delete_entry(&entry)?;
        next = entry.previous;
    }
    transaction.amend(address, |history| history.last_entry = next.or(history.last_entry))?;
    Ok(None)
}
