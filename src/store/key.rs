//! Keys: fields written so that they sort as bytes do.

use serde::{Deserialize, Serialize};

use super::engine::Bytes;
use super::{Error, Result};
use crate::address::{Address, Domain};
use crate::entry::{Marker, Shelf};
use crate::history::Digest;
use crate::time::Time;

pub trait Key {
    fn write(&self, bytes: &mut Bytes);
}

impl Key for [u8] {
    fn write(&self, bytes: &mut Bytes) {
        bytes.extend_from_slice(self);
    }
}

impl Key for u8 {
    fn write(&self, bytes: &mut Bytes) {
        bytes.push(*self);
    }
}

/// Only as the last field of a key, since nothing marks its end.
impl Key for String {
    fn write(&self, bytes: &mut Bytes) {
        self.as_bytes().write(bytes);
    }
}

impl Key for () {
    fn write(&self, _: &mut Bytes) {}
}

impl Key for u64 {
    fn write(&self, bytes: &mut Bytes) {
        self.to_be_bytes().write(bytes);
    }
}

impl Key for Time {
    fn write(&self, bytes: &mut Bytes) {
        self.millis().write(bytes);
    }
}

impl Key for Digest {
    fn write(&self, bytes: &mut Bytes) {
        self.0.write(bytes);
    }
}

impl Key for Marker {
    fn write(&self, bytes: &mut Bytes) {
        self.0.write(bytes);
    }
}

impl Key for Shelf {
    fn write(&self, bytes: &mut Bytes) {
        (&self.day.to_be_bytes()[..], u8::from(self.from_strangers)).write(bytes);
    }
}

/// The prefix of its addresses' keys.
impl Key for Domain {
    fn write(&self, bytes: &mut Bytes) {
        (self.as_str().as_bytes(), b' ').write(bytes);
    }
}

/// Domain first, so that one domain's addresses lie together.
impl Key for Address {
    fn write(&self, bytes: &mut Bytes) {
        (self.domain().as_bytes(), (b' ', self.local_part().as_bytes())).write(bytes);
    }
}

impl<A: Key, B: Key> Key for (A, B) {
    fn write(&self, bytes: &mut Bytes) {
        self.0.write(bytes);
        self.1.write(bytes);
    }
}

impl<K: Key + ?Sized> Key for &K {
    fn write(&self, bytes: &mut Bytes) {
        (*self).write(bytes);
    }
}

/// The key of a record that a scan found, without its table. Opaque outside the store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor(#[serde(with = "serde_with::As::<serde_with::hex::Hex>")] Bytes);

impl Key for Cursor {
    fn write(&self, bytes: &mut Bytes) {
        self.0.write(bytes);
    }
}

impl Cursor {
    pub(super) fn of(mut key: Bytes) -> Self {
        key.drain(..key.len().min(1));
        Self(key)
    }

    /// The key, in a table of entry ids.
    pub fn id(&self) -> u64 {
        self.0.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }

    /// The key, in a table of addresses.
    pub fn address(&self) -> Result<Address> {
        let key = String::from_utf8_lossy(&self.0);
        let address =
            key.split_once(' ').and_then(|(domain, local_part)| format!("{local_part}@{domain}").try_into().ok());
        address.ok_or_else(|| Error::Damaged(format!("{key:?} is not the key of an address")))
    }
}
