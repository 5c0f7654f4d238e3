//! Commits examined messages: leaves out what was counted before, keeps strangers within their budget, and then holds
//! or applies each report.

use super::receipt::Refusal;
use super::watch::{self, Watched};
use super::{Claim, Examined, Receipt, Settled};
use crate::app::App;
use crate::config::Config;
use crate::model::{Address, Allowance, DayFile, Effect, Entry, Finding, History, Mail, Marker, Time};
use crate::policy::{self, Case};
use crate::store::{self, DAY_FILES, ENTRY_BYTES, HELD, HISTORIES, MARKERS, RATION, Read, Seen, Transaction};
use crate::trust::{self, budget};

/// One answer for each message, in order. A store failure fails them all.
pub fn commit(app: &App, batch: Vec<Examined>) -> store::Result<Vec<Result<Receipt, Refusal>>> {
    check_room(app, batch.iter().map(|message| message.packed.size()).sum())?;
    let answers: Vec<_> = app.store.write(|transaction| {
        let now = app.now();
        let claims = || batch.iter().flat_map(|message| &message.claims);
        transaction
            .want(DAY_FILES, &[false, true].map(|from_strangers| DayFile::of_reports(now.day(), from_strangers)));
        transaction.want(MARKERS, claims().map(|claim| &claim.marker));
        transaction.want(HISTORIES, claims().filter_map(|claim| Some(&claim.about.as_ref()?.0)));
        let cases = batch.iter().flat_map(|message| {
            let reports = message.claims.iter().filter_map(|claim| claim.about.as_ref());
            reports.map(|(address, finding)| Case::new(address, finding, &app.config, message.at, now))
        });
        watch::prefetch(transaction, cases)?;
        let mut writer = Writer { transaction, config: &app.config, now };
        batch.into_iter().map(|message| writer.commit(message)).collect::<store::Result<_>>()
    })?;
    answers.iter().flatten().for_each(|receipt| receipt.count(&app.counters));
    Ok(answers)
}

/// Fails if `bytes` more would eat into the reserve, which is kept for retries, retention and operators.
pub fn check_room(app: &App, bytes: u64) -> store::Result<()> {
    match app.store.engine().room()? {
        Some(room) if room < app.config.store.reserve.as_u64().saturating_add(bytes) => Err(store::Error::DiskFull),
        _ => Ok(()),
    }
}

/// Holds or applies the entry's finding on `address`, and logs the entry with the effects that this adds.
///
/// `apply` is the policy for a new report, or the one for a correction.
pub fn hold_or_apply(
    transaction: &mut Transaction,
    config: &Config,
    address: &Address,
    mut entry: Entry,
    is_believed: bool,
    apply: fn(Case, &mut History) -> Vec<Effect>,
) -> store::Result<Entry> {
    let (at, now, mut watched) = (entry.at, entry.logged_at, None);
    if let Some(finding) = entry.finding.as_mut().filter(|_| is_believed) {
        finding.incident = None;
        watched = Watched::count(transaction, Case::new(address, finding, config, at, now))?;
        finding.incident = watched.as_ref().and_then(|watched| watched.incident);
    }
    let entry = transaction.decide(address, entry, |history, entry| {
        let case = Case::of(entry, config, now).filter(|_| is_believed);
        let added =
            case.map_or_else(|| vec![Effect::Held], |case| apply(Case { chance: fastrand::f64(), ..case }, history));
        entry.effects.iter().cloned().chain(added).collect()
    })?;
    watched.map(|watched| watched.list(transaction, entry.id)).transpose()?;
    if is_believed {
        transaction.counting.add_report(&entry, 1);
    }
    transaction.mark_seen(&entry).map(|()| entry)
}

struct Writer<'a, 'b> {
    transaction: &'a mut Transaction<'b>,
    config: &'a Config,
    now: Time,
}

