//! A raw message as it is kept: with its envelope, compressed, under a checksum.

use xxhash_rust::xxh3::xxh3_64;

use super::engine::Bytes;
use super::{Error, Result};
use crate::model::Envelope;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeptMessage {
    /// Absent if an operator replayed it.
    pub envelope: Option<Envelope>,
    pub raw: Vec<u8>,
}

/// Made before a transaction begins, so that the one writer does not spend its time compressing.
pub struct Packed(pub(super) Bytes);

impl Packed {
    /// The envelope and length in MessagePack, an LZ4 block, and the XXH3 hash of both.
    pub fn new(envelope: Option<&Envelope>, raw: &[u8]) -> Result<Self> {
        let mut packed = rmp_serde::to_vec(&(envelope, raw.len())).map_err(Error::failed)?;
        let start = packed.len();
        packed.resize(start + lz4_flex::block::get_maximum_output_size(raw.len()), 0);
        let length = lz4_flex::block::compress_into(raw, &mut packed[start..]).map_err(Error::failed)?;
        packed.truncate(start + length);
        packed.extend(xxh3_64(&packed).to_be_bytes());
        Ok(Self(packed))
    }

    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }
}

/// What the checksum covers, if it matches.
pub(super) fn verified(packed: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = packed.split_last_chunk()?;
    (xxh3_64(content).to_be_bytes() == *checksum).then_some(content)
}

pub(super) fn unpack(packed: &[u8]) -> Result<KeptMessage> {
    let unpacked = || {
        let mut content = verified(packed)?;
        let (envelope, length) = rmp_serde::from_read(&mut content).ok()?;
        Some(KeptMessage { envelope, raw: lz4_flex::block::decompress(content, length).ok()? })
    };
    unpacked().ok_or(Error::DamagedMessage)
}
