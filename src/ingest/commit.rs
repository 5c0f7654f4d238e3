//! Commits examined messages: leaves out what was counted before, keeps strangers within their budget, and then holds
//! or applies each report.

use super::{Claim, Examined, Receipt, Settled};
use crate::address::Address;
use crate::arrival::Refusal;
use crate::config::{Config, Unverified};
use crate::doubt::Doubt;
use crate::entry::{Effect, Entry, Evidence, Finding, Mail, Marker, Outside, Shelf};
use crate::policy::{self, Case};
use crate::service::Service;
use crate::store::tables::{CLOCK, HISTORIES, RATION, SEEN, SHELVES, Seen};
use crate::store::{self, ENTRY_BYTES, Read, Transaction};
use crate::time::Time;
use crate::trust::allowance::Allowance;
use crate::trust::budget;

/// One answer for each message, in order. A store failure fails them all.
pub fn commit(service: &Service, batch: Vec<Examined>) -> store::Result<Vec<Result<Receipt, Refusal>>> {
    check_room(service, batch.iter().map(|message| message.packed.size()).sum())?;
    let answers: Vec<_> = service.store.write(|transaction| {
        let now = service.now();
        let claims = || batch.iter().flat_map(|message| &message.claims);
        transaction.want(CLOCK, [&()]);
        transaction.want(SHELVES, &[false, true].map(|from_strangers| Shelf { day: now.day(), from_strangers }));
        transaction.want(SEEN, claims().map(|claim| &claim.marker));
        transaction.prefetch(HISTORIES, claims().filter_map(|claim| Some(&claim.about.as_ref()?.0)))?;
        let kept_from = transaction.get(CLOCK, &())?.map_or(now, |clock| clock.kept_from(now));
        let mut writer = Writer { transaction, config: &service.config, now, kept_from };
        batch.into_iter().map(|message| writer.commit(message)).collect::<store::Result<_>>()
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

struct Writer<'a, 'b> {
    transaction: &'a mut Transaction<'b>,
    config: &'a Config,
    now: Time,
    /// The time from which retention counts for this batch.
    kept_from: Time,
}

/// A claim that was not counted before.
struct Fresh {
    claim: Claim,
    is_believed: bool,
    /// The entry of a copy that was held.
    held_copy: Option<u64>,
    /// That of its address, if only a signature vouches for it.
    allowance: Option<Allowance>,
}

impl Writer<'_, '_> {
    fn commit(&mut self, message: Examined) -> store::Result<Result<Receipt, Refusal>> {
        let Examined { kind, claims, packed, at, sender, stayed_inside, rest, .. } = message;
        let mut receipt = Receipt { kind, recipients: Vec::new(), duplicate: false, more_held: 0 };
        let mut fresh = Vec::new();
        for mut claim in claims {
            let allowance = self.weigh_allowance(&mut claim)?;
            let is_believed = claim.about.as_ref().is_some_and(|(_, finding)| !self.must_hold(finding));
            match self.transaction.get(SEEN, &claim.marker)? {
                None => fresh.push(Fresh { claim, is_believed, held_copy: None, allowance }),
                // A forged or unverifiable copy that came first must not mask the real one.
                Some(Seen { held_as: held_copy @ Some(_), .. }) if is_believed => {
                    fresh.push(Fresh { claim, is_believed, held_copy, allowance });
                }
                Some(_) => {
                    receipt.recipients.extend(claim.about.map(|(address, finding)| Settled::new(address, finding, &[])))
                }
            }
        }
        if fresh.is_empty() {
            return Ok(Ok(Receipt { duplicate: true, ..receipt }));
        }

        let cost = packed.size() + (fresh.len() as u64 + 1) * ENTRY_BYTES;
        let is_paid_for = |fresh: &Fresh| match fresh.claim.about {
            Some(_) => {
                fresh.is_believed && fresh.allowance.as_ref().is_none_or(|allowance| allowance.has_room_for(cost))
            }
            None => stayed_inside,
        };
        let stranger = sender.filter(|_| !fresh.iter().any(is_paid_for));
        if let Some(stranger) = stranger
            && !self.take_from_budget(cost, stranger)?
        {
            return Ok(Err(Refusal::NoRoom("no room for more unverified mail today")));
        }
        let shelf = Shelf { day: self.kept_from.day(), from_strangers: stranger.is_some() };
        let place = self.transaction.keep_message(shelf, packed)?;
        let now = self.now;
        let entry = |marker| Entry { at, mail: Some(Mail { kind, place, marker }), ..Entry::new(now) };
        for fresh in fresh {
            let entry = entry(fresh.claim.marker);
            receipt.recipients.extend(self.settle(fresh, entry, cost)?);
        }
        if let Some((marker, count)) = rest {
            receipt.more_held = self.hold_rest(marker, count, entry(marker))?;
        }
        Ok(Ok(receipt))
    }

    fn must_hold(&self, finding: &Finding) -> bool {
        finding.evidence == Evidence::Unverified && self.config.trust.unverified == Unverified::Hold
    }

    /// Takes the evidence from a report that is past its address's allowance. Otherwise returns that allowance.
    fn weigh_allowance(&self, claim: &mut Claim) -> store::Result<Option<Allowance>> {
        let Some((address, finding @ Finding { outside: Some(_), .. })) = &mut claim.about else { return Ok(None) };
        let stored = self.transaction.get(HISTORIES, address)?.and_then(|history| history.allowance);
        let (allowance, class) = (Allowance::today(stored, self.now), finding.verdict.class);
        if allowance.has_seen(class) {
            finding.outside = Some(Outside::Repeated);
        }
        if !allowance.admits(class) {
            (finding.evidence, finding.doubt) = (Evidence::Unverified, Some(Doubt::PastAllowance));
        }
        Ok(allowance.admits(class).then_some(allowance))
    }

    fn take_from_budget(&mut self, cost: u64, stranger: std::net::IpAddr) -> store::Result<bool> {
        let (used, whole) = (self.transaction.stranger_bytes(), self.config.store.stranger_budget.as_u64());
        if !budget::is_rationed(cost, used, whole) {
            return Ok(true);
        }
        let mut ration = self.transaction.get(RATION, &())?.unwrap_or_default();
        let fits = ration.take(cost, stranger, whole.saturating_sub(used), self.now);
        if fits {
            self.transaction.put(RATION, &(), &ration)?;
        }
        Ok(fits)
    }

    fn settle(&mut self, fresh: Fresh, mut entry: Entry, cost: u64) -> store::Result<Option<Settled>> {
        let Fresh { claim: Claim { marker, about }, is_believed, held_copy, allowance } = fresh;
        if let Some(id) = held_copy {
            self.transaction.unhold(id)?;
        }
        let Some((address, finding)) = about else {
            entry.effects.push(Effect::Kept);
            self.transaction.log(&mut entry)?;
            return self.mark_seen(marker, &entry).map(|()| None);
        };
        if let Some(mut allowance) = allowance {
            allowance.count(finding.verdict.class, cost);
            self.transaction.amend(&address, |history| history.allowance = Some(allowance))?;
        }
        entry.finding = Some(finding);
        entry = if is_believed {
            apply(self.transaction, self.config, &address, entry)?
        } else {
            self.transaction.decide(&address, entry, |_, _| vec![Effect::Held])?
        };
        self.mark_seen(marker, &entry)?;
        Ok(entry.finding.map(|finding| Settled::new(address, finding, &entry.effects)))
    }

    /// Holds `count` recipients under one entry, and returns how many that newly holds.
    fn hold_rest(&mut self, marker: Marker, count: u64, mut entry: Entry) -> store::Result<u64> {
        match self.transaction.get(SEEN, &marker)? {
            None if count > 0 => {
                entry.effects.push(Effect::RestHeld { count });
                self.transaction.log(&mut entry)?;
                self.mark_seen(marker, &entry).map(|()| count)
            }
            Some(Seen { held_as: Some(id), .. }) if count == 0 => self.transaction.unhold(id).map(|_| 0),
            _ => Ok(0),
        }
    }

    fn mark_seen(&mut self, marker: Marker, entry: &Entry) -> store::Result<()> {
        self.transaction.put(SEEN, &marker, &Seen { at: self.kept_from, held_as: entry.is_held().then_some(entry.id) })
    }
}
