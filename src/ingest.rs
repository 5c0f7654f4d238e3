//! From a raw message to one durable commit.
//!
//! [`examine`] does what needs no store, on the caller's thread. [`commit`] applies a batch of examined messages: the
//! raw bytes, histories, retries, events and duplicate markers all together, or none of them.

mod examine;
mod intake;
mod receipt;

pub use self::examine::{Claim, Examined, Origin, examine};
pub use self::intake::Intake;
pub use self::receipt::{HOW_TO_VERIFY, Receipt, Settled};
use crate::address::Address;
use crate::arrival::Refusal;
use crate::config::{Config, Unverified};
use crate::entry::{Effect, Entry, Evidence, Mail, Shelf};
use crate::policy::{self, Case};
use crate::service::Service;
use crate::store::tables::{HISTORIES, SEEN, SHELVES, Seen};
use crate::store::{self, Read, Transaction};
use crate::time::Time;

/// One answer for each message, in order. A store failure fails them all.
pub fn commit(service: &Service, batch: Vec<Examined>) -> store::Result<Vec<Result<Receipt, Refusal>>> {
    check_room(service, batch.iter().map(|message| message.packed.size()).sum())?;
    let answers: Vec<_> = service.store.write(|transaction| {
        let now = service.now();
        let claims = || batch.iter().flat_map(|message| &message.claims);
        transaction.want(SHELVES, &[false, true].map(|from_strangers| Shelf { day: now.day(), from_strangers }));
        transaction.want(SEEN, claims().map(|claim| &claim.marker));
        transaction.prefetch(HISTORIES, claims().filter_map(|claim| Some(&claim.about.as_ref()?.0)))?;
        batch
            .into_iter()
            .map(|message| commit_one(transaction, &service.config, message, now))
            .collect::<store::Result<_>>()
    })?;
    answers.iter().flatten().for_each(|receipt| receipt.count(&service.counters));
    Ok(answers)
}

/// Fails if `bytes` more would eat into the reserve, which is kept for retries, retention and operators.
pub fn check_room(service: &Service, bytes: u64) -> store::Result<()> {
    match service.store.engine().room()? {
        Some(room) if room < service.config.store.reserve.as_u64().saturating_add(bytes) => Err(store::Error::DiskFull),
        _ => Ok(()),
    }
}

fn commit_one(
    transaction: &mut Transaction,
    config: &Config,
    message: Examined,
    now: Time,
) -> store::Result<Result<Receipt, Refusal>> {
    let Examined { kind, claims, packed, at, is_from_inside, .. } = message;
    let must_hold = |evidence| evidence == Evidence::Unverified && config.trust.unverified == Unverified::Hold;
    let mut receipt = Receipt { kind, recipients: Vec::new(), duplicate: false };

    let mut fresh = Vec::new();
    for claim in claims {
        let is_believed = claim.about.as_ref().is_some_and(|(_, finding)| !must_hold(finding.evidence));
        match transaction.get(SEEN, &claim.marker)? {
            None => fresh.push((claim, is_believed, None)),
            // A forged or unverifiable copy that came first must not mask the real one.
            Some(Seen { held_as: Some(id), .. }) if is_believed => fresh.push((claim, is_believed, Some(id))),
            Some(_) => {
                receipt.recipients.extend(claim.about.map(|(address, finding)| Settled::new(address, finding, &[])))
            }
        }
    }
    if fresh.is_empty() {
        return Ok(Ok(Receipt { duplicate: true, ..receipt }));
    }

    let from_strangers = !is_from_inside && !fresh.iter().any(|(_, is_believed, _)| *is_believed);
    if from_strangers && transaction.stranger_bytes_with(&packed, fresh.len()) > config.store.stranger_budget.as_u64() {
        return Ok(Err(Refusal::NoRoom("no room for more unverified mail")));
    }
    let place = transaction.keep_message(Shelf { day: now.day(), from_strangers }, packed)?;

    for (claim, is_believed, held_copy) in fresh {
        let mut entry = Entry { at, mail: Some(Mail { kind, place, marker: claim.marker }), ..Entry::new(now) };
        if let Some(id) = held_copy {
            transaction.unhold(id)?;
        }
        if let Some((address, finding)) = claim.about {
            entry.finding = Some(finding);
            entry = if is_believed {
                apply(transaction, config, &address, entry)?
            } else {
                transaction.decide(&address, entry, |_, _| vec![Effect::Held])?
            };
            receipt
                .recipients
                .extend(entry.finding.take().map(|finding| Settled::new(address, finding, &entry.effects)));
        } else {
            entry.effects.push(Effect::Kept);
            transaction.log(&mut entry)?;
        }
        transaction.put(SEEN, &claim.marker, &Seen { at: now, held_as: entry.is_held().then_some(entry.id) })?;
    }
    Ok(Ok(receipt))
}

/// Applies the entry's finding to `address`, and logs the entry with its effects.
pub fn apply(transaction: &mut Transaction, config: &Config, address: &Address, entry: Entry) -> store::Result<Entry> {
    let entry = transaction.decide(address, entry, |history, entry| {
        let Some(finding) = &entry.finding else { return Vec::new() };
        let case = Case { address, finding, config, at: entry.at, now: entry.logged_at, chance: fastrand::f64() };
        policy::apply(case, history)
    })?;
    transaction.count(&entry, 1);
    Ok(entry)
}
