//! The return path says whose report this is, and a signed one proves that we wrote to that address.

use super::return_path::{ReturnPath, SigningKey};
use super::verp;
use crate::model::{Address, FoundIn, Kind, NamedBy, Recipient, Report, SignatureFault, Time};

/// Bounds the work that one message can ask for.
const MOST_SIGNATURES: usize = 8;

/// What a report's signed return paths prove.
#[derive(Debug, Default, PartialEq)]
pub struct SignedPaths {
    pub proven: Vec<Address>,
    /// Why they are no evidence for any other address. Absent if it has none.
    pub fault: Option<SignatureFault>,
}

/// Lets the return path say whose report this is.
///
/// `sent_to` are the report's envelope recipients, which outrank the return paths in its headers.
pub fn attribute(report: &mut Report, sent_to: &[String], keys: &[SigningKey], now: Time) -> SignedPaths {
    let paths = sent_to.iter().chain(&report.provenance.return_paths);
    let paths: Vec<ReturnPath> = paths.filter_map(|path| ReturnPath::parse(path)).collect();

    let mut proven: Vec<Address> = Vec::new();
    for path in paths.iter().filter(|path| path.is_signed()).take(MOST_SIGNATURES) {
        // A short or redacted path names nobody, so it is tried on everyone whom the report mentions.
        let names_nobody = path.names.as_ref().is_none_or(Address::is_redacted);
        let mut candidates = path.names.iter().chain(mentioned(report).filter(|_| names_nobody));
        let address = candidates.find(|address| path.proves(address, keys, now));
        proven.extend(address.filter(|address| !proven.contains(address)).cloned());
    }
    if let Some(address) = proven.first().cloned().or_else(|| named_without_proof(paths.first()?, report)) {
        credit(report, address);
    }
    let fault = paths.iter().find(|path| path.is_signed()).map(|path| match () {
        () if !proven.is_empty() => SignatureFault::PathForAnother,
        () if path.has_expired(now) => SignatureFault::PathExpired,
        () => SignatureFault::PathInvalid,
    });
    SignedPaths { proven, fault }
}

fn mentioned(report: &Report) -> impl Iterator<Item = &Address> {
    report.recipients.iter().map(|recipient| &recipient.address).chain(&report.provenance.addressees)
}

/// Senders put ids before the address, as in `bounces+4711-ann=example.org`. One that the report mentions is meant.
///
/// Failing that, a name that may have an id in it, or that a provider redacted, is nobody's.
fn named_without_proof(path: &ReturnPath, report: &Report) -> Option<Address> {
    let named = path.names.as_ref().filter(|named| report.kind != Kind::Feedback || !named.is_redacted())?;
    let is_id = |prefix: &str| prefix.is_empty() || !path.is_signed() && prefix.ends_with(['-', '+', '=', '.', '_']);
    let meant = mentioned(report).filter(|address| named.as_str().strip_suffix(address.as_str()).is_some_and(is_id));
    let as_written =
        Some(named).filter(|_| path.is_signed() || (named.has_known_suffix() && !verp::may_begin_with_id(named)));
    meant.max_by_key(|address| address.as_str().len()).or(as_written).cloned()
}

/// Makes the report one on `address`, to which the sender wrote.
fn credit(report: &mut Report, address: Address) {
    let Report { recipients, unaddressed, provenance, .. } = report;
    recipients.retain(|recipient| recipient.found_in != FoundIn::Guess || unaddressed.is_none());
    if let Some(recipient) = recipients.iter_mut().find(|recipient| recipient.address == address) {
        (recipient.found_in, recipient.named_by) = (FoundIn::ReturnPath, recipient.named_by.min(NamedBy::Sender));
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
        named_by: NamedBy::Sender,
    }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify::Reader;
    use crate::model::DAY;

    /// Attributes a bounce of `failed` that was sent to `path`, where `SIGNED` stands for Ann's, signed `age` days ago.
    fn attributed(failed: &str, path: &str, age: u32) -> (String, NamedBy, SignedPaths) {
        let (key, now) = (SigningKey::new("secret".into(), Time::default()), Time::start_of_day(20_000));
        let ann = "ann@example.org".parse().unwrap();
        let signed = key.sign(&ann, &"example.com".parse().unwrap(), now - DAY * age, DAY * 30);
        let raw =
            format!("Content-Type: message/delivery-status\n\nFinal-Recipient: rfc822; {failed}\nStatus: 5.1.1\n");
        let mut report = Reader::default().read(raw.as_bytes());
        let path = path.replace("SIGNED", &signed).replace("ALTERED", &signed.replace("-ann=", "-bob="));
        let paths = attribute(&mut report, &[path], &[key], now);
        (report.recipients[0].address.to_string(), report.recipients[0].named_by, paths)
    }

    #[test]
    fn an_unsigned_path_is_only_the_senders_word() {
        for (failed, named_by) in
            [("ann@example.org", NamedBy::Server), ("bob@example.net", NamedBy::Sender), ("|pipe", NamedBy::Sender)]
        {
            let found = attributed(failed, "b+ann=example.org@example.com", 0);
            assert_eq!(found, ("ann@example.org".into(), named_by, SignedPaths::default()), "{failed}");
        }
    }

    #[test]
    fn a_signed_path_proves_its_address_or_says_why_not() {
        for (path, age, proven, fault) in [
            ("SIGNED", 30, 1, SignatureFault::PathForAnother),
            ("SIGNED", 31, 0, SignatureFault::PathExpired),
            ("ALTERED", 0, 0, SignatureFault::PathInvalid),
        ] {
            let (.., paths) = attributed("ann@example.org", path, age);
            assert_eq!((paths.proven.len(), paths.fault), (proven, Some(fault)));
        }
    }
}
