//! Keys: fields written so that they sort as bytes do.

use serde::{Deserialize, Serialize};

use super::engine::Bytes;
use super::{Error, Result};
use crate::model::{Address, DayFile, Domain, Group, Grouping, Marker, Scope, TextHash, Time};
use crate::policy::incidents::Counter;

pub trait Key {
    fn write(&self, bytes: &mut Bytes);
}

impl Key for [u8] {
    fn write(&self, bytes: &mut Bytes) {
        bytes.extend_from_slice(self);
    }
}

/// Each line gives the fields that a type is written as.
macro_rules! keys {
    ($($type:ty: |$key:pat_param| $fields:expr,)*) => {$(
        impl Key for $type {
            fn write(&self, bytes: &mut Bytes) {
                let $key = self;
                $fields.write(bytes);
            }
        }
    )*};
}

keys! {
    (): |()| b"",
    u8: |byte| [*byte],
    u64: |number| number.to_be_bytes(),
    // Only as the last field of a key, since nothing marks its end.
    String: |text| text.as_bytes(),
    Time: |time| time.millis(),
    TextHash: |TextHash(hash)| hash,
    Marker: |Marker(marker)| marker[..],
    Cursor: |Cursor(key)| key[..],
    DayFile: |file| (&file.day.to_be_bytes()[..], file.hour.map_or(file.from_strangers.into(), |hour| hour + 2)),
    Group: |group| (&group.scope, (b' ', group.name.as_deref().unwrap_or_default().as_bytes())),
    Grouping: |by| *by as u8,
    // Only as the last field too.
    Option<Scope>: |scope| scope.as_ref().map_or("", Scope::as_str).as_bytes(),
    // Domain first, so that one domain's addresses lie together, with that domain's key as their prefix.
    Address: |address| (address.domain().as_bytes(), (b' ', address.local_part().as_bytes())),
    Domain: |domain| (domain.as_str().as_bytes(), b' '),
}

impl Key for Counter {
    fn write(&self, bytes: &mut Bytes) {
        match self {
            Self::HardBounces(provider) => (b'h', provider).write(bytes),
            Self::OwnHardBounces(provider) => (b'o', provider).write(bytes),
            Self::Sent(provider) => (b's', provider).write(bytes),
            Self::UnreachableDomains => b'u'.write(bytes),
            Self::Unreachable(domain) => (b'd', domain).write(bytes),
            Self::UnreachableBigProviders => b'b'.write(bytes),
        }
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

impl Cursor {
    pub(super) fn of(mut key: Bytes) -> Self {
        key.drain(..key.len().min(1));
        Self(key)
    }

    /// The last field of the key, where that is a number, such as an entry's id.
    pub fn last_number(&self) -> u64 {
        self.0.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }

    /// The key, in a table of addresses.
    pub fn address(&self) -> Result<Address> {
        let key = String::from_utf8_lossy(&self.0);
        let address =
            key.split_once(' ').and_then(|(domain, local_part)| format!("{local_part}@{domain}").try_into().ok());
        address.ok_or_else(|| Error::Damaged(format!("{key:?} is not the key of an address")))
    }
}
