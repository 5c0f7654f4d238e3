//! Reads a kept message again, as of when it arrived, and finds where the log disagrees. It writes nothing.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{Correction, Grounds, case, is_in_force, said};
use crate::address::Address;
use crate::entry::{Entry, Evidence, Finding, Mail, Place};
use crate::ingest::{self, Claim, Examined, MOST_HELD_SINGLY, Origin};
use crate::policy::correction::rests_on;
use crate::report::{FoundIn, Kind};
use crate::service::Service;
use crate::store::tables::{HISTORIES, SEEN};
use crate::store::{Error, Read, Result};
use crate::time::Time;

/// Bounds the memory of the readings that are remembered.
const MOST_CLAIMS: usize = 10_000;

pub struct Rereader<'a> {
    service: &'a Service,
    /// One message can be behind a thousand entries, and behind each of their addresses' suppressions.
    readings: HashMap<Place, Rc<Reading>>,
    claims: usize,
    /// The entries of one message follow each other.
    last: Option<Place>,
    /// The messages that could not be read, each with an event of its own.
    pub damaged: BTreeMap<Place, u64>,
}

struct Reading {
    kind: Kind,
    claims: Vec<Claim>,
}

impl<'a> Rereader<'a> {
    pub fn new(service: &'a Service) -> Self {
        Self { service, readings: HashMap::new(), claims: 0, last: None, damaged: BTreeMap::new() }
    }

    pub fn corrections(&mut self, entry: &Entry) -> Result<Vec<Correction>> {
        let (service, store) = (self.service, &self.service.store);
        let Some(mail) = entry.mail else { return Ok(Vec::new()) };
        if !is_in_force(store, entry)? {
            return Ok(Vec::new());
        }
        let Some(message) = &self.reread(entry)? else { return Ok(Vec::new()) };
        let is_first = self.last.replace(mail.place) != Some(mail.place);
        let mail = Mail { kind: message.kind, ..mail };
        let mut corrections = if is_first { additions(service, entry, mail, message)? } else { Vec::new() };

        let (Some(address), Some(old)) = (&entry.address, &entry.finding) else { return Ok(corrections) };
        let new = revised(entry, message);
        if new.as_ref().map(|new| (new.verdict.class, new.verdict.reason))
            != said(entry).map(|old| (old.class, old.reason))
        {
            let history = store.get(HISTORIES, address)?.unwrap_or_default();
            let grounds = if rests_on(case(&service.config, address, old, entry.at, service.now()), &history) {
                Grounds::gather(service, &history, |entry| self.as_read_today(entry))?
            } else {
                Grounds::default()
            };
            corrections.push(Correction { source: entry.clone(), address: address.clone(), mail, new, grounds });
        }
        Ok(corrections)
    }

    /// `None` if today's rules cannot be asked, as when the message is gone, damaged or past a limit of the reader.
    fn reread(&mut self, entry: &Entry) -> Result<Option<Rc<Reading>>> {
        let Some(Mail { place, .. }) = entry.mail else { return Ok(None) };
        if !self.readings.contains_key(&place) {
            let kept = match self.service.store.message(place) {
                Err(Error::DamagedMessage) => {
                    self.damaged.entry(place).or_insert(entry.id);
                    None
                }
                kept => kept?,
            };
            let Some(kept) = kept else { return Ok(None) };
            let origin = kept.envelope.map_or(Origin::OperatorArchive, Origin::Network);
            let Ok(Examined { kind, claims, .. }) = ingest::examine_whole(self.service, &kept.raw, &origin, entry.at)
            else {
                return Ok(None);
            };
            if self.claims >= MOST_CLAIMS {
                (self.readings, self.claims) = Default::default();
            }
            self.claims += claims.len();
            self.readings.insert(place, Rc::new(Reading { kind, claims }));
        }
        Ok(self.readings.get(&place).filter(|message| !is_no_longer_attributed(entry, message)).cloned())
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
fn additions(service: &Service, entry: &Entry, mail: Mail, message: &Reading) -> Result<Vec<Correction>> {
    let mut additions = Vec::new();
    let is_held_together = message.claims.iter().filter(|claim| claim.is_unverified()).count() > MOST_HELD_SINGLY;
    for Claim { marker, about } in message.claims.iter().filter(|claim| !(is_held_together && claim.is_unverified())) {
        let Some((address, finding)) = about else { continue };
        if entry.address.as_ref() == Some(address)
            || service.store.get(SEEN, marker)?.is_some()
            || was_logged(service, address, mail.place)?
        {
            continue;
        }
        let evidence = evidence_on_arrival(entry, mail.place, finding.evidence);
        let written_at = entry.finding.as_ref().unwrap_or(finding).written_at;
        additions.push(Correction {
            source: entry.clone(),
            address: address.clone(),
            mail: Mail { marker: *marker, ..mail },
            new: Some(Finding { evidence, written_at, replayed: true, ..finding.clone() }),
            grounds: Grounds::default(),
        });
    }
    Ok(additions)
}

/// Duplicate markers can expire before their messages do.
fn was_logged(service: &Service, address: &Address, place: Place) -> Result<bool> {
    let newest = service.store.get(HISTORIES, address)?.and_then(|history| history.last_entry);
    for entry in service.store.entries_back_from(newest) {
        let Entry { mail, logged_at, .. } = entry?;
        if mail.is_some_and(|mail| mail.place == place) {
            return Ok(true);
        } else if logged_at < Time::start_of_day(place.shelf.day) {
            break;
        }
    }
    Ok(false)
}

/// The trusted networks may have grown since, and that must not vouch for mail that came before.
fn evidence_on_arrival(entry: &Entry, place: Place, today: Evidence) -> Evidence {
    let had = entry.finding.as_ref().map(|finding| finding.evidence);
    let was_inside = had.map_or(!place.shelf.from_strangers, |had| had == Evidence::TrustedNetwork);
    if had == Some(Evidence::Unverified) || today == Evidence::TrustedNetwork && !was_inside {
        Evidence::Unverified
    } else {
        today
    }
}
