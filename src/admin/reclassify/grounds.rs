//! What an address's applied reports still hold against it, for when its suppression loses the report it rested on.
//!
//! They are read by today's rules before the transaction, so that a preview foresees the corrections of later pages
//! and the writer does not wait for it. Reports that come in between are taken as they were logged.

use super::case;
use crate::address::Address;
use crate::admin::PAGE;
use crate::config::Config;
use crate::entry::{Entry, Finding};
use crate::history::{History, Suppression};
use crate::policy::{self, correction};
use crate::report::Class;
use crate::service::Service;
use crate::store::tables::HISTORIES;
use crate::store::{Read, Result, Transaction};
use crate::time::Time;

#[derive(Default)]
pub struct Grounds {
    reports: Vec<(Time, Finding)>,
    /// The address's newest entry when they were gathered. Absent if its suppression was not in question.
    pub as_of: Option<u64>,
}

impl Grounds {
    pub fn gather(
        service: &Service,
        history: &History,
        read: impl FnMut(&Entry) -> Result<Option<Finding>>,
    ) -> Result<Self> {
        let mut grounds = Self { reports: Vec::new(), as_of: history.last_entry };
        grounds.add(service.store.entries_back_from(history.last_entry), history, service.now(), read)?;
        Ok(grounds)
    }

    /// The suppression that is still justified, if any.
    pub fn justify(
        mut self,
        transaction: &Transaction,
        config: &Config,
        address: &Address,
        now: Time,
    ) -> Result<Option<Suppression>> {
        let history = transaction.get(HISTORIES, address)?.unwrap_or_default();
        // Not in question when it was read, so it stays whatever has happened since.
        let Some(as_of) = self.as_of else { return Ok(history.suppression) };
        let newer = transaction.entries_back_from(history.last_entry);
        let newer = newer.take_while(|entry| !entry.as_ref().is_ok_and(|entry| entry.id <= as_of));
        self.add(newer, &history, now, |entry| Ok(entry.finding.clone()))?;
        let cases = self.reports.iter().map(|(at, finding)| case(config, address, finding, *at, now));
        Ok(correction::justified_by(cases, &history))
    }

    /// Stops at a hard bounce, since one is enough.
    fn add(
        &mut self,
        entries: impl Iterator<Item = Result<Entry>>,
        history: &History,
        now: Time,
        mut read: impl FnMut(&Entry) -> Result<Option<Finding>>,
    ) -> Result<()> {
        for entry in entries {
            let entry = entry?;
            let Some(finding) = (if entry.is_applied() { read(&entry)? } else { None }) else { continue };
            match finding.verdict.class {
                _ if policy::predates_release(finding.written_at, history, now) => {}
                Class::Hard => {
                    self.reports.push((entry.at, finding));
                    break;
                }
                Class::Soft | Class::Delivered if self.reports.len() < PAGE => self.reports.push((entry.at, finding)),
                _ => {}
            }
        }
        Ok(())
    }
}
