//! Reads a kept message again, as of when it arrived, and finds where the log disagrees. It writes nothing.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{Correction, OtherReports, is_in_force, said};
use crate::app::App;
use crate::ingest::{self, Claim, Examined, MOST_HELD_SINGLY};
use crate::model::{Address, Effect, Entry, Evidence, Finding, FoundIn, Kind, Mail, RawId, Time};
use crate::policy::correction::rests_on;
use crate::policy::{Case, is_spared_as_forward};
use crate::store::{Error, HISTORIES, MARKERS, Read, Result};
use crate::trust;

/// Bounds the memory of the readings that are remembered.
const MOST_CLAIMS: usize = 10_000;

pub struct Rereader<'a> {
    app: &'a App,
    /// One message can be behind a thousand entries, and behind each of their addresses' suppressions.
    readings: HashMap<RawId, Rc<Reading>>,
    claims: usize,
    /// The entries of one message follow each other.
    last: Option<RawId>,
    /// The messages that could not be read, each with an event of its own.
    pub damaged: BTreeMap<RawId, u64>,
}

struct Reading {
    kind: Kind,
    claims: Vec<Claim>,
}

impl<'a> Rereader<'a> {
    pub fn new(app: &'a App) -> Self {
        Self { app, readings: HashMap::new(), claims: 0, last: None, damaged: BTreeMap::new() }
    }

    pub fn corrections(&mut self, entry: &Entry) -> Result<Vec<Correction>> {
        let (app, store) = (self.app, &self.app.store);
        let Some(mail) = entry.mail else { return Ok(Vec::new()) };
        if !is_in_force(store, entry)? {
            return Ok(Vec::new());
        }
        let Some(message) = &self.reread(entry)? else { return Ok(Vec::new()) };
        let is_first = self.last.replace(mail.raw_id) != Some(mail.raw_id);
        let mail = Mail { kind: message.kind, ..mail };
        let mut corrections = if is_first { additions(app, entry, mail, message)? } else { Vec::new() };

        let (Some(address), Some(old)) = (&entry.address, &entry.finding) else { return Ok(corrections) };
        let new = revised(entry, message);
        let reads_differently = new.as_ref().map(|new| (new.verdict.class, new.verdict.reason))
            != said(entry).map(|old| (old.class, old.reason));
        let is_spared_today = new.as_ref().is_some_and(|new| is_spared_as_forward(new, address, &app.config))
            && entry.effects.iter().any(|effect| matches!(effect, Effect::Suppressed { .. }));
        if reads_differently || is_spared_today {
            let history = store.get(HISTORIES, address)?.unwrap_or_default();
            let other_reports = if rests_on(Case::new(address, old, &app.config, entry.at, app.now()), &history) {
                OtherReports::gather(app, &history, |entry| self.as_read_today(entry))?
            } else {
                OtherReports::default()
            };
            corrections.push(Correction { source: entry.clone(), address: address.clone(), mail, new, other_reports });
        }
        Ok(corrections)
    }

    /// `None` if today's rules cannot be asked, as when the message is gone, damaged or past a limit of the reader.
    fn reread(&mut self, entry: &Entry) -> Result<Option<Rc<Reading>>> {
        let Some(Mail { raw_id, .. }) = entry.mail else { return Ok(None) };
        if !self.readings.contains_key(&raw_id) {
            let examined = ingest::examine_kept(self.app, raw_id, entry.at);
            if let Err(Error::DamagedMessage) = examined {
                self.damaged.entry(raw_id).or_insert(entry.id);
                return Ok(None);
            }
            let Some(Examined { kind, claims, .. }) = examined? else { return Ok(None) };
            if self.claims >= MOST_CLAIMS {
                (self.readings, self.claims) = Default::default();
            }
            self.claims += claims.len();
            self.readings.insert(raw_id, Rc::new(Reading { kind, claims }));
        }
        Ok(self.readings.get(&raw_id).filter(|message| !is_no_longer_attributed(entry, message)).cloned())
    }

    /// An entry's finding by today's rules. If they cannot be asked, it stands.
    fn as_read_today(&mut self, entry: &Entry) -> Result<Option<Finding>> {
        Ok(self.reread(entry)?.map_or_else(|| entry.finding.clone(), |message| revised(entry, &message)))
    }
}

fn finding_on<'a>(entry: &Entry, message: &'a Reading) -> Option<&'a Finding> {
    let mut findings = message.claims.iter().filter_map(|claim| claim.about.as_ref());
    findings.find(|(address, _)| entry.address.as_ref() == Some(address)).map(|(_, finding)| finding)
}

/// A short signed return path names its address only while its key is known. That is no change of the rules.
fn is_no_longer_attributed(entry: &Entry, message: &Reading) -> bool {
    entry.finding.as_ref().is_some_and(|old| old.found_in == FoundIn::ReturnPath)
        && entry.mail.is_some_and(|mail| mail.kind == message.kind)
        && finding_on(entry, message).is_none()
}

/// The new verdict, with the evidence and the date that the report had.
fn revised(entry: &Entry, message: &Reading) -> Option<Finding> {
    let (old, new) = (entry.finding.clone()?, finding_on(entry, message)?.clone());
    // DKIM is not checked again, and only it can tell which headers were signed.
    let original = if old.evidence == Evidence::Dkim { old.original } else { new.original };
    let Finding { verdict, found_in, forwarded_to, reporting_server, .. } = new;
    Some(Finding { verdict, found_in, forwarded_to, reporting_server, original, replayed: true, ..old })
}

/// The people whom the message turns out to report on as well.
fn additions(app: &App, entry: &Entry, mail: Mail, message: &Reading) -> Result<Vec<Correction>> {
    let mut additions = Vec::new();
    let is_held_together = message.claims.iter().filter(|claim| claim.is_unverified()).count() > MOST_HELD_SINGLY;
    for Claim { marker, about } in message.claims.iter().filter(|claim| !(is_held_together && claim.is_unverified())) {
        let Some((address, finding)) = about else { continue };
        if entry.address.as_ref() == Some(address)
            || app.store.get(MARKERS, marker)?.is_some()
            || was_logged(app, address, mail.raw_id)?
        {
            continue;
        }
        let evidence = trust::evidence_on_arrival(entry, finding.evidence);
        let written_at = entry.finding.as_ref().unwrap_or(finding).written_at;
        additions.push(Correction {
            source: entry.clone(),
            address: address.clone(),
            mail: Mail { marker: *marker, ..mail },
            new: Some(Finding { evidence, written_at, replayed: true, ..finding.clone() }),
            other_reports: OtherReports::default(),
        });
    }
    Ok(additions)
}

/// Duplicate markers can expire before their messages do.
fn was_logged(app: &App, address: &Address, raw_id: RawId) -> Result<bool> {
    let newest = app.store.get(HISTORIES, address)?.and_then(|history| history.last_entry);
    for entry in app.store.entries_back_from(newest) {
        let Entry { mail, logged_at, .. } = entry?;
        if mail.is_some_and(|mail| mail.raw_id == raw_id) {
            return Ok(true);
        } else if logged_at < Time::start_of_day(raw_id.day_file.day) {
            break;
        }
    }
    Ok(false)
}
