//! What one DKIM signature claims, and whether a key made it (RFC 6376 §3.7 and §6.1).
//!
//! The address and the date are read only from the header instances that the signature covers (§5.4.2), so a `To` that
//! was added later counts for nothing. mail-auth does the canonicalization and the cryptography; its own verifier
//! needs the body and the system clock.

use std::time::Duration;

use mail_auth::AuthenticatedMessage;
use mail_auth::common::crypto::Algorithm;
use mail_auth::common::headers::Header;
use mail_auth::common::verify::DomainKey;
use mail_auth::dkim::Signature;
use mail_parser::parsers::MessageStream;

use super::rewrites::possible_originals;
use crate::model::{Address, DAY, Domain, SignatureFault, Time};
use crate::parse::mail::addresses::mailboxes;

const MOST_SIGNED_HEADERS: usize = 200;
const CLOCK_SKEW: Duration = DAY;

pub struct SignedHeaders<'a> {
    pub key_name: Domain,
    /// The only one in the signed `To` and `Cc`.
    pub address: Address,
    signature: &'a Signature,
    signed_at: Time,
    /// Names and values, in the order of signing. The signature's own header is the last.
    headers: Vec<(Vec<u8>, Vec<u8>)>,
}

impl<'a> SignedHeaders<'a> {
    /// Fails for a signature that could prove nothing, whatever the key.
    pub fn read(message: &AuthenticatedMessage<'_>, header: &'a Header<'_, Signature>) -> Result<Self, SignatureFault> {
        let signature = &header.header;
        // RFC 8301 §3.1 retires SHA-1.
        if signature.a == Algorithm::RsaSha1 {
            return Err(SignatureFault::DkimSha1);
        }
        let names = Some(&signature.h).filter(|names| names.len() <= MOST_SIGNED_HEADERS);
        let own_value = without_signature_data(header.value);
        let headers = message.signed_headers(names.ok_or(SignatureFault::DkimUnreadable)?, header.name, &own_value);
        let headers: Vec<_> = headers.map(|(name, value)| (name.to_vec(), value.to_vec())).collect();
        if headers.iter().any(|(name, value)| is_ambiguous(name) || is_ambiguous(value)) {
            return Err(SignatureFault::DkimUnreadable);
        }
        let values_of = |wanted: &'static str| {
            let named = headers.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes()));
            named.map(|(_, value)| value.as_slice())
        };
        // §6.1.1: a signature that leaves out From is ignored.
        values_of("From").next().ok_or(SignatureFault::DkimWithoutFrom)?;
        let signed_at = match signature.t {
            0 => values_of("Date")
                .find_map(|date| Some(MessageStream::new(date).parse_date().as_datetime()?.to_timestamp())),
            seconds => seconds.try_into().ok(),
        };
        let key_name = format!("{}._domainkey.{}", signature.s, signature.d);
        Ok(Self {
            key_name: key_name.parse().map_err(|_| SignatureFault::DkimUnreadable)?,
            address: only_address(values_of("To").chain(values_of("Cc")))?,
            signature,
            signed_at: Time::from_unix(signed_at.ok_or(SignatureFault::DkimUndated)?),
            headers,
        })
    }

    /// The expiry in `x=` is not heeded: it is meant for delivery, and a bounce can take days longer.
    pub fn if_useful(self, wanted: &[&Address], now: Time, max_age: Duration) -> Result<Self, SignatureFault> {
        match self.signed_at {
            _ if !wanted.contains(&&self.address) => Err(SignatureFault::DkimForAnother),
            time if time < now - max_age => Err(SignatureFault::DkimTooOld),
            time if time > now + CLOCK_SKEW => Err(SignatureFault::DkimAhead),
            _ => Ok(self),
        }
    }

    pub fn is_made_with(&self, key: &DomainKey) -> bool {
        possible_originals(&self.headers).any(|headers| {
            let mut canonical = Vec::new();
            let headers = headers.iter().map(|(name, value)| (name.as_slice(), value.as_slice()));
            self.signature.ch.canonicalize_headers(headers, &mut canonical);
            key.p.verify_bytes(&canonical, &self.signature.b, self.signature.a).is_ok()
        })
    }

    /// The signed headers alone, as a message has them.
    pub fn header_block(&self) -> Vec<u8> {
        self.headers.iter().flat_map(|(name, value)| [name.as_slice(), b":", value]).collect::<Vec<_>>().concat()
    }
}

/// A mailbox that is malformed may still reach somebody, so it counts as another recipient.
fn only_address<'a>(values: impl Iterator<Item = &'a [u8]>) -> Result<Address, SignatureFault> {
    let values: Vec<_> = values.map(String::from_utf8_lossy).collect();
    let mut addresses = values.iter().flat_map(|value| mailboxes(value)).map(|mailbox| mailbox.parse().ok());
    let first: Option<Address> = addresses.next().flatten();
    if addresses.any(|other| other != first) {
        return Err(SignatureFault::DkimForSeveral);
    }
    first.ok_or(SignatureFault::DkimForAnother)
}

/// mail-auth's relaxed form drops a bare CR or a form feed, where a parser sees a gap. The owner of `xann@example.com`
/// could slip one in after the `x`, and hold a valid signature for `ann@example.com`.
fn is_ambiguous(value: &[u8]) -> bool {
    let is_stray = |at: usize| value[at] != b'\r' || value.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\r', b'\x0c', value).any(is_stray)
}

/// §3.7: the signature's own header is signed with an empty `b=`, and without its last line end.
fn without_signature_data(value: &[u8]) -> Vec<u8> {
    let tags = value.strip_suffix(b"\r\n").unwrap_or(value).split(|&byte| byte == b';');
    let emptied = tags.map(|tag| match memchr::memchr(b'=', tag) {
        Some(equals) if tag[..equals].trim_ascii() == b"b" => &tag[..=equals],
        _ => tag,
    });
    emptied.collect::<Vec<_>>().join(&b';')
}
