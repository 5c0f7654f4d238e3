//! The changes that a transaction makes to the tallies and the rates. They are gathered, and each record is written once.

use std::collections::BTreeMap;

use super::tables::{RATES, RateKey, TALLIES, TallyKey};
use super::{Read, Result, Transaction};
use crate::model::{Entry, Fact, Group, GroupDay, MailCounts, Time};

#[derive(Default)]
pub struct Counting {
    tallies: BTreeMap<TallyKey, BTreeMap<Fact, i64>>,
    rates: BTreeMap<RateKey, GroupDay>,
}

impl Counting {
    /// Counts an entry's finding, or with -1 takes it back.
    pub fn add_report(&mut self, entry: &Entry, change: i64) {
        let (Some(address), Some(finding)) = (&entry.address, &entry.finding) else { return };
        for fact in Fact::all_of(address, finding) {
            let sheet = self.tallies.entry(((entry.at.day().into(), fact.sheet()), finding.scope.clone())).or_default();
            *sheet.entry(fact).or_default() += change;
        }
        if let Some(counts) = MailCounts::of_reports(finding.verdict.class, change) {
            self.add(
                Group::all_of(address, &finding.original, finding.scope.as_ref(), finding.outside),
                entry.at,
                counts,
            );
        }
    }

    pub fn add(&mut self, groups: Vec<Group>, at: Time, counts: MailCounts) {
        for group in groups {
            let day = self.rates.entry(((group.by, at.day().into()), group));
            day.or_insert_with_key(|(_, group)| GroupDay::new(group.clone())).add(at, counts);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tallies.is_empty() && self.rates.is_empty()
    }

    pub(super) fn write(self, transaction: &mut Transaction) -> Result<()> {
        transaction.want(TALLIES, self.tallies.keys());
        transaction.prefetch(RATES, self.rates.keys())?;
        for (key, changes) in self.tallies {
            let mut sheet = transaction.get(TALLIES, &key)?.unwrap_or_default();
            changes.into_iter().for_each(|(fact, change)| sheet.add(fact, change));
            transaction.put(TALLIES, &key, &sheet)?;
        }
        for (key, mut day) in self.rates {
            transaction.get(RATES, &key)?.into_iter().for_each(|stored| day.merge(stored));
            transaction.put(RATES, &key, &day)?;
        }
        Ok(())
    }
}
