//! One atomic change to the store. It keeps the indexes and totals true to the histories and the log.

use std::collections::{BTreeMap, HashMap};

use super::engine::{Bytes, Changes, Engine, Records, Turn};
use super::tables::{
    DEAD_LETTERS, HELD, HISTORIES, LOG, REVIEWS, SCHEDULE, SHELVES, Scheduled, ShelfUse, TALLIES, TOTALS, Totals, slot,
};
use super::{Cursor, Error, Key, Packed, Read, Result, Table, Value};
use crate::address::Address;
use crate::entry::{Effect, Entry, Finding, Place, Shelf};
use crate::history::{History, Tracked};
use crate::tally::Fact;

/// What a log entry and its indexes are taken to cost, against the strangers' budget.
pub const ENTRY_BYTES: u64 = 4096;

pub struct Transaction<'a> {
    turn: Box<dyn Turn + 'a>,
    changes: Changes,
    wanted: Vec<Bytes>,
    prefetched: HashMap<Bytes, Option<Bytes>>,
    totals: Totals,
    stored_totals: Totals,
    /// Changes to the tallies, by the key of their sheet.
    counted: BTreeMap<(u64, u8), BTreeMap<Fact, i64>>,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(engine: &'a dyn Engine) -> Result<Self> {
        let (turn, mut stored) = engine.take_turn(&[TOTALS.key(&())])?;
        let totals = TOTALS.decode(&stored.pop().flatten().unwrap_or_default())?;
        let (changes, wanted, prefetched, counted) = Default::default();
        Ok(Self { turn, changes, wanted, prefetched, totals, stored_totals: totals, counted })
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub(super) fn commit(mut self) -> Result<()> {
        self.write_tallies()?;
        let totals = self.totals;
        if totals != self.stored_totals {
            self.put(TOTALS, &(), &totals)?;
        }
        if self.changes.is_empty() { Ok(()) } else { self.turn.commit(self.changes) }
    }

    /// Counts an entry's finding for `stats`, or with -1 takes it back.
    pub fn count(&mut self, entry: &Entry, change: i64) {
        let (Some(address), Some(finding)) = (&entry.address, &entry.finding) else { return };
        for fact in Fact::all_of(address, finding) {
            let sheet = self.counted.entry((entry.at.day().into(), fact.sheet())).or_default();
            *sheet.entry(fact).or_default() += change;
        }
    }

    fn write_tallies(&mut self) -> Result<()> {
        let counted = std::mem::take(&mut self.counted);
        for (sheet, (key, changes)) in self.get_many(TALLIES, counted.keys())?.into_iter().zip(counted) {
            let mut sheet = sheet.unwrap_or_default();
            changes.into_iter().for_each(|(fact, change)| sheet.add(fact, change));
            self.put(TALLIES, &key, &sheet)?;
        }
        Ok(())
    }

    /// Notes records for the next [`Transaction::prefetch`] to read along with its own.
    pub fn want<'k, K: Key + 'k, V: Value>(&mut self, table: Table<K, V>, keys: impl IntoIterator<Item = &'k K>) {
        self.wanted.extend(keys.into_iter().map(|key| table.key(key)));
    }

    /// Reads many records in one round trip, ahead of the `get` of each.
    pub fn prefetch<'k, K: Key + 'k, V: Value>(
        &mut self,
        table: Table<K, V>,
        keys: impl IntoIterator<Item = &'k K>,
    ) -> Result<()> {
        self.want(table, keys);
        let keys = std::mem::take(&mut self.wanted);
        let values = if keys.is_empty() { Vec::new() } else { self.turn.fetch(&keys)? };
        self.prefetched.extend(keys.into_iter().zip(values));
        Ok(())
    }

    pub fn put<K: Key, V: Value>(&mut self, table: Table<K, V>, key: &K, value: &V) -> Result<()> {
        self.changes.records.insert(table.key(key), Some(table.encode(value)?));
        Ok(())
    }

    pub fn delete<K: Key, V: Value>(&mut self, table: Table<K, V>, key: &K) {
        self.changes.records.insert(table.key(key), None);
    }

    /// Deletes a record that a scan found.
    pub fn delete_at<K: Key, V: Value>(&mut self, table: Table<K, V>, cursor: &Cursor) {
        self.changes.records.insert(table.key(cursor), None);
    }

    /// Lets `decide` change an address's history, and logs the effects that it returns as `entry`, if there are any.
    pub fn decide(
        &mut self,
        address: &Address,
        mut entry: Entry,
        decide: impl FnOnce(&mut History, &Entry) -> Vec<Effect>,
    ) -> Result<Entry> {
        let before = self.get(HISTORIES, address)?.unwrap_or_default();
        let mut after = before.clone();
        entry.effects = decide(&mut after, &entry);
        entry.address = Some(address.clone());
        if !entry.effects.is_empty() {
            entry.previous = after.last_entry;
            after.last_entry = Some(self.log(&mut entry)?);
        }
        self.store_history(address, &before, &after, entry.finding.as_ref())?;
        Ok(entry)
    }

    /// Changes a history without an event. It cannot add a retry, which needs a finding.
    pub fn amend<T>(&mut self, address: &Address, change: impl FnOnce(&mut History) -> T) -> Result<T> {
        let before = self.get(HISTORIES, address)?.unwrap_or_default();
        let mut after = before.clone();
        let result = change(&mut after);
        self.store_history(address, &before, &after, None)?;
        Ok(result)
    }

    fn store_history(
        &mut self,
        address: &Address,
        before: &History,
        after: &History,
        finding: Option<&Finding>,
    ) -> Result<()> {
        if after == before {
            return Ok(());
        }
        self.reschedule(address, before, after, finding)?;
        let is_suppressed = |history: &History| u64::from(history.suppression.is_some());
        self.totals.suppressed = (self.totals.suppressed + is_suppressed(after)).saturating_sub(is_suppressed(before));
        let review = |history: &History| Some((history.suppression.as_ref()?.until?, address.clone()));
        if let Some(review) = review(before) {
            self.delete(REVIEWS, &review);
        }
        if let Some(review) = review(after) {
            self.put(REVIEWS, &review, address)?;
        }
        if *after == History::default() {
            self.delete(HISTORIES, address);
            return Ok(());
        }
        self.put(HISTORIES, address, after)
    }

    fn reschedule(
        &mut self,
        address: &Address,
        before: &History,
        after: &History,
        finding: Option<&Finding>,
    ) -> Result<()> {
        for message in before.waiting().filter(|message| !after.messages.contains(message)) {
            self.delete(SCHEDULE, &slot(address, message));
            self.totals.retries = self.totals.retries.saturating_sub(1);
        }
        for message in after.waiting().filter(|message| !before.messages.contains(message)) {
            let Tracked { first_id, attempt, due_at, .. } = *message;
            let finding = finding.cloned().ok_or_else(|| Error::failed("a retry has no report"))?;
            let scheduled = Scheduled { address: address.clone(), message: first_id, attempt, due_at, finding };
            self.put(SCHEDULE, &slot(address, message), &scheduled)?;
            self.totals.retries += 1;
        }
        Ok(())
    }

    /// Gives the entry its id and appends it. For an entry on an address, use [`Transaction::decide`].
    pub fn log(&mut self, entry: &mut Entry) -> Result<u64> {
        self.totals.last_event += entry.effects.len() as u64;
        entry.id = self.totals.last_event;
        if entry.is_held() {
            self.put(HELD, &entry.id, &())?;
            self.totals.held += 1;
        }
        if entry.has_dead_letter() {
            self.put(DEAD_LETTERS, &entry.id, &())?;
            self.totals.dead_letters += 1;
        }
        self.put(LOG, &entry.id, entry)?;
        Ok(entry.id)
    }

    /// Takes an entry off the held list. False if it was not on it.
    pub fn unhold(&mut self, id: u64) -> Result<bool> {
        let was_held = self.unlist(HELD, id)?;
        self.totals.held = self.totals.held.saturating_sub(was_held.into());
        Ok(was_held)
    }

    /// Takes an entry off the dead letters. False if it was not among them.
    pub fn unbury(&mut self, id: u64) -> Result<bool> {
        let was_dead = self.unlist(DEAD_LETTERS, id)?;
        self.totals.dead_letters = self.totals.dead_letters.saturating_sub(was_dead.into());
        Ok(was_dead)
    }

    fn unlist(&mut self, index: Table<u64, ()>, id: u64) -> Result<bool> {
        let key = index.key(&id);
        let was_listed = self.get(index, &id)?.is_some();
        if was_listed {
            self.changes.records.insert(key, None);
        }
        Ok(was_listed)
    }

    pub fn delete_entry(&mut self, entry: &Entry) -> Result<()> {
        if entry.is_held() {
            self.unhold(entry.id)?;
        }
        if entry.has_dead_letter() {
            self.unbury(entry.id)?;
        }
        self.delete(LOG, &entry.id);
        Ok(())
    }

    /// What strangers are charged in all, for their messages and the held reports.
    pub fn stranger_bytes(&self) -> u64 {
        self.totals.stranger_bytes + self.totals.held * ENTRY_BYTES
    }

    pub fn keep_message(&mut self, shelf: Shelf, message: Packed) -> Result<Place> {
        let mut used = self.get(SHELVES, &shelf)?.unwrap_or(ShelfUse { shelf, length: 0, charged: 0 });
        let place = Place { shelf, offset: used.length, length: message.size().try_into().map_err(Error::failed)? };
        let charge = if shelf.from_strangers { message.size() + ENTRY_BYTES } else { 0 };
        used.length += message.size();
        used.charged += charge;
        self.totals.stranger_bytes += charge;
        self.put(SHELVES, &shelf, &used)?;
        self.changes.messages.push((place, message.0));
        Ok(place)
    }

    pub fn erase_message(&mut self, place: Place) {
        self.changes.erased_messages.push(place);
    }

    pub fn drop_shelf(&mut self, shelf: Shelf) -> Result<()> {
        let charged = self.get(SHELVES, &shelf)?.map_or(0, |used| used.charged);
        self.totals.stranger_bytes = self.totals.stranger_bytes.saturating_sub(charged);
        self.delete(SHELVES, &shelf);
        self.changes.dropped_shelves.push(shelf);
        Ok(())
    }

    fn known(&self, key: &Bytes) -> Option<&Option<Bytes>> {
        self.changes.records.get(key).or_else(|| self.prefetched.get(key))
    }
}

impl Records for Transaction<'_> {
    fn fetch(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        if let Some(known) = keys.iter().map(|key| self.known(key).cloned()).collect() {
            return Ok(known);
        }
        let stored = self.turn.fetch(keys)?;
        Ok(keys.iter().zip(stored).map(|(key, stored)| self.known(key).cloned().unwrap_or(stored)).collect())
    }

    fn range(&self, from: &[u8], before: &[u8], limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.turn.range(from, before, limit)
    }
}
