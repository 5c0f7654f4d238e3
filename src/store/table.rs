//! A typed view of the records whose keys start with one byte. A value is MessagePack, with structs as arrays.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::engine::Bytes;
use super::{Cursor, Error, Key, Result};

pub trait Value: Serialize + DeserializeOwned {}

impl<V: Serialize + DeserializeOwned> Value for V {}

pub struct Table<K, V> {
    id: u8,
    types: PhantomData<fn(K) -> V>,
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for Table<K, V> {}

impl<K: Key, V: Value> Table<K, V> {
    pub(super) const fn new(id: u8) -> Self {
        Self { id, types: PhantomData }
    }

    /// A whole key, or its first fields.
    pub(super) fn key(&self, fields: &impl Key) -> Bytes {
        let mut bytes = Vec::with_capacity(64);
        (self.id, fields).write(&mut bytes);
        bytes
    }

    pub(super) fn owns(&self, key: &[u8]) -> bool {
        key.first() == Some(&self.id)
    }

    pub(super) fn encode(&self, value: &V) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(size_of::<V>());
        rmp_serde::encode::write(&mut bytes, value).map_err(Error::failed)?;
        Ok(bytes)
    }

    pub(super) fn decode(&self, bytes: &[u8]) -> Result<V> {
        rmp_serde::from_slice(bytes)
            .map_err(|error| Error::Damaged(format!("a record of table {:?} is unreadable: {error}", self.id as char)))
    }

    pub fn all(self) -> Span<K, V> {
        Span { from: vec![self.id], before: vec![self.id + 1], table: self }
    }
}

/// A range of a table's keys. A bound may be the first fields of a key.
pub struct Span<K, V> {
    pub(super) table: Table<K, V>,
    pub(super) from: Bytes,
    pub(super) before: Bytes,
}

impl<K, V> Clone for Span<K, V> {
    fn clone(&self) -> Self {
        Self { table: self.table, from: self.from.clone(), before: self.before.clone() }
    }
}

impl<K: Key, V: Value> Span<K, V> {
    pub fn from(self, bound: &impl Key) -> Self {
        Self { from: self.table.key(bound).max(self.from), ..self }
    }

    pub fn before(self, bound: &impl Key) -> Self {
        Self { before: self.table.key(bound).min(self.before), ..self }
    }

    /// The keys that are `prefix` and then text.
    pub fn within(self, prefix: &impl Key) -> Self {
        self.from(prefix).before(&(prefix, u8::MAX))
    }

    /// The keys that follow one from an earlier page.
    pub fn after(self, cursor: Option<&Cursor>) -> Self {
        match cursor {
            Some(cursor) => self.from(&(cursor, 0_u8)),
            None => self,
        }
    }
}
