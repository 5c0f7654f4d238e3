//! When the report behind a suppression is corrected, the address's other reports decide whether it stays.
//!
//! They are read by today's rules before the transaction, so that a preview foresees the corrections of later pages
//! and the writer does not wait for it. Reports that come in between are taken as they were logged.

use crate::admin::PAGE;
use crate::app::App;
use crate::config::Config;
use crate::model::{Address, Class, Entry, Finding, History, Suppression, Time};
use crate::policy::symptom::Symptom;
use crate::policy::{self, Case, correction};
use crate::store::{HISTORIES, Read, Result, Transaction};

#[derive(Default)]
pub struct OtherReports {
    reports: Vec<(Time, Finding)>,
    /// The address's newest entry when they were gathered. Absent if its suppression was not in question.
    pub as_of: Option<u64>,
}

impl OtherReports {
    pub fn gather(app: &App, history: &History, read: impl FnMut(&Entry) -> Result<Option<Finding>>) -> Result<Self> {
        let mut other_reports = Self { reports: Vec::new(), as_of: history.last_entry };
        other_reports.add(app.store.entries_back_from(history.last_entry), history, app.now(), read)?;
        Ok(other_reports)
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
        // The corrected report was not its cause, so it stays.
        let Some(as_of) = self.as_of else { return Ok(history.suppression) };
        let newer = transaction.entries_back_from(history.last_entry);
        let newer = newer.take_while(|entry| !entry.as_ref().is_ok_and(|entry| entry.id <= as_of));
        self.add(newer, &history, now, |entry| Ok(entry.finding.clone()))?;
        let cases = self.reports.iter().map(|(at, finding)| Case::new(address, finding, config, *at, now));
        Ok(correction::justified_by(cases, &history))
    }

    /// Stops at a hard bounce that suppresses for good, since one is enough.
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
            let is_refused = Symptom::of(&finding) == Some(Symptom::Refused);
            match finding.verdict.class {
                _ if policy::predates_release(finding.written_at, history, now) => {}
                Class::Hard if is_refused && finding.forwarded_to.is_none() && finding.incident.is_none() => {
                    self.reports.push((entry.at, finding));
                    break;
                }
                Class::Hard | Class::Soft | Class::Unknown | Class::Delivered if self.reports.len() < PAGE => {
                    self.reports.push((entry.at, finding))
                }
                _ => {}
            }
        }
        Ok(())
    }
}
