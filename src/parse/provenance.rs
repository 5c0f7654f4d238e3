//! Collects what identifies a report and the message that it is about. It verifies nothing.

use mail_parser::DateTime;
use xxhash_rust::xxh3::Xxh3Default;

use super::mail::addresses::mailboxes;
use super::mail::fields::fields;
use super::mail::headers::Headers;
use super::{Message, Wanted};
use crate::model::{Fingerprint, LONGEST_FIELD, Original, Provenance, SCOPE_HEADER, lines, lossy, text};

const LONGEST_RECEIVED: usize = 2000;
const MOST_RETURN_PATHS: usize = 16;
/// The hash is fastest on long inputs.
const HASH_BATCH: usize = 16 * 1024;

/// The part of a report's provenance that its outermost message gives.
pub fn of_envelope(headers: &Headers, body: &[u8], wanted: Wanted) -> Provenance {
    let sent_to = ["X-Original-To", "Delivered-To", "Envelope-To", "X-Envelope-To", "To"].into_iter();
    let mut provenance = Provenance::default();
    if wanted.evidence {
        (provenance.fingerprint, provenance.received) = (fingerprint(headers, body), received(headers));
    }
    add_return_paths(&mut provenance, sent_to.flat_map(|name| headers.all(name)));
    provenance
}

pub fn received(headers: &Headers) -> Vec<String> {
    headers.all("Received").map(|value| text::one_line(&lossy(value), LONGEST_RECEIVED)).collect()
}

/// Adds what the returned message gives. Its hops count only if no stranger can have made them up.
pub fn add_returned(provenance: &mut Provenance, message: &Message, is_genuine: bool) {
    let mail_from = fields(&message.parts.feedback).filter(|field| field.is("Original-Mail-From"));
    let paths: Vec<_> =
        message.returned.all("Return-Path").chain(mail_from.map(|field| field.value.as_bytes())).collect();
    provenance.envelope_sender = paths.iter().find_map(|path| mailboxes(&lossy(path)).first()?.parse().ok());
    provenance.scope = message.returned.all(SCOPE_HEADER).last().and_then(|name| lossy(name).parse().ok());
    add_return_paths(provenance, paths.into_iter());
    provenance.returned_received = if is_genuine { received(message.returned) } else { Vec::new() };
    provenance.addressees.clone_from(&message.addressees);
    provenance.signed_headers = message.returned.has("DKIM-Signature").then(|| message.returned.block.to_vec());
}

fn add_return_paths<'a>(provenance: &mut Provenance, values: impl Iterator<Item = &'a [u8]>) {
    for value in values.take(MOST_RETURN_PATHS).map(lossy) {
        let path = mailboxes(&value).into_iter().find(|path| path.contains('@'));
        let path = path.map(|path| text::clip(path, LONGEST_FIELD).to_owned());
        provenance.return_paths.extend(path.filter(|path| !provenance.return_paths.contains(path)));
    }
}

/// What the headers of a returned message say of it.
pub fn original(returned: &Headers, wanted_headers: &[String]) -> Original {
    Original {
        message_id: returned.id("Message-ID"),
        subject: returned.text("Subject"),
        sender: returned.addresses("From").first().map(ToString::to_string),
        envelope_id: None,
        list_id: returned.id("List-Id"),
        campaign: returned
            .name_with("campaign")
            .and_then(|name| returned.text(name))
            .or_else(|| returned.id("List-Id")),
        headers: wanted_headers.iter().filter_map(|name| Some((name.to_lowercase(), returned.text(name)?))).collect(),
    }
}

/// Not cryptographic: a forged collision is held like any forgery, and a held report never masks a verified one.
fn fingerprint(headers: &Headers, body: &[u8]) -> Fingerprint {
    let mut hasher = Xxh3Default::new();
    let mut batch = Vec::with_capacity(HASH_BATCH);
    for name in ["Message-ID", "Date", "Subject"] {
        batch.extend(headers.raw(name).unwrap_or_default().iter().filter(|byte| !byte.is_ascii_whitespace()));
        batch.push(b'\n');
    }
    for line in lines(body.trim_ascii_end()) {
        let unquoted = &line[line.iter().take_while(|&&byte| byte == b'>').count()..];
        let line = if unquoted.starts_with(b"From ") { unquoted } else { line }.trim_ascii_end();
        if batch.len() + line.len() < HASH_BATCH {
            batch.extend_from_slice(line);
        } else {
            hasher.update(&batch);
            hasher.update(line);
            batch.clear();
        }
        batch.push(b'\n');
    }
    hasher.update(&batch);
    let hash = hasher.digest128().to_be_bytes();
    let date = headers.raw("Date").and_then(|date| DateTime::parse_rfc822(str::from_utf8(date).ok()?));
    Fingerprint { second: date.filter(DateTime::is_valid).map_or(0, |date| date.to_timestamp() as u32), hash }
}
