//! Return paths that name their recipient: our signed form, and the unsigned ones of [`super::verp`].
//!
//! The signed form is specified in docs/trust.md, so that applications can compute it:
//!
//! ```text
//! b-<last day, 4 hex digits><tag, 20 hex digits>[-<local part>=<domain>]@<bounce domain>
//! ```

use std::time::Duration;

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::verp;
use crate::model::{Address, Domain, Time};

/// RFC 5321 §4.5.3.1.1.
const LONGEST_LOCAL_PART: usize = 64;
const TAG_BYTES: usize = 10;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SigningKey {
    /// Its text is the HMAC key, so an application needs no decoding step.
    pub secret: String,
    pub created_at: Time,
    /// Set once a newer key signs in its place.
    pub valid_until: Option<Time>,
}

impl SigningKey {
    pub fn new(secret: String, now: Time) -> Self {
        Self { secret, created_at: now, valid_until: None }
    }

    pub fn is_valid(&self, now: Time) -> bool {
        self.valid_until.is_none_or(|until| now < until)
    }

    /// The envelope sender for mail to `recipient`.
    pub fn sign(&self, recipient: &Address, domain: &Domain, now: Time, lifetime: Duration) -> String {
        let last_day = u16::try_from((now + lifetime).day()).unwrap_or(u16::MAX);
        let tag = self.mac(last_day, recipient).finalize().into_bytes();
        let short = format!("b-{last_day:04x}{}", HEXLOWER.encode(&tag[..TAG_BYTES]));
        let long = format!("{short}-{}={}", recipient.local_part(), recipient.domain());
        let fits = long.len() <= LONGEST_LOCAL_PART && is_safe(recipient.local_part()) && is_safe(recipient.domain());
        format!("{}@{domain}", if fits { long } else { short })
    }

    fn mac(&self, last_day: u16, recipient: &Address) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(format!("{last_day:04x}:{recipient}"))
    }
}

/// Whether every server takes this inside a local part.
fn is_safe(text: &str) -> bool {
    !text.contains("..") && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._+-".contains(&b))
}

/// Whether an envelope sender carries no tag, so that nothing is lost if a signed one takes its place.
pub fn is_plain_sender(sender: &Address) -> bool {
    !sender.local_part().contains(['+', '=']) && ReturnPath::parse(sender.as_str()).is_none()
}

/// What a return path claims.
#[derive(Debug, PartialEq, Eq)]
pub struct ReturnPath {
    /// Absent in the short signed form.
    pub names: Option<Address>,
    signature: Option<Signature>,
}

#[derive(Debug, PartialEq, Eq)]
struct Signature {
    last_day: u16,
    tag: Vec<u8>,
}

impl ReturnPath {
    /// `None` for an address that is neither signed nor VERP.
    pub fn parse(path: &str) -> Option<Self> {
        let (local_part, _) = path.rsplit_once('@')?;
        let local_part = local_part.trim_matches('"');
        let local_part = verp::without_batv(local_part);
        let unsigned = || Some(Self { names: Some(verp::recipient_in(local_part)?), signature: None });
        Self::signed(local_part).or_else(unsigned)
    }

    fn signed(local_part: &str) -> Option<Self> {
        let (token, rest) =
            local_part.strip_prefix(['b', 'B'])?.strip_prefix('-')?.split_at_checked(4 + 2 * TAG_BYTES)?;
        let token = HEXLOWER_PERMISSIVE.decode(token.as_bytes()).ok()?;
        let (last_day, tag) = token.split_first_chunk()?;
        let names = if rest.is_empty() { None } else { Some(verp::decode(rest.strip_prefix('-')?)?) };
        Some(Self { names, signature: Some(Signature { last_day: u16::from_be_bytes(*last_day), tag: tag.to_vec() }) })
    }

    pub fn is_signed(&self) -> bool {
        self.signature.is_some()
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.signature.as_ref().is_some_and(|signature| u32::from(signature.last_day) < now.day())
    }

    /// Whether one of `keys` signed this for `recipient`, and the signature still holds.
    pub fn proves(&self, recipient: &Address, keys: &[SigningKey], now: Time) -> bool {
        let Some(Signature { last_day, tag }) = &self.signature else { return false };
        let signed = |key: &SigningKey| key.mac(*last_day, recipient).verify_truncated_left(tag).is_ok();
        !self.has_expired(now) && keys.iter().any(|key| key.is_valid(now) && signed(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DAY;

    fn key(secret: &str) -> SigningKey {
        SigningKey { secret: secret.into(), created_at: Time::default(), valid_until: None }
    }

    fn sign(key: &SigningKey, recipient: &Address, now: Time) -> String {
        key.sign(recipient, &"bounces.example.com".parse().unwrap(), now, DAY * 30)
    }

    #[test]
    fn the_documented_vectors_hold() {
        let rows = include_str!("../../docs/trust.md").lines().filter(|line| line.ends_with("@bounces.example.com` |"));
        let vectors: Vec<Vec<&str>> = rows.map(|row| row.split('`').collect()).collect();
        assert_eq!(vectors.len(), 4);
        for vector in vectors {
            let now = "2026-01-15T08:00:00Z".parse().unwrap();
            assert_eq!(sign(&key("example-secret"), &vector[1].parse().unwrap(), now), vector[3]);
        }
    }

    #[test]
    fn any_recipient_gets_a_safe_path_that_proves_it_alone_until_it_expires() {
        let mut random = fastrand::Rng::with_seed(1);
        let (keys, now) = ([key("secret")], Time::from_unix(1_800_000_000));
        let alphabet: Vec<char> = "abcdefghij09.+-_='%é".chars().collect();
        for _ in 0..500 {
            let local_part: String = (0..random.usize(1..80)).filter_map(|_| random.choice(&alphabet)).collect();
            let recipient: Address = format!("{local_part}@example.org").parse().unwrap();
            let signed = sign(&keys[0], &recipient, now);
            let (local_part, _) = signed.split_once('@').unwrap();
            assert!(local_part.len() <= 64 && is_safe(&local_part.replacen('=', "_", 1)), "{signed}");

            let path = ReturnPath::parse(&signed.to_uppercase()).unwrap();
            assert!(path.names.as_ref().is_none_or(|named| *named == recipient));
            assert!(path.proves(&recipient, &keys, now + DAY * 30));
            assert!(!path.proves(&recipient, &keys, now + DAY * 31));
            assert!(!path.proves(&recipient, &[key("other")], now));
            assert!(!path.proves(&format!("x{recipient}").parse().unwrap(), &keys, now));
        }
    }
}
