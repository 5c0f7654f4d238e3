//! One atomic change to the store. It updates the indexes and totals along with the histories and the log.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use super::counting::Counting;
use super::engine::{Bytes, Changes, Engine, Records, Turn};
use super::tables::{
    CLOCK, DAY_FILES, DEAD_LETTERS, DayFileSize, HELD, HISTORIES, LOG, MARKERS, REVIEWS, SCHEDULE, Scheduled, Seen,
    TOTALS, Totals, schedule_key,
};
use super::{Cursor, Error, Key, Packed, Read, Result, Table, Value};
use crate::config::Config;
use crate::model::{Address, DayFile, Effect, Entry, Finding, History, RawId, Time, Tracked};
use crate::policy;
use crate::policy::clock::ClockRecord;

/// What a log entry and its indexes are taken to cost, against the strangers' budget.
pub const ENTRY_BYTES: u64 = 4096;

pub struct Transaction<'a> {
    turn: Box<dyn Turn + 'a>,
    changes: Changes,
    wanted: Vec<Bytes>,
    prefetched: HashMap<Bytes, Option<Bytes>>,
    totals: Totals,
    stored_totals: Totals,
    clock: Option<ClockRecord>,
    pub counting: Counting,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(engine: &'a dyn Engine) -> Result<Self> {
        let (turn, mut stored) = engine.take_turn(&[TOTALS.key(&()), CLOCK.key(&())])?;
        let clock = stored.pop().flatten().map(|clock| CLOCK.decode(&clock)).transpose()?;
        let totals = TOTALS.decode(&stored.pop().flatten().unwrap_or_default())?;
        let (changes, wanted, prefetched, counting) = Default::default();
        Ok(Self { turn, changes, wanted, prefetched, totals, stored_totals: totals, clock, counting })
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty() || !self.counting.is_empty()
    }

    pub(super) fn commit(mut self) -> Result<()> {
        std::mem::take(&mut self.counting).write(&mut self)?;
        let totals = self.totals;
        if totals != self.stored_totals {
            self.put(TOTALS, &(), &totals)?;
        }
        if self.changes.is_empty() { Ok(()) } else { self.turn.commit(self.changes) }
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
        let mut keys = std::mem::take(&mut self.wanted);
        keys.retain(|key| self.known(key).is_none());
        keys.sort_unstable();
        keys.dedup();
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
        entry.address = Some(address.clone());
        let before = self.get(HISTORIES, address)?.unwrap_or_default();
        let mut after = before.clone();
        entry.effects = decide(&mut after, &entry);
        if !entry.effects.is_empty() {
            entry.previous = after.last_entry;
            after.last_entry = Some(self.log(&mut entry)?);
        }
        if after != before {
            self.reschedule(address, &before, &after, entry.finding.as_ref())?;
            self.store_history(address, &before, &after)?;
        }
        Ok(entry)
    }

    /// Changes a retry on the schedule in the way that `end` decides, and logs the effect as `entry`.
    pub fn end_retry(
        &mut self,
        retry: Scheduled,
        entry: Entry,
        end: impl FnOnce(&mut Tracked) -> Option<Effect>,
    ) -> Result<Entry> {
        self.decide(&retry.address, Entry { finding: Some(retry.finding), ..entry }, |history, _| {
            let is_it = |known: &&mut Tracked| known.first_id == retry.message && known.is_waiting();
            history.messages.iter_mut().find(is_it).and_then(end).into_iter().collect()
        })
    }

    /// Changes a history without an event. It cannot add a retry, which needs a finding.
    pub fn amend<T: Default>(&mut self, address: &Address, change: impl FnOnce(&mut History) -> T) -> Result<T> {
        let mut result = T::default();
        self.decide(address, Entry::default(), |history, _| {
            result = change(history);
            Vec::new()
        })?;
        Ok(result)
    }

    /// Drops what no longer matters from a history. Once it has no log entry left, only a review brings it back here.
    pub fn forget_old(&mut self, config: &Config, address: &Address, now: Time) -> Result<()> {
        let forget =
            |history: &mut History| policy::forget_old(history, config, now).filter(|_| history.last_entry.is_none());
        let review_at = self.amend(address, forget)?;
        review_at.map_or(Ok(()), |review_at| self.put(REVIEWS, &(review_at, address.clone()), address))
    }

    fn store_history(&mut self, address: &Address, before: &History, after: &History) -> Result<()> {
        let is_suppressed = |history: &History| u64::from(history.suppressions().next().is_some());
        self.totals.suppressed = (self.totals.suppressed + is_suppressed(after)).saturating_sub(is_suppressed(before));
        let review =
            |history: &History| Some((history.suppressions().filter_map(|one| one.until).min()?, address.clone()));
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
            self.delete(SCHEDULE, &schedule_key(address, message));
            self.totals.retries = self.totals.retries.saturating_sub(1);
        }
        for message in after.waiting().filter(|message| !before.messages.contains(message)) {
            let Tracked { first_id, attempt, due_at, .. } = *message;
            let finding = finding.cloned().ok_or_else(|| Error::failed("a retry has no report"))?;
            let scheduled = Scheduled { address: address.clone(), message: first_id, attempt, due_at, finding };
            self.put(SCHEDULE, &schedule_key(address, message), &scheduled)?;
            self.totals.retries += 1;
        }
        Ok(())
    }

    /// The id that the next event will get.
    pub fn next_event(&self) -> u64 {
        self.totals.last_event + 1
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

    /// The time from which retention counts for what is stored `now`.
    pub fn kept_from(&self, now: Time) -> Time {
        self.clock.map_or(now, |clock| clock.kept_from(now))
    }

    /// Leaves the marker of a logged entry's report, so that a copy of it is a duplicate.
    pub fn mark_seen(&mut self, entry: &Entry) -> Result<()> {
        let seen = Seen { at: self.kept_from(entry.logged_at), held_as: entry.is_held().then_some(entry.id) };
        entry.mail.map_or(Ok(()), |mail| self.put(MARKERS, &mail.marker, &seen))
    }

    /// Takes an entry off [`HELD`] or [`DEAD_LETTERS`]. False if it was not on that list.
    pub fn unlist(&mut self, list: Table<u64, ()>, id: u64) -> Result<bool> {
        let key = list.key(&id);
        let was_listed = self.get(list, &id)?.is_some();
        if was_listed {
            let total = if HELD.owns(&key) { &mut self.totals.held } else { &mut self.totals.dead_letters };
            *total = total.saturating_sub(1);
            self.changes.records.insert(key, None);
        }
        Ok(was_listed)
    }

    pub fn delete_entry(&mut self, entry: &Entry) -> Result<()> {
        if entry.is_held() {
            self.unlist(HELD, entry.id)?;
        }
        if entry.has_dead_letter() {
            self.unlist(DEAD_LETTERS, entry.id)?;
        }
        self.delete(LOG, &entry.id);
        Ok(())
    }

    /// What strangers are charged in all, for their messages and the held reports.
    pub fn stranger_bytes(&self) -> u64 {
        self.totals.stranger_bytes + self.totals.held * ENTRY_BYTES
    }

    pub fn copy_bytes(&self) -> u64 {
        self.totals.copy_bytes
    }

    pub fn keep_message(&mut self, day_file: DayFile, message: Packed) -> Result<RawId> {
        let mut used = self.get(DAY_FILES, &day_file)?.unwrap_or(DayFileSize { day_file, length: 0, charged: 0 });
        let raw_id = RawId { day_file, offset: used.length, length: message.size().try_into().map_err(Error::failed)? };
        let charge = if day_file.from_strangers { message.size() + ENTRY_BYTES } else { 0 };
        used.length += message.size();
        used.charged += charge;
        self.totals.stranger_bytes += charge;
        self.totals.copy_bytes += day_file.hour.map_or(0, |_| message.size());
        self.put(DAY_FILES, &day_file, &used)?;
        self.changes.messages.push((raw_id, message.0));
        Ok(raw_id)
    }

    pub fn erase_message(&mut self, raw_id: RawId) {
        self.changes.erased_messages.push(raw_id);
    }

    pub fn drop_day_file(&mut self, day_file: DayFile) -> Result<()> {
        let (length, charged) = self.get(DAY_FILES, &day_file)?.map_or((0, 0), |used| (used.length, used.charged));
        self.totals.copy_bytes = self.totals.copy_bytes.saturating_sub(day_file.hour.map_or(0, |_| length));
        self.totals.stranger_bytes = self.totals.stranger_bytes.saturating_sub(charged);
        self.delete(DAY_FILES, &day_file);
        self.changes.dropped_day_files.push(day_file);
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
        let own = self.changes.records.range::<[u8], _>((Bound::Included(from), Bound::Excluded(before)));
        let deleted = own.clone().filter(|(_, value)| value.is_none()).count();
        let stored = self.turn.range(from, before, limit.saturating_add(deleted))?;
        let mut records: BTreeMap<_, _> = stored.into_iter().map(|(key, value)| (key, Some(value))).collect();
        records.extend(own.map(|(key, value)| (key.clone(), value.clone())));
        Ok(records.into_iter().filter_map(|(key, value)| Some((key, value?))).take(limit).collect())
    }
}
