//! Whose report this is, and what vouches for it. A function of the report, its envelope, the settings and the time.

use std::net::IpAddr;

use crate::address::Address;
use crate::config;
use crate::report::{FoundIn, Recipient, Report};
use crate::return_path::{ReturnPath, SigningKey};
use crate::time::Time;

/// Bounds the work that one message can ask for.
const MOST_SIGNATURES: usize = 8;

/// Whether the report was written inside the trusted networks, and did not merely pass through them.
///
/// Our own server's report on a stranger's message repeats that stranger's return path and `ORCPT`. So an address
/// other than the one that failed is believed only if the returned message began inside too.
pub fn is_written_inside(report: &Report, peer: IpAddr, trust: &config::Trust) -> bool {
    let stays_inside = |received: &[String]| {
        received.iter().flat_map(|header| hosts_named_in(header)).all(|host| trust.is_inside(host))
    };
    let takes_senders_word = report.recipients.iter().any(|recipient| recipient.forwarded_to.is_some());
    trust.is_inside(peer)
        && stays_inside(&report.provenance.received)
        && (!takes_senders_word || stays_inside(&report.provenance.returned_received))
}

/// Every IP address in a `Received` header. A client chooses its own greeting, so no clause can be skipped.
fn hosts_named_in(header: &str) -> impl Iterator<Item = IpAddr> {
    let words = header.split_ascii_whitespace();
    // Exchange writes its version, as in "id 14.3.123.4;", where it looks like an address.
    let is_version = |before: &str, word: &str| before == "id" && word.starts_with(|c: char| c.is_ascii_digit());
    std::iter::once("")
        .chain(words.clone())
        .zip(words)
        .filter(move |(before, word)| !is_version(before, word))
        .flat_map(|(_, word)| word.split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != ':'))
        .filter_map(parse_host)
}

fn parse_host(word: &str) -> Option<IpAddr> {
    let tagged = word.split_at_checked(5).filter(|(tag, _)| tag.eq_ignore_ascii_case("ipv6:"));
    let word = tagged.map_or(word, |(_, rest)| rest);
    word.parse().ok().or_else(|| word.rsplit_once(':')?.0.parse().ok())
}

/// Lets the return path say whose report this is. Returns the addresses that a valid signature proves.
///
/// `sent_to` are the report's envelope recipients, which outrank the return paths in its headers.
pub fn attribute(report: &mut Report, sent_to: &[String], keys: &[SigningKey], now: Time) -> Vec<Address> {
    let paths = sent_to.iter().chain(&report.provenance.return_paths);
    let paths: Vec<ReturnPath> = paths.filter_map(|path| ReturnPath::parse(path)).collect();

    let mut proven: Vec<Address> = Vec::new();
    for path in paths.iter().filter(|path| path.is_signed()).take(MOST_SIGNATURES) {
        // The short signed form names nobody, so it is tried on everyone whom the report mentions.
        let mut candidates = path.names.iter().chain(mentioned(report).filter(|_| path.names.is_none()));
        let address = candidates.find(|address| path.proves(address, keys, now));
        proven.extend(address.filter(|address| !proven.contains(address)).cloned());
    }
    if let Some(address) = proven.first().cloned().or_else(|| named_without_proof(paths.first()?, report)) {
        credit(report, address);
    }
    proven
}

fn mentioned(report: &Report) -> impl Iterator<Item = &Address> {
    report.recipients.iter().map(|recipient| &recipient.address).chain(&report.provenance.addressees)
}

/// Senders put ids before the address, as in `bounces+4711-ann=example.org`. One that the report mentions is meant.
fn named_without_proof(path: &ReturnPath, report: &Report) -> Option<Address> {
    let named = path.names.as_ref()?;
    let is_id = |prefix: &str| prefix.is_empty() || !path.is_signed() && prefix.ends_with(['-', '+', '=', '.', '_']);
    let meant = mentioned(report).filter(|address| named.as_str().strip_suffix(address.as_str()).is_some_and(is_id));
    Some(meant.max_by_key(|address| address.as_str().len()).unwrap_or(named).clone())
}

/// Makes the report one on `address`, to which the sender wrote.
fn credit(report: &mut Report, address: Address) {
    let Report { recipients, unaddressed, provenance, .. } = report;
    recipients.retain(|recipient| recipient.found_in != FoundIn::Guess || unaddressed.is_none());
    if let Some(recipient) = recipients.iter_mut().find(|recipient| recipient.address == address) {
        recipient.found_in = FoundIn::ReturnPath;
        return;
    }
    // One return path on a message to several people: the failure of one says nothing of another.
    let was_addressed = |address: &Address| provenance.addressees.contains(address);
    if was_addressed(&address) && recipients.iter().any(|recipient| was_addressed(&recipient.address)) {
        return;
    }
    // The address forwards to those named. It is dead only if they all are.
    let mildest = recipients.drain(..).min_by_key(|recipient| recipient.verdict.class.suppresses());
    let (verdict, forwarded_to) = match mildest {
        Some(target) => (Some(target.verdict), target.forwarded_to.or(Some(target.address))),
        None => (unaddressed.take(), None),
    };
    recipients.extend(verdict.map(|verdict| Recipient {
        address,
        verdict,
        found_in: FoundIn::ReturnPath,
        forwarded_to,
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_host_is_seen() {
        for (header, hosts) in [
            ("from a.example (a.example [192.0.2.1]) by b.example (8.14.4/8.14.4); 15 Jan 2026 08:00:00", "192.0.2.1"),
            ("from [192.0.2.1] (port=4711 helo=[127.0.0.1]) by b.example", "192.0.2.1 127.0.0.1"),
            ("from a.example ([192.0.2.1]:4711)", "192.0.2.1"),
            ("from unknown (HELO x) (user@192.0.2.1:25)", "192.0.2.1"),
            ("from a.example ([IPv6:2001:db8::1])", "2001:db8::1"),
            ("from id (192.0.2.1) by b.example with Microsoft SMTP Server id 14.3.123.4;", "192.0.2.1"),
            ("by b.example (Postfix) id 4ABC; Thu, 15 Jan 2026 08:00:00 +0000", ""),
        ] {
            assert_eq!(hosts_named_in(header).map(|host| host.to_string()).collect::<Vec<_>>().join(" "), hosts);
        }
    }
}
