//! Runs today's rules over the kept messages, and corrects what was concluded from them.
//!
//! A correction is a new log entry that supersedes the old one, so a second run finds nothing to do. A page is one
//! commit. A preview does the same work and drops the transaction.

mod other_reports;
mod rereading;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::other_reports::OtherReports;
use self::rereading::Rereader;
use super::{Operation, Page, Paging, Result, entry_by};
use crate::app::App;
use crate::config::Config;
use crate::ingest::{self, Outcome};
use crate::model::{Address, Class, Effect, Entry, Finding, Mail, Operator, Time, Verdict};
use crate::policy::{Case, correction};
use crate::store::{self, HELD, HISTORIES, LOG, MARKERS, Read, Transaction};
use crate::trust;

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

/// A message that reads differently for one address.
struct Correction {
    /// An entry that the message brought about: the one on this address, if there is one.
    source: Entry,
    address: Address,
    mail: Mail,
    new: Option<Finding>,
    other_reports: OtherReports,
}

impl Operation for Reclassify {
    type Output = Page<Reread>;

    fn run(self, app: &App) -> Result<Page<Reread>> {
        let (by_operator, limit) = (entry_by(&self.operator, app)?, self.paging.limit());
        let entries = app.store.scan(LOG.all().after(self.paging.after.as_ref()), limit)?;
        let mut next = entries.last().filter(|_| entries.len() == limit).map(|(cursor, _)| cursor.clone());
        let (mut rereader, mut corrections) = (Rereader::new(app), Vec::new());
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
            transaction
                .want(LOG, sources().chain(corrections.iter().filter_map(|one| one.other_reports.as_of.as_ref())));
            transaction.want(HELD, sources());
            transaction.want(MARKERS, corrections.iter().map(|one| &one.mail.marker));
            transaction.prefetch(HISTORIES, corrections.iter().map(|one| &one.address))?;
            let correct = |one: Correction| one.make(transaction, &app.config, &by_operator).transpose();
            corrections.into_iter().filter_map(correct).collect::<store::Result<Vec<_>>>()
        };
        let changes = if self.apply { app.store.write(correct_all) } else { app.store.dry_run(correct_all) }?;
        items.extend(changes.into_iter().map(|change| Reread::Changed(change.into())));
        Ok(Page { items, next })
    }
}

impl Correction {
    /// `None` if something else has dealt with the report since it was read.
    fn make(self, transaction: &mut Transaction, config: &Config, start: &Entry) -> store::Result<Option<Change>> {
        let Self { source, address, mail, new, other_reports } = self;
        let now = start.logged_at;
        let is_addition = source.address.as_ref() != Some(&address);
        let is_open = match transaction.get(LOG, &source.id)? {
            Some(_) if is_addition => transaction.get(MARKERS, &mail.marker)?.is_none(),
            Some(stored) => is_in_force(transaction, &stored)?,
            None => false,
        };
        if !is_open {
            return Ok(None);
        }
        let old = source.finding.as_ref().filter(|_| !is_addition);
        let counted = old.filter(|_| source.is_applied());
        if !is_addition {
            transaction.unlist(HELD, source.id)?;
            transaction.put(LOG, &source.id, &Entry { superseded: true, ..source.clone() })?;
        }
        if counted.is_some() {
            transaction.counting.add_report(&source, -1);
        }

        let justified = other_reports.justify(transaction, config, &address, now)?;
        let mut effects = vec![if new.is_some() { Effect::Reclassified } else { Effect::Withdrawn }];
        if let Some(old) = counted {
            let (old, class) =
                (Case::new(&address, old, config, source.at, now), new.as_ref().map(|new| new.verdict.class));
            effects
                .extend(transaction.amend(&address, |history| correction::take_back(old, class, justified, history))?);
        }
        let finding = new.as_ref().or(old).cloned();
        let entry = Entry { at: source.at, finding, mail: Some(mail), effects, ..start.clone() };
        let entry = match &new {
            Some(Finding { evidence, .. }) => {
                let is_believed = trust::is_believed_again(&source, *evidence, &config.trust);
                ingest::hold_or_apply(transaction, config, &address, entry, is_believed, correction::apply)?
            }
            None => transaction.decide(&address, entry, |_, entry| entry.effects.clone())?,
        };
        let (was, now) = (said(&source).filter(|_| !is_addition).cloned(), new.map(|new| new.verdict));
        Ok(Some(Change { id: source.id, at: source.at, address, was, now, outcome: Outcome::of(&entry.effects) }))
    }
}

/// The entry's verdict, unless it was withdrawn.
fn said(entry: &Entry) -> Option<&Verdict> {
    entry.finding.as_ref().filter(|_| !entry.effects.contains(&Effect::Withdrawn)).map(|finding| &finding.verdict)
}

/// Whether the entry is the current reading of its message, and may be corrected. A complaint never is.
fn is_in_force(records: &impl Read, entry: &Entry) -> store::Result<bool> {
    if entry.superseded || entry.is_applied() && said(entry).is_some_and(|said| said.class == Class::Complaint) {
        return Ok(false);
    }
    if entry.is_held() {
        return Ok(records.get(HELD, &entry.id)?.is_some());
    }
    Ok(entry.effects.iter().any(|effect| matches!(effect, Effect::Reported | Effect::Kept | Effect::Withdrawn)))
}
