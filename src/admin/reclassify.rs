//! Runs today's rules over the kept messages, and corrects what was concluded from them.
//!
//! A correction is a new log entry that supersedes the old one, so a second run finds nothing to do. A page is one
//! commit. A preview does the same work and drops the transaction.

mod grounds;
mod rereading;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use strum::Display;

use self::grounds::Grounds;
use self::rereading::Rereader;
use super::{Operation, Page, Paged, Paging, Result, entry_by};
use crate::address::Address;
use crate::config::{Config, Unverified};
use crate::entry::{Effect, Entry, Evidence, Finding, Mail, Operator};
use crate::policy::{Case, correction};
use crate::report::{Class, Verdict};
use crate::service::Service;
use crate::store::tables::{HELD, HISTORIES, LOG, SEEN, Seen};
use crate::store::{self, Read, Transaction};
use crate::time::Time;

/// A page ends early once it has this many corrections, since one message can name a thousand people.
const MOST_CORRECTIONS: usize = 500;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reclassify {
    /// Otherwise nothing is written.
    pub apply: bool,
    pub operator: Operator,
    pub paging: Paging,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reread {
    Changed(Box<Change>),
    /// The message of this event is damaged, so what was concluded from it stands.
    Damaged(u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// The event of the earlier reading.
    pub id: u64,
    pub at: Time,
    pub address: Address,
    /// Absent if the message was not taken to report on this address.
    pub was: Option<Verdict>,
    /// Absent if it no longer is.
    pub now: Option<Verdict>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    /// The address stands as it did.
    Recorded,
    Held,
    RetryCancelled,
    Spared,
    Released,
    Suppressed,
}

/// A message that reads differently for one address.
struct Correction {
    /// An entry that the message brought about: the one on this address, if there is one.
    source: Entry,
    address: Address,
    mail: Mail,
    new: Option<Finding>,
    grounds: Grounds,
}

impl Operation for Reclassify {
    type Output = Page<Reread>;

    fn run(self, service: &Service) -> Result<Page<Reread>> {
        let (by_operator, limit) = (entry_by(&self.operator, service)?, self.paging.limit());
        let entries = service.store.scan(LOG.all().after(self.paging.after.as_ref()), limit)?;
        let mut next = entries.last().filter(|_| entries.len() == limit).map(|(cursor, _)| cursor.clone());
        let (mut rereader, mut corrections) = (Rereader::new(service), Vec::new());
        for (cursor, entry) in entries {
            corrections.extend(rereader.corrections(&entry)?);
            if corrections.len() >= MOST_CORRECTIONS {
                next = Some(cursor);
                break;
            }
        }
        let mut items: Vec<_> = rereader.damaged.into_values().map(Reread::Damaged).collect();
        if corrections.is_empty() {
            return Ok(Page { items, next });
        }
        let correct_all = |transaction: &mut Transaction| {
            let sources = || corrections.iter().map(|one| &one.source.id);
            transaction.want(LOG, sources().chain(corrections.iter().filter_map(|one| one.grounds.as_of.as_ref())));
            transaction.want(HELD, sources());
            transaction.want(SEEN, corrections.iter().map(|one| &one.mail.marker));
            transaction.prefetch(HISTORIES, corrections.iter().map(|one| &one.address))?;
            let correct = |one: Correction| one.make(transaction, &service.config, &by_operator).transpose();
            corrections.into_iter().filter_map(correct).collect::<store::Result<Vec<_>>>()
        };
        let changes = if self.apply { service.store.write(correct_all) } else { service.store.rehearse(correct_all) }?;
        items.extend(changes.into_iter().map(|change| Reread::Changed(change.into())));
        Ok(Page { items, next })
    }
}

impl Paged for Reclassify {
    type Item = Reread;

    fn paging(&mut self) -> &mut Paging {
        &mut self.paging
    }
}

impl Correction {
    /// `None` if something else has dealt with the report since it was read.
    fn make(self, transaction: &mut Transaction, config: &Config, start: &Entry) -> store::Result<Option<Change>> {
        let Self { source, address, mail, new, grounds } = self;
        let now = start.logged_at;
        let is_addition = source.address.as_ref() != Some(&address);
        let is_open = match transaction.get(LOG, &source.id)? {
            Some(_) if is_addition => transaction.get(SEEN, &mail.marker)?.is_none(),
            Some(stored) => is_in_force(transaction, &stored)?,
            None => false,
        };
        if !is_open {
            return Ok(None);
        }
        let old = source.finding.as_ref().filter(|_| !is_addition);
        let counted = old.filter(|_| source.is_applied());
        if !is_addition {
            transaction.unhold(source.id)?;
            transaction.put(LOG, &source.id, &Entry { superseded: true, ..source.clone() })?;
        }
        if counted.is_some() {
            transaction.count(&source, -1);
        }

        // A setting that has changed since does not let a held report through.
        let may_apply_unverified = source.is_applied() && config.trust.unverified == Unverified::Apply;
        let justified = grounds.justify(transaction, config, &address, now)?;
        let case = |finding| case(config, &address, finding, source.at, now);
        let entry = Entry { at: source.at, finding: new.as_ref().or(old).cloned(), mail: Some(mail), ..start.clone() };
        let entry = transaction.decide(&address, entry, |history, _| {
            let class = new.as_ref().map(|new| new.verdict.class);
            let mut effects = vec![if new.is_some() { Effect::Reclassified } else { Effect::Withdrawn }];
            effects
                .extend(counted.map_or(Vec::new(), |old| correction::take_back(case(old), class, justified, history)));
            match &new {
                Some(new) if new.evidence == Evidence::Unverified && !may_apply_unverified => {
                    effects.push(Effect::Held)
                }
                Some(new) => effects.extend(correction::apply(case(new), history)),
                None => {}
            }
            effects
        })?;
        if entry.is_applied() {
            transaction.count(&entry, 1);
        }
        if new.is_some() {
            transaction.put(SEEN, &mail.marker, &Seen { at: now, held_as: entry.is_held().then_some(entry.id) })?;
        }
        let (was, now) = (said(&source).filter(|_| !is_addition).cloned(), new.map(|new| new.verdict));
        Ok(Some(Change { id: source.id, at: source.at, address, was, now, outcome: Outcome::of(&entry.effects) }))
    }
}

impl Outcome {
    fn of(effects: &[Effect]) -> Self {
        let outcomes = effects.iter().map(|effect| match effect {
            Effect::Held => Self::Held,
            Effect::RetriesCancelled { .. } => Self::RetryCancelled,
            Effect::Spared(_) => Self::Spared,
            Effect::Released(_) => Self::Released,
            Effect::Suppressed { .. } => Self::Suppressed,
            _ => Self::Recorded,
        });
        outcomes.max().unwrap_or(Self::Recorded)
    }
}

fn case<'a>(config: &'a Config, address: &'a Address, finding: &'a Finding, at: Time, now: Time) -> Case<'a> {
    Case { address, finding, config, at, now, chance: 0.0 }
}

/// What the entry takes its message to say of its address.
fn said(entry: &Entry) -> Option<&Verdict> {
    entry.finding.as_ref().filter(|_| !entry.effects.contains(&Effect::Withdrawn)).map(|finding| &finding.verdict)
}

/// Whether the entry is the latest word on a message, and one that rules may change. A complaint is not.
fn is_in_force(records: &impl Read, entry: &Entry) -> store::Result<bool> {
    if entry.superseded || entry.is_applied() && said(entry).is_some_and(|said| said.class == Class::Complaint) {
        return Ok(false);
    }
    if entry.is_held() {
        return Ok(records.get(HELD, &entry.id)?.is_some());
    }
    Ok(entry.effects.iter().any(|effect| matches!(effect, Effect::Reported | Effect::Kept | Effect::Withdrawn)))
}