/// A claim that was not counted before.
struct Fresh {
    claim: Claim,
    is_believed: bool,
    /// The entry of a copy that was held.
    held_copy: Option<u64>,
    /// The address's daily allowance. Only a report from outside, which a signature vouches for, draws on it.
    allowance: Option<Allowance>,
}

impl Writer<'_, '_> {
    fn commit(&mut self, message: Examined) -> store::Result<Result<Receipt, Refusal>> {
        let Examined { kind, claims, packed, at, weighing, rest, .. } = message;
        let mut receipt = Receipt { kind, recipients: Vec::new(), duplicate: false, more_held: 0 };
        let mut fresh = Vec::new();
        for mut claim in claims {
            let allowance = self.weigh_allowance(&mut claim)?;
            let is_believed = claim
                .about
                .as_ref()
                .is_some_and(|(_, finding)| trust::is_believed(finding.evidence, &self.config.trust));
            match self.transaction.get(MARKERS, &claim.marker)? {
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
            None => weighing.stayed_inside,
        };
        let stranger = weighing.sender.filter(|_| !fresh.iter().any(is_paid_for));
        if let Some(stranger) = stranger
            && !self.take_from_budget(cost, stranger)?
        {
            return Ok(Err(Refusal::NoRoom("no room for more unverified mail today".into())));
        }
        let day_file = DayFile::of_reports(self.transaction.kept_from(self.now).day(), stranger.is_some());
        let raw_id = self.transaction.keep_message(day_file, packed)?;
        let now = self.now;
        let entry = |marker| Entry { at, mail: Some(Mail { kind, raw_id, marker }), ..Entry::new(now) };
        for fresh in fresh {
            let entry = entry(fresh.claim.marker);
            receipt.recipients.extend(self.settle(fresh, entry, cost)?);
        }
        if let Some((marker, count)) = rest {
            receipt.more_held = self.hold_rest(marker, count, entry(marker))?;
        }
        Ok(Ok(receipt))
    }

    /// The allowance of the address, if only a signature vouches for the report and it fits.
    fn weigh_allowance(&self, claim: &mut Claim) -> store::Result<Option<Allowance>> {
        let Some((address, finding @ Finding { outside: Some(_), .. })) = &mut claim.about else { return Ok(None) };
        let stored = self.transaction.get(HISTORIES, address)?.and_then(|history| history.allowance);
        Ok(Some(Allowance::today(stored, self.now)).filter(|allowance| allowance.weigh(finding)))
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
        let Fresh { claim: Claim { about, .. }, is_believed, held_copy, allowance } = fresh;
        if let Some(id) = held_copy {
            self.transaction.unlist(HELD, id)?;
        }
        let Some((address, finding)) = about else {
            entry.effects.push(Effect::Kept);
            self.transaction.log(&mut entry)?;
            return self.transaction.mark_seen(&entry).map(|()| None);
        };
        if let Some(mut allowance) = allowance {
            allowance.count(finding.verdict.class, cost);
            self.transaction.amend(&address, |history| history.allowance = Some(allowance))?;
        }
        entry.finding = Some(finding);
        entry = hold_or_apply(self.transaction, self.config, &address, entry, is_believed, policy::apply)?;
        Ok(entry.finding.map(|finding| Settled::new(address, finding, &entry.effects)))
    }

    /// Holds `count` recipients under one entry, and returns how many that newly holds.
    fn hold_rest(&mut self, marker: Marker, count: u64, mut entry: Entry) -> store::Result<u64> {
        match self.transaction.get(MARKERS, &marker)? {
            None if count > 0 => {
                entry.effects.push(Effect::RestHeld { count });
                self.transaction.log(&mut entry)?;
                self.transaction.mark_seen(&entry).map(|()| count)
            }
            Some(Seen { held_as: Some(id), .. }) if count == 0 => self.transaction.unlist(HELD, id).map(|_| 0),
            _ => Ok(0),
        }
    }
}
