//! What one DKIM signature claims, and whether a key made it (RFC 6376 §3.7 and §6.1).
//!
//! Addresses and the date are read only from the header instances that the signature covers (§5.4.2), so a `To` that
//! was added later counts for nothing. mail-auth does the canonicalization and the cryptography; its own verifier
//! needs the body and the system clock.

use std::time::Duration;

use mail_auth::AuthenticatedMessage;
use mail_auth::common::crypto::Algorithm;
use mail_auth::common::headers::Header;
use mail_auth::common::verify::DomainKey;
use mail_auth::dkim::Signature;
use mail_parser::parsers::MessageStream;

use crate::address::{Address, Domain};
use crate::time::{DAY, Time};

const MOST_SIGNED_HEADERS: usize = 200;
const CLOCK_SKEW: Duration = DAY;

pub struct Signed<'a> {
    pub key_name: Domain,
    pub addresses: Vec<Address>,
    signature: &'a Signature,
    signed_at: Time,
    canonical_headers: Vec<u8>,
}

impl<'a> Signed<'a> {
    /// Nothing for a signature that could prove nothing, whatever the key.
    pub fn read(message: &AuthenticatedMessage<'_>, header: &'a Header<'_, Signature>) -> Option<Self> {
        let signature = &header.header;
        // RFC 8301 §3.1 retires SHA-1.
        if signature.a == Algorithm::RsaSha1 || signature.h.len() > MOST_SIGNED_HEADERS {
            return None;
        }
        let own_value = without_signature_data(unambiguous(header.value)?);
        let headers: Vec<_> = message.signed_headers(&signature.h, header.name, &own_value).collect();
        let values_of = |wanted: &'static str| {
            let named = headers.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes()));
            named.filter_map(|(_, value)| unambiguous(value))
        };
        // §6.1.1: a signature that leaves out From is ignored.
        values_of("From").next()?;
        let signed_at = match signature.t {
            0 => MessageStream::new(values_of("Date").next()?).parse_date().as_datetime()?.to_timestamp(),
            seconds => seconds.try_into().ok()?,
        };
        let mut canonical_headers = Vec::new();
        signature.ch.canonicalize_headers(headers.iter().copied(), &mut canonical_headers);
        Some(Self {
            key_name: format!("{}._domainkey.{}", signature.s, signature.d).parse().ok()?,
            addresses: values_of("To").chain(values_of("Cc")).flat_map(addresses_in).collect(),
            signature,
            signed_at: Time::from_unix(signed_at),
            canonical_headers,
        })
    }

    pub fn is_fresh(&self, now: Time, max_age: Duration) -> bool {
        let has_expired = self.signature.x != 0 && self.signature.x < now.unix();
        !has_expired && (now - max_age..=now + CLOCK_SKEW).contains(&self.signed_at)
    }

    pub fn is_made_with(&self, key: &DomainKey) -> bool {
        key.p.verify_bytes(&self.canonical_headers, &self.signature.b, self.signature.a).is_ok()
    }
}

/// mail-auth's relaxed form drops a bare CR or a form feed, where a parser sees a gap. The owner of `xann@example.com`
/// could slip one in after the `x`, and hold a valid signature for `ann@example.com`.
fn unambiguous(value: &[u8]) -> Option<&[u8]> {
    let is_stray = |at: usize| value[at] != b'\r' || value.get(at + 1) != Some(&b'\n');
    (!memchr::memchr2_iter(b'\r', b'\x0c', value).any(is_stray)).then_some(value)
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

fn addresses_in(value: &[u8]) -> Vec<Address> {
    let parsed = MessageStream::new(value).parse_address();
    let mailboxes = parsed.as_address().into_iter().flat_map(|list| list.iter());
    mailboxes.filter_map(|mailbox| mailbox.address()?.parse().ok()).collect()
}
